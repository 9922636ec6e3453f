//! Which version of each plugin answers reviews.

use std::{collections::BTreeMap, sync::Arc};

use wopf_runtime::Reviewer;

/// Which of a plugin's webhooks are served.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Scope {
    All,
    /// For a plugin that is suspended. Without conversion, its objects could not even be read.
    ConversionOnly,
}

#[derive(Clone)]
pub struct Entry {
    pub reviewer: Arc<Reviewer>,
    pub scope: Scope,
}

/// By the plugin's name. A review keeps its reviewer, so it ends with the version that it began with.
pub type Served = BTreeMap<String, Entry>;
