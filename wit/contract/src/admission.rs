//! What a validating or mutating handler is given, and what it answers.

use std::{collections::BTreeMap, fmt};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::is_default;

/// What a request does to its object.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub enum Operation {
    /// The object is new.
    Create,
    /// The object is replaced or patched.
    Update,
    /// The object is deleted.
    Delete,
}

impl fmt::Display for Operation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{self:?}").to_lowercase())
    }
}

/// What the API server does with a request when the webhook is down, crashes or takes too long.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub enum FailurePolicy {
    /// It refuses the request.
    Fail,
    /// It goes on without the webhook.
    Ignore,
}

/// Who has sent a request.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default)]
#[non_exhaustive]
pub struct User {
    /// Such as `system:serviceaccount:team-a:deployer`.
    pub username: String,
    /// Empty if the authenticator gives none.
    pub uid: String,
    /// The groups that the user is in.
    pub groups: Vec<String>,
    /// Whatever else the authenticator says.
    pub extra: BTreeMap<String, Vec<String>>,
}

/// A request that awaits admission. `Json` is the form in which its objects are held.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct AdmissionRequest<Json> {
    /// What it does.
    pub operation: Operation,
    /// The object as it would be stored. For a deletion, the object that would be deleted.
    pub object: Json,
    /// For an update, the object as it is stored now.
    pub old_object: Option<Json>,
    /// Who has sent it.
    pub user: User,
    /// Nothing will be stored.
    pub dry_run: bool,
}

impl<Json> AdmissionRequest<Json> {
    /// A request by nobody, with no old object.
    pub fn new(operation: Operation, object: Json) -> Self {
        Self { operation, object, old_object: None, user: User::default(), dry_run: false }
    }
}

/// A handler's answer. The default admits the object as it is.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields, default)]
#[non_exhaustive]
pub struct AdmissionAnswer {
    /// The request is refused if there is any.
    #[serde(skip_serializing_if = "is_default")]
    pub rejections: Vec<Rejection>,
    /// The client shows these, whether or not the request is refused.
    #[serde(skip_serializing_if = "is_default")]
    pub warnings: Vec<String>,
    /// The operations of a JSON Patch. Only a mutating handler may give any.
    #[serde(skip_serializing_if = "is_default")]
    pub patch: Vec<Value>,
}

/// One reason to refuse a request.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Rejection {
    /// The field that is wrong, such as `spec.schedule`. Empty if the reason concerns no single field.
    #[serde(default, skip_serializing_if = "is_default")]
    pub field: String,
    /// What is wrong, for the user.
    pub message: String,
}

impl Rejection {
    /// `field` may be empty.
    pub fn new(field: impl Into<String>, message: impl Into<String>) -> Self {
        Self { field: field.into(), message: message.into() }
    }
}

impl fmt::Display for Rejection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.field.is_empty() { f.write_str(&self.message) } else { write!(f, "{}: {}", self.field, self.message) }
    }
}
