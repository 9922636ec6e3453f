//! The series at `/metrics`. They are read from each plugin when asked for, so they go when the plugin does.

mod own;
mod stats;
mod watches;

use std::{collections::BTreeMap, fmt, mem::discriminant, sync::Arc};

use prometheus_client::{
    collector::Collector,
    encoding::{DescriptorEncoder, EncodeMetric, text},
    metrics::{MetricType, counter::ConstCounter, gauge::ConstGauge, histogram::Histogram},
    registry::Registry,
};

pub use self::stats::Stats;
use crate::plugin::Plugin;

type Labels = Vec<(String, String)>;
type Series = Vec<(Labels, Value)>;

#[derive(Debug)]
enum Value {
    Gauge(f64),
    Counter(f64),
    Histogram(Histogram),
}

/// By name: the help text, and the series.
#[derive(Debug, Default)]
struct Families(BTreeMap<String, (&'static str, Series)>);

/// Takes the series of one plugin, or of the host.
struct Sink<'a> {
    families: &'a mut Families,
    plugin: Option<&'a str>,
}

impl Sink<'_> {
    /// Of two plugins that give one name different types, the later is left out, since a scrape would fail whole.
    fn add(&mut self, name: &str, help: &'static str, labels: &[(&str, &str)], value: Value) {
        let labels = self.plugin.map(|plugin| ("plugin", plugin)).into_iter().chain(labels.iter().copied());
        let (_, series) = self.families.0.entry(name.to_owned()).or_insert((help, Vec::new()));
        if series.first().is_none_or(|(_, first)| discriminant(first) == discriminant(&value)) {
            series.push((labels.map(|(name, value)| (name.to_owned(), value.to_owned())).collect(), value));
        }
    }
}

/// `gauges` are the host's own: name, help and value.
pub fn render(gauges: impl Iterator<Item = (&'static str, &'static str, usize)>, plugins: &[Arc<Plugin>]) -> String {
    let mut families = Families::default();
    for (name, help, value) in gauges {
        Sink { families: &mut families, plugin: None }.add(name, help, &[], Value::Gauge(value as f64));
    }
    for plugin in plugins {
        plugin.stats.collect(&mut Sink { families: &mut families, plugin: Some(&plugin.plan.name) });
    }
    let mut registry = Registry::default();
    registry.register_collector(Box::new(families));
    let mut rendered = String::new();
    // Writing to a string cannot fail.
    _ = text::encode(&mut rendered, &registry);
    rendered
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
