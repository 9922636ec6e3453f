//! The JSON documents that pass between the wopf host and its plugins, and the small languages inside them.
//!
//! The host, the SDK and its macros all use these types, so they cannot disagree. Documents that a plugin sends
//! refuse unknown keys and leave out defaults: a newer plugin runs on an older host unless it uses something that
//! host lacks. Documents that the host sends ignore unknown keys.
#![deny(missing_docs)]

mod admission;
mod call;
mod cause;
pub mod conditions;
#[cfg(feature = "cron")]
mod cron;
pub mod duration;
mod error;
mod fetch;
mod handler;
mod kind;
mod manifest;
#[cfg(feature = "yaml")]
pub mod manifests;
mod path;
mod permissions;
mod pods;
#[cfg(feature = "recording")]
pub mod recording;
mod report;
mod request;
mod resource_name;
#[cfg(feature = "schema")]
mod schema;
mod selector;
mod tls;
pub mod versions;
#[cfg(feature = "yaml")]
pub mod yaml;

pub use admission::{AdmissionAnswer, AdmissionRequest, FailurePolicy, Operation, Rejection, User};
pub use call::{
    Again, ApplyOptions, Condition, Due, Event, Expect, IndexEntry, IndexPage, Leftover, MemoScope, MetricType,
    Outcome, PRUNE_ANNOTATION, Sample, StatusUpdate, Target, UNDELIMITED,
};
pub use cause::{Cause, Change, FieldChange, FieldValue, Reason};
#[cfg(feature = "cron")]
pub use cron::Cron;
pub use duration::Millis;
pub use error::CallError;
pub use fetch::Fetch;
pub use handler::{Filter, Handler, HandlerType, Related, Retry};
pub use kind::{Kind, ObjectRef, is_known_as_cluster_scoped};
pub use manifest::{AllKinds, MANIFEST_FORMAT, Manifest, Permission};
pub use path::Path;
pub use permissions::{Grant, Permissions};
pub use pods::{Container, Exec, LogQuery, MAX_EXEC_OUTPUT, MAX_LOG_BYTES};
pub use report::{NotReady, StatusReport, status_replacement};
pub use request::{PatchType, Propagation, Read, Request, Verb};
pub use resource_name::ResourceName;
#[cfg(feature = "schema")]
pub use schema::schema;
pub use selector::{Requirement, Selector};
pub use tls::TlsOptions;

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// At most `limit` bytes of the text, ending in an ellipsis if it was cut.
pub fn shorten(text: &str, limit: usize) -> std::borrow::Cow<'_, str> {
    if text.len() <= limit {
        return text.into();
    }
    format!("{}…", &text[..text.floor_char_boundary(limit.saturating_sub('…'.len_utf8()))]).into()
}
