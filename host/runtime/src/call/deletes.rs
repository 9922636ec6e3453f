//! Every delete and eviction that a call makes passes here. A loop is slowed, and each leaves a log line and an Event.

use std::collections::BTreeSet;

use serde_json::Value;
use wopf_contract::{Event, ObjectRef, Request, Verb};
use wopf_decisions::writes::Doomed;
use wopf_object::{Digest, Object, text};
use wopf_sandbox::HostResult;

use super::{caller::Caller, exchange};
use crate::clock;

const MAX_REASON: usize = 1024;
/// Past this, a call's further deletes may each count as a round of a loop.
const MAX_LINEAGES: usize = 1024;

pub fn is_delete(request: &Request) -> bool {
    let evicts = request.verb == Verb::Create && request.subresource.as_deref() == Some("eviction");
    (request.verb == Verb::Delete || evicts) && !request.dry_run
}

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
}

impl Deletes {
    /// After a daemon's wait, its deletes count as a new round.
    pub fn end_round(&mut self) {
        self.lineages.clear();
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
        if let Some(uid) = doomed.uid {
            exchange::note_write(caller, &request.kind, uid, None).await;
        }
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

/// Logs a deletion, and puts the Event on the object that it is `regarding`.
pub fn record_deletion(caller: &Caller, deleted: &ObjectRef, regarding: ObjectRef, mut event: Event) {
    event.message = text::shorten(&caller.hide_secrets(event.message), MAX_REASON).into_owned();
    tracing::info!(
        plugin = caller.plugin.name(),
        handler = caller.handler().name,
        object = %deleted,
        reason = &*text::shorten(&event.reason, MAX_REASON),
        "{}",
        event.message
    );
    caller.plugin.events.record(regarding, event);
}
