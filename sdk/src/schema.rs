//! What the macros turn `#[x_kube(...)]` into. kube's functions fail only if a rule is not JSON, and every rule is.
#![allow(missing_docs)]

use kube::core::cel::{MergeStrategy, Rule};
use schemars::Schema;

pub fn add_validation(schema: &mut Schema, rule: impl Into<Rule>) {
    _ = kube::core::validate(schema, rule);
}

pub fn add_merge_strategy(schema: &mut Schema, strategy: impl Into<MergeStrategy>) {
    if let Some(whole) = schema.pointer_mut("") {
        _ = kube::core::merge_strategy(whole, strategy.into());
    }
}

/// kube's `KubeSchema` derive expects the name `schemars` in scope. A glob import of this module puts it there, and
/// unlike a plain import it may be repeated.
pub mod for_kube_schema {
    pub use schemars;
}
