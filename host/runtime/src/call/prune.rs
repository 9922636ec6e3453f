//! What becomes of the children that a handler no longer applies: they are pruned, retained or handed over.

use std::{collections::BTreeSet, time::Duration};

use backon::{ConstantBuilder, Retryable};
use serde_json::json;
use wopf_contract::{CallError, Event, Leftover, ObjectRef, PRUNE_ANNOTATION, PatchType, Request, Verb};
use wopf_decisions::{
    KnownChild,
    plan::covers,
    writes::{self, Detachment, Doomed, ManagedFields, Origin, Ownership},
};
use wopf_object::{Digest, Object, Uid, Version};
use wopf_sandbox::HostResult;

use super::{
    caller::{Caller, parse},
    deletes::{Deletes, confirm_absences, record_deletion},
    exchange,
};

const CONFLICT_RETRIES: usize = 4;
const MAX_SPARED: usize = 10_000;

#[derive(Default)]
pub struct Pruning {
    /// The handler has asked for a prune at the end of a successful run.
    is_asked: bool,
    /// The children that this call has tried to apply or keep. An apply that failed spares its child too.
    spared: BTreeSet<Digest>,
    /// Why that set is not whole, so that nothing may be pruned.
    doubt: Option<CallError>,
}

fn identity(child: &ObjectRef, namespace: Option<&str>) -> Digest {
    Digest::of([child.to_kind().group(), &child.kind, namespace.unwrap_or_default(), &child.name])
}

impl Pruning {
    /// Keeps a child from being pruned. `None` stands for a body that names no child.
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

    /// The same for a child that may be remote. It is spared in the namespace that it names, and in none.
    pub fn spare_wherever(&mut self, child: &ObjectRef) {
        if self.spared.len() <= MAX_SPARED {
            self.spared.insert(identity(child, child.namespace.as_deref()));
            self.spared.insert(identity(child, None));
        }
    }

    /// For when it is not known which children the handler wants.
    pub fn forbid(&mut self, why: CallError) {
        self.doubt = Some(why);
    }

    fn spares(&self, child: &ObjectRef) -> bool {
        self.spared.contains(&identity(child, child.namespace.as_deref()))
    }

    /// Asks for a prune at the end of the run, if that succeeds.
    pub fn ask(&mut self, caller: &Caller) -> HostResult<()> {
        caller.check_may_write()?;
        caller.subject()?;
        self.is_asked = true;
        Ok(())
    }

    pub fn is_asked(&self) -> bool {
        self.is_asked
    }

    /// The children that a prune would concern, as JSON.
    pub async fn leftovers(&self, caller: &Caller) -> HostResult<String> {
        let mut leftovers = Vec::new();
        for KnownChild { reference, ownership, .. } in self.unwanted(caller).await? {
            let mut leftover = Leftover::default();
            leftover.object = reference;
            leftover.protected = ownership.protected;
            leftover.retained = ownership.retained;
            leftovers.extend((ownership.origin != Origin::Copied).then_some(leftover));
        }
        Ok(json!(leftovers).to_string())
    }

    /// A child that cannot be deleted holds back no other.
    pub async fn prune(&self, caller: &Caller, deletes: &mut Deletes) -> HostResult<()> {
        caller.check_may_write()?;
        let mut result = Ok(());
        for child in self.unwanted(caller).await? {
            let name = child.reference.to_string();
            let pruned = prune_child(caller, deletes, child).await.map_err(|mut error| {
                error.message = format!("{name}: {error}");
                error
            });
            result = result.and(pruned);
        }
        result
    }

    /// Takes the owner reference off a child, for an heir or so that the child is retained.
    pub async fn detach(&mut self, caller: &Caller, child: String, heir: Option<String>) -> HostResult<()> {
        let child: ObjectRef = parse("child", &child)?;
        let heir: Option<ObjectRef> = heir.map(|heir| parse("heir", &heir)).transpose()?;
        caller.check_may_write()?;
        self.spare(Some(&child), &caller.subject()?.reference);
        self.spare_wherever(&child);
        caller.check_owns(&child.to_kind())?;
        let retries = ConstantBuilder::new().with_delay(Duration::ZERO).with_max_times(CONFLICT_RETRIES);
        (|| detach_once(caller, &child, heir.as_ref())).retry(retries).when(|error| error.is(CallError::CONFLICT)).await
    }

    /// The children that this handler applied before and not in this call, with copies of them among them.
    async fn unwanted(&self, caller: &Caller) -> HostResult<Vec<KnownChild>> {
        caller.subject()?;
        if let Some(doubt) = &self.doubt {
            return Err(doubt.clone());
        }
        let manager = caller.field_manager();
        let applied = caller.ask(move |scheduler, key, now| {
            let is_applied =
                |child: &KnownChild| child.ownership.was_applied_by(&manager) && !child.ownership.terminating;
            scheduler.scope(key, now).children().filter(is_applied).collect::<Vec<_>>()
        });
        let mut children = applied.await?;
        children.retain(|child| {
            !self.spares(&child.reference) && covers(&caller.handler().owns, &child.reference.to_kind())
        });
        children.sort_by_cached_key(|child| child.reference.to_string());
        Ok(children)
    }
}

/// After a conflict, the evidence is gathered anew.
async fn prune_child(caller: &Caller, deletes: &mut Deletes, known: KnownChild) -> HostResult<()> {
    let child = known.reference;
    // The delete names the version that the evidence is from. A child without a mark needs more than the watch has,
    // and so does one that nothing but its mark ties to the owner.
    let is_enough = known.ownership.origin != Origin::Unmarked && !known.ownership.is_remote;
    let mut evidence = is_enough.then_some((known.ownership, known.version));
    let mut attempt = 1;
    loop {
        let (ownership, version) = match evidence.take() {
            Some(evidence) => evidence,
            None => match confirm(caller, &child).await? {
                Some((live, ownership)) => (ownership, live.version()),
                None => return Ok(()),
            },
        };
        if ownership.origin == Origin::Copied {
            warn_of_doubt(caller, &child, "its mark names another object, so it is a copy of a child");
            return Ok(());
        }
        if ownership.protected {
            if caller.plugin.events.is_news(["PruneSkipped", &child.uid]) {
                caller.inform(
                    "PruneSkipped",
                    format!("{child} is not pruned, since it is marked with {PRUNE_ANNOTATION}"),
                );
            }
            return Ok(());
        }
        match withdraw(caller, deletes, &child, &ownership, version).await {
            Err(error) if error.is(CallError::CONFLICT) && attempt <= CONFLICT_RETRIES => attempt += 1,
            Err(error) if error.is(CallError::NOT_FOUND) => return Ok(()),
            done => return done,
        }
    }
}

/// Reads a child anew. `None` unless it is still there, and is shown to be this handler's.
async fn confirm(caller: &Caller, child: &ObjectRef) -> HostResult<Option<(Object, Ownership)>> {
    let (owner, manager) = (Uid::of(&caller.subject()?.reference.uid), caller.field_manager());
    let live = exchange::inspect(caller, child, false).await?.filter(|live| live.uid() == Uid::of(&child.uid));
    let Some(live) = live else { return Ok(None) };
    let is_own = |ownership: &Ownership| {
        ownership.owner == owner && ownership.was_applied_by(&manager) && !ownership.terminating
    };
    let ownership = Ownership::of(&child.to_kind(), &live).map(|(_, ownership)| ownership);
    let Some(ownership) = ownership.filter(is_own) else { return Ok(None) };
    if ownership.origin != Origin::Marked && !ManagedFields::of(&live).was_applied_by(&manager) {
        warn_of_doubt(caller, child, "neither a mark nor its managedFields show that this handler made it");
        return Ok(None);
    }
    Ok(Some((live, ownership)))
}

fn warn_of_doubt(caller: &Caller, child: &ObjectRef, why: &str) {
    if caller.plugin.events.is_news(["PruneSkipped", &child.uid]) {
        let message = format!("{child} is not pruned: {why}; delete it yourself if it is not needed");
        caller.warn("PruneSkipped", &message);
    }
}

/// Deletes this version of the child. One that another handler applies too only loses this handler's fields.
async fn withdraw(
    caller: &Caller,
    deletes: &mut Deletes,
    child: &ObjectRef,
    ownership: &Ownership,
    version: Version,
) -> HostResult<()> {
    let (handler, owner) = (caller.handler(), caller.subject()?.reference.clone());
    let doomed = Doomed::child(child, version, &owner.uid);
    if !ownership.is_shared() && handler.no_delete && !covers(&handler.owns_anywhere, &child.to_kind()) {
        let message = format!("the handler {} has no_delete, and so cannot prune", handler.name);
        return Err(CallError::new(CallError::UNDECLARED, message));
    }
    if !ownership.is_shared() && deletes.postpones(caller, &doomed, child) {
        return Ok(());
    }
    confirm_absences(caller).await?;
    forget_applied(caller, child).await?;
    if ownership.is_shared() {
        let metadata = json!({"name": child.name, "uid": child.uid, "resourceVersion": version.text()});
        let empty = json!({"apiVersion": child.api_version, "kind": child.kind, "metadata": metadata});
        return exchange::object(caller, &exchange::patch_of(caller, child, PatchType::Apply), Some(empty.to_string()))
            .await
            .map(drop);
    }
    let mut request = Request::about(Verb::Delete, child);
    caller.plugin.plan.permissions.check(&request)?;
    request.if_uid = Some(child.uid.clone());
    request.if_version = version.text();
    deletes.delete(caller, &request, None, Some(doomed)).await?;
    let message =
        format!("deleted {child}, because the handler {} no longer applies it for {owner}", caller.handler().name);
    record_deletion(caller, child, owner, Event::normal("Pruned", message));
    Ok(())
}

async fn forget_applied(caller: &Caller, child: &ObjectRef) -> HostResult<()> {
    let child = child.clone();
    caller.ask(move |scheduler, key, now| scheduler.scope(key, now).note_child_withdrawn(&child)).await
}

async fn detach_once(caller: &Caller, child: &ObjectRef, heir: Option<&ObjectRef>) -> HostResult<()> {
    // An object that is gone, or is no longer this owner's, needs no detaching.
    let Some((live, ownership)) = confirm(caller, child).await? else { return Ok(()) };
    let (owner, manager) = (&caller.subject()?.reference, caller.field_manager());
    let detachment = match heir {
        Some(_) if ownership.is_shared() => {
            let message = format!("{child} cannot be handed over while another handler applies it");
            return Err(CallError::new(CallError::NOT_OWNED, message));
        }
        Some(heir) => Detachment::HandOver { heir },
        None => Detachment::Retain { manager: &manager },
    };
    forget_applied(caller, child).await?;
    let patch = writes::detach_patch(&child.to_kind(), &live, owner, detachment);
    exchange::object(caller, &exchange::patch_of(caller, child, PatchType::Merge), Some(patch.to_string())).await?;
    match heir {
        Some(heir) => caller.inform("HandedOver", format!("handed {child} over to {heir}")),
        None => caller.inform("Retained", format!("{child} now stays when {owner} is deleted")),
    }
    Ok(())
}
