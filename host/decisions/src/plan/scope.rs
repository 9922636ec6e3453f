//! Which parts of an object count as a change. Other operators' bookkeeping must never be among them.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Map, Value};
use wildmatch::WildMatch;
use wopf_contract::{Handler, Path};
use wopf_object::{Digest, Object};

use crate::names;

const SNAPSHOT_ANNOTATIONS: [&str; 4] = [
    "kubectl.kubernetes.io/last-applied-configuration",
    "metacontroller.k8s.io/last-applied-configuration",
    "objectset.rio.cattle.io/applied",
    "banzaicloud.com/last-applied",
];

/// The definition of an *essence*: the part of an object whose change counts as an update.
#[derive(Clone, Debug, Default)]
pub(crate) struct Scope {
    /// Every top-level field but `metadata` and `status`.
    content: bool,
    paths: BTreeSet<Path>,
    annotations: BTreeSet<String>,
}

impl Scope {
    /// What decides whether a failed handler gets another try, beside what handlers name.
    pub fn everything() -> Self {
        Self { content: true, paths: [labels()].into(), annotations: ["*".to_owned()].into() }
    }

    pub fn of(handler: &Handler) -> Result<Self, String> {
        let mut scope = Self { annotations: handler.include_annotations.iter().cloned().collect(), ..Self::default() };
        if handler.path.is_none() {
            scope.content = !handler.metadata_only;
            scope.paths.insert(labels());
        }
        for path in handler.path.iter().chain(&handler.include) {
            match path.segments().iter().map(String::as_str).collect::<Vec<_>>()[..] {
                ["metadata", "annotations"] => scope.annotations.insert("*".to_owned()),
                ["metadata", "annotations", name] => scope.annotations.insert(name.to_owned()),
                ["metadata", "labels", ..] => scope.paths.insert(path.clone()),
                [] | ["metadata", ..] => {
                    return Err(format!("{path} cannot be tracked; of metadata, labels and annotations can"));
                }
                _ => scope.paths.insert(path.clone()),
            };
        }
        Ok(scope)
    }

    /// Makes this scope hold all that the other holds.
    pub fn widen(&mut self, other: &Self) {
        self.content |= other.content;
        self.paths.extend(other.paths.iter().cloned());
        self.annotations.extend(other.annotations.iter().cloned());
    }

    pub fn definition(&self, api_version: &str) -> Digest {
        let head = [api_version.to_owned(), self.content.to_string(), self.paths.len().to_string()];
        Digest::of(
            head.into_iter().chain(self.paths.iter().map(Path::to_string)).chain(self.annotations.iter().cloned()),
        )
    }

    /// Whether a change at `path`, in an essence that may be wider than this one, could touch this one.
    pub fn concerns(&self, path: &Path) -> bool {
        self.paths.iter().any(|named| named.starts_with(path) || path.starts_with(named))
            || match path.segments().iter().map(String::as_str).collect::<Vec<_>>()[..] {
                [] => true,
                ["metadata"] | ["metadata", "annotations"] => !self.annotations.is_empty(),
                ["metadata", "annotations", name, ..] => self.names_annotation(name),
                ["metadata" | "status", ..] => false,
                _ => self.content,
            }
    }

    fn names_annotation(&self, name: &str) -> bool {
        self.annotations.iter().any(|glob| WildMatch::new(glob).matches(name))
    }

    pub fn essence(&self, object: &Object) -> Result<Value, String> {
        let whole: Map<String, Value> =
            serde_json::from_str(&object.text).map_err(|error| format!("its content cannot be compared: {error}"))?;
        let mut essence = Map::new();
        for path in &self.paths {
            copy(&whole, path.segments(), &mut essence);
        }
        let annotations = &object.meta.annotations;
        for name in annotations.keys().filter(|name| self.names_annotation(name) && !is_bookkeeping(name, annotations))
        {
            copy(&whole, &["metadata".to_owned(), "annotations".to_owned(), name.clone()], &mut essence);
        }
        if self.content {
            let content = |name: &str| !matches!(name, "apiVersion" | "kind" | "metadata" | "status");
            essence.extend(whole.into_iter().filter(|(name, _)| content(name)));
        }
        Ok(essence.into())
    }
}

fn labels() -> Path {
    Path::new(["metadata", "labels"])
}

/// Copies the value at a path. A path into a list copies the whole list.
fn copy(from: &Map<String, Value>, path: &[String], to: &mut Map<String, Value>) {
    let Some((name, rest)) = path.split_first() else { return };
    match from.get(name) {
        Some(Value::Object(inner)) if !rest.is_empty() => {
            let mut copied = match to.remove(name) {
                Some(Value::Object(copied)) => copied,
                _ => Map::new(),
            };
            copy(inner, rest, &mut copied);
            if !copied.is_empty() {
                to.insert(name.clone(), copied.into());
            }
        }
        Some(value) => drop(to.insert(name.clone(), value.clone())),
        None => {}
    }
}

fn is_bookkeeping(name: &str, all: &BTreeMap<String, String>) -> bool {
    let marks_kopf = |key: &str| key == "kopf-managed" || key.starts_with("last-handled-configuration");
    let is_kopfs = |prefix: &str| {
        prefix == "kopf.zalando.org"
            || prefix.ends_with(".kopf.zalando.org")
            || all
                .range(format!("{prefix}/")..format!("{prefix}0"))
                .any(|(key, _)| marks_kopf(&key[prefix.len() + 1..]))
    };
    name.starts_with(names::STATE_PREFIX)
        || name.starts_with(names::APPLIED_PREFIX)
        || name.starts_with(names::CONTENT_PREFIX)
        || name == names::OWNED_BY
        || name.starts_with("kapp.k14s.io/original")
        || SNAPSHOT_ANNOTATIONS.contains(&name)
        || name.split_once('/').is_some_and(|(prefix, _)| is_kopfs(prefix))
}

#[cfg(test)]
mod tests {
    use serde_json::json;
    use wopf_contract::{HandlerType, Kind};

    use super::*;

    fn essence(configure: impl Fn(&mut Handler), object: &Value) -> Value {
        let mut handler = Handler::new("h", HandlerType::Update);
        configure(&mut handler);
        let object = Object::decode(&Kind::new("v1", "Thing"), &object.to_string(), true).unwrap();
        Scope::of(&handler).unwrap().essence(&object).unwrap()
    }

    #[test]
    fn it_holds_content_and_labels_and_only_what_else_is_named() {
        let object = json!({
            "metadata": {"name": "a", "labels": {"l": "1"}, "annotations": {"x": "1"}, "finalizers": ["f"]},
            "spec": {"a": 1, "b": 2}, "status": {"c": 3, "d": 4},
        });
        assert_eq!(essence(|_| {}, &object), json!({"metadata": {"labels": {"l": "1"}}, "spec": {"a": 1, "b": 2}}));
        assert_eq!(essence(|h| h.path = "status.c".parse().ok(), &object), json!({"status": {"c": 3}}));
        assert_eq!(essence(|h| h.path = "status.missing".parse().ok(), &object), json!({}));
    }

    #[test]
    fn even_a_glob_leaves_out_other_operators_bookkeeping() {
        let object = json!({"metadata": {"annotations": {
            "mine": "kept",
            "example.com/mine": "kept",
            "state.wopf.dev/other.thing": "",
            "kopf.zalando.org/touch-dummy": "",
            "a.kopf.zalando.org/x": "",
            "marked.io/kopf-managed": "yes", "marked.io/x": "",
            "implied.io/last-handled-configuration-ofDRS": "", "implied.io/x": "",
            "kubectl.kubernetes.io/last-applied-configuration": "",
            "kapp.k14s.io/original-diff-md5": "",
        }}});
        assert_eq!(
            essence(|h| h.include_annotations = vec!["*".into()], &object),
            json!({"metadata": {"annotations": {"mine": "kept", "example.com/mine": "kept"}}})
        );
    }
}
