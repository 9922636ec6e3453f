//! What is known of a handler's last apply, by which the next one may be skipped.

use std::sync::Arc;

use wopf_object::Digest;

/// One handler's last apply to a child.
#[derive(Clone, Debug)]
pub struct LastApply {
    /// The digest of what was applied.
    pub content: Digest,
    pub evidence: Evidence,
    pub has_kubectl_fields: bool,
}

/// What shows that a child has not drifted from what was applied.
#[derive(Clone, Debug)]
pub enum Evidence {
    /// This version is the very result of the apply.
    Applied { has_order: bool },
    /// It was checked or applied, and nothing that has changed since concerns the handler's fields. With `has_order`,
    /// the content has a list whose order could have changed.
    Checked { has_order: bool },
    /// The manager's field set, to be compared with the content. `names::OWNER_UID` stands for the owner's UID.
    Unchecked(Arc<str>),
}
