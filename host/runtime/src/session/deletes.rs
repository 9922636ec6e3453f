//! Every delete and eviction that a call makes passes here. A loop is slowed, and each leaves a log line and an Event.

use serde_json::Value;
use wopf_contract::{Event, ObjectRef, Request, Verb};
use wopf_decisions::{Object, text, writes::Doomed};
use wopf_sandbox::HostResult;

use super::Session;
use crate::clock;

const MAX_REASON: usize = 1024;
/// Past this, a call's further deletes may each count as a round of a loop.
const MAX_LINEAGES: usize = 1024;

pub(super) fn deletes(request: &Request) -> bool {
    let evicts = request.verb == Verb::Create && request.subresource.as_deref() == Some("eviction");
    (request.verb == Verb::Delete || evicts) && !request.dry_run
}

impl Session {
    /// A guest's own delete. `own` says that it is of the handler's object.
    pub(super) async fn delete_for_guest(
        &mut self,
        request: &Request,
        body: Option<String>,
        own: bool,
    ) -> HostResult<String> {
        let held = self.body.as_ref().filter(|_| own).map(|body| Doomed::of(&request.kind, &body.parse()));
        let (reply, deleted) = self.delete(request, body, held).await?;
        let mut event = request.because.as_deref().cloned().unwrap_or_else(|| {
            let purpose = self.cause.object.as_ref().filter(|_| !own).map(|own| format!(", which ran for {own}"));
            let message =
                format!("{deleted} was deleted by the handler {}{}", self.handler().id, purpose.unwrap_or_default());
            Event::normal("DeletedByHandler", message)
        });
        event.regarding = None;
        self.record_deletion(&deleted, deleted.clone(), event);
        Ok(reply)
    }

    /// Returns the reply, and the identity of what was deleted. `known` is what the caller knows of that object.
    pub(super) async fn delete(
        &mut self,
        request: &Request,
        body: Option<String>,
        known: Option<Doomed>,
    ) -> HostResult<(String, ObjectRef)> {
        let namespaced = self.plugin.cluster.resolve(&request.kind).await?.namespaced;
        let (name, uid) = (request.name.as_deref().unwrap_or_default(), request.if_uid.as_deref().unwrap_or_default());
        let mut target = ObjectRef::new(&request.kind, request.namespace.as_deref().filter(|_| namespaced), name, uid);
        let expected = known.clone().unwrap_or_else(|| Doomed::named(&target));
        self.pace(&expected, &target).await;

        let (horizon, mut sent) = (self.plugin.stats.watches.newest(&request.kind), clock::now());
        let reply = self.text(request, body).await?;

        // The server answers with the object for some kinds, such as Pods, and with a Status for others.
        let object = Object::decode(&request.kind, &reply, false).ok().filter(|object| object.meta.name == name);
        let status_uid = || reply.parse::<Value>().ok()?["details"]["uid"].as_str().map(str::to_owned);
        if let Some(uid) = object.as_ref().map(|object| object.meta.uid.clone()).or_else(status_uid) {
            target.uid = uid;
        }
        let doomed = known.or(object.map(|object| Doomed::of(&request.kind, &object)));
        let doomed = doomed.unwrap_or_else(|| Doomed::named(&target));
        if let Some(uid) = doomed.uid {
            self.note_write(&request.kind, uid, None).await;
        }
        if doomed.lineage != expected.lineage {
            // Only the reply has shown what makes such objects, so the wait comes before the handler's next delete.
            self.pace(&doomed, &target).await;
            sent = clock::now();
        }
        if !self.deleted_from.contains(&doomed.lineage) {
            self.plugin.count_delete(&doomed, horizon, sent);
        }
        if self.deleted_from.len() < MAX_LINEAGES {
            self.deleted_from.insert(doomed.lineage);
        }
        Ok((reply, target))
    }

    /// All that one call deletes of a lineage is one round.
    async fn pace(&self, doomed: &Doomed, target: &ObjectRef) {
        if !self.deleted_from.contains(&doomed.lineage) {
            self.plugin.pace_delete(doomed, target, self.cause.object.as_ref()).await;
        }
    }

    pub(super) fn record_deletion(&self, deleted: &ObjectRef, regarding: ObjectRef, mut event: Event) {
        event.message = text::shorten(&self.hide(event.message), MAX_REASON).into_owned();
        tracing::info!(
            plugin = self.plugin.plan.name,
            handler = self.handler().id,
            object = %deleted,
            reason = &*text::shorten(&event.reason, MAX_REASON),
            "{}",
            event.message
        );
        self.plugin.emit_record(regarding, event);
    }
}
