//! What becomes of the children that a handler no longer applies: they are pruned, retained or handed over.

use std::collections::BTreeSet;

use serde_json::json;
use wopf_contract::{CallError, Event, Leftover, ObjectRef, PRUNE_ANNOTATION, PatchType, Request, Verb};
use wopf_decisions::{
    Digest, Object, Uid, Version,
    plan::covers,
    scheduler::KnownChild,
    writes::{self, Detachment, Doomed, ManagedFields, Origin, Ownership},
};
use wopf_sandbox::HostResult;

use super::{Session, children::ATTEMPTS};

const MAX_SPARED: usize = 10_000;

#[derive(Default)]
pub(super) struct Pruning {
    /// The handler has asked for a prune at the end of a successful run.
    pub is_asked: bool,
    /// The children that this call has tried to apply or keep. An apply that failed spares its child too.
    spared: BTreeSet<Digest>,
    /// Why that set is not whole, so that nothing may be pruned.
    doubt: Option<CallError>,
}

fn identity(child: &ObjectRef, namespace: Option<&str>) -> Digest {
    Digest::of([child.to_kind().group(), &child.kind, namespace.unwrap_or_default(), &child.name])
}

impl Pruning {
    /// `None` for a body that names no child.
    pub fn spare(&mut self, child: Option<&ObjectRef>, owner: &ObjectRef) {
        match child {
            None => self.doubt = Some(CallError::bad_call("a child of this run lacks its apiVersion, kind or name")),
            // A daemon may apply new children for ever.
            Some(_) if self.spared.len() > MAX_SPARED => {}
            // A namespaced owner has children in its own namespace only, whatever their bodies say.
            Some(child) => {
                self.spared.insert(identity(child, owner.namespace.as_deref().or(child.namespace.as_deref())));
            }
        }
        if self.spared.len() > MAX_SPARED {
            self.doubt =
                Some(CallError::new(CallError::QUOTA, format!("a run that prunes may apply {MAX_SPARED} children")));
        }
    }

    fn spares(&self, child: &ObjectRef) -> bool {
        self.spared.contains(&identity(child, child.namespace.as_deref()))
    }
}

impl Session {
    /// The children that this handler applied before and not in this call, with copies of them among them.
    async fn unwanted(&self) -> HostResult<Vec<KnownChild>> {
        self.own()?;
        if let Some(doubt) = &self.pruning.doubt {
            return Err(doubt.clone());
        }
        let (key, manager) = (self.key, self.field_manager());
        let applied = self.plugin.ask(move |scheduler, _| {
            let is_applied =
                |child: &KnownChild| child.ownership.was_applied_by(&manager) && !child.ownership.terminating;
            scheduler.children_of(key).filter(is_applied).collect::<Vec<_>>()
        });
        let mut children = applied.await?;
        children.retain(|child| {
            !self.pruning.spares(&child.reference) && covers(&self.handler().owns, &child.reference.to_kind())
        });
        Ok(children)
    }

    pub(super) async fn describe_leftovers(&self) -> HostResult<String> {
        let mut leftovers = Vec::new();
        for KnownChild { reference, ownership, .. } in self.unwanted().await? {
            let mut leftover = Leftover::default();
            leftover.object = reference;
            leftover.protected = ownership.protected;
            leftover.retained = ownership.retained;
            leftovers.extend((ownership.origin != Origin::Copied).then_some(leftover));
        }
        Ok(json!(leftovers).to_string())
    }

    /// After a successful run. A daemon that was asked to stop may have returned before it applied everything.
    pub async fn prune_if_asked(&mut self) -> HostResult<()> {
        if !self.pruning.is_asked || self.waits.as_ref().is_some_and(|waits| waits.is_stopping()) {
            return Ok(());
        }
        self.prune().await
    }

    /// A child that cannot be deleted holds back no other.
    pub(super) async fn prune(&mut self) -> HostResult<()> {
        self.may_write()?;
        let mut result = Ok(());
        for child in self.unwanted().await? {
            let name = child.reference.to_string();
            let pruned = self.prune_child(child).await.map_err(|mut error| {
                error.message = format!("{name}: {error}");
                error
            });
            result = result.and(pruned);
        }
        result
    }

    async fn prune_child(&mut self, known: KnownChild) -> HostResult<()> {
        let child = known.reference;
        // The delete names the version that the evidence is from. A child without a mark needs more than the watch has.
        let mut evidence = (known.ownership.origin != Origin::Unmarked).then_some((known.ownership, known.version));
        let mut attempt = 1;
        loop {
            let (ownership, version) = match evidence.take() {
                Some(evidence) => evidence,
                None => match self.confirm(&child).await? {
                    Some((live, ownership)) => (ownership, live.version()),
                    None => return Ok(()),
                },
            };
            if ownership.origin == Origin::Copied {
                self.warn_of_doubt(&child, "its mark names another object, so it is a copy of a child")?;
                return Ok(());
            }
            if ownership.protected {
                if self.plugin.is_news(["PruneSkipped", &child.uid]) {
                    self.inform(
                        "PruneSkipped",
                        format!("{child} is not pruned, since it is marked with {PRUNE_ANNOTATION}"),
                    );
                }
                return Ok(());
            }
            match self.withdraw(&child, &ownership, version).await {
                Err(error) if error.is(CallError::CONFLICT) && attempt < ATTEMPTS => attempt += 1,
                Err(error) if error.is(CallError::NOT_FOUND) => return Ok(()),
                done => return done,
            }
        }
    }

    /// Reads a child anew. `None` unless it is still there, and is shown to be this handler's.
    async fn confirm(&self, child: &ObjectRef) -> HostResult<Option<(Object, Ownership)>> {
        let (owner, manager) = (Uid::of(&self.own()?.uid), self.field_manager());
        let live = self.inspect(child, false).await?.filter(|live| live.uid() == Uid::of(&child.uid));
        let Some(live) = live else { return Ok(None) };
        let is_own = |ownership: &Ownership| {
            ownership.owner == owner && ownership.was_applied_by(&manager) && !ownership.terminating
        };
        let ownership = Ownership::of(&child.to_kind(), &live).map(|(_, ownership)| ownership);
        let Some(ownership) = ownership.filter(is_own) else { return Ok(None) };
        if ownership.origin != Origin::Marked && !ManagedFields::of(&live).was_applied_by(&manager) {
            self.warn_of_doubt(child, "neither a mark nor its managedFields show that this handler made it")?;
            return Ok(None);
        }
        Ok(Some((live, ownership)))
    }

    fn warn_of_doubt(&self, child: &ObjectRef, why: &str) -> HostResult<()> {
        if self.plugin.is_news(["PruneSkipped", &child.uid]) {
            let message = format!("{child} is not pruned: {why}; delete it yourself if it is not needed");
            self.plugin.notice(self.own()?.clone(), "PruneSkipped", &message);
        }
        Ok(())
    }

    /// Deletes this version of the child. One that another handler applies too only loses this handler's fields.
    async fn withdraw(&mut self, child: &ObjectRef, ownership: &Ownership, version: Version) -> HostResult<()> {
        self.forget_applied(child).await?;
        if ownership.is_shared() {
            let metadata = json!({"name": child.name, "uid": child.uid, "resourceVersion": version.text()});
            let empty = json!({"apiVersion": child.api_version, "kind": child.kind, "metadata": metadata});
            return self.object(&self.patch_of(child, PatchType::Apply), Some(empty.to_string())).await.map(drop);
        }
        let owner = self.own()?.clone();
        let mut request = Request::about(Verb::Delete, child);
        request.if_uid = Some(child.uid.clone());
        request.if_version = version.text();
        self.delete(&request, None, Some(Doomed::child(child, version, &owner.uid))).await?;
        let message =
            format!("deleted {child}, because the handler {} no longer applies it for {owner}", self.handler().id);
        self.record_deletion(child, owner, Event::normal("Pruned", message));
        Ok(())
    }

    async fn forget_applied(&self, child: &ObjectRef) -> HostResult<()> {
        let (key, child) = (self.key, child.clone());
        self.plugin.ask(move |scheduler, _| scheduler.child_withdrawn(key, &child)).await
    }

    /// Takes the owner reference off a child, for an heir or so that the child is retained.
    pub(super) async fn detach(&mut self, child: ObjectRef, heir: Option<ObjectRef>) -> HostResult<()> {
        self.may_write()?;
        let (owner, kind) = (self.own()?.clone(), child.to_kind());
        self.pruning.spare(Some(&child), &owner);
        if !covers(&self.handler().owns, &kind) {
            let message = format!("the handler {} does not declare that it owns {kind}", self.handler().id);
            return Err(CallError::new(CallError::UNDECLARED, message));
        }
        let mut attempt = 1;
        // An object that is gone, or is no longer this owner's, needs no detaching.
        while let Some((live, ownership)) = self.confirm(&child).await? {
            let manager = self.field_manager();
            let detachment = match &heir {
                Some(_) if ownership.is_shared() => {
                    let message = format!("{child} cannot be handed over while another handler applies it");
                    return Err(CallError::new(CallError::NOT_OWNED, message));
                }
                Some(heir) => Detachment::HandOver { heir },
                None => Detachment::Retain { manager: &manager },
            };
            self.forget_applied(&child).await?;
            let patch = writes::detach_patch(&kind, &live, &owner, detachment);
            match self.object(&self.patch_of(&child, PatchType::Merge), Some(patch.to_string())).await {
                Err(error) if error.is(CallError::CONFLICT) && attempt < ATTEMPTS => attempt += 1,
                Err(error) => return Err(error),
                Ok(_) => {
                    match &heir {
                        Some(heir) => self.inform("HandedOver", format!("handed {child} over to {heir}")),
                        None => self.inform("Retained", format!("{child} now stays when {owner} is deleted")),
                    }
                    break;
                }
            }
        }
        Ok(())
    }
}
