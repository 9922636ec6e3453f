//! What people have asked for with labels and annotations. What may be a typing mistake is never read as "no".

use std::collections::BTreeSet;

use wildmatch::WildMatch;
use wopf::prelude::*;

pub const MIRROR: &str = "examples.wopf.dev/mirror";
pub const MIRROR_TO: &str = "examples.wopf.dev/mirror-to";
pub const ACCEPT: &str = "examples.wopf.dev/accept-mirrors";

/// A label that turns something on with the value `true`.
pub enum Switch {
    On,
    Off,
    /// With what is unclear about it.
    Unclear(String),
}

impl Switch {
    pub fn of(object: &Object, label: &str) -> Self {
        let means_no = |value: &str| ["false", "no", "off", "0", "disabled", ""].contains(&&*value.to_lowercase());
        match object.label(label) {
            Some("true") => Self::On,
            Some(value) if means_no(value) => Self::Off,
            Some(value) => Self::Unclear(format!("the label {label} is {value:?}, and must be \"true\" or \"false\"")),
            None => misspelt(&object["metadata"]["labels"], label).map_or(Self::Off, Self::Unclear),
        }
    }

    pub fn consent_of(namespace: &Object) -> Self {
        if namespace["metadata"]["deletionTimestamp"].is_null() { Self::of(namespace, ACCEPT) } else { Self::Off }
    }
}

/// Says so if a label or an annotation is within two slips of the absent one that is wanted, or lacks its prefix.
fn misspelt(keys: &Value, wanted: &str) -> Option<String> {
    let mut keys = keys.as_object()?.keys();
    let bare = wanted.rsplit('/').next();
    let found =
        keys.find(|key| Some(key.as_str()) == bare || strsim::osa_distance(&key.to_lowercase(), wanted) <= 2)?;
    Some(format!("{found} looks like a misspelling of {wanted}"))
}

/// The namespaces that a source's annotation lists.
#[derive(Default)]
pub struct Listing {
    pub names: BTreeSet<String>,
    pub globs: BTreeSet<String>,
    /// Why some of it cannot be read.
    pub fault: Option<String>,
}

impl Listing {
    pub fn of(source: &Object) -> Self {
        let Some(text) = source.annotation(MIRROR_TO) else {
            return Self { fault: misspelt(&source["metadata"]["annotations"], MIRROR_TO), ..Self::default() };
        };
        let mut listing = Self::default();
        for entry in entries(text) {
            let is_plain = entry.bytes().all(|b| b.is_ascii_alphanumeric() || b"-*?".contains(&b));
            if !is_plain || entry.len() > 63 || entry.trim_matches('-') != entry {
                let fault = format!("{entry:.80?} in {MIRROR_TO} is neither a namespace nor a glob such as team-*");
                listing.fault.get_or_insert(fault);
            } else if entry.contains(['*', '?']) {
                listing.globs.insert(entry.to_lowercase());
            } else {
                listing.names.insert(entry.to_lowercase());
            }
        }
        listing
    }

    pub fn is_empty(&self) -> bool {
        self.names.is_empty() && self.globs.is_empty()
    }

    pub fn has(&self, namespace: &str) -> bool {
        self.names.contains(namespace) || self.globs.iter().any(|glob| WildMatch::new(glob).matches(namespace))
    }
}

/// Of `a, b`, `a; b`, `a b`, `["a", "b"]`, or one on each line with or without `- `.
fn entries(text: &str) -> impl Iterator<Item = &str> {
    let text = text.trim();
    let text = text.strip_prefix('[').and_then(|inner| inner.strip_suffix(']')).unwrap_or(text);
    // Beside commas, a space inside an entry is more likely a slip than a separator.
    let has_commas = text.contains([',', ';']);
    let pieces = text.split(move |c: char| if has_commas { ",;\n".contains(c) } else { c.is_whitespace() });
    let entries = pieces.map(|piece| piece.trim().trim_start_matches("- ").trim_matches(['"', '\'']).trim());
    entries.filter(|entry| !matches!(*entry, "" | "-"))
}
