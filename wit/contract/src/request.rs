use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{Event, Kind, is_default};

/// What a request does, named as in RBAC.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub enum Verb {
    /// Read one object.
    #[default]
    Get,
    /// Read a page of objects.
    List,
    /// Make a new object.
    Create,
    /// Replace an object.
    Update,
    /// Patch or apply.
    Patch,
    /// Delete one object.
    Delete,
}

impl Verb {
    /// Whether it changes nothing.
    pub fn reads(self) -> bool {
        matches!(self, Self::Get | Self::List)
    }
}

impl fmt::Display for Verb {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{self:?}").to_lowercase())
    }
}

/// How the body of a patch is read.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub enum PatchType {
    /// RFC 7386.
    #[default]
    Merge,
    /// RFC 6902.
    Json,
    /// A strategic merge; built-in kinds only.
    Strategic,
    /// Server-side apply.
    Apply,
}

/// What becomes of a deleted object's children.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub enum Propagation {
    /// They are deleted afterwards.
    Background,
    /// They are deleted first.
    Foreground,
    /// They stay.
    Orphan,
}

/// A request to the API server, without its body. The host makes the URL and the headers.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
#[non_exhaustive]
pub struct Request {
    /// What to do.
    pub verb: Verb,
    /// To which kind.
    pub kind: Kind,
    /// Ignored for a cluster-scoped kind. A list without one covers all namespaces.
    #[serde(skip_serializing_if = "is_default")]
    pub namespace: Option<String>,
    /// Absent for a list, and for creating a whole object.
    #[serde(skip_serializing_if = "is_default")]
    pub name: Option<String>,
    /// `status`, `scale`, `eviction` and others that do not stream.
    #[serde(skip_serializing_if = "is_default")]
    pub subresource: Option<String>,
    /// For a patch.
    #[serde(skip_serializing_if = "is_default")]
    pub patch_type: PatchType,
    /// `wopf/<plugin>/<handler>` by default.
    #[serde(skip_serializing_if = "is_default")]
    pub field_manager: Option<String>,
    /// An apply takes fields from other managers.
    #[serde(skip_serializing_if = "is_default")]
    pub force: bool,
    /// The server checks the write and stores nothing.
    #[serde(skip_serializing_if = "is_default")]
    pub dry_run: bool,
    /// The reply holds metadata alone.
    #[serde(skip_serializing_if = "is_default")]
    pub metadata_only: bool,
    /// The reply to a get or a list keeps `metadata.managedFields`.
    #[serde(skip_serializing_if = "is_default")]
    pub managed_fields: bool,
    /// For a list.
    #[serde(skip_serializing_if = "is_default")]
    pub label_selector: Option<String>,
    /// For a list.
    #[serde(skip_serializing_if = "is_default")]
    pub field_selector: Option<String>,
    /// The size of a list's page.
    #[serde(skip_serializing_if = "is_default")]
    pub limit: Option<u32>,
    /// The token from the page before.
    #[serde(skip_serializing_if = "is_default")]
    pub r#continue: Option<String>,
    /// A delete fails unless the object has this UID.
    #[serde(skip_serializing_if = "is_default")]
    pub if_uid: Option<String>,
    /// A delete fails unless the object has this resourceVersion.
    #[serde(skip_serializing_if = "is_default")]
    pub if_version: Option<String>,
    /// For a delete.
    #[serde(skip_serializing_if = "is_default")]
    pub propagation: Option<Propagation>,
    /// For a delete.
    #[serde(skip_serializing_if = "is_default")]
    pub grace_period_seconds: Option<u32>,
    /// Why a delete is made. If it succeeds, the host logs this and emits it about the deleted object.
    #[serde(skip_serializing_if = "is_default")]
    pub because: Option<Box<Event>>,
}

impl Request {
    /// A request with every option at its default.
    pub fn new(verb: Verb, kind: Kind, namespace: Option<&str>, name: Option<&str>) -> Self {
        Self { verb, kind, namespace: namespace.map(str::to_owned), name: name.map(str::to_owned), ..Self::default() }
    }

    /// A request about one known object.
    pub fn about(verb: Verb, object: &crate::ObjectRef) -> Self {
        Self::new(verb, object.to_kind(), object.namespace.as_deref(), Some(&object.name))
    }
}

/// A read of one object from the host's cache.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Read {
    /// The handler must have it in `reads`.
    pub kind: Kind,
    /// Ignored for a cluster-scoped kind.
    #[serde(default, skip_serializing_if = "is_default")]
    pub namespace: Option<String>,
    /// The object's name.
    pub name: String,
    /// The handler fails without the object. So on a first attempt, the host asks the server before it says "absent".
    #[serde(default, skip_serializing_if = "is_default")]
    pub required: bool,
}

impl Read {
    /// A read of an object that may be absent.
    pub fn new(kind: Kind, namespace: Option<&str>, name: &str) -> Self {
        Self { kind, namespace: namespace.map(str::to_owned), name: name.to_owned(), required: false }
    }
}
