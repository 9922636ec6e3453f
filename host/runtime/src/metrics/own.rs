//! The series that a plugin reports itself.

use std::{collections::BTreeMap, sync::Mutex};

use wopf_contract::{CallError, MetricType, Sample};
use wopf_object::{guard_is_off, lock};

use super::families::{Labels, Sink, Value};

const MAX_SERIES: usize = 256;
const MAX_LABELS: usize = 8;
const MAX_TEXT: usize = 128;

#[derive(Default)]
pub struct Own(Mutex<BTreeMap<(String, Labels), (MetricType, f64)>>);

impl Own {
    pub fn measure(&self, sample: Sample) -> Result<(), CallError> {
        let is_name = |name: &str| {
            name.len() <= MAX_TEXT
                && name.starts_with(|c: char| c.is_ascii_alphabetic())
                && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
        };
        let is_label = |(name, value): (&String, &String)| is_name(name) && name != "plugin" && value.len() <= MAX_TEXT;
        let counts = sample.r#type == MetricType::Counter;
        let name = sample.name.strip_suffix("_total").filter(|_| counts).unwrap_or(&sample.name);
        if !is_name(name)
            || name.ends_with("_total")
            || sample.labels.len() > MAX_LABELS
            || !sample.labels.iter().all(is_label)
        {
            let rule = format!(
                "names are letters, digits and underscores, with at most {MAX_LABELS} labels of {MAX_TEXT} bytes"
            );
            return Err(CallError::bad_call(format!(
                "a metric is malformed: {rule}, and only a counter ends in _total"
            )));
        }
        let mut own = lock(&self.0);
        let retyped = own.iter().any(|((other, _), (r#type, _))| other == name && *r#type != sample.r#type);
        if retyped || !sample.value.is_finite() || (counts && sample.value < 0.0) {
            return Err(CallError::bad_call(format!("the metric {name} cannot change its type, or count backwards")));
        }
        let series = (name.to_owned(), sample.labels.into_iter().collect());
        if own.len() >= MAX_SERIES && !own.contains_key(&series) && !guard_is_off("31a") {
            return Err(CallError::new(CallError::QUOTA, format!("a plugin may have {MAX_SERIES} metric series")));
        }
        let (_, value) = own.entry(series).or_insert((sample.r#type, 0.0));
        *value = if counts { *value + sample.value } else { sample.value };
        Ok(())
    }

    pub(super) fn collect(&self, sink: &mut Sink) {
        for ((name, labels), (r#type, value)) in lock(&self.0).iter() {
            let labels: Vec<_> = labels.iter().map(|(name, value)| (name.as_str(), value.as_str())).collect();
            let value = if *r#type == MetricType::Counter { Value::Counter(*value) } else { Value::Gauge(*value) };
            sink.add(&format!("wopf_plugin_{name}"), "Reported by a plugin.", &labels, value);
        }
    }
}
