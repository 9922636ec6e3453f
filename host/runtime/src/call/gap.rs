//! The point at which a plan stops following a call.
//!
//! What a handler does after a refusal is not what it would really do. So the call is ended there, and all the changes
//! that a plan shows are ones that would be made.

use tokio::sync::SetOnce;
use wopf_contract::{CallError, Fetch, recording::origin_of};
use wopf_sandbox::{HostCall, HostResult};

#[derive(Default)]
pub struct Gap(SetOnce<String>);

impl Gap {
    /// Returns the error for the guest.
    pub fn open(&self, why: String) -> CallError {
        _ = self.0.set(why);
        ended()
    }

    pub fn why(&self) -> Option<&str> {
        self.0.get().map(String::as_str)
    }

    pub async fn opened(&self) {
        self.0.wait().await;
    }

    /// Refuses a side effect that has no dry run, and all that follows it.
    pub fn check(&self, call: &HostCall) -> HostResult<()> {
        if self.why().is_some() {
            return Err(ended());
        }
        side_effect_of(call).map_or(Ok(()), |why| Err(self.open(why)))
    }
}

fn ended() -> CallError {
    CallError::new(CallError::STOPPING, "the plan does not follow this call any further")
}

fn side_effect_of(call: &HostCall) -> Option<String> {
    let of_http = |method: &str, url: &str| {
        (!["GET", "HEAD"].contains(&method)).then(|| format!("it would send a {method} request to {}", origin_of(url)))
    };
    match call {
        HostCall::Http { request, .. } => of_http(request.method().as_str(), &request.uri().to_string()),
        HostCall::Fetch { request, .. } => {
            serde_json::from_str::<Fetch>(request).ok().and_then(|request| of_http(&request.method, &request.url))
        }
        HostCall::LookUp(name) => Some(format!("it would open a TCP connection to {name}")),
        HostCall::Connect(address) => Some(format!("it would open a TCP connection to {address}")),
        HostCall::Exec { .. } => Some("it would run a command in a Pod".to_owned()),
        HostCall::Token(audience) => Some(format!("it would get a token for {audience}")),
        _ => None,
    }
}
