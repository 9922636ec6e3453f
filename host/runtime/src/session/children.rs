//! Applying the objects that the handler's object owns.

use wopf_contract::{ApplyOptions, CallError, Event, ObjectRef, PatchType, Path, Request, Verb};
use wopf_decisions::{
    Digest, Object,
    plan::{covers, is_secret},
    scheduler::KnownChild,
    writes::{Child, Detachment, ManagedFields, Origin, Taking, detach_patch},
};
use wopf_sandbox::HostResult;

use super::Session;
use crate::plugin::lock;

/// Conflicts in a row before the handler hears of one.
pub(super) const ATTEMPTS: u32 = 5;

/// What the next apply expects under the child's name.
#[derive(Default)]
struct Expected {
    /// `None` for no object.
    version: Option<String>,
    /// Why an object that is not the owner's yet is taken.
    adoption: Option<&'static str>,
}

impl Session {
    pub(super) async fn apply_child(&mut self, json: &str, options: ApplyOptions) -> HostResult<()> {
        self.may_write()?;
        let (owner, key) = (self.own()?.clone(), self.key);
        let parsed = Child::parse(json);
        self.pruning.spare(parsed.as_ref().ok().map(|child| &child.reference), &owner);
        let mut child = parsed?;
        let kind = child.reference.to_kind();
        if !covers(&self.handler().owns, &kind) {
            let message = format!("the handler {} does not declare that it owns {kind}", self.handler().id);
            return Err(CallError::new(CallError::UNDECLARED, message));
        }
        let namespaced = self.plugin.cluster.resolve(&kind).await?.namespaced;
        child.place(&owner, namespaced)?;
        // Only now is it known whether the namespace in the body counts.
        self.pruning.spare(Some(&child.reference), &owner);
        if options.keep {
            return Ok(());
        }
        let reference = child.reference.clone();
        let known = self
            .plugin
            .ask(move |scheduler, _| scheduler.body(key).map(|_| scheduler.child_of(key, &reference)))
            .await?;
        let known = known.map_err(|_| CallError::new(CallError::OBJECT_GONE, format!("{owner} was deleted")))?;
        let retained_by = known.as_ref().and_then(|known| known.ownership.retained_by.as_deref());
        let content = child.attach(&owner, &self.field_manager(), retained_by, &options);
        if known.as_ref().is_some_and(|known| known.content == Some(content)) {
            return Ok(());
        }
        let applied = Box::pin(self.write_child(&mut child, known, &options)).await?;
        self.plugin.ask(move |scheduler, _| scheduler.child_applied(key, &kind, &applied, content)).await
    }

    async fn write_child(
        &self,
        child: &mut Child,
        known: Option<KnownChild>,
        options: &ApplyOptions,
    ) -> HostResult<Object> {
        if lock(&self.plugin.api.cannot_block).contains(self.owner_class()?) {
            child.stop_blocking();
        }
        let may_have_string_data =
            |known: &KnownChild| known.ownership.origin == Origin::Unmarked && is_secret(&known.reference.to_kind());
        let mut expected = match known {
            Some(known) if known.ownership.terminating || may_have_string_data(&known) => {
                self.examine(child, options).await?
            }
            known => Expected { version: known.and_then(|known| known.version.text()), adoption: None },
        };
        let (mut attempt, mut has_cleared, mut adopts) = (1, false, false);
        loop {
            adopts |= expected.adoption.is_some();
            let error = match self.send_child(child, expected.version.as_deref(), adopts, options).await {
                Ok(applied) => {
                    self.report_adoption(&child.reference, expected.adoption.take());
                    match self.complete_apply(child, applied, adopts, options).await {
                        Ok(completed) => return Ok(completed),
                        Err(error) => error,
                    }
                }
                Err(error) if error.is(CallError::INVALID) && expected.version.is_some() && !has_cleared => {
                    has_cleared = true;
                    expected.version = Some(self.clear_the_way(child, &expected, error, options).await?);
                    continue;
                }
                Err(error) => error,
            };
            if error.is(CallError::CONFLICT) && attempt < ATTEMPTS {
                attempt += 1;
                expected = self.examine(child, options).await?;
            } else if error.is(CallError::FORBIDDEN)
                && error.message.contains("blockOwnerDeletion")
                && child.stop_blocking()
            {
                self.report_cannot_block()?;
            } else {
                return Err(error);
            }
        }
    }

    async fn send_child(
        &self,
        child: &mut Child,
        version: Option<&str>,
        adopts: bool,
        options: &ApplyOptions,
    ) -> HostResult<Object> {
        let mut request = self.patch_of(&child.reference, PatchType::Apply);
        request.force = true;
        request.metadata_only = !options.undo_kubectl;
        request.managed_fields = options.undo_kubectl || adopts;
        self.object(&request, Some(child.body_for(version))).await
    }

    /// Deals with the fields that other managers hold, which an apply leaves as they are.
    async fn complete_apply(
        &self,
        child: &Child,
        mut live: Object,
        adopts: bool,
        options: &ApplyOptions,
    ) -> HostResult<Object> {
        let (owner, manager) = (self.own()?, self.field_manager());
        let mut request = self.patch_of(&child.reference, PatchType::Merge);
        request.metadata_only = !options.undo_kubectl;
        request.managed_fields = true;
        if adopts && let Some(patch) = ManagedFields::of(&live).take_over_patch(&manager) {
            live = self.object(&request, Some(patch.to_string())).await?;
        }
        if options.retain && live.meta.owner_references.iter().any(|reference| reference.uid == owner.uid) {
            let patch = detach_patch(&request.kind, &live, owner, Detachment::Retain { manager: &manager });
            live = self.object(&request, Some(patch.to_string())).await?;
        }
        Ok(self.undo_kubectl(child, &live, options).await?.unwrap_or(live))
    }

    pub(super) fn patch_of(&self, child: &ObjectRef, patch_type: PatchType) -> Request {
        let mut request = Request::about(Verb::Patch, child);
        request.patch_type = patch_type;
        request.field_manager = Some(self.field_manager());
        request.metadata_only = true;
        request
    }

    /// Reads what has the child's name now, and fails unless that may be written.
    async fn examine(&self, child: &Child, options: &ApplyOptions) -> HostResult<Expected> {
        let Some(existing) = self.inspect(&child.reference, false).await? else { return Ok(Expected::default()) };
        let (key, owner, adopt) = (self.key, self.own()?, options.adopt);
        let check = {
            let (child, existing, owner) = (child.reference.clone(), existing.clone(), owner.clone());
            self.plugin.ask(move |scheduler, _| {
                let taking = Taking::of(&child, &existing, &owner, adopt, |uid| scheduler.has_object(uid));
                taking.inspect_err(|_| scheduler.child_refused(key, &child.to_kind(), &existing))
            })
        };
        let adoption = match check.await?? {
            Taking::Own => None,
            Taking::Marked => Some("it had no controller, and was marked as this object's child"),
            Taking::Asked => Some("it had no controller, and the handler asked for it"),
        };
        // The child may have just been orphaned by the deletion of this very owner. To adopt it would delete it.
        if adoption.is_some() && self.plugin.read(owner, false).await?.is_none_or(|owner| owner.is_deleting()) {
            return Err(CallError::new(
                CallError::OBJECT_GONE,
                format!("{owner} is being deleted, and adopts nothing"),
            ));
        }
        let fields = ManagedFields::of(&existing);
        let former_keys = fields.former_string_data(&self.field_manager(), child);
        let version = match former_keys.is_empty() {
            true => existing.meta.resource_version,
            false => self.claim(child, fields, &former_keys).await?,
        };
        Ok(Expected { version: Some(version), adoption })
    }

    /// After the server has refused a child as invalid: deals with fields that are not the handler's and stand in the
    /// way. Returns the version to apply on, or the refusal if there are no such fields.
    async fn clear_the_way(
        &self,
        child: &Child,
        expected: &Expected,
        refusal: CallError,
        options: &ApplyOptions,
    ) -> HostResult<String> {
        let live = self.inspect(&child.reference, true).await?;
        let Some(live) = live.filter(|live| Some(&live.meta.resource_version) == expected.version.as_ref()) else {
            return Err(refusal);
        };
        let fields = ManagedFields::of(&live);
        let leftovers = fields.left_by_former_type(&refusal, child);
        if !leftovers.is_empty() {
            return self.claim(child, fields, &leftovers).await;
        }
        // What kubectl wrote to an object that is not adopted yet is all of its content.
        if expected.adoption.is_none()
            && let Ok(Some(undone)) = self.undo_kubectl(child, &live, options).await
        {
            return Ok(undone.meta.resource_version);
        }
        Err(refusal)
    }

    /// Makes the next apply remove these fields, and returns the child's new version.
    async fn claim(&self, child: &Child, fields: ManagedFields, paths: &[Path]) -> HostResult<String> {
        let patch = fields.claim_patch(&self.field_manager(), paths);
        let claimed = self.object(&self.patch_of(&child.reference, PatchType::Merge), Some(patch.to_string())).await?;
        Ok(claimed.meta.resource_version)
    }

    /// If the handler asked for it, removes what kubectl has added. `None` if there is nothing to remove.
    async fn undo_kubectl(&self, child: &Child, live: &Object, options: &ApplyOptions) -> HostResult<Option<Object>> {
        let found = options.undo_kubectl.then(|| ManagedFields::of(live).undo_kubectl_patch()).flatten();
        let Some((patch, pointers)) = found else { return Ok(None) };
        let (child, pointers) = (&child.reference, pointers.join(", "));
        let undone = self.object(&self.patch_of(child, PatchType::Json), Some(patch.to_string())).await;
        let undone = undone.map_err(|mut error| {
            error.message = format!("cannot remove what kubectl added ({pointers}): {error}");
            error
        })?;
        // The server puts a default straight back, which is no change.
        if undone.version() != live.version() {
            self.inform("DriftRemoved", format!("removed what kubectl added to {child}: {pointers}"));
        }
        Ok(Some(undone))
    }

    fn report_adoption(&self, child: &ObjectRef, why: Option<&str>) {
        if let Some(why) = why {
            self.inform("Adopted", format!("adopted {child}: {why}"));
        }
    }

    /// Tells users what the host has done for the handler's object, in the log and in an Event.
    pub(super) fn inform(&self, reason: &str, message: String) {
        let Some(owner) = self.cause.object.clone() else { return };
        tracing::info!(plugin = self.plugin.plan.name, handler = self.handler().id, object = %owner, reason, "{message}");
        self.plugin.emit_record(owner, Event::normal(reason, message));
    }

    /// RBAC gives the right to block an owner's deletion by kind and namespace.
    fn owner_class(&self) -> HostResult<Digest> {
        let owner = self.own()?;
        Ok(Digest::of([&owner.api_version, &owner.kind, owner.namespace.as_deref().unwrap_or_default()]))
    }

    fn report_cannot_block(&self) -> HostResult<()> {
        let owner = self.own()?;
        lock(&self.plugin.api.cannot_block).is_new(self.owner_class()?);
        if self.plugin.is_news(["CannotBlockOwnerDeletion", &owner.kind]) {
            let message = format!(
                "the plugin may not update the finalizers of a {}, so its children lack blockOwnerDeletion and a \
                 foreground deletion does not wait for them; apply the RBAC that `wopf manifests` prints, and restart it",
                owner.kind
            );
            self.plugin.notice(owner.clone(), "CannotBlockOwnerDeletion", &message);
        }
        Ok(())
    }
}
