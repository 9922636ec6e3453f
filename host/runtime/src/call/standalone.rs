//! A call that no scheduler has asked for. It needs only the plugin, and so works on a standby too.

use std::sync::Arc;

use tokio::sync::watch;
use wopf_contract::{CallError, Cause};
use wopf_decisions::{Call, Lane};
use wopf_object::Object;

use super::Invocation;
use crate::Plugin;

/// The reason of the error when the function itself fails.
const FAILED: &str = "Failed";

/// A call of one of a plugin's read-only functions.
pub struct Query<'a> {
    /// The handler that the function belongs to, whose name and timeout the call has.
    pub handler: &'a str,
    pub function: &'a str,
    /// What the function is given. The host keeps no record of it.
    pub input: &'a Object,
}

/// Returns the function's JSON. It can read the cluster; the memo and indexes answer only while a reconciler runs.
pub async fn query(plugin: &Arc<Plugin>, Query { handler, function, input }: Query<'_>) -> Result<String, CallError> {
    let unknown = || CallError::bad_call(format!("the plugin has no handler {handler:?}"));
    let handler = plugin.plan.handler_named(handler).ok_or_else(unknown)?.id;
    let mut cause = Cause::default();
    cause.plugin = plugin.name().to_owned();
    cause.attempt = 1;
    let call = Call { handler, cause, input: Some(input.text.clone()), body: None, begin: None, daemon: None };
    let permit = plugin.admit(Lane::Handlers).await;
    // Nothing asks it to stop. Dropping the future ends it.
    let (_stop, stopping) = watch::channel(false);
    let invocation =
        Box::new(Invocation { plugin: plugin.clone(), call, subject: None, permit, signal: None, stopping });
    invocation.run_query(function).await.map_err(|message| CallError::new(FAILED, message))
}
