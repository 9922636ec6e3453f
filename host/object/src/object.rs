//! An object as text, with only its metadata parsed. Content of any depth passes through unread.

use std::{
    collections::BTreeMap,
    sync::{Arc, LazyLock},
};

use memchr::memmem::Finder;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use wopf_contract::{Kind, ObjectRef};

use crate::{
    Uid, Version, guard_is_off,
    members::{Members, Name},
};

/// What an object's text usually takes beside the values of its members.
const ROOM_FOR_NAMES: usize = 320;

/// One version of a Kubernetes object.
#[derive(Clone, Debug)]
pub struct Object {
    /// JSON with `apiVersion` and `kind`, and as a rule without `managedFields`.
    pub text: Arc<str>,
    pub meta: Meta,
    /// False if only the metadata was asked for.
    pub whole: bool,
    /// The entries of `managedFields` that wopf has made, as a JSON list.
    pub writers: Option<Arc<str>>,
    /// Beside those, kubectl has made one.
    pub has_kubectl_fields: bool,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Meta {
    pub name: String,
    pub namespace: Option<String>,
    pub uid: String,
    pub resource_version: String,
    pub generation: Option<i64>,
    pub labels: BTreeMap<String, String>,
    pub annotations: BTreeMap<String, String>,
    pub finalizers: Vec<String>,
    pub owner_references: Vec<OwnerRef>,
    pub deletion_timestamp: Option<String>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct OwnerRef {
    pub api_version: String,
    pub kind: String,
    pub name: String,
    pub uid: String,
    pub controller: bool,
}

impl Object {
    /// Reads what the server sent. List items and metadata-only replies do not name their kind, so it is given.
    pub fn decode(kind: &Kind, raw: &str, whole: bool) -> serde_json::Result<Self> {
        Self::from_members(kind, serde_json::from_str(raw)?, whole)
    }

    /// The same for an object that was read as part of a watch event.
    pub fn from_members(kind: &Kind, mut members: Members, whole: bool) -> serde_json::Result<Self> {
        let managed_fields = members.metadata.managed_fields.take();
        Self::assemble(kind, members, &managed_fields.unwrap_or_default(), whole)
    }

    /// For the few requests that ask who wrote which field.
    pub fn decode_with_managed_fields(kind: &Kind, raw: &str, whole: bool) -> serde_json::Result<Self> {
        let members: Members = serde_json::from_str(raw)?;
        let managed_fields = members.metadata.managed_fields.clone();
        Self::assemble(kind, members, &managed_fields.unwrap_or_default(), whole)
    }

    fn assemble(kind: &Kind, members: Members, managed_fields: &[&RawValue], whole: bool) -> serde_json::Result<Self> {
        let Members { metadata, others: mut fields } = members;
        let (writers, has_kubectl_fields) = writers_in(managed_fields).unzip();
        fields.retain(|name, _| whole && !matches!(&*name.0, "apiVersion" | "kind"));

        let values = fields.values().chain(metadata.others.values());
        let mut text = Vec::with_capacity(values.map(|value| value.get().len()).sum::<usize>() + ROOM_FOR_NAMES);
        append(&mut text, "apiVersion", &kind.api_version, b'{')?;
        append(&mut text, "kind", &kind.kind, b',')?;
        let start = text.len() + r#","metadata":"#.len();
        append(&mut text, "metadata", &metadata, b',')?;
        let end = text.len();
        // Filters mostly ask for the status, so it comes first.
        for (name, value) in fields.remove_entry("status").into_iter().chain(fields) {
            append(&mut text, &name.0, value, b',')?;
        }
        text.push(b'}');
        let text: Arc<str> = str::from_utf8(&text).map_err(serde::de::Error::custom)?.into();
        if guard_is_off("4") {
            serde_json::from_str::<serde_json::Value>(&text)?;
        }
        let meta = serde_json::from_str(&text[start..end])?;
        Ok(Self { meta, text, whole, writers, has_kubectl_fields: has_kubectl_fields.unwrap_or_default() })
    }

    /// Reads the metadata again from text that [`Object::decode`] made.
    pub fn from_text(text: Arc<str>, whole: bool) -> Self {
        let meta = member(&text, "metadata").and_then(first).map(|(meta, _)| meta).unwrap_or_default();
        Self { text, meta, whole, writers: None, has_kubectl_fields: false }
    }

    /// The JSON text at a path; `None` for null.
    pub fn field(&self, path: &[impl AsRef<str>]) -> Option<&str> {
        let mut path = path.iter().map(AsRef::as_ref).peekable();
        let start = if path.next_if_eq(&"status").is_some() { self.status_onwards()? } else { &self.text };
        let found = path.try_fold(start, |text, segment| match text.starts_with('[') {
            true => Some(first::<Vec<&RawValue>>(text)?.0.get(segment.parse::<usize>().ok()?)?.get()),
            false => member(text, segment),
        });
        Some(first::<&RawValue>(found?)?.0.get()).filter(|text| *text != "null")
    }

    /// The status follows the metadata or is absent, so the content is not read.
    fn status_onwards(&self) -> Option<&str> {
        first::<serde::de::IgnoredAny>(member(&self.text, "metadata")?)?.1.strip_prefix(r#","status":"#)
    }

    /// Aggregated APIs may give no UID; the name then stands in.
    pub fn uid(&self) -> Uid {
        match self.meta.uid.as_str() {
            "" => Uid::of(&format!("{}/{}", self.meta.namespace.as_deref().unwrap_or_default(), self.meta.name)),
            uid => Uid::of(uid),
        }
    }

    pub fn version(&self) -> Version {
        Version::of(&self.meta.resource_version)
    }

    /// Its namespace, or for a Namespace its own name.
    pub fn home(&self) -> Option<&str> {
        let is_namespace = || self.text.starts_with(r#"{"apiVersion":"v1","kind":"Namespace","#);
        self.meta.namespace.as_deref().or_else(|| is_namespace().then_some(&self.meta.name))
    }

    pub fn is_deleting(&self) -> bool {
        self.meta.deletion_timestamp.is_some()
    }

    pub fn controller(&self) -> Option<&OwnerRef> {
        self.meta.owner_references.iter().find(|owner| owner.controller)
    }

    pub fn reference(&self, kind: &Kind) -> ObjectRef {
        ObjectRef::new(kind, self.meta.namespace.as_deref(), &self.meta.name, &self.meta.uid)
    }
}

/// wopf's entries, and whether kubectl has one. A search for the start of a manager's name may find too much, and
/// saves parsing the field sets.
fn writers_in(managed_fields: &[&RawValue]) -> Option<(Arc<str>, bool)> {
    static WOPF: LazyLock<Finder> = LazyLock::new(|| Finder::new("\"wopf/"));
    static KUBECTL: LazyLock<Finder> = LazyLock::new(|| Finder::new("\"kubectl"));
    let names = |entry: &RawValue, manager: &Finder| manager.find(entry.get().as_bytes()).is_some();
    let own: Vec<_> = managed_fields.iter().filter(|entry| names(entry, &WOPF)).map(|entry| entry.get()).collect();
    if own.is_empty() {
        return None;
    }
    let has_kubectl_fields = managed_fields.iter().any(|entry| names(entry, &KUBECTL));
    Some((["[", &own.join(","), "]"].concat().into(), has_kubectl_fields))
}

fn append(text: &mut Vec<u8>, name: &str, value: &(impl Serialize + ?Sized), before: u8) -> serde_json::Result<()> {
    text.push(before);
    serde_json::to_writer(&mut *text, name)?;
    text.push(b':');
    serde_json::to_writer(text, value)
}

/// The value that the text starts with, and what follows it.
fn first<'a, T: Deserialize<'a>>(text: &'a str) -> Option<(T, &'a str)> {
    let mut values = serde_json::Deserializer::from_str(text).into_iter();
    Some((values.next()?.ok()?, text[values.byte_offset()..].trim_start()))
}

/// The text from the start of a member's value on. Nothing after it is read.
fn member<'a>(object: &'a str, wanted: &str) -> Option<&'a str> {
    let mut rest = object.strip_prefix('{')?;
    loop {
        let (name, after) = first::<Name>(rest)?;
        let value = after.strip_prefix(':')?.trim_start();
        if name.0 == wanted {
            return Some(value);
        }
        rest = first::<serde::de::IgnoredAny>(value)?.1.strip_prefix(',')?;
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn decoding_names_the_kind_and_drops_managed_fields() {
        let raw = r#"{"kind":"Partial","metadata":{"name":"a","managedFields":[{}]},"da\"ta":{"x":[1,null]}}"#;
        let object = Object::decode(&Kind::new("v1", "ConfigMap"), raw, true).unwrap();
        let expected =
            json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "a"}, "da\"ta": {"x": [1, null]}});
        assert_eq!(serde_json::from_str::<Value>(&object.text).unwrap(), expected);
        assert_eq!(object.field(&["da\"ta", "x", "0"]), Some("1"));
        assert_eq!(object.field(&["da\"ta", "x", "1"]), None);
    }

    #[test]
    fn fields_are_found_among_spaces_and_scalars() {
        let raw = r#"{"spec": { "a" : 1 , "b":true, "c" : [ {"d": -1.5} ], "e":"x" }, "status":7}"#;
        let object = Object::decode(&Kind::new("v1", "Thing"), raw, true).unwrap();
        let found = ["spec.a", "spec.b", "spec.c.0.d", "spec.e", "status", "spec.f", "spec.a.x", "spec.status"]
            .map(|path| object.field(&path.split('.').collect::<Vec<_>>()).unwrap_or("-"));
        assert_eq!(found, ["1", "true", "-1.5", "\"x\"", "7", "-", "-", "-"]);
    }

    #[test]
    fn only_the_objects_own_status_is_its_status() {
        let raw = r#"{"a":{"status":1},"metadata":{"labels":{"status":"x"}},"statuses":2}"#;
        let object = Object::decode(&Kind::new("v1", "Thing"), raw, true).unwrap();
        assert_eq!((object.field(&["status"]), object.field(&["a", "status"])), (None, Some("1")));
    }

    #[test]
    fn content_of_any_depth_is_passed_on() {
        let deep = "[".repeat(10_000) + &"]".repeat(10_000);
        let raw = format!(r#"{{"metadata":{{"name":"a"}},"spec":{deep},"status":{{"phase":"x"}}}}"#);
        let object = Object::decode(&Kind::new("v1", "Deep"), &raw, true).unwrap();
        assert_eq!(object.field(&["status", "phase"]), Some("\"x\""));
    }
}
