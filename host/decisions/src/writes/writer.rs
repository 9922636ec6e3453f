//! The entries of `managedFields` that wopf's handlers have made.

use std::borrow::Cow;

use serde::Deserialize;
use serde_json::value::RawValue;
use wopf_object::Object;

#[derive(Deserialize)]
pub(crate) struct Writer<'a> {
    #[serde(borrow)]
    pub manager: Cow<'a, str>,
    operation: &'a str,
    subresource: Option<&'a str>,
    #[serde(rename = "fieldsV1")]
    fields: Option<&'a RawValue>,
}

impl<'a> Writer<'a> {
    pub fn all_of(object: &'a Object) -> Vec<Self> {
        object.writers.as_deref().and_then(|all| serde_json::from_str(all).ok()).unwrap_or_default()
    }

    /// Whether it is a server-side apply of the object itself.
    pub fn is_apply(&self) -> bool {
        self.operation == "Apply" && self.subresource.is_none()
    }

    /// Its field set as JSON.
    pub fn fields(&self) -> &str {
        self.fields.map_or("{}", RawValue::get)
    }
}
