//! The series at `/metrics`. They are read from each plugin when asked for, so they go when the plugin does.

use std::{
    collections::BTreeMap,
    fmt,
    sync::{Arc, Mutex, Weak},
};

use prometheus_client::{
    collector::Collector,
    encoding::{DescriptorEncoder, EncodeMetric, text},
    metrics::{
        MetricType as Type,
        counter::{ConstCounter, Counter},
        gauge::{ConstGauge, Gauge},
    },
    registry::Registry,
};
use wopf_cluster::WatchKey;
use wopf_contract::{CallError, MetricType, Sample, Verb};
use wopf_decisions::{
    BodyBudget, Seen, Version,
    plan::Plan,
    scheduler::{Counts, TableId, Verdict},
};

use crate::{admission::Admission, plugin::lock};

const MAX_SERIES: usize = 256;
const MAX_LABELS: usize = 8;
const MAX_TEXT: usize = 128;
const OUTCOMES: [&str; 5] = ["done", "again", "retry", "failed", "stopped"];

type Labels = Vec<(String, String)>;

/// One plugin's figures.
pub struct Stats {
    name: String,
    admission: Arc<Admission>,
    pub ready: Gauge,
    pub instances: Gauge,
    /// Under one lock, so that a scrape never sees an object between the queue and a worker.
    pub counts: Mutex<Counts>,
    /// How far each watch has been taken in.
    pub versions: Mutex<BTreeMap<TableId, (WatchKey, Version)>>,
    pub events_dropped: Counter,
    pub log_lines_dropped: Counter,
    pub writes_slowed: Counter,
    runs: BTreeMap<String, [Counter; OUTCOMES.len()]>,
    requests: Mutex<BTreeMap<Verb, u64>>,
    own: Mutex<BTreeMap<(String, Labels), (MetricType, f64)>>,
}

impl Stats {
    pub fn count_run(&self, handler: &str, verdict: &Verdict) {
        let outcome = match verdict {
            Verdict::Done => 0,
            Verdict::Again => 1,
            Verdict::Retry { .. } => 2,
            Verdict::Failed(_) => 3,
            Verdict::Stopped(_) => 4,
        };
        self.runs.get(handler).map(|counters| counters[outcome].inc());
    }

    pub fn count_seen(&self, table: TableId, seen: &Seen) {
        if let Some((_, version)) = lock(&self.versions).get_mut(&table) {
            match seen {
                Seen::ListBegan => *version = Version::default(),
                Seen::Listed(object) | Seen::Changed(object) | Seen::Deleted(object)
                    if version.is_before(object.version()) =>
                {
                    *version = object.version()
                }
                _ => {}
            }
        }
    }

    pub fn count_request(&self, verb: Verb) {
        *lock(&self.requests).entry(verb).or_default() += 1;
    }

    /// Updates one of the plugin's own series.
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
        let mut own = lock(&self.own);
        let retyped = own.iter().any(|((other, _), (r#type, _))| other == name && *r#type != sample.r#type);
        if retyped || !sample.value.is_finite() || (counts && sample.value < 0.0) {
            return Err(CallError::bad_call(format!("the metric {name} cannot change its type, or count backwards")));
        }
        let series = (name.to_owned(), sample.labels.into_iter().collect());
        if own.len() >= MAX_SERIES && !own.contains_key(&series) {
            return Err(CallError::new(CallError::QUOTA, format!("a plugin may have {MAX_SERIES} metric series")));
        }
        let (_, value) = own.entry(series).or_insert((sample.r#type, 0.0));
        *value = if counts { *value + sample.value } else { sample.value };
        Ok(())
    }

    fn collect(&self, families: &mut Families) {
        let mut add = |r#type, name: &str, help, labels: &[(&str, &str)], value: f64| {
            let all = [("plugin", self.name.as_str())].into_iter().chain(labels.iter().copied());
            families.add(
                r#type,
                name,
                help,
                all.map(|(name, value)| (name.to_owned(), value.to_owned())).collect(),
                value,
            );
        };
        for (key, version) in lock(&self.versions).values() {
            let (kind, help) = (key.kind.to_string(), "The newest resourceVersion taken in from a watch.");
            let labels = [("kind", kind.as_str()), ("namespace", key.namespace.as_deref().unwrap_or_default())];
            add(MetricType::Gauge, "wopf_watch_version", help, &labels, version.number().unwrap_or(0) as f64);
        }
        let counts = *lock(&self.counts);
        for (name, help, value) in [
            ("wopf_ready", "Whether the first lists are done and handlers run.", self.ready.get() as usize),
            ("wopf_instances", "Live instances.", self.instances.get() as usize),
            ("wopf_instance_bytes", "Memory charged for live instances.", self.admission.bytes()),
            ("wopf_objects", "Records.", counts.records),
            ("wopf_timers", "Timers.", counts.timers),
            ("wopf_workers", "Handlers, reads and writes in progress, daemons apart.", counts.workers),
            ("wopf_queued_objects", "Objects that wait for a worker.", counts.queued),
            ("wopf_queued_daemons", "Daemons that wait for an instance.", counts.queued_daemons),
            ("wopf_memo_bytes", "Memory in the memo.", counts.memo_bytes),
            ("wopf_index_bytes", "Memory in indexes.", counts.index_bytes),
        ] {
            add(MetricType::Gauge, name, help, &[], value as f64);
        }
        for (name, help, counter) in [
            ("wopf_events_dropped", "Events that were not sent.", &self.events_dropped),
            ("wopf_log_lines_dropped", "Log lines past the rate limit.", &self.log_lines_dropped),
            (
                "wopf_writes_slowed",
                "Writes held back because their object is rewritten without end.",
                &self.writes_slowed,
            ),
        ] {
            add(MetricType::Counter, name, help, &[], counter.get() as f64);
        }
        for (handler, counters) in &self.runs {
            for (outcome, counter) in OUTCOMES.iter().zip(counters) {
                let labels = [("handler", handler.as_str()), ("outcome", outcome)];
                add(MetricType::Counter, "wopf_handler_runs", "Runs that ended.", &labels, counter.get() as f64);
            }
        }
        for (verb, count) in lock(&self.requests).iter() {
            let help = "Requests to the API server, watches and Events apart.";
            add(MetricType::Counter, "wopf_api_requests", help, &[("verb", &verb.to_string())], *count as f64);
        }
        for ((name, labels), (r#type, value)) in lock(&self.own).iter() {
            let labels: Vec<_> = labels.iter().map(|(name, value)| (name.as_str(), value.as_str())).collect();
            add(*r#type, &format!("wopf_plugin_{name}"), "Reported by a plugin.", &labels, *value);
        }
    }
}

pub struct Metrics {
    bodies: Arc<BodyBudget>,
    plugins: Mutex<Vec<Weak<Stats>>>,
}

impl Metrics {
    pub fn new(bodies: Arc<BodyBudget>) -> Self {
        Self { bodies, plugins: Mutex::default() }
    }

    pub fn register(&self, plan: &Plan, admission: Arc<Admission>) -> Arc<Stats> {
        let stats = Arc::new(Stats {
            name: plan.name.clone(),
            admission,
            ready: Gauge::default(),
            instances: Gauge::default(),
            counts: Mutex::default(),
            versions: Mutex::default(),
            events_dropped: Counter::default(),
            log_lines_dropped: Counter::default(),
            writes_slowed: Counter::default(),
            runs: plan.manifest.handlers.iter().map(|handler| (handler.id.clone(), Default::default())).collect(),
            requests: Mutex::default(),
            own: Mutex::default(),
        });
        let mut plugins = lock(&self.plugins);
        plugins.retain(|plugin| plugin.strong_count() > 0);
        plugins.push(Arc::downgrade(&stats));
        stats
    }

    pub fn render(&self, gauges: Vec<(&'static str, &'static str, usize)>) -> String {
        let mut families = Families::default();
        for (name, help, value) in
            gauges.into_iter().chain([("wopf_body_bytes", "Memory in object bodies.", self.bodies.used())])
        {
            families.add(MetricType::Gauge, name, help, Vec::new(), value as f64);
        }
        lock(&self.plugins).iter().filter_map(Weak::upgrade).for_each(|stats| stats.collect(&mut families));
        let mut registry = Registry::default();
        registry.register_collector(Box::new(families));
        let mut rendered = String::new();
        // Writing to a string cannot fail.
        _ = text::encode(&mut rendered, &registry);
        rendered
    }
}

#[derive(Debug, Default)]
struct Families(BTreeMap<String, Family>);

#[derive(Debug)]
struct Family {
    r#type: MetricType,
    help: &'static str,
    series: Vec<(Labels, f64)>,
}

impl Families {
    /// Of two plugins that give one name different types, the later is left out, since a scrape would fail whole.
    fn add(&mut self, r#type: MetricType, name: &str, help: &'static str, labels: Labels, value: f64) {
        let family = self.0.entry(name.to_owned()).or_insert(Family { r#type, help, series: Vec::new() });
        if family.r#type == r#type {
            family.series.push((labels, value));
        }
    }
}

impl Collector for Families {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        for (name, family) in &self.0 {
            let counts = family.r#type == MetricType::Counter;
            let mut metric =
                encoder.encode_descriptor(name, family.help, None, if counts { Type::Counter } else { Type::Gauge })?;
            for (labels, value) in &family.series {
                let series = metric.encode_family(labels)?;
                if counts {
                    ConstCounter::new(*value).encode(series)?
                } else {
                    ConstGauge::new(*value).encode(series)?
                }
            }
        }
        Ok(())
    }
}
