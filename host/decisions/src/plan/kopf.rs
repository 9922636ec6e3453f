//! What a Kopf operator has stored on an object, for a plugin that takes its place.
//!
//! Kopf's annotations are left as they are, so that Kopf can take the object back, and does not create it again if it still
//! runs. A mark beside them says that they have been imported. It travels with them, so a copy of the object cannot reuse them.

use std::sync::Arc;

use serde::Deserialize;
use serde_json::{Map, Value};
use wopf_object::{Digest, Object};

const DEFAULT_PREFIX: &str = "kopf.zalando.org";
const LAST_HANDLED: &str = "last-handled-configuration";
/// Kopf appends this to each name on a Deployment's ReplicaSet, which inherits the Deployment's annotations.
const OF_REPLICA_SET: &str = "-ofDRS";
/// Kubernetes' limit for the prefix of an annotation.
const MAX_PREFIX: usize = 253;

/// The prefix of a Kopf operator's annotations.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct KopfPrefix(String);

impl KopfPrefix {
    /// Without a prefix, it is Kopf's default.
    pub fn new(prefix: Option<&str>) -> Result<Self, String> {
        let prefix = prefix.map_or(DEFAULT_PREFIX, |prefix| prefix.trim().trim_end_matches('/'));
        let is_label = |label: &str| {
            let is_plain = label.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'));
            is_plain && !label.is_empty() && label.trim_matches('-') == label
        };
        if prefix.len() > MAX_PREFIX || !prefix.split('.').all(is_label) {
            return Err(format!("{prefix:?} is not the prefix of annotations, such as {DEFAULT_PREFIX}"));
        }
        Ok(Self(prefix.to_owned()))
    }
}

/// The prefix of a Kopf operator that has handled the object.
pub(crate) fn kopf_prefix_on(object: &Object) -> Option<&str> {
    object.meta.annotations.keys().find_map(|name| name.strip_suffix(LAST_HANDLED)?.strip_suffix('/'))
}

/// The deployer's wish that a plugin take over from Kopf.
#[derive(Clone, Debug)]
pub struct Takeover {
    prefix: KopfPrefix,
    /// The name of the mark. Its value is a digest of Kopf's last-handled annotation when the host last looked.
    mark: String,
    /// When the plugin was loaded, in Unix milliseconds.
    since: i64,
}

/// One handler's record. Kopf keeps it until all handlers have finished with the change.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Progress {
    purpose: Option<String>,
    success: Option<bool>,
}

impl Takeover {
    pub fn new(plugin: &str, prefix: KopfPrefix, since: i64) -> Self {
        Self { mark: format!("{}/wopf.{plugin}.imported", prefix.0), prefix, since }
    }

    fn annotation<'a>(&self, object: &'a Object, name: &str) -> Option<&'a str> {
        let is_replica_set = object.field(&["kind"]) == Some(r#""ReplicaSet""#);
        let is_of_deployment = object.meta.owner_references.iter().any(|owner| owner.kind == "Deployment");
        let suffix = if is_replica_set && is_of_deployment { OF_REPLICA_SET } else { "" };
        object.meta.annotations.get(&format!("{}/{name}{suffix}", self.prefix.0)).map(String::as_str)
    }

    /// Whether Kopf's annotations can be about this very object, and have not been imported. One that was created after
    /// the plugin took over has them from a manifest or a backup.
    pub(crate) fn may_import(&self, object: &Object, existed_at_start: bool) -> bool {
        let created = object.field(&["metadata", "creationTimestamp"]).and_then(|time| serde_json::from_str(time).ok());
        let is_older = created.is_some_and(|time: jiff::Timestamp| time.as_millisecond() + 1000 <= self.since);
        (existed_at_start || is_older) && !object.meta.annotations.contains_key(&self.mark)
    }

    /// The object as it was when Kopf last finished with it. If that cannot be read, it is the object as it is.
    pub(crate) fn last_handled(&self, object: &Object) -> Option<Object> {
        let essence = serde_json::from_str::<Map<String, Value>>(self.annotation(object, LAST_HANDLED)?);
        let as_object = |essence| Object::from_text(Arc::from(Value::Object(essence).to_string()), true);
        Some(essence.map_or_else(|_| object.clone(), as_object))
    }

    /// Whether Kopf's handler of this id has succeeded in the unfinished change.
    pub(crate) fn has_succeeded(&self, object: &Object, handler: &str, purpose: &str) -> bool {
        // Kopf appends a handler's `field` to its id. It does the same with the name of a sub-handler.
        let start = format!("{}/{handler}.", self.prefix.0);
        let has_field = |name: &str| {
            let top = name.strip_prefix(&start).and_then(|field| field.split('.').next());
            matches!(top, Some("spec" | "status" | "metadata" | "data"))
        };
        let with_field = || object.meta.annotations.iter().find(|(name, _)| has_field(name)).map(|(_, text)| &**text);
        let record = self.annotation(object, handler).or_else(with_field);
        let progress = record.and_then(|text| serde_json::from_str(text).ok());
        let Progress { purpose: own, success } = progress.unwrap_or_default();
        success == Some(true) && own.as_deref() == Some(purpose)
    }

    /// The mark that the object should have now.
    pub(crate) fn mark_for(&self, object: &Object) -> (String, String) {
        (self.mark.clone(), Digest::of(self.annotation(object, LAST_HANDLED)).to_string())
    }

    /// Whether Kopf has finished a change since the mark was made, or on an object that has none.
    pub(crate) fn has_written(&self, object: &Object) -> bool {
        let (name, value) = self.mark_for(object);
        self.annotation(object, LAST_HANDLED).is_some() && object.meta.annotations.get(&name) != Some(&value)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;
    use wopf_contract::Kind;

    use super::*;

    fn takeover() -> Takeover {
        Takeover::new("shop", KopfPrefix::new(None).unwrap(), 60_000)
    }

    fn object(kind: &str, metadata: Value) -> Object {
        Object::decode(&Kind::new("apps/v1", kind), &json!({"metadata": metadata}).to_string(), true).unwrap()
    }

    #[test]
    fn a_replica_set_does_not_take_the_baseline_of_its_deployment() {
        let with = |name: &str| json!({"annotations": {name: "{}"}, "ownerReferences": [{"kind": "Deployment"}]});
        let inherited = with("kopf.zalando.org/last-handled-configuration");
        assert!(takeover().last_handled(&object("ReplicaSet", inherited.clone())).is_none());
        assert!(takeover().last_handled(&object("Thing", inherited)).is_some());
        let own = with("kopf.zalando.org/last-handled-configuration-ofDRS");
        assert!(takeover().last_handled(&object("ReplicaSet", own)).is_some());
    }

    #[test]
    fn an_object_that_matches_later_is_imported_only_if_it_is_older_than_the_plugin() {
        for (created, is_imported) in [("1970-01-01T00:00:30Z", true), ("1970-01-01T00:01:00Z", false)] {
            let object = object("Thing", json!({"creationTimestamp": created}));
            assert_eq!(takeover().may_import(&object, false), is_imported);
        }
    }

    #[test]
    fn a_handlers_progress_is_found_with_its_field_and_not_taken_from_a_sub_handler() {
        for (id, is_its_own) in [("made", true), ("made.spec.size", true), ("made.disk", false), ("made2", false)] {
            let progress = json!({format!("kopf.zalando.org/{id}"): r#"{"purpose":"create","success":true}"#});
            let object = object("Thing", json!({"annotations": progress}));
            assert_eq!(takeover().has_succeeded(&object, "made", "create"), is_its_own, "{id}");
        }
    }

    #[test]
    fn a_prefix_is_read_as_people_type_it() {
        assert_eq!(KopfPrefix::new(Some(" shop.example.com/")), KopfPrefix::new(Some("shop.example.com")));
        for prefix in ["", "Shop", "a/b", "a..b", "-a"] {
            assert!(KopfPrefix::new(Some(prefix)).is_err(), "{prefix}");
        }
    }
}
