//! As much of an API server as a [`TestHost`](crate::testing::TestHost) needs to store writes. It has no schemas, no
//! defaults and no garbage collector, and a patch replaces a list as a whole.

use json_patch::merge;
use k8s_openapi::ByteString;
use serde_json::{Map, Value, json};
use wopf_contract::{CallError, Kind, PatchType, Request, Verb};

use super::{recorded::Write, world::World};
use crate::Object;

impl World {
    /// The namespace in which an object of this kind is, if a request names `asked`.
    pub fn namespace_for<'a>(&self, kind: &Kind, asked: Option<&'a str>) -> Option<&'a str> {
        let is_cluster_scoped = match self.manifest.as_ref().and_then(|manifest| manifest.crd_of(kind)) {
            Some(crd) => crd["spec"]["scope"] == "Cluster",
            None => wopf_contract::is_known_as_cluster_scoped(kind),
        };
        asked.filter(|name| !is_cluster_scoped && !name.is_empty())
    }

    /// The stored object with this identity. One that was given without a namespace is found in any.
    pub fn find(&self, kind: &Kind, namespace: Option<&str>, name: &str) -> Option<&Object> {
        self.objects.iter().find(|object| {
            object.name() == name
                && kind.covers(&object.kind())
                && (object.namespace().is_none() || object.namespace() == namespace)
        })
    }

    /// Stores an object that the test gives, and returns it with the metadata that a server adds.
    pub fn give(&mut self, object: Value) -> Object {
        let mut object = Object(object);
        let namespace = self.namespace_for(&object.kind(), object.namespace().or(Some("default"))).map(str::to_owned);
        object["metadata"]["namespace"] = json!(namespace);
        let old = self.find(&object.kind(), namespace.as_deref(), object.name()).cloned();
        self.store(old.as_ref(), object)
    }

    /// Sends a write of the plugin: records it, fails it if the test has scripted that, and carries it out.
    pub fn send(&mut self, request: Request, body: Value) -> Result<Object, CallError> {
        self.writes.push(Write { request: request.clone(), body: body.clone() });
        self.write()?;
        let before = request.dry_run.then(|| (self.objects.clone(), self.last_applied.clone()));
        let reply = self.carry_out(&request, body);
        match before {
            Some(before) => (self.objects, self.last_applied) = before,
            None => self.events.extend(request.because.filter(|_| reply.is_ok()).map(|event| *event)),
        }
        reply
    }

    pub fn carry_out(&mut self, request: &Request, body: Value) -> Result<Object, CallError> {
        let namespace = self.namespace_for(&request.kind, request.namespace.as_deref());
        let name = request.name.as_deref().or(body["metadata"]["name"].as_str()).unwrap_or_default();
        let failed =
            |reason: &str, what: &str| CallError::new(reason, format!("{} {name:?} {what}", request.kind.kind));
        let is_apply = request.verb == Verb::Patch && request.patch_type == PatchType::Apply;
        let creates = request.subresource.is_none() && (request.verb == Verb::Create || is_apply);
        let Some(old) = self.find(&request.kind, namespace, name).cloned() else {
            if !creates {
                return Err(failed(CallError::NOT_FOUND, "not found"));
            }
            let created = self.create(request, namespace, body.clone())?;
            if is_apply {
                self.last_applied.insert(self.applier(request, &created), body);
            }
            return Ok(created);
        };
        if request.subresource.as_deref().is_some_and(|subresource| subresource != "status") {
            return Ok(Object(body));
        }
        if request.verb == Verb::Create {
            return Err(failed(CallError::ALREADY_EXISTS, "already exists"));
        }
        if !meets_preconditions(&old, request, &body) {
            return Err(failed(CallError::CONFLICT, "has been modified"));
        }
        let mut new = old.clone();
        match (request.verb, request.patch_type) {
            (Verb::Delete, _) => new["metadata"]["deletionTimestamp"] = json!(self.now),
            (Verb::Update, _) => new = Object(body),
            (_, PatchType::Json) => {
                let invalid = |error: String| CallError::new(CallError::INVALID, error);
                let patch: json_patch::Patch =
                    serde_json::from_value(body).map_err(|error| invalid(error.to_string()))?;
                json_patch::patch(&mut new, &patch).map_err(|error| invalid(error.to_string()))?;
            }
            (_, PatchType::Apply) => {
                let last = self.last_applied.insert(self.applier(request, &old), body.clone());
                merge(&mut new, &removals(&last.unwrap_or_default(), &body));
                merge(&mut new, &without_nulls(body));
            }
            _ => merge(&mut new, &body),
        }
        // A write changes either the status or all the rest.
        let (mut rest, status) = if request.subresource.is_some() { (old.clone(), &new) } else { (new.clone(), &old) };
        rest["status"] = status["status"].clone();
        Ok(self.store(Some(&old), rest))
    }

    /// The key of what this request's field manager last applied to an object.
    pub fn applier(&self, request: &Request, object: &Object) -> (String, String) {
        let manager = request.field_manager.as_deref().unwrap_or(self.handler_id());
        (object.uid().to_owned(), format!("{manager}/{}", request.subresource.as_deref().unwrap_or_default()))
    }

    fn create(&mut self, request: &Request, namespace: Option<&str>, body: Value) -> Result<Object, CallError> {
        let mut object = Object(body);
        if object.name().is_empty() {
            let prefix = object["metadata"]["generateName"].as_str();
            let prefix = prefix.ok_or(CallError::new(CallError::INVALID, "name or generateName is required"))?;
            object["metadata"]["name"] = format!("{prefix}{:05}", self.revision).into();
        }
        let identity = json!({
            "apiVersion": request.kind.api_version,
            "kind": request.kind.kind,
            "metadata": {"namespace": namespace, "uid": null},
            "status": null,
        });
        merge(&mut object, &identity);
        Ok(self.store(None, object))
    }

    /// Puts `new` in the place of `old`, with the metadata that the server keeps. An object that is being deleted is
    /// removed once it has no finalizers.
    pub fn store(&mut self, old: Option<&Object>, new: Object) -> Object {
        let mut new = Object(without_nulls(new.0));
        if new.kind() == Kind::new("v1", "Secret") {
            fold_string_data(&mut new);
        }
        if let Some(old) = old {
            for field in ["namespace", "uid", "creationTimestamp", "generation", "resourceVersion"] {
                merge(&mut new["metadata"], &json!({field: old["metadata"][field]}));
            }
            if new == *old {
                return new;
            }
            if content(&new) != content(old) {
                new["metadata"]["generation"] = json!(old["metadata"]["generation"].as_i64().unwrap_or_default() + 1);
            }
            self.objects.retain(|object| object.uid() != old.uid());
        }
        self.revision += 1;
        let mut metadata =
            json!({"uid": format!("uid-{}", self.revision), "creationTimestamp": self.now, "generation": 1});
        merge(&mut metadata, &new["metadata"]);
        metadata["resourceVersion"] = self.revision.to_string().into();
        let is_gone = !metadata["deletionTimestamp"].is_null() && metadata["finalizers"][0].is_null();
        new["metadata"] = metadata;
        if !is_gone {
            self.objects.push(new.clone());
            self.objects.sort_by(|one, other| (one.namespace(), one.name()).cmp(&(other.namespace(), other.name())));
        }
        new
    }
}

fn fold_string_data(secret: &mut Value) {
    let given = secret.as_object_mut().and_then(|fields| fields.remove("stringData")).unwrap_or_default();
    for (key, text) in given.as_object().into_iter().flatten() {
        secret["data"][key] = json!(ByteString(text.as_str().unwrap_or_default().into()));
    }
}

fn meets_preconditions(object: &Object, request: &Request, body: &Value) -> bool {
    let uid = request.if_uid.as_deref().or(body["metadata"]["uid"].as_str());
    let version = request.if_version.as_deref().or(body["metadata"]["resourceVersion"].as_str());
    uid.is_none_or(|uid| uid == object.uid()) && version.is_none_or(|version| version == object.version())
}

/// The fields whose change raises the generation.
fn content(object: &Value) -> Vec<(&String, &Value)> {
    let fields = object.as_object().into_iter().flatten();
    fields.filter(|(name, _)| !matches!(name.as_str(), "metadata" | "status")).collect()
}

/// The merge patch that removes the fields which the `last` apply had, and the `next` one lacks.
fn removals(last: &Value, next: &Value) -> Value {
    let mut patch = Map::new();
    for (name, value) in last.as_object().into_iter().flatten() {
        if next[name].is_null() {
            patch.insert(name.clone(), Value::Null);
        } else if value.is_object() {
            patch.insert(name.clone(), removals(value, &next[name]));
        }
    }
    patch.into()
}

pub fn without_nulls(value: Value) -> Value {
    match value {
        Value::Array(items) => items.into_iter().map(without_nulls).collect(),
        Value::Object(fields) => {
            let present = fields.into_iter().filter(|(_, value)| !value.is_null());
            Value::Object(present.map(|(name, value)| (name, without_nulls(value))).collect())
        }
        other => other,
    }
}
