//! The series of one scrape, gathered by name.

use std::{collections::BTreeMap, fmt, mem::discriminant};

use prometheus_client::{
    collector::Collector,
    encoding::{DescriptorEncoder, EncodeMetric},
    metrics::{MetricType, counter::ConstCounter, gauge::ConstGauge, histogram::Histogram},
};

pub(super) type Labels = Vec<(String, String)>;
type Series = Vec<(Labels, Value)>;

#[derive(Debug)]
pub(super) enum Value {
    Gauge(f64),
    Counter(f64),
    Histogram(Histogram),
}

/// By name: the help text, and the series.
#[derive(Debug, Default)]
pub(super) struct Families(BTreeMap<String, (&'static str, Series)>);

/// Takes the series of one plugin, or of the host.
pub(super) struct Sink<'a> {
    pub families: &'a mut Families,
    pub plugin: Option<&'a str>,
}

impl Sink<'_> {
    /// Of two plugins that give one name different types, the later is left out, since a scrape would fail whole.
    pub fn add(&mut self, name: &str, help: &'static str, labels: &[(&str, &str)], value: Value) {
        let labels = self.plugin.map(|plugin| ("plugin", plugin)).into_iter().chain(labels.iter().copied());
        let (_, series) = self.families.0.entry(name.to_owned()).or_insert((help, Vec::new()));
        if series.first().is_none_or(|(_, first)| discriminant(first) == discriminant(&value)) {
            series.push((labels.map(|(name, value)| (name.to_owned(), value.to_owned())).collect(), value));
        }
    }
}

impl Collector for Families {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        for (name, (help, series)) in &self.0 {
            let r#type = match series.first() {
                Some((_, Value::Counter(_))) => MetricType::Counter,
                Some((_, Value::Histogram(_))) => MetricType::Histogram,
                _ => MetricType::Gauge,
            };
            let mut metric = encoder.encode_descriptor(name, help, None, r#type)?;
            for (labels, value) in series {
                let encoder = metric.encode_family(labels)?;
                match value {
                    Value::Gauge(value) => ConstGauge::new(*value).encode(encoder)?,
                    Value::Counter(value) => ConstCounter::new(*value).encode(encoder)?,
                    Value::Histogram(histogram) => histogram.encode(encoder)?,
                }
            }
        }
        Ok(())
    }
}
