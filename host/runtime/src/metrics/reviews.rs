//! What the host counts of a plugin's webhooks.

use std::{collections::BTreeMap, time::Duration};

use prometheus_client::metrics::{counter::Counter, histogram::Histogram};
use wopf_decisions::plan::WebhookPlan;

use super::families::{Sink, Value};

/// Stands for all convert handlers, since one review may pass through several. No handler can have this id.
pub const CONVERSION: &str = "(conversion)";
const SECONDS: [f64; 10] = [0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.5, 2.5, 10.0];

/// How a review has ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reviewed {
    Allowed,
    Mutated,
    Denied,
    /// The object is outside the handler's filter or the plugin's namespaces.
    Skipped,
    Converted,
    Failed,
}

/// By handler.
pub struct Reviews(BTreeMap<String, OfHandler>);

struct OfHandler {
    results: BTreeMap<Reviewed, Counter>,
    durations: Histogram,
}

impl Reviews {
    pub fn new(plan: &WebhookPlan) -> Self {
        use Reviewed::*;
        let with = |results: &[Reviewed]| OfHandler {
            results: results.iter().map(|result| (*result, Counter::default())).collect(),
            durations: Histogram::new(SECONDS),
        };
        let mut all = BTreeMap::new();
        for admission in &plan.admission {
            all.insert(admission.handler.clone(), with(&[Allowed, Mutated, Denied, Skipped, Failed]));
        }
        if !plan.converted_crds.is_empty() {
            all.insert(CONVERSION.to_owned(), with(&[Converted, Failed]));
        }
        Self(all)
    }

    pub fn count(&self, handler: &str, result: Reviewed, duration: Duration) {
        let Some(OfHandler { results, durations }) = self.0.get(handler) else { return };
        durations.observe(duration.as_secs_f64());
        if let Some(counter) = results.get(&result) {
            counter.inc();
        }
    }

    pub(super) fn collect(&self, sink: &mut Sink) {
        for (handler, OfHandler { results, durations }) in &self.0 {
            let handler = ("handler", handler.as_str());
            let help = "From the arrival of a review to its answer.";
            sink.add("wopf_webhook_duration_seconds", help, &[handler], Value::Histogram(durations.clone()));
            for (result, counter) in results {
                let labels = [handler, ("result", &*format!("{result:?}").to_lowercase())];
                sink.add("wopf_webhook_reviews", "Reviews that ended.", &labels, Value::Counter(counter.get() as f64));
            }
        }
    }
}
