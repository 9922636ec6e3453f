use wopf_contract::{Kind, MANIFEST_FORMAT};

/// With 40-byte ids, this many handlers fit the state annotation beside two snapshots and a full store.
pub(super) const MAX_HANDLERS: usize = 32;
pub(super) const MAX_KINDS: usize = 256;

/// Why a manifest is refused. Each message goes on from "cannot load the plugin:".
#[derive(Debug, thiserror::Error)]
pub enum PlanError {
    #[error("its manifest cannot be read, and may need a newer wopf: {0}")]
    Unreadable(serde_json::Error),
    #[error("its manifest has format {0}, and this wopf reads {MANIFEST_FORMAT}: upgrade wopf")]
    NewerFormat(u32),
    #[error("it has {0} handlers, and must have 1 to {MAX_HANDLERS}")]
    HandlerCount(usize),
    #[error("two handlers have the id {0}")]
    RepeatedId(String),
    #[error("handler {id}: {why}")]
    Handler { id: String, why: String },
    #[error("one of its CRDs is another kind of object")]
    ForeignCrd,
    /// A webhook or the versions of a kind are not as they must be. The message names them.
    #[error("{0}")]
    Webhooks(String),
    #[error("it names more than {MAX_KINDS} kinds")]
    TooManyKinds,
    #[error("{0:?} is not the plural name of a resource, such as pods or jobs.batch")]
    NotPlural(String),
    #[error("it watches both {0} and {1}; use one version of a kind")]
    TwoVersions(Kind, Kind),
    /// The name of the plugin, a handler, a kind or a subresource is malformed. The message quotes it.
    #[error("{0}")]
    Name(String),
}
