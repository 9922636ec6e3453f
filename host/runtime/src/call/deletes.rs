//! Every delete and eviction that a call makes passes here. A loop is slowed, and each leaves a log line and an Event.

use std::{collections::BTreeSet, time::Duration};

use serde_json::Value;
use wopf_contract::{CallError, Event, ObjectRef, Request};
use wopf_decisions::{Written, writes::Doomed};
use wopf_object::{Digest, Object, text};
use wopf_sandbox::HostResult;

use super::{caller::Caller, exchange, pending_write::note_write};
use crate::clock;

const MAX_REASON: usize = 1024;
/// Past this, a call's further deletes may each count as a round of a loop.
const MAX_LINEAGES: usize = 1024;

/// What a guest deletes.
pub enum Target {
    /// The handler's object, with what the call knows of it.
    Own(Option<Doomed>),
    Other,
}

#[derive(Default)]
pub struct Deletes {
    /// The lineages of which the call has deleted an object since it began or last waited.
    lineages: BTreeSet<Digest>,
    slowed_prunes: SlowedPrunes,
}

/// What becomes of a prune that would go on with a loop.
#[derive(Clone, Copy, Default)]
enum SlowedPrunes {
    #[default]
    Wait,
    /// It is left to a later run, since the handler may want the child again by then. With the longest delay so far.
    ArePostponed(Option<Duration>),
}

impl Deletes {
    /// After a daemon's wait, its deletes count as a new round.
    pub fn end_round(&mut self) {
        self.lineages.clear();
    }

    pub fn postpone_slowed_prunes(&mut self) {
        self.slowed_prunes = SlowedPrunes::ArePostponed(None);
    }

    /// Whether this child is left to a later run.
    pub fn postpones(&mut self, caller: &Caller, doomed: &Doomed, child: &ObjectRef) -> bool {
        let SlowedPrunes::ArePostponed(longest) = &mut self.slowed_prunes else { return false };
        if self.lineages.contains(&doomed.lineage) {
            return false;
        }
        let delay = caller.plugin.api.delay_of_delete(doomed, child, caller.object()).duration;
        if !delay.is_zero() {
            caller.plugin.stats.writes_slowed.inc();
            *longest = Some(delay).max(*longest);
        }
        !delay.is_zero()
    }

    /// When the handler must run again for the prunes that were postponed.
    pub fn postponement(&self) -> Option<Duration> {
        match self.slowed_prunes {
            SlowedPrunes::Wait => None,
            SlowedPrunes::ArePostponed(longest) => longest,
        }
    }

    pub async fn delete_for_guest(
        &mut self,
        caller: &Caller,
        request: &Request,
        body: Option<String>,
        target: Target,
    ) -> HostResult<String> {
        let (known, ran_for) = match target {
            Target::Own(known) => (known, None),
            Target::Other => (None, caller.object()),
        };
        let (reply, deleted) = self.delete(caller, request, body, known).await?;
        let mut event = request.because.as_deref().cloned().unwrap_or_else(|| {
            let purpose = ran_for.map(|object| format!(", which ran for {object}")).unwrap_or_default();
            let message = format!("{deleted} was deleted by the handler {}{purpose}", caller.handler().name);
            Event::normal("DeletedByHandler", message)
        });
        event.regarding = None;
        record_deletion(caller, &deleted, deleted.clone(), event);
        Ok(reply)
    }

    /// Returns the reply, and the identity of what was deleted. `known` is what the caller knows of that object.
    pub async fn delete(
        &mut self,
        caller: &Caller,
        request: &Request,
        body: Option<String>,
        known: Option<Doomed>,
    ) -> HostResult<(String, ObjectRef)> {
        Box::pin(confirm_absences(caller)).await?;
        let namespaced = caller.plugin.api.cluster.resolve(&request.kind).await?.namespaced;
        let (name, uid) = (request.name.as_deref().unwrap_or_default(), request.if_uid.as_deref().unwrap_or_default());
        let mut target = ObjectRef::new(&request.kind, request.namespace.as_deref().filter(|_| namespaced), name, uid);
        let expected = known.clone().unwrap_or_else(|| Doomed::named(&target));
        self.pace(caller, &expected, &target).await;

        let horizon = caller.plugin.stats.watches.newest(&request.kind);
        let mut sent = clock::now();
        let reply = exchange::text(caller, request, body).await?;

        // The server answers with the object for some kinds, such as Pods, and with a Status for others.
        let object = Object::decode(&request.kind, &reply, false).ok().filter(|object| object.meta.name == name);
        let status_uid = || reply.parse::<Value>().ok()?["details"]["uid"].as_str().map(str::to_owned);
        if let Some(uid) = object.as_ref().map(|object| object.meta.uid.clone()).or_else(status_uid) {
            target.uid = uid;
        }
        let doomed = known.or(object.map(|object| Doomed::of(&request.kind, &object)));
        let doomed = doomed.unwrap_or_else(|| Doomed::named(&target));
        note_write(caller, target.clone(), doomed.uid.map_or(Written::Unknown, Written::Deleted));
        if doomed.lineage != expected.lineage {
            // Only the reply has shown what makes such objects, so the wait comes before the handler's next delete.
            self.pace(caller, &doomed, &target).await;
            sent = clock::now();
        }
        if !self.lineages.contains(&doomed.lineage) {
            caller.plugin.api.count_delete(&doomed, horizon, sent);
        }
        if self.lineages.len() < MAX_LINEAGES {
            self.lineages.insert(doomed.lineage);
        }
        Ok((reply, target))
    }

    /// All that one call deletes of a lineage is one round.
    async fn pace(&self, caller: &Caller, doomed: &Doomed, target: &ObjectRef) {
        if !self.lineages.contains(&doomed.lineage) {
            caller.plugin.api.pace_delete(doomed, target, caller.object()).await;
        }
    }
}

/// Fails unless each object that the call has read as absent was so by the server's word too.
pub async fn confirm_absences(caller: &Caller) -> HostResult<()> {
    loop {
        let Some(object) = caller.absences().next_unconfirmed()? else { return Ok(()) };
        if exchange::inspect(caller, &object, false).await?.is_some() {
            let message = format!("nothing is deleted, since {object} was read as absent and does exist");
            return Err(CallError::new(CallError::CONFLICT, message));
        }
        caller.absences().confirm(&object);
    }
}

/// Logs a deletion, and puts the Event on the object that it is `regarding`.
pub fn record_deletion(caller: &Caller, deleted: &ObjectRef, regarding: ObjectRef, mut event: Event) {
    event.message = text::shorten(&caller.hide_secrets(event.message), MAX_REASON).into_owned();
    tracing::info!(
        plugin = caller.plugin.name(),
        handler = caller.handler().name,
        object = %deleted,
        trace_id = caller.trace_id(),
        reason = &*text::shorten(&event.reason, MAX_REASON),
        "{}",
        event.message
    );
    caller.plugin.events.record(regarding, event);
}
