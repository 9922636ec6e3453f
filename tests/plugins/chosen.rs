//! How a test chooses the handlers of the plugins `hooks` and `usual`.

use std::collections::BTreeMap;

use wopf::{manifest::Manifest, prelude::*, serde_json};

/// By handler, the fields that replace those of its manifest entry.
pub type Fields = BTreeMap<String, BTreeMap<String, Value>>;

/// Keeps only the handlers that `set` names, each with its fields replaced.
pub fn keep(set: &Fields, manifest: &mut Manifest) -> Result<()> {
    for handler in std::mem::take(&mut manifest.handlers) {
        let Some(fields) = set.get(&handler.id) else { continue };
        let mut entry = json!(handler);
        for (key, value) in fields {
            entry[key] = value.clone();
        }
        manifest.handlers.push(serde_json::from_value(entry)?);
    }
    Ok(())
}
