//! Applying, creating and listing the objects that the handler's object owns.

use std::sync::Arc;

use wopf_contract::{ApplyOptions, CallError, Kind, ObjectRef, Request, Verb};
use wopf_decisions::{
    ChildStanding,
    plan::covers,
    writes::{Child, Evidence, Ownership, Placement},
};
use wopf_object::{Digest, Object, Uid, guard_is_off};
use wopf_sandbox::{HostResult, Several};

use super::{
    batch,
    caller::{Caller, parse},
    child_writes::{self, Reply},
    exchange,
    own_object::gone,
    pending_write::may_have_taken_effect,
    prune::Pruning,
    reads,
};

/// How often a generated name is made anew when it is taken.
const NAME_ATTEMPTS: u32 = 8;

#[derive(Default)]
pub struct Children {
    /// The call has listed its children. What it writes afterwards changes that list, and so must wake it.
    has_listed: bool,
    /// The call has created a child with a generated name. However many it creates, they count as one round of a loop.
    has_generated: bool,
}

/// What the handler is told of an apply.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Feedback {
    Nothing,
    /// The child. Unless `wakes`, the write then has no news for the handler.
    Child {
        wakes: bool,
    },
}

impl Children {
    pub async fn apply(caller: &Caller, pruning: &mut Pruning, json: String, options: String) -> HostResult<()> {
        let options: ApplyOptions = parse("options", &options)?;
        let child = prepare(caller, pruning, json, &options).await?;
        if options.keep {
            return Ok(());
        }
        bring_up_to_date(caller, child, &options, Feedback::Nothing).await.map(drop)
    }

    /// Returns each child as it is on the server.
    pub async fn ensure(
        &self,
        caller: &Caller,
        pruning: &mut Pruning,
        children: Vec<String>,
        options: String,
    ) -> HostResult<Several> {
        let options: &ApplyOptions = &parse("options", &options)?;
        batch::check_size(children.len()).inspect_err(|error| pruning.forbid(error.clone()))?;
        let mut prepared: Vec<HostResult<Child>> = Vec::new();
        for json in children {
            let child = prepare(caller, pruning, json, options).await;
            let is_earlier = |child: &Child| prepared.iter().flatten().any(|other| other.reference == child.reference);
            let repeated = |child: Child| CallError::bad_call(format!("{} is applied twice", child.reference));
            let child = child.and_then(|child| if is_earlier(&child) { Err(repeated(child)) } else { Ok(child) });
            prepared.push(child);
        }
        let feedback = Feedback::Child { wakes: self.has_listed };
        let ensure = |child: HostResult<Child>| async move {
            let child = child?;
            let kind = child.reference.to_kind();
            let live = bring_up_to_date(caller, child, options, feedback).await?.unwrap_or_default();
            batch::gather(caller, &kind, &live).await?;
            Ok(Some(String::from(&*live)))
        };
        Ok(Several(batch::run(prepared, ensure).await))
    }

    /// Returns the child as the server has stored it.
    pub async fn create(&mut self, caller: &Caller, json: String) -> HostResult<String> {
        caller.check_may_write()?;
        let owner = &caller.subject()?.reference;
        let makers = Digest::of([&owner.uid, &caller.handler().name]);
        let mut attempt = 1;
        loop {
            let (child, is_generated) = Child::parse_new(&json, &mut fastrand::Rng::new())?;
            let begins_round = is_generated && !self.has_generated;
            if begins_round {
                caller.plugin.api.pace_generated(owner, makers).await;
            }
            match create_once(caller, child).await {
                Err(error) if error.is(CallError::ALREADY_EXISTS) && is_generated && attempt < NAME_ATTEMPTS => {
                    attempt += 1;
                }
                Err(error) => return Err(error),
                Ok(created) => {
                    if begins_round {
                        caller.plugin.api.count_generated(makers, created.version());
                        self.has_generated = true;
                    }
                    return Ok(String::from(&*created.text));
                }
            }
        }
    }

    pub async fn list(&mut self, caller: &Caller, kind: String) -> HostResult<Several> {
        let kind: Kind = parse("kind", &kind)?;
        caller.check_owns(&kind)?;
        let owner = Uid::of(&caller.subject()?.reference.uid);
        self.has_listed = true;
        let mut names =
            caller.ask(move |scheduler, key, now| scheduler.scope(key, now).possible_children(&kind)).await??;
        for name in &mut names {
            name.uid.clear();
        }
        names.sort();
        names.dedup();
        let mut children = Vec::new();
        for child in batch::run(names, |name| read_if_owned(caller, owner, name)).await {
            children.extend(child?.map(|text| Ok(Some(text))));
        }
        Ok(Several(children))
    }
}

/// Reads a child's JSON, spares it from pruning, and gives it its namespace.
async fn prepare(caller: &Caller, pruning: &mut Pruning, json: String, options: &ApplyOptions) -> HostResult<Child> {
    caller.check_may_write()?;
    let owner = &caller.subject()?.reference;
    let parsed = Child::parse(&json);
    drop(json);
    pruning.spare(parsed.as_ref().ok().map(|child| &child.reference), owner);
    let mut child = parsed?;
    let may_be_remote = covers(&caller.handler().owns_anywhere, &child.reference.to_kind());
    if may_be_remote {
        pruning.spare_wherever(&child.reference);
    }
    if options.anywhere && !may_be_remote {
        let (handler, kind) = (&caller.handler().name, &child.reference.kind);
        let message = format!("the handler {handler} does not declare owns_anywhere({kind})");
        return Err(CallError::new(CallError::UNDECLARED, message));
    }
    place(caller, &mut child, options.anywhere || (options.keep && may_be_remote)).await?;
    // Only now is it known whether the namespace in the body counts.
    pruning.spare(Some(&child.reference), owner);
    if options.anywhere {
        let reference = child.reference.clone();
        caller.ask(move |scheduler, key, now| scheduler.scope(key, now).check_watched(&reference)).await??;
    }
    Ok(child)
}

async fn place(caller: &Caller, child: &mut Child, anywhere: bool) -> HostResult<()> {
    let kind = child.reference.to_kind();
    caller.check_owns(&kind)?;
    let resource = caller.plugin.api.cluster.resolve(&kind).await?;
    let placement =
        Placement { namespaced: resource.namespaced, has_status_subresource: resource.has_status(), anywhere };
    child.place(&caller.subject()?.reference, placement)
}

/// Sends nothing if the same content was applied before, and the child has not drifted from it.
async fn bring_up_to_date(
    caller: &Caller,
    mut child: Child,
    options: &ApplyOptions,
    feedback: Feedback,
) -> HostResult<Option<Arc<str>>> {
    let (owner, manager) = (&caller.subject()?.reference, caller.field_manager());
    let wants_body = feedback != Feedback::Nothing;
    let (reference, manager_digest) = (child.reference.clone(), Digest::of([&manager]));
    let standing = caller.ask(move |scheduler, key, now| {
        scheduler
            .check_present(key)
            .map(|()| scheduler.scope(key, now).child_standing(&reference, manager_digest, wants_body))
    });
    let mut standing = standing.await?.map_err(|_| gone(caller))?;
    let retained_by = standing.as_ref().and_then(|standing| standing.known.ownership.retained_by.as_deref());
    let content = child.attach(owner, &manager, retained_by, options);

    let has_content =
        |standing: &ChildStanding| standing.last_apply.as_ref().is_some_and(|last| last.content == content);
    let is_new_content = !standing.as_ref().is_some_and(has_content);
    if let Some(standing) = standing.as_mut().filter(|_| !is_new_content)
        && is_unchanged(caller, &child, standing, options, wants_body).await?
    {
        return Ok(standing.body.take());
    }

    // Boxed, so that the common case above does not carry the room for a write.
    Box::pin(async {
        let expects_echo = is_new_content && feedback == Feedback::Child { wakes: false };
        if expects_echo {
            let handler = caller.handler().id;
            caller.tell(move |scheduler, key, now| scheduler.scope(key, now).expect_echo(handler, content));
        }
        let reply = if wants_body { Reply::Whole } else { Reply::Metadata };
        let known = standing.map(|standing| standing.known);
        let written = child_writes::write(caller, &mut child, known, options, reply).await;
        if expects_echo && written.is_err() {
            caller.tell(move |scheduler, key, now| scheduler.scope(key, now).cancel_echo(content));
        }
        let applied = written?;
        let (kind, result, has_order) = (child.reference.to_kind(), applied.clone(), child.has_order());
        caller.tell(move |scheduler, key, now| {
            scheduler.scope(key, now).note_child_applied(&kind, &result, manager_digest, content, has_order);
        });
        match reply {
            Reply::Metadata => Ok(None),
            Reply::Whole => as_served(caller, &child.reference, applied).await.map(Some),
        }
    })
    .await
}

/// For a child whose last apply had the same content. With `wants_body`, true also says that the standing has the body.
async fn is_unchanged(
    caller: &Caller,
    child: &Child,
    ChildStanding { known, last_apply, body }: &mut ChildStanding,
    options: &ApplyOptions,
    wants_body: bool,
) -> HostResult<bool> {
    // The owner reference of a retained child is taken off by a second write, which a crash may have cut off.
    let is_settled = !known.ownership.terminating && (known.ownership.retained || !options.retain);
    let Some(last) = last_apply.as_ref().filter(|_| is_settled && !guard_is_off("17a")) else { return Ok(false) };
    if wants_body && body.is_none() {
        let is_known_version = |text: &Arc<str>| Object::from_text(text.clone(), true).version() == known.version;
        *body = Box::pin(reads::child(caller, &known.reference)).await?.filter(is_known_version);
        if body.is_none() {
            return Ok(false);
        }
    }
    if !child.is_unchanged(last, &caller.subject()?.reference, body.as_deref(), options) {
        return Ok(false);
    }
    if let Evidence::Unchecked(_) = last.evidence {
        let (known, content, has_order) = (known.clone(), last.content, child.has_order());
        let manager = Digest::of([caller.field_manager()]);
        caller.tell(move |scheduler, key, now| {
            scheduler.scope(key, now).note_child_intact(&known, manager, content, has_order)
        });
    }
    Ok(true)
}

/// The result of an apply as a GET would give it. After an adoption, it has too little or too much.
async fn as_served(caller: &Caller, child: &ObjectRef, applied: Object) -> HostResult<Arc<str>> {
    if applied.whole && applied.field(&["metadata", "managedFields"]).is_none() {
        return Ok(applied.text);
    }
    let deleted = || CallError::new(CallError::CONFLICT, format!("{child} was deleted as soon as it was applied"));
    reads::child(caller, child).await?.ok_or_else(deleted)
}

async fn create_once(caller: &Caller, mut child: Child) -> HostResult<Object> {
    place(caller, &mut child, false).await?;
    let (owner, reference) = (&caller.subject()?.reference, child.reference.clone());
    caller.ask(|scheduler, key, _| scheduler.check_present(key)).await?.map_err(|_| gone(caller))?;
    let mut request = Request::new(Verb::Create, reference.to_kind(), reference.namespace.as_deref(), None);
    request.field_manager = Some(caller.field_manager());
    child.attach_as_new(owner);

    set_unconfirmed(caller, reference.clone(), true);
    let created = loop {
        if !caller.plugin.api.may_block_deletion_of(owner) {
            child.stop_blocking();
        }
        match exchange::object(caller, &request, Some(child.text())).await {
            Err(error) if child_writes::gives_up_blocking(caller, &mut child, &error)? => {}
            created => break created,
        }
    };
    if !created.as_ref().is_err_and(may_have_taken_effect) {
        set_unconfirmed(caller, reference, false);
    }
    created
}

fn set_unconfirmed(caller: &Caller, child: ObjectRef, is_unconfirmed: bool) {
    caller.tell(move |scheduler, key, now| scheduler.scope(key, now).set_child_unconfirmed(child, is_unconfirmed));
}

/// The name may have passed to someone else's object since it was last known as a child's.
async fn read_if_owned(caller: &Caller, owner: Uid, name: ObjectRef) -> HostResult<Option<String>> {
    let kind = name.to_kind();
    let Some(text) = reads::child(caller, &name).await? else { return Ok(None) };
    let ownership = Ownership::of(&kind, &Object::from_text(text.clone(), true));
    if ownership.is_none_or(|(_, ownership)| ownership.owner != owner) {
        return Ok(None);
    }
    batch::gather(caller, &kind, &text).await?;
    Ok(Some(String::from(&*text)))
}
