//! A random plugin.

use std::{fmt, sync::Arc};

use fastrand::Rng;
use serde_json::{Value, json};
use wopf_contract::Handler;
use wopf_decisions::plan::Plan;

use crate::objects::{kind, size};

pub struct Handlers(pub Arc<Plan>);

impl Handlers {
    pub fn choose(rng: &mut Rng) -> Self {
        let filter = |rng: &mut Rng| {
            [json!({}), json!({}), json!({"labels": "on"}), json!({"when": "w"})][rng.usize(..4)].clone()
        };
        // An update is judged against what the create handlers saw, so these come together, with one filter.
        let (stateful, changes) = (rng.u8(..4) > 0, filter(rng));
        let mut chosen = Vec::new();
        for (id, mut handler, is_in) in [
            ("create", json!({"type": "create"}), stateful),
            ("update", json!({"type": "update"}), stateful),
            ("create2", json!({"type": "create"}), stateful && rng.bool()),
            ("update2", json!({"type": "update", "path": "spec.size"}), stateful && rng.bool()),
            ("delete", json!({"type": "delete"}), rng.bool()),
            ("unmatch", json!({"type": "delete", "onUnmatch": true}), rng.u8(..4) == 0),
            ("optional", json!({"type": "delete", "optional": true}), rng.u8(..4) == 0),
            (
                "reconcile",
                json!({"type": "reconcile", "concurrency": rng.bool().then_some(1)}),
                !stateful || rng.bool(),
            ),
            ("event", json!({"type": "event"}), rng.u8(..4) == 0),
            ("index", json!({"type": "index"}), rng.u8(..4) == 0),
            ("daemon", json!({"type": "daemon", "finalizer": rng.bool()}), rng.u8(..3) == 0),
            ("once", json!({"type": "daemon", "once": true}), rng.u8(..4) == 0),
        ] {
            let own = if id.starts_with("create") || id.starts_with("update") { changes.clone() } else { filter(rng) };
            (handler["id"], handler["kinds"], handler["filter"]) = (id.into(), json!([kind()]), own);
            chosen.extend(is_in.then_some(handler));
        }
        rng.shuffle(&mut chosen);
        let manifest = json!({"format": 1, "name": "sim", "version": "", "handlers": chosen}).to_string();
        Self(Arc::new(Plan::new("sim", Plan::read_manifest(&manifest).unwrap(), "", "{}").unwrap()))
    }

    pub fn matching<'a>(&'a self, object: &'a Value) -> impl Iterator<Item = &'a Handler> {
        self.0.manifest.handlers.iter().filter(|handler| {
            (handler.filter.labels.is_empty() || object["metadata"]["labels"]["on"].is_string())
                && (handler.filter.when.is_none() || when(object))
        })
    }
}

pub fn when(object: &Value) -> bool {
    size(object) != 3
}

impl fmt::Display for Handlers {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let show = |handler: &Handler| {
            format!("{}{}{}", handler.id, if handler.finalizer { "+finalizer" } else { "" }, json!(handler.filter))
        };
        f.write_str(&self.0.manifest.handlers.iter().map(show).collect::<Vec<_>>().join(" "))
    }
}
