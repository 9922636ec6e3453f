//! Write a Kubernetes operator as plain, synchronous functions, and run it as a plugin of the wopf host.
//!
//! ```
//! use wopf::{k8s_openapi::api::core::v1::ConfigMap, prelude::*};
//!
//! #[wopf::resource(group = "example.com", version = "v1", kind = "Greeting", namespaced)]
//! struct GreetingSpec {
//!     whom: String,
//! }
//!
//! #[wopf::reconcile(owns(ConfigMap))]
//! fn greet(greeting: Greeting, cx: &Context) -> Result<()> {
//!     cx.ensure(&json!({
//!         "apiVersion": "v1",
//!         "kind": "ConfigMap",
//!         "metadata": {"name": greeting.name_any()},
//!         "data": {"text": format!("Hello, {}!", greeting.spec.whom)},
//!     }))?;
//!     Ok(())
//! }
//!
//! wopf::plugin! { handlers: [greet], crds: [Greeting] }
//! # fn main() {}
//! ```
//!
//! Each call runs in a fresh instance, so statics do not last; [`Context`] has what does. The manual is in `docs`, beside
//! the SDK's folder: begin with `reconciling.md`, and find every option in `options.md`. [`testing`] tests a plugin.
#![deny(missing_docs)]

mod admission;
mod api;
#[doc(hidden)]
pub mod bindings;
mod cached;
mod child;
mod condition_list;
mod conditions;
mod context;
mod conversion;
#[cfg(feature = "cron")]
mod cron;
mod error;
mod export;
#[cfg(not(target_arch = "wasm32"))]
mod fake;
mod host;
pub mod http;
mod input;
mod memory;
mod mutation;
pub mod net;
mod next;
mod output;
mod pod;
mod report;
mod resource_names;
mod response;
mod schema;
#[cfg(not(target_arch = "wasm32"))]
pub mod testing;
mod time_zone;
mod tls;

pub use jiff;
pub use k8s_openapi;
pub use kube;
pub use log::{debug, error, info, trace, warn};
pub use schemars;
pub use serde;
pub use serde_json;
pub use wopf_contract::{
    CallError, Change, Condition, Event, FieldChange, FieldValue, IndexEntry, Kind, Leftover, ObjectRef, Operation,
    PRUNE_ANNOTATION, Path, Propagation, Reason, Request, Target, User, Verb,
};
pub use wopf_macros::{
    cleanup, config, convert, create, daemon, data, delete, event, index, mutate, plugin, reconcile, resource, resume,
    startup, timer, update, validate,
};

#[cfg(feature = "cron")]
pub use self::cron::Cron;
pub use self::{
    admission::Admission,
    api::{Api, List},
    cached::{Cached, Lookup, Lookups},
    child::Child,
    condition_list::ConditionList,
    conditions::Conditions,
    context::Context,
    error::{Error, Result, ResultExt, WithReason},
    input::{Last, Metadata, Object, kind_of},
    memory::{Index, Memo, Store, TypedIndex},
    next::Next,
    output::Output,
    pod::{Command, InPod, Logs},
    time_zone::time_zone,
    tls::Tls,
};

/// What a plugin declares. `plugin! { manifest: function }` lets a function change it to fit the config.
pub mod manifest {
    pub use wopf_contract::{
        AllKinds, FailurePolicy, Filter, Handler, HandlerType, Manifest, Millis, Permission, Related, ResourceName,
        Retry, Verb,
    };
}

/// What most plugins use.
pub mod prelude {
    pub use std::time::Duration;

    pub use jiff::Timestamp;
    pub use kube::ResourceExt as _;
    pub use serde_json::{Value, json};

    pub use crate::{
        CallError, Condition, Context, Error, Event, Last, Metadata, Next, Object, Reason, Result, ResultExt as _,
        Target, WithReason as _,
    };
}

/// Parses a duration as Kubernetes spells it: `250ms`, `1h30m`. The units are `ns us ms s m h d w`.
pub fn parse_duration(text: &str) -> Result<std::time::Duration> {
    wopf_contract::duration::parse(text).map_err(Error::permanent)
}

/// A short digest of a value's JSON, which is the same in every version of the SDK and whatever the order of its keys.
///
/// ```
/// # use wopf::prelude::*;
/// assert_eq!(wopf::digest(&json!({"a": 1}))?, "015abd7f5cc57a2d");
/// # Ok::<(), Error>(())
/// ```
pub fn digest(value: &impl serde::Serialize) -> Result<String> {
    Ok(format!("{:.16x}", <sha2::Sha256 as sha2::Digest>::digest(memory::encode(value)?)))
}

/// The documents of YAML or JSON, empty ones apart, each with its first line. Size, nesting and aliases are limited.
#[cfg(feature = "yaml")]
pub fn yaml_documents(bytes: &[u8]) -> Result<Vec<(u64, serde_json::Value)>> {
    wopf_contract::yaml::documents(bytes).map_err(Error::msg)
}

/// The Kubernetes objects in YAML or JSON, as `kubectl apply -f` reads them, each with its place such as `line 7, item 2`.
///
/// Lists are replaced by their items, and of a repeated key the last value counts.
#[cfg(feature = "yaml")]
pub fn yaml_objects(bytes: &[u8]) -> Result<Vec<(String, Object)>> {
    let objects = wopf_contract::manifests::objects(bytes).map_err(Error::msg)?;
    Ok(objects.into_iter().map(|(place, object)| (place, Object(object))).collect())
}

/// The schema of a field that holds any JSON object: `#[schemars(schema_with = "wopf::any_object")]`.
pub fn any_object(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
    schemars::json_schema!({"type": "object", "x-kubernetes-preserve-unknown-fields": true})
}

/// For the macros. It may change in any version.
#[doc(hidden)]
pub mod __private {
    pub use crate::{
        admission::{Argument, Verdict, mutate, validate},
        bindings,
        conversion::{convert, converts},
        export::*,
        input::decode,
        schema::*,
    };
}
