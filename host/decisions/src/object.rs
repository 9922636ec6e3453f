//! An object as text, with only its metadata parsed. Content of any depth passes through unread.

use std::{borrow::Cow, collections::BTreeMap, sync::Arc};

use serde::Deserialize;
use serde_json::{Value, value::RawValue};
use wopf_contract::{Kind, ObjectRef};

use crate::Digest;

/// What a watch reports.
#[derive(Clone, Debug)]
pub enum Seen {
    ListBegan,
    Listed(Arc<Object>),
    /// Every object that exists was listed since `ListBegan`.
    ListEnded,
    /// These three may also come between the objects of a list, which then leaves theirs out.
    Added(Arc<Object>),
    Changed(Arc<Object>),
    Deleted(Arc<Object>),
    /// The server answers, and has nothing new.
    Alive,
    /// Why the kind cannot be watched at present.
    Unavailable(Arc<str>),
}

impl Seen {
    pub fn object(&self) -> Option<&Object> {
        match self {
            Self::Listed(object) | Self::Added(object) | Self::Changed(object) | Self::Deleted(object) => Some(object),
            _ => None,
        }
    }
}

#[derive(Clone, Debug)]
pub struct Object {
    /// JSON with `apiVersion` and `kind`, and without `managedFields`.
    pub text: Arc<str>,
    pub meta: Meta,
    /// False if only the metadata was asked for.
    pub whole: bool,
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

#[derive(Deserialize, PartialEq, Eq, PartialOrd, Ord)]
struct Name<'a>(#[serde(borrow)] Cow<'a, str>);

impl std::borrow::Borrow<str> for Name<'_> {
    fn borrow(&self) -> &str {
        &self.0
    }
}

type Fields<'a> = BTreeMap<Name<'a>, &'a RawValue>;

impl Object {
    /// Reads what the server sent. List items and metadata-only replies do not name their kind, so it is given.
    pub fn decode(kind: &Kind, raw: &str, whole: bool) -> serde_json::Result<Self> {
        let mut fields: Fields = serde_json::from_str(raw)?;
        let mut metadata: Fields = serde_json::from_str(fields.remove("metadata").map_or("{}", RawValue::get))?;
        metadata.remove("managedFields");
        fields.retain(|name, _| whole && !matches!(&*name.0, "apiVersion" | "kind"));

        let mut text = String::with_capacity(raw.len());
        text += &format!(r#"{{"apiVersion":{},"kind":{},"metadata":"#, quoted(&kind.api_version), quoted(&kind.kind));
        let start = text.len();
        text.push('{');
        append(&mut text, &metadata);
        text.push('}');
        let meta = serde_json::from_str(&text[start..])?;
        append(&mut text, &fields);
        text.push('}');
        Ok(Self { text: text.into(), meta, whole })
    }

    /// Reads the metadata again from text that [`Object::decode`] made.
    pub(crate) fn from_text(text: Arc<str>, whole: bool) -> Self {
        #[derive(Deserialize)]
        struct Outer {
            metadata: Meta,
        }
        let meta = serde_json::from_str::<Outer>(&text).map(|outer| outer.metadata).unwrap_or_default();
        Self { text, meta, whole }
    }

    /// The JSON text at a path; `None` for null.
    pub fn field(&self, path: &[impl AsRef<str>]) -> Option<&str> {
        let found = path.iter().map(AsRef::as_ref).try_fold(&*self.text, |text, segment| {
            let inner = if text.starts_with('[') {
                *serde_json::from_str::<Vec<&RawValue>>(text).ok()?.get(segment.parse::<usize>().ok()?)?
            } else {
                *serde_json::from_str::<Fields>(text).ok()?.get(segment)?
            };
            Some(inner.get())
        });
        found.filter(|text| *text != "null")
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

fn quoted(text: &str) -> Value {
    text.into()
}

fn append(text: &mut String, fields: &Fields) {
    for (name, value) in fields {
        if !text.ends_with('{') {
            text.push(',');
        }
        text.extend([&quoted(&name.0).to_string(), ":", value.get()]);
    }
}

/// A UID in 16 bytes: the UUID itself, or a digest of any other text.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Uid([u8; 16]);

impl Uid {
    pub(crate) const MIN: Self = Self([0; 16]);
    pub(crate) const MAX: Self = Self([0xff; 16]);

    pub fn of(text: &str) -> Self {
        let half = |salt| u128::from(Digest::of([salt, text]).0);
        Self(
            uuid::Uuid::try_parse(text)
                .map_or_else(|_| (half("1") << 64 | half("2")).to_be_bytes(), |id| *id.as_bytes()),
        )
    }

    /// The text that it came from, if that was a UUID.
    pub(crate) fn text(self) -> String {
        uuid::Uuid::from_bytes(self.0).to_string()
    }
}

/// A resourceVersion. Those of kube-apiserver are numbers and can be ordered; any other can only be told apart.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Version(u64);

const OPAQUE: u64 = 1 << 63;

impl Version {
    pub fn of(text: &str) -> Self {
        Self(text.parse().ok().filter(|number| number & OPAQUE == 0).unwrap_or_else(|| Digest::of([text]).0 | OPAQUE))
    }

    pub fn is_before(self, other: Self) -> bool {
        (self.0 | other.0) & OPAQUE == 0 && self.0 < other.0
    }

    pub fn number(self) -> Option<u64> {
        (self.0 & OPAQUE == 0).then_some(self.0)
    }

    pub fn text(self) -> Option<String> {
        self.number().map(|number| number.to_string())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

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
    fn content_of_any_depth_is_passed_on() {
        let deep = "[".repeat(10_000) + &"]".repeat(10_000);
        let raw = format!(r#"{{"metadata":{{"name":"a"}},"spec":{deep},"status":{{"phase":"x"}}}}"#);
        let object = Object::decode(&Kind::new("v1", "Deep"), &raw, true).unwrap();
        assert_eq!(object.field(&["status", "phase"]), Some("\"x\""));
    }

    #[test]
    fn only_numeric_versions_are_ordered() {
        assert!(Version::of("9").is_before(Version::of("10")));
        assert!(!Version::of("9").is_before(Version::of("x")) && !Version::of("x").is_before(Version::of("9")));
    }
}
