//! One run of a handler under a [`TestHost`](crate::testing::TestHost), and what the handler has declared.

use std::collections::BTreeSet;

use wopf_contract::{CallError, Handler, Kind, Permissions, StatusReport};

pub struct Call {
    pub handler: Handler,
    pub permissions: Permissions,
    /// What is to be written when the call ends.
    pub report: StatusReport,
    /// The handler has set or removed the condition of its `condition` option itself.
    pub has_set_condition: bool,
    /// The UIDs of the children that this run has applied or kept.
    pub kept: BTreeSet<String>,
    /// The message of each request that was refused as undeclared, even if the handler ignored the error.
    pub undeclared: Vec<String>,
}

impl Call {
    pub fn new(handler: Handler, permissions: Permissions) -> Self {
        let report = StatusReport::default();
        Self { handler, permissions, report, has_set_condition: false, kept: BTreeSet::new(), undeclared: Vec::new() }
    }

    pub fn may_read(&self, kind: &Kind) -> Result<(), CallError> {
        self.lists(kind, "reads", &self.handler.reads)
    }

    pub fn may_own(&self, kind: &Kind) -> Result<(), CallError> {
        self.may_own_anywhere(kind).or_else(|_| self.lists(kind, "owns", &self.handler.owns))
    }

    pub fn may_own_anywhere(&self, kind: &Kind) -> Result<(), CallError> {
        self.lists(kind, "owns_anywhere", &self.handler.owns_anywhere)
    }

    pub fn may_prune(&self) -> Result<(), CallError> {
        if self.handler.no_delete {
            let message = format!("the handler {} has no_delete, and so cannot prune", self.handler.id);
            return Err(CallError::new(CallError::UNDECLARED, message));
        }
        Ok(())
    }

    fn lists(&self, kind: &Kind, option: &str, declared: &[Kind]) -> Result<(), CallError> {
        if declared.iter().any(|declared| declared.covers(kind)) {
            return Ok(());
        }
        let message = format!("the handler {} does not declare {kind}; add {option}({})", self.handler.id, kind.kind);
        Err(CallError::new(CallError::UNDECLARED, message))
    }
}
