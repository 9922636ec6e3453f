//! What each sort of call may ask of the host.

use wopf_contract::CallError;
use wopf_sandbox::{HostCall, HostResult};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Access {
    ReadWrite,
    /// For index, `when` and mapping functions.
    ReadOnly,
    /// For validating and mutating webhooks. Every replica serves them, and only the active one has a scheduler. So
    /// their reads are live.
    Admission,
    /// The API server may be converting for the very read that a converter would make, so it can make none.
    Conversion,
}

impl Access {
    pub fn check_may_write(self) -> HostResult<()> {
        match self {
            Self::ReadWrite => Ok(()),
            Self::ReadOnly => Err(CallError::bad_call("index, `when` and mapping functions cannot write")),
            Self::Admission | Self::Conversion => Err(CallError::bad_call("a webhook cannot write")),
        }
    }

    pub fn check_http(self, method: &http::Method) -> HostResult<()> {
        if self == Self::Admission && !method.is_safe() {
            return Err(CallError::bad_call(
                "a webhook has no side effects, so it can send only GET and HEAD requests",
            ));
        }
        Ok(())
    }

    /// Refuses the capabilities that this sort of call lacks altogether.
    pub fn check(self, call: &HostCall) -> HostResult<()> {
        use HostCall::*;
        let refusal = match (self, call) {
            (Self::ReadWrite, _) => return Ok(()),
            (_, LookUp(_) | Connect(_) | Exec { .. } | Logs(_) | Token(_)) => {
                "webhooks and index, `when` and mapping functions cannot use TCP, Pods' containers or tokens"
            }
            (Self::ReadOnly, _) => return Ok(()),
            (_, MemoGet { .. } | MemoSet { .. } | IndexGet { .. } | IndexPage { .. }) => {
                "a webhook has no memo or index, since every replica serves it and only one has those"
            }
            (Self::Conversion, Request { .. } | ReadCached(_) | Http { .. } | Fetch { .. }) => {
                "a converter cannot make requests"
            }
            (_, Http { request, .. }) => return self.check_http(request.method()),
            _ => return Ok(()),
        };
        Err(CallError::bad_call(refusal))
    }
}
