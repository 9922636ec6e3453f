//! The forms in which a handler can take its object.

use std::{
    fmt,
    ops::{Deref, DerefMut},
};

use kube::Resource;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::Value;
use wopf_contract::{Kind, ObjectRef};

use crate::{Context, Error, Result};

/// The metadata of a `K`. A handler that takes this is sent, and the host watches, nothing more.
pub type Metadata<K> = kube::core::PartialObjectMeta<K>;

/// The kind that a Rust type stands for.
pub fn kind_of<K: Resource<DynamicType = ()>>() -> Kind {
    let kind = Kind::new(K::api_version(&()), K::kind(&()));
    crate::resource_names::note::<K>(&kind);
    kind
}

/// An object of any kind, as JSON. A handler that takes this names its `kinds(...)`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Object(pub Value);

impl Object {
    /// Its kind and API version.
    pub fn kind(&self) -> Kind {
        Kind::new(self["apiVersion"].as_str().unwrap_or_default(), self["kind"].as_str().unwrap_or_default())
    }

    /// Its name.
    pub fn name(&self) -> &str {
        self["metadata"]["name"].as_str().unwrap_or_default()
    }

    /// `None` if it is cluster-scoped.
    pub fn namespace(&self) -> Option<&str> {
        self["metadata"]["namespace"].as_str()
    }

    /// Its UID.
    pub fn uid(&self) -> &str {
        self["metadata"]["uid"].as_str().unwrap_or_default()
    }

    /// Its resourceVersion.
    pub fn version(&self) -> &str {
        self["metadata"]["resourceVersion"].as_str().unwrap_or_default()
    }

    /// The value of a label.
    pub fn label(&self, name: &str) -> Option<&str> {
        self["metadata"]["labels"][name].as_str()
    }

    /// The value of an annotation.
    pub fn annotation(&self, name: &str) -> Option<&str> {
        self["metadata"]["annotations"][name].as_str()
    }

    /// Its identity.
    pub fn reference(&self) -> ObjectRef {
        ObjectRef::new(&self.kind(), self.namespace(), self.name(), self.uid())
    }
}

/// As JSON.
impl fmt::Display for Object {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl Deref for Object {
    type Target = Value;

    fn deref(&self) -> &Value {
        &self.0
    }
}

impl DerefMut for Object {
    fn deref_mut(&mut self) -> &mut Value {
        &mut self.0
    }
}

/// The last that is known of an object that may be gone. Event handlers and optional delete handlers take this.
///
/// ```compile_fail,E0277
/// #[wopf::delete(optional)]
/// fn gone(map: wopf::k8s_openapi::api::core::v1::ConfigMap) {}
/// ```
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Last<K> {
    /// Always known.
    pub identity: ObjectRef,
    /// `None` if the object is gone and the host did not have its content.
    pub object: Option<K>,
}

impl<K> Last<K> {
    /// For unit tests.
    pub fn new(identity: ObjectRef, object: Option<K>) -> Self {
        Self { identity, object }
    }
}

#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a Kubernetes object",
    note = "take a k8s-openapi type, a custom resource, `Metadata<K>`, or `Object` for any kind"
)]
pub trait Typed: DeserializeOwned {
    /// The kind, if the type stands for one, and whether it holds metadata alone.
    fn shape() -> (Option<Kind>, bool);
}

impl<K: Resource<DynamicType = ()> + DeserializeOwned> Typed for K {
    fn shape() -> (Option<Kind>, bool) {
        (Some(kind_of::<K>()), K::metadata_api())
    }
}

impl Typed for Object {
    fn shape() -> (Option<Kind>, bool) {
        (None, false)
    }
}

pub trait Input: Sized {
    fn read(json: &str, cx: &Context) -> Result<Self>;
}

impl<K: Typed> Input for K {
    fn read(json: &str, _: &Context) -> Result<Self> {
        decode(json)
    }
}

impl<K: Typed> Input for Last<K> {
    fn read(json: &str, cx: &Context) -> Result<Self> {
        let object = (!cx.cause().identity_only).then(|| decode(json)).transpose()?;
        Ok(Self { identity: cx.identity().cloned().unwrap_or_default(), object })
    }
}

#[diagnostic::on_unimplemented(
    message = "this handler may run when its object is already gone",
    label = "take `Last<{Self}>` here"
)]
pub trait MaybeGone {
    type Object: Typed;
}

impl<K: Typed> MaybeGone for Last<K> {
    type Object = K;
}

/// The error names the field, and is permanent: the same text will never decode.
pub fn decode<T: DeserializeOwned>(json: &str) -> Result<T> {
    serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_str(json)).map_err(|error| {
        let text = error.inner().to_string();
        let what = text.rsplit_once(" at line ").map_or(text.as_str(), |(what, _)| what);
        Error::permanent(format_args!("cannot decode {}: {what}", error.path()))
    })
}
