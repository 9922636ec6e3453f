//! The calls about children. A `Test` only records them, and a `TestHost` carries them out as the host does.

use std::collections::BTreeSet;

use json_patch::merge;
use serde_json::{Value, json};
use wopf_contract::{ApplyOptions, CallError, Kind, Leftover, ObjectRef, PRUNE_ANNOTATION, PatchType, Request, Verb};

use super::{
    server::without_nulls,
    world::{Marks, World},
};
use crate::Object;

impl World {
    /// Returns the child as it is afterwards.
    pub fn apply_owned(&mut self, mut child: Object, options: &ApplyOptions) -> Result<Object, CallError> {
        let Some(call) = &self.call else { return self.record_child(child, options) };
        if options.anywhere {
            call.may_own_anywhere(&child.kind())?;
        } else {
            call.may_own(&child.kind())?;
        }
        let owner = self.own()?.clone();
        self.place(&mut child, &owner, options)?;
        let old = self.find(&child.kind(), child.namespace(), child.name()).cloned();
        if let Some(old) = &old {
            self.keep(old);
        }
        if options.keep {
            return Ok(old.unwrap_or(child));
        }
        if let Some(old) = &old {
            self.check_claim(old, &owner, options)?;
        }
        let mut request = Request::about(Verb::Patch, &child.reference());
        request.patch_type = PatchType::Apply;
        let body = without_nulls(child.0);
        let live = match old {
            Some(old) if self.is_unchanged(&old, &request, &body) => old,
            _ => self.send(request, body)?,
        };
        self.keep(&live);
        let handler = self.handler_id().to_owned();
        let marks = self.marks.entry(live.uid().to_owned()).or_default();
        marks.owner = owner.uid().to_owned();
        marks.handlers.insert(handler);
        Ok(live)
    }

    pub fn create_owned(&mut self, mut child: Object) -> Result<Object, CallError> {
        let options = ApplyOptions::default();
        let Some(call) = &self.call else { return self.record_child(child, &options) };
        call.may_own(&child.kind())?;
        let owner = self.own()?.clone();
        self.place(&mut child, &owner, &options)?;
        self.send(Request::new(Verb::Create, child.kind(), child.namespace(), None), child.0)
    }

    pub fn owned(&mut self, kind: &Kind) -> Result<Vec<Object>, CallError> {
        if let Some(call) = &self.call {
            call.may_own(kind)?;
        }
        let owner = self.own()?.clone();
        let of_kind = self.objects.iter().filter(|object| kind.covers(&object.kind()));
        let mut children: Vec<_> =
            of_kind.filter(|object| self.owner_of(object) == Some(owner.uid())).cloned().collect();
        children.sort_by(|one, other| (one.namespace(), one.name()).cmp(&(other.namespace(), other.name())));
        Ok(children)
    }

    pub fn leftovers(&self) -> Vec<Leftover> {
        let (Some(call), Some(owner)) = (&self.call, &self.cause.object) else { return self.leftovers.clone() };
        let is_applied_here = |marks: &Marks| marks.owner == owner.uid && marks.handlers.contains(&call.handler.id);
        let applied = self.objects.iter().filter(|child| self.marks.get(child.uid()).is_some_and(is_applied_here));
        let left = applied.filter(|child| !call.kept.contains(child.uid()));
        left.map(|child| {
            let mut leftover = as_leftover(child);
            leftover.retained = controller_of(child).is_none();
            leftover
        })
        .collect()
    }

    pub fn ask_to_prune(&mut self) -> Result<(), CallError> {
        if let Some(call) = &self.call {
            call.may_prune()?;
        }
        self.pruned = true;
        Ok(())
    }

    pub fn prune_now(&mut self) -> Result<(), CallError> {
        let Some(call) = &self.call else { return self.write().and_then(|()| self.ask_to_prune()) };
        call.may_prune()?;
        let handler = call.handler.id.clone();
        for Leftover { object, .. } in self.leftovers().into_iter().filter(|leftover| !leftover.protected) {
            // A child that another handler applies too is deleted only when that one has pruned it as well.
            if self.marks[&object.uid].handlers.len() == 1 {
                self.send(Request::about(Verb::Delete, &object), Value::Null)?;
            }
            self.marks.entry(object.uid).or_default().handlers.remove(&handler);
        }
        Ok(())
    }

    pub fn detach_owned(&mut self, child: ObjectRef, heir: Option<ObjectRef>) -> Result<(), CallError> {
        let Some(call) = &self.call else { return self.write().map(|()| self.detached.push((child, heir))) };
        call.may_own(&child.to_kind())?;
        let owner = self.own()?.clone();
        let found = self.find(&child.to_kind(), child.namespace.as_deref(), &child.name).cloned();
        let Some(live) = found.filter(|live| self.owner_of(live) == Some(owner.uid())) else {
            return Err(CallError::new(CallError::NOT_OWNED, format!("{child} is not a child of this object")));
        };
        let others: Vec<_> = owner_references(&live).filter(|reference| reference["uid"] != owner.uid()).collect();
        self.send(Request::about(Verb::Patch, &child), json!({"metadata": {"ownerReferences": others}}))?;
        if let Some(heir) = heir {
            self.marks.insert(live.uid().to_owned(), Marks { owner: heir.uid, handlers: BTreeSet::new() });
        }
        Ok(())
    }

    /// For a `Test`. The reply is the child on top of the given object of its name, so that a test can give it a status.
    fn record_child(&mut self, mut child: Object, options: &ApplyOptions) -> Result<Object, CallError> {
        if options.keep {
            return Ok(child);
        }
        self.write()?;
        self.applied.push(child.clone());
        if let Ok(owner) = self.own().cloned() {
            // A `Test` refuses nothing, and so leaves a child in another namespace as it is.
            _ = self.place(&mut child, &owner, options);
        }
        if let Some(prefix) = child["metadata"]["generateName"].as_str().filter(|_| child.name().is_empty()) {
            child["metadata"]["name"] = format!("{prefix}{:05}", self.applied.len()).into();
        }
        let given = self.find(&child.kind(), child.namespace(), child.name());
        let mut live = given.map_or(json!({}), |given| given.0.clone());
        merge(&mut live, &without_nulls(child.0));
        Ok(self.complete(live))
    }

    /// Gives a child its namespace, and an owner reference where Kubernetes allows one.
    fn place(&self, child: &mut Object, owner: &Object, options: &ApplyOptions) -> Result<(), CallError> {
        let namespace = self.namespace_for(&child.kind(), child.namespace().or(owner.namespace())).map(str::to_owned);
        let can_refer = owner.namespace().is_none() || owner.namespace() == namespace.as_deref();
        if !can_refer && !options.anywhere {
            let message = format!("{} is outside its owner's namespace; use ensure_anywhere", child.reference());
            return Err(CallError::new(CallError::NOT_OWNED, message));
        }
        child["metadata"]["namespace"] = json!(namespace);
        if can_refer && !options.retain {
            let mut references: Vec<_> =
                owner_references(child).filter(|other| other["uid"] != owner.uid()).cloned().collect();
            references.push(json!({
                "apiVersion": owner["apiVersion"],
                "kind": owner["kind"],
                "name": owner.name(),
                "uid": owner.uid(),
                "controller": true,
                "blockOwnerDeletion": true,
            }));
            child["metadata"]["ownerReferences"] = references.into();
        }
        Ok(())
    }

    /// Whether the owner may write to an object that exists.
    fn check_claim(&self, existing: &Object, owner: &Object, options: &ApplyOptions) -> Result<(), CallError> {
        let name = existing.reference();
        if !self.owner_of(existing).map_or(options.adopt, |uid| uid == owner.uid()) {
            return Err(CallError::new(CallError::NOT_OWNED, format!("{name} exists, and is not this object's child")));
        }
        if !existing["metadata"]["deletionTimestamp"].is_null() {
            return Err(CallError::new(CallError::TERMINATING, format!("{name} is being deleted")));
        }
        Ok(())
    }

    /// Whether the same body was applied last time, and the child has not drifted from it.
    fn is_unchanged(&self, live: &Object, request: &Request, body: &Value) -> bool {
        let mut applied = live.clone();
        merge(&mut applied, body);
        self.last_applied.get(&self.applier(request, live)) == Some(body) && applied == *live
    }

    fn keep(&mut self, child: &Object) {
        if let Some(call) = &mut self.call {
            call.kept.insert(child.uid().to_owned());
        }
    }

    /// The UID of the object whose child this is.
    fn owner_of<'a>(&'a self, object: &'a Object) -> Option<&'a str> {
        controller_of(object).or(self.marks.get(object.uid()).map(|marks| marks.owner.as_str()))
    }
}

pub fn as_leftover(child: &Object) -> Leftover {
    let mut leftover = Leftover::default();
    leftover.object = child.reference();
    let marks = [child.annotation(PRUNE_ANNOTATION), child.label(PRUNE_ANNOTATION)];
    leftover.protected = marks.into_iter().flatten().any(|value| value != "enabled");
    leftover
}

fn owner_references(object: &Object) -> impl Iterator<Item = &Value> {
    object["metadata"]["ownerReferences"].as_array().into_iter().flatten()
}

fn controller_of(object: &Object) -> Option<&str> {
    owner_references(object).find(|reference| reference["controller"] == true)?["uid"].as_str()
}
