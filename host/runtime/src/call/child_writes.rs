//! The requests that apply one child, and those that clear the way for it.

use wopf_contract::{ApplyOptions, CallError, ObjectRef, PatchType, Path};
use wopf_decisions::{
    KnownChild,
    plan::is_secret,
    writes::{Child, Detachment, ManagedFields, Origin, Taking, detach_patch},
};
use wopf_object::Object;
use wopf_sandbox::HostResult;

use super::{caller::Caller, exchange};

/// Conflicts in a row before the handler hears of one.
const ATTEMPTS: u32 = 5;

/// What the next apply expects under the child's name.
#[derive(Default)]
struct Expected {
    /// `None` for no object.
    version: Option<String>,
    /// Why an object that is not the owner's yet is taken.
    adoption: Option<&'static str>,
}

/// How much of the child an apply is answered with.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Reply {
    Metadata,
    Whole,
}

/// Applies until the server takes it. Each kind of refusal has its own remedy, so this is no plain retry.
pub async fn write(
    caller: &Caller,
    child: &mut Child,
    known: Option<KnownChild>,
    options: &ApplyOptions,
    reply: Reply,
) -> HostResult<Object> {
    if !caller.plugin.api.may_block_deletion_of(&caller.subject()?.reference) {
        child.stop_blocking();
    }
    let may_have_string_data =
        |known: &KnownChild| known.ownership.origin == Origin::Unmarked && is_secret(&known.reference.to_kind());
    let mut expected = match known {
        Some(known) if known.ownership.terminating || may_have_string_data(&known) => {
            examine(caller, child, options).await?
        }
        known => Expected { version: known.and_then(|known| known.version.text()), adoption: None },
    };
    let mut attempt = 1;
    let mut has_cleared = false;
    let mut adopts = false;
    loop {
        adopts |= expected.adoption.is_some();
        let error = match send_child(caller, child, expected.version.as_deref(), adopts, options, reply).await {
            Ok(applied) => {
                report_adoption(caller, &child.reference, expected.adoption.take());
                match complete_apply(caller, child, applied, adopts, options).await {
                    Ok(completed) => return Ok(completed),
                    Err(error) => error,
                }
            }
            Err(error) if error.is(CallError::INVALID) && expected.version.is_some() && !has_cleared => {
                has_cleared = true;
                expected.version = Some(clear_the_way(caller, child, &expected, error, options).await?);
                continue;
            }
            Err(error) => error,
        };
        if error.is(CallError::CONFLICT) && attempt < ATTEMPTS {
            attempt += 1;
            expected = examine(caller, child, options).await?;
        } else if !gives_up_blocking(caller, child, &error)? {
            return Err(error);
        }
    }
}

async fn send_child(
    caller: &Caller,
    child: &mut Child,
    version: Option<&str>,
    adopts: bool,
    options: &ApplyOptions,
    reply: Reply,
) -> HostResult<Object> {
    let mut request = exchange::patch_of(caller, &child.reference, PatchType::Apply);
    request.force = true;
    request.metadata_only = reply == Reply::Metadata && !options.undo_kubectl;
    request.managed_fields = options.undo_kubectl || adopts;
    let applied = exchange::object(caller, &request, Some(child.body_for(version))).await?;
    if version.is_none() {
        caller.absences().confirm(&child.reference);
    }
    Ok(applied)
}

/// Deals with the fields that other managers hold, which an apply leaves as they are.
async fn complete_apply(
    caller: &Caller,
    child: &Child,
    mut live: Object,
    adopts: bool,
    options: &ApplyOptions,
) -> HostResult<Object> {
    let (owner, manager) = (&caller.subject()?.reference, caller.field_manager());
    let mut request = exchange::patch_of(caller, &child.reference, PatchType::Merge);
    request.metadata_only = !options.undo_kubectl;
    request.managed_fields = true;
    if adopts && let Some(patch) = ManagedFields::of(&live).take_over_patch(&manager) {
        live = exchange::object(caller, &request, Some(patch.to_string())).await?;
    }
    if options.retain && live.meta.owner_references.iter().any(|reference| reference.uid == owner.uid) {
        let patch = detach_patch(&request.kind, &live, owner, Detachment::Retain { manager: &manager });
        live = exchange::object(caller, &request, Some(patch.to_string())).await?;
    }
    Ok(undo_kubectl(caller, child, &live, options).await?.unwrap_or(live))
}

/// Whether the object's mark names another owner that still exists. That one may be in another replica's shard.
async fn has_other_owner(caller: &Caller, child: &Child, existing: &Object) -> HostResult<bool> {
    let kinds = caller.plugin.plan.manifest.handlers.iter().flat_map(|handler| &handler.kinds);
    match wopf_decisions::writes::marked_owner(&child.reference.to_kind(), existing, kinds) {
        Some(other) if other.uid != caller.subject()?.reference.uid => {
            Ok(caller.plugin.api.read(&caller.tab, &other, false).await?.is_some())
        }
        _ => Ok(false),
    }
}

/// Reads what has the child's name now, and fails unless that may be written.
async fn examine(caller: &Caller, child: &Child, options: &ApplyOptions) -> HostResult<Expected> {
    let Some(existing) = exchange::inspect(caller, &child.reference, false).await? else {
        return Ok(Expected::default());
    };
    let (owner, adopt) = (&caller.subject()?.reference, options.adopt);
    let is_retained_elsewhere = caller.plugin.is_spread() && has_other_owner(caller, child, &existing).await?;
    let check = {
        let (child, existing, owner) = (child.reference.clone(), existing.clone(), owner.clone());
        caller.ask(move |scheduler, key, now| {
            let taking = Taking::of(&child, &existing, &owner, adopt, |uid| {
                scheduler.has_object(uid).unwrap_or(is_retained_elsewhere)
            });
            taking.inspect_err(|_| scheduler.scope(key, now).note_name_conflict(&child.to_kind(), &existing))
        })
    };
    let adoption = match check.await?? {
        Taking::Own => None,
        Taking::Marked => Some("it had no controller, and was marked as this object's child"),
        Taking::Asked => Some("it had no controller, and the handler asked for it"),
    };
    // The child may have just been orphaned by the deletion of this very owner. To adopt it would delete it.
    if adoption.is_some()
        && caller.plugin.api.read(&caller.tab, owner, false).await?.is_none_or(|owner| owner.is_deleting())
    {
        return Err(CallError::new(CallError::OBJECT_GONE, format!("{owner} is being deleted, and adopts nothing")));
    }
    let fields = ManagedFields::of(&existing);
    let former_keys = fields.former_string_data(&caller.field_manager(), child);
    let version = match former_keys.is_empty() {
        true => existing.meta.resource_version,
        false => claim(caller, child, fields, &former_keys).await?,
    };
    Ok(Expected { version: Some(version), adoption })
}

/// After the server has refused a child as invalid: deals with fields that are not the handler's and stand in the
/// way. Returns the version to apply on, or the refusal if there are no such fields.
async fn clear_the_way(
    caller: &Caller,
    child: &Child,
    expected: &Expected,
    refusal: CallError,
    options: &ApplyOptions,
) -> HostResult<String> {
    let live = exchange::inspect(caller, &child.reference, true).await?;
    let Some(live) = live.filter(|live| Some(&live.meta.resource_version) == expected.version.as_ref()) else {
        return Err(refusal);
    };
    let fields = ManagedFields::of(&live);
    let leftovers = fields.left_by_former_type(&refusal, child);
    if !leftovers.is_empty() {
        return claim(caller, child, fields, &leftovers).await;
    }
    // What kubectl wrote to an object that is not adopted yet is all of its content.
    if expected.adoption.is_none()
        && let Ok(Some(undone)) = undo_kubectl(caller, child, &live, options).await
    {
        return Ok(undone.meta.resource_version);
    }
    Err(refusal)
}

/// Makes the next apply remove these fields, and returns the child's new version.
async fn claim(caller: &Caller, child: &Child, fields: ManagedFields, paths: &[Path]) -> HostResult<String> {
    let patch = fields.claim_patch(&caller.field_manager(), paths);
    let claimed = exchange::object(
        caller,
        &exchange::patch_of(caller, &child.reference, PatchType::Merge),
        Some(patch.to_string()),
    )
    .await?;
    Ok(claimed.meta.resource_version)
}

/// If the handler asked for it, removes what kubectl has added. `None` if there is nothing to remove.
async fn undo_kubectl(
    caller: &Caller,
    child: &Child,
    live: &Object,
    options: &ApplyOptions,
) -> HostResult<Option<Object>> {
    let found = options.undo_kubectl.then(|| ManagedFields::of(live).undo_kubectl_patch()).flatten();
    let Some((patch, pointers)) = found else { return Ok(None) };
    let (child, pointers) = (&child.reference, pointers.join(", "));
    let undone =
        exchange::object(caller, &exchange::patch_of(caller, child, PatchType::Json), Some(patch.to_string())).await;
    let undone = undone.map_err(|mut error| {
        error.message = format!("cannot remove what kubectl added ({pointers}): {error}");
        error
    })?;
    // The server puts a default straight back, which is no change.
    if undone.version() != live.version() {
        caller.inform("DriftRemoved", format!("removed what kubectl added to {child}: {pointers}"));
    }
    Ok(Some(undone))
}

fn report_adoption(caller: &Caller, child: &ObjectRef, why: Option<&str>) {
    if let Some(why) = why {
        caller.inform("Adopted", format!("adopted {child}: {why}"));
    }
}

/// If the write was refused for its `blockOwnerDeletion`, takes that out of the child, and returns true.
pub fn gives_up_blocking(caller: &Caller, child: &mut Child, error: &CallError) -> HostResult<bool> {
    if !(error.is(CallError::FORBIDDEN) && error.message.contains("blockOwnerDeletion") && child.stop_blocking()) {
        return Ok(false);
    }
    let owner = &caller.subject()?.reference;
    caller.plugin.api.note_cannot_block_deletion_of(owner);
    if caller.plugin.events.is_news(["CannotBlockOwnerDeletion", &owner.kind]) {
        let message = format!(
            "the plugin may not update the finalizers of a {}, so its children lack blockOwnerDeletion and a \
             foreground deletion does not wait for them; apply the RBAC that `wopf manifests` prints, and restart it",
            owner.kind
        );
        caller.warn("CannotBlockOwnerDeletion", &message);
    }
    Ok(true)
}
