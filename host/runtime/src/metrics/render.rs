use prometheus_client::{encoding::text, registry::Registry};

use super::{
    Stats,
    families::{Families, Sink, Value},
};

/// A figure of the host as a whole.
pub struct HostGauge {
    pub name: &'static str,
    pub help: &'static str,
    pub labels: Vec<(&'static str, String)>,
    pub value: usize,
}

impl HostGauge {
    /// Without labels.
    pub fn new(name: &'static str, help: &'static str, value: usize) -> Self {
        Self { name, help, labels: Vec::new(), value }
    }
}

/// The OpenMetrics text. Each plugin comes with its name. Of those in `standing_by`, only the webhooks run here.
pub fn render(gauges: &[HostGauge], plugins: &[(&str, &Stats)], standing_by: &[(&str, &Stats)]) -> String {
    let mut families = Families::default();
    for HostGauge { name, help, labels, value } in gauges {
        let labels: Vec<_> = labels.iter().map(|(name, value)| (*name, value.as_str())).collect();
        Sink { families: &mut families, plugin: None }.add(name, help, &labels, Value::Gauge(*value as f64));
    }
    for (name, stats) in plugins {
        stats.collect(&mut Sink { families: &mut families, plugin: Some(name) });
    }
    for (name, stats) in standing_by {
        stats.collect_shared(&mut Sink { families: &mut families, plugin: Some(name) });
    }
    let mut registry = Registry::default();
    registry.register_collector(Box::new(families));
    let mut rendered = String::new();
    // Writing to a string cannot fail.
    _ = text::encode(&mut rendered, &registry);
    rendered
}
