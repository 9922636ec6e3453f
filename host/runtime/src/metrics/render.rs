use prometheus_client::{encoding::text, registry::Registry};

use super::{
    Stats,
    families::{Families, Sink, Value},
};

/// A figure of the host as a whole.
pub struct HostGauge {
    pub name: &'static str,
    pub help: &'static str,
    pub value: usize,
}

/// The OpenMetrics text. Each plugin comes with its name. Of those in `standing_by`, only the webhooks run here.
pub fn render(gauges: &[HostGauge], plugins: &[(&str, &Stats)], standing_by: &[(&str, &Stats)]) -> String {
    let mut families = Families::default();
    for HostGauge { name, help, value } in gauges {
        Sink { families: &mut families, plugin: None }.add(name, help, &[], Value::Gauge(*value as f64));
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
