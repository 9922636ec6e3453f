//! A random plugin.

use std::{fmt, sync::Arc};

use fastrand::Rng;
use serde_json::{Value, json};
use wopf_contract::Handler;
use wopf_decisions::{Call, plan::Plan};

use crate::objects::{GADGET, PART, SETTING, THING, kind, kind_of, size};

/// A timer this far off does not keep the host from counting as at rest.
pub const YEAR: u64 = 365 * 24 * 3_600_000;
/// The names of the query functions.
pub const WHEN: &str = "when";
pub const MAPPING: &str = "map";

pub struct Handlers(pub Arc<Plan>);

impl Handlers {
    pub fn choose(rng: &mut Rng) -> Self {
        let filter = |rng: &mut Rng| {
            [json!({}), json!({}), json!({"labels": "on"}), json!({"when": WHEN})][rng.usize(..4)].clone()
        };
        let kinds =
            |rng: &mut Rng| if rng.u8(..3) == 0 { json!([kind(THING), kind(GADGET)]) } else { json!([kind(THING)]) };
        let reconcile = json!({
            "type": "reconcile",
            "owns": Vec::from_iter(rng.bool().then(|| kind(PART))),
            "reads": Vec::from_iter(rng.bool().then(|| kind(SETTING))),
            "related": Vec::from_iter(rng.bool().then(|| json!({"kinds": [kind(SETTING)], "map": MAPPING}))),
        });
        let timer = json!({"type": "timer", "interval": YEAR, "fixedRate": rng.bool(), "initialDelay": rng.bool().then_some(300)});
        // An update is judged against what the create handlers saw, so these come together, with one filter.
        let (stateful, changes) = (rng.u8(..4) > 0, (filter(rng), kinds(rng)));
        let mut chosen = Vec::new();
        for (id, mut handler, is_in) in [
            ("create", json!({"type": "create"}), stateful),
            ("update", json!({"type": "update"}), stateful),
            ("create2", json!({"type": "create"}), stateful && rng.bool()),
            ("update2", json!({"type": "update", "path": "spec.size"}), stateful && rng.bool()),
            ("stateless", json!({"type": "update", "stateless": true}), rng.u8(..6) == 0),
            ("delete", json!({"type": "delete"}), rng.bool()),
            ("unmatch", json!({"type": "delete", "onUnmatch": true}), rng.u8(..4) == 0),
            ("optional", json!({"type": "delete", "optional": true}), rng.u8(..4) == 0),
            ("reconcile", reconcile, !stateful || rng.bool()),
            ("timer", timer, rng.u8(..4) == 0),
            ("idle", json!({"type": "timer", "idle": 1000}), rng.u8(..6) == 0),
            ("resume", json!({"type": "resume"}), rng.u8(..4) == 0),
            ("event", json!({"type": "event"}), rng.u8(..4) == 0),
            ("index", json!({"type": "index"}), rng.u8(..4) == 0),
            ("daemon", json!({"type": "daemon", "finalizer": rng.bool()}), rng.u8(..3) == 0),
            ("once", json!({"type": "daemon", "once": true}), rng.u8(..4) == 0),
        ] {
            let is_stateful = id.starts_with("create") || id.starts_with("update");
            let (filter, kinds) = if is_stateful { changes.clone() } else { (filter(rng), kinds(rng)) };
            // At rest a daemon runs for ever, so with a limit some would never start.
            let is_limited = handler["type"] != "daemon" && rng.u8(..3) == 0;
            handler["id"] = id.into();
            handler["kinds"] = kinds;
            handler["filter"] = filter;
            handler["concurrency"] = json!(is_limited.then_some(1));
            chosen.extend(is_in.then_some(handler));
        }
        rng.shuffle(&mut chosen);
        let manifest = json!({"format": 1, "name": "sim", "version": "", "handlers": chosen}).to_string();
        Self(Arc::new(Plan::new("sim", Plan::read_manifest(&manifest).unwrap(), "", "{}").unwrap()))
    }

    /// The names of the kinds that the plugin watches.
    pub fn kinds(&self) -> Vec<&str> {
        self.0.watched_kinds().into_iter().map(|kind| kind.kind.as_str()).collect()
    }

    /// The manifest's entry for a call. That of a mapping is the handler that it wakes.
    pub fn of(&self, call: &Call) -> &Handler {
        let id = &self.0.handler(call.handler).name;
        self.0.manifest.handlers.iter().find(|handler| handler.id == *id).unwrap()
    }

    pub fn matching<'a>(&'a self, object: &'a Value) -> impl Iterator<Item = &'a Handler> {
        self.0.manifest.handlers.iter().filter(|handler| {
            handler.kinds.iter().any(|kind| kind.kind == kind_of(object))
                && (handler.filter.labels.is_empty() || object["metadata"]["labels"]["on"].is_string())
                && (handler.filter.when.is_none() || when(object))
        })
    }
}

pub fn when(object: &Value) -> bool {
    size(object) != 3
}

impl fmt::Display for Handlers {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.manifest.handlers.iter().try_for_each(|handler| write!(f, "\n  {}", json!(handler)))
    }
}
