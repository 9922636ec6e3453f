//! One review, from its first byte to the last of its reply.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use tokio::sync::watch;
use wopf_contract::{Cause, ObjectRef};
use wopf_decisions::{Call, Lane};
use wopf_object::Object;

use crate::{
    Plugin,
    account::{Part, Tab},
    call::Invocation,
};

/// The host holds a review as it arrives, as the objects in it, and as the guest's input or output.
const COPIES_OF_A_REVIEW: usize = 3;

/// Why a review has no answer. The webhook's failure policy then decides.
#[derive(Debug)]
pub enum Failure {
    /// The plugin has no such webhook.
    Unknown(String),
    /// What was sent is no review for this webhook.
    Malformed(String),
    /// The handler crashed, passed a limit or gave an answer that cannot be used.
    Failed(String),
}

/// A review's body, and the charge for its memory.
pub struct Exchange {
    tab: Arc<Tab>,
    body: Vec<u8>,
}

impl Exchange {
    pub(super) async fn open(plugin: &Plugin) -> Self {
        Self { tab: Tab::open(&plugin.account.memory, Lane::Handlers, 0).await, body: Vec::new() }
    }

    /// Takes in the next piece of the body, when the plugin's account has room for it.
    pub async fn receive(&mut self, piece: &[u8]) -> Result<(), Failure> {
        let charged = self.tab.add(Part::Input, COPIES_OF_A_REVIEW * piece.len()).await;
        charged.map_err(|error| Failure::Failed(error.message))?;
        self.body.extend(piece);
        Ok(())
    }

    pub fn body(&self) -> &[u8] {
        &self.body
    }

    /// Waits until the reply may grow by so much.
    pub(super) async fn make_room(&self, bytes: usize) -> Result<(), String> {
        self.tab.add(Part::Gathered, bytes).await.map_err(|error| error.message)
    }

    /// The reply stays charged until it has been sent.
    pub(super) fn end_with(self, reply: Vec<u8>) -> Bytes {
        struct Charged(Vec<u8>, #[expect(dead_code, reason = "it is held to be dropped")] Arc<Tab>);
        impl AsRef<[u8]> for Charged {
            fn as_ref(&self) -> &[u8] {
                &self.0
            }
        }
        self.tab.release(Part::Gathered);
        _ = self.tab.set(Part::Input, reply.len());
        Bytes::from_owner(Charged(reply, self.tab))
    }
}

/// Calls one webhook in a fresh instance. `shown` are the objects in the input, for hiding the values of Secrets.
pub(super) async fn call_guest(
    plugin: &Arc<Plugin>,
    handler: &str,
    input: String,
    subject: Option<ObjectRef>,
    shown: &[&Object],
) -> Result<String, String> {
    let id = plugin.plan.handler_named(handler).ok_or("the plugin has no such handler")?.id;
    let mut cause = Cause::default();
    cause.plugin = plugin.name().to_owned();
    cause.attempt = 1;
    cause.object = subject;
    let call = Call { handler: id, cause, input: Some(input.into()), body: None, begin: None, daemon: None };
    let permit = plugin.admit(Lane::Handlers).await;
    // Nothing asks it to stop. Dropping the future ends it.
    let (_stop, stopping) = watch::channel(false);
    let invocation = Box::new(Invocation {
        plugin: plugin.clone(),
        call,
        subject: None,
        permit,
        signal: None,
        stopping,
        waited: Duration::ZERO,
    });
    plugin.account.cpu.jobs.run(Box::pin(invocation.run_webhook(handler, shown))).await
}
