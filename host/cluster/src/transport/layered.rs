//! A connection with its layers.

use std::{sync::Arc, time::Duration};

use http::{HeaderValue, Method, Request, Response, StatusCode, header};
use kube::client::{AuthError, Body};
use wopf_contract::CallError;

use super::{
    ConnectError, Fence, Target,
    clients::Identity,
    connection::{Cause, Connection},
};
use crate::{add_traceparent, error::root_cause};

/// Asking who one is takes a POST, and changes nothing.
const WHO_AM_I: &str = "/apis/authentication.k8s.io/v1/selfsubjectreviews";

/// A rule that every request passes, retries and watches included.
#[derive(Clone)]
pub(crate) enum Layer {
    /// Each request is made as this user.
    Impersonate(Arc<str>),
    /// A write is refused while the fence is closed.
    WriteFence(Arc<Fence>),
    /// A write is refused unless it is a dry run.
    DryRunsOnly,
}

impl Layer {
    fn apply(&self, request: &mut Request<Body>) -> Result<(), CallError> {
        match self {
            Self::Impersonate(user) => {
                let user = HeaderValue::try_from(&**user).map_err(|error| CallError::bad_call(error.to_string()))?;
                request.headers_mut().insert("impersonate-user", user);
                Ok(())
            }
            Self::WriteFence(_) if changes_nothing(request) => Ok(()),
            Self::WriteFence(fence) => fence.check(),
            Self::DryRunsOnly if changes_nothing(request) || is_dry_run(request) => Ok(()),
            Self::DryRunsOnly => Err(CallError::bad_call("a plan sends only reads and dry runs")),
        }
    }
}

fn is_dry_run(request: &Request<Body>) -> bool {
    request.uri().query().is_some_and(|query| query.split('&').any(|option| option == "dryRun=All"))
}

/// A command in a container starts with a GET too, which asks for an upgrade.
fn changes_nothing(request: &Request<Body>) -> bool {
    let is_read = request.method() == Method::GET && !request.headers().contains_key(header::UPGRADE);
    is_read || request.uri().path() == WHO_AM_I
}

/// Sends HTTP requests through its layers. A layer can be added, and never removed.
#[derive(Clone)]
pub(crate) struct Transport {
    connection: Arc<Connection>,
    layers: Arc<[Layer]>,
}

impl Transport {
    pub async fn connect(target: &Target) -> Result<Self, ConnectError> {
        Ok(Self { connection: Arc::new(Connection::open(target).await?), layers: Arc::default() })
    }

    pub fn with_layer(&self, layer: Layer) -> Self {
        Self { connection: self.connection.clone(), layers: self.layers.iter().cloned().chain([layer]).collect() }
    }

    pub fn target(&self) -> &Target {
        &self.connection.target
    }

    pub fn server(&self) -> &str {
        &self.connection.server
    }

    pub fn default_namespace(&self) -> &str {
        &self.connection.default_namespace
    }

    /// Whom its requests impersonate.
    pub fn user(&self) -> Option<Arc<str>> {
        self.layers.iter().rev().find_map(|layer| match layer {
            Layer::Impersonate(user) => Some(user.clone()),
            Layer::WriteFence(_) | Layer::DryRunsOnly => None,
        })
    }

    /// Fails if a write would be refused now.
    pub fn may_write(&self) -> Result<(), CallError> {
        self.layers.iter().try_for_each(|layer| match layer {
            Layer::Impersonate(_) | Layer::DryRunsOnly => Ok(()),
            Layer::WriteFence(fence) => fence.check(),
        })
    }

    /// Returns once the headers of the response have come, which must be within `limit`.
    pub async fn send(&self, mut request: Request<Body>, limit: Duration) -> Result<Response<Body>, CallError> {
        let identity = if self.user().is_some() { Identity::InRequest } else { Identity::Configured };
        let client = self.connection.client(identity).await.map_err(|why| self.unreachable(&why))?;
        // Only now, since the fence may have closed during a slow login.
        for layer in self.layers.iter() {
            layer.apply(&mut request)?;
        }
        add_traceparent(request.headers_mut());
        let response = self.within(limit, client.send(request)).await;
        let failure = match &response {
            Ok(response) => (response.status() == StatusCode::UNAUTHORIZED).then_some(Cause::Refused),
            Err(_) => Some(Cause::Unreachable),
        };
        if let Some(cause) = failure
            && let Err(why) = self.connection.renew(cause).await
        {
            return Err(self.unreachable(&why));
        }
        response
    }

    /// Waits for one step of an exchange. If it fails or takes too long, the error names the server and the root cause.
    pub async fn within<T>(
        &self,
        limit: Duration,
        step: impl Future<Output = kube::Result<T>>,
    ) -> Result<T, CallError> {
        let why = match tokio::time::timeout(limit, step).await {
            Ok(Ok(value)) => return Ok(value),
            Ok(Err(kube::Error::Service(error))) if matches!(error.downcast_ref(), Some(AuthError::Oidc(_))) => {
                format!(
                    "the OIDC token cannot be refreshed ({}); run any kubectl command to renew it, or use an exec plugin",
                    root_cause(&*error)
                )
            }
            Ok(Err(error)) => root_cause(&error),
            Err(_) => format!("it was silent for {} s", limit.as_secs()),
        };
        Err(self.unreachable(&why))
    }

    fn unreachable(&self, why: &str) -> CallError {
        CallError::new(CallError::UNREACHABLE, format!("cannot reach the API server at {}: {why}", self.server()))
    }
}
