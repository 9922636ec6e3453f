//! Objects that the handler's object owns.

use serde_json::json;
use wopf_contract::{ApplyOptions, CallError, ObjectRef, PatchType, Request, Verb};
use wopf_decisions::{Digest, plan::covers, scheduler::KnownChild, writes::Child};
use wopf_sandbox::HostResult;

use super::Session;

const ATTEMPTS: u32 = 5;
const MAX_APPLIED: usize = 10_000;

fn identity(child: &ObjectRef) -> Digest {
    Digest::of([child.to_kind().group(), &child.to_string()])
}

impl Session {
    pub(super) async fn apply_child(&mut self, json: &str, options: ApplyOptions) -> HostResult<()> {
        self.may_write()?;
        let (owner, key, manager) = (self.own()?.clone(), self.key, self.field_manager());
        let mut child = Child::parse(json)?;
        let kind = child.reference.to_kind();
        if !covers(&self.handler().owns, &kind) {
            let message = format!("the handler {} does not declare that it owns {kind}", self.handler().id);
            return Err(CallError::new(CallError::UNDECLARED, message));
        }
        let content = child.attach(&owner, self.plugin.cluster.resolve(&kind).await?.namespaced, &manager)?;
        // A daemon may apply new children for ever. Past the bound it can no longer prune.
        if self.applied.len() <= MAX_APPLIED {
            self.applied.insert(identity(&child.reference));
        }
        if options.keep {
            return Ok(());
        }
        let reference = child.reference.clone();
        let known = self
            .plugin
            .ask(move |scheduler, _| scheduler.body(key).map(|_| scheduler.child_of(key, &reference)))
            .await?;
        let known = known.map_err(|_| CallError::new(CallError::OBJECT_GONE, format!("{owner} was deleted")))?;
        if known.as_ref().is_some_and(|known| known.content == Some(content)) {
            return Ok(());
        }

        let mut request = Request::about(Verb::Patch, &child.reference);
        (request.patch_type, request.force, request.metadata_only) = (PatchType::Apply, true, true);
        request.field_manager = Some(manager);
        let mut version = known.and_then(|known| known.version.text());
        let mut attempt = 1;
        let applied = loop {
            match self.plugin.object(&request, Some(child.body_for(version.as_deref()))).await {
                Err(error) if error.is(CallError::CONFLICT) && attempt < ATTEMPTS => attempt += 1,
                applied => break applied?,
            }
            let mut get = Request::about(Verb::Get, &child.reference);
            get.metadata_only = true;
            version = match self.plugin.object(&get, None).await {
                Err(error) if error.is(CallError::NOT_FOUND) => None,
                existing => {
                    let existing = existing?;
                    if let Err(refusal) = child.check_existing(&existing, &owner, options.adopt) {
                        self.plugin.ask(move |scheduler, _| scheduler.child_refused(key, &kind, &existing)).await?;
                        return Err(refusal);
                    }
                    Some(existing.meta.resource_version)
                }
            };
        };
        self.plugin.ask(move |scheduler, _| scheduler.child_applied(key, &kind, &applied, content)).await
    }

    /// After a successful run: deletes the children that this handler applied before and not this time, if it asked to.
    pub async fn prune(&mut self) -> HostResult<()> {
        if !self.prunes || self.waits.as_ref().is_some_and(|waits| waits.is_stopping()) {
            return Ok(());
        }
        if self.applied.len() > MAX_APPLIED {
            return Err(CallError::new(
                CallError::QUOTA,
                format!("a run that prunes may apply {MAX_APPLIED} children"),
            ));
        }
        let (key, manager) = (self.key, self.field_manager());
        let own = self.plugin.ask(move |scheduler, _| {
            scheduler.children_of(key).filter(|child| child.was_applied_by(&manager)).collect::<Vec<_>>()
        });
        for child in own.await? {
            if self.applied.contains(&identity(&child.reference))
                || !covers(&self.handler().owns, &child.reference.to_kind())
            {
                continue;
            }
            let (request, body) = self.withdrawal(&child);
            match self.plugin.send(&request, self.plugin.cluster.request(&request, body)).await {
                Err(error) if !error.is(CallError::NOT_FOUND) => return Err(error),
                _ => {}
            }
        }
        Ok(())
    }

    /// A child that another handler applies too only loses this one's fields.
    fn withdrawal(&self, child: &KnownChild) -> (Request, Option<String>) {
        let (object, version) = (&child.reference, child.version.text());
        if !child.is_shared() {
            let mut request = Request::about(Verb::Delete, object);
            (request.if_uid, request.if_version) = (Some(object.uid.clone()), version);
            return (request, None);
        }
        let mut request = Request::about(Verb::Patch, object);
        (request.patch_type, request.field_manager) = (PatchType::Apply, Some(self.field_manager()));
        let metadata = json!({"name": object.name, "uid": object.uid, "resourceVersion": version});
        (
            request,
            Some(json!({"apiVersion": object.api_version, "kind": object.kind, "metadata": metadata}).to_string()),
        )
    }
}
