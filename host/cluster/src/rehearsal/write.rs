//! One write of a rehearsal.

use serde_json::{Value, json};
use wopf_contract::{CallError, Kind, PatchType, Request, Verb};

use super::documents::{collide, content, merge_patch, set};
use crate::{
    Resource,
    api::Api,
    ledger::{Change, Ledger, Name, not_rehearsed},
};

/// How often a dry run is repeated because someone else has changed the object meanwhile.
const ATTEMPTS: u32 = 4;
/// Every cluster has it, so it can stand in for a namespace that exists only in the plan.
const ANY_NAMESPACE: &str = "default";

pub struct Write<'a> {
    pub api: &'a Api,
    pub ledger: &'a Ledger,
    pub resource: &'a Resource,
    pub request: &'a Request,
    pub name: Name,
}

pub fn not_found(name: &Name) -> CallError {
    CallError::new(CallError::NOT_FOUND, format!("{} {:?} not found", name.kind, name.name))
}

/// In each method, `earlier` is what the rehearsal has done to the object so far.
impl Write<'_> {
    pub async fn create(mut self, earlier: Option<Change>, body: Value) -> Result<Value, CallError> {
        if earlier.as_ref().is_some_and(|earlier| earlier.after.is_some()) {
            let message = format!("{} {:?} already exists", self.name.kind, self.name.name);
            return Err(CallError::new(CallError::ALREADY_EXISTS, message));
        }
        let earlier = earlier.unwrap_or_default();
        if let Some(finalizer) = earlier.before.as_ref().and_then(|before| before["metadata"]["finalizers"][0].as_str())
        {
            let why =
                format!("it creates a {} again, whose deletion waits for the finalizer {finalizer}", self.name.kind);
            return Err(not_rehearsed(why));
        }
        let created = self.judge_new(body, earlier.before.is_some()).await?;
        self.name.name = created["metadata"]["name"].as_str().unwrap_or_default().to_owned();
        self.store(earlier, created)
    }

    pub async fn edit(self, earlier: Option<Change>, body: Value) -> Result<Value, CallError> {
        let may_create = self.is_patch(PatchType::Apply) && self.request.subresource.is_none();
        let mut earlier = match earlier {
            None if !self.is_in_new_namespace() => return self.edit_untouched(&body).await,
            earlier => earlier.unwrap_or_default(),
        };
        let Some(current) = earlier.after.take() else {
            return if may_create {
                self.create(Some(earlier), content(&body)).await
            } else {
                Err(not_found(&self.name))
            };
        };
        // After a delete and a create, the server has another object of this name.
        let stored = earlier.before.as_ref().filter(|before| before["metadata"]["uid"] == current["metadata"]["uid"]);
        let mut result = if self.is_patch(PatchType::Apply) || self.is_patch(PatchType::Strategic) {
            self.merged_by_server(&earlier, stored, &current, &body).await?
        } else {
            let wanted = self.merged_here(&current, &body)?;
            self.judge(stored, earlier.before.is_some(), &current, &wanted).await?
        };
        if content(&result) == content(&current) {
            return Ok(current);
        }
        for key in ["uid", "creationTimestamp", "managedFields"] {
            set(&mut result["metadata"], key, current["metadata"][key].clone());
        }
        self.store(earlier, result)
    }

    pub async fn scale(self, earlier: Option<Change>, body: Value) -> Result<Value, CallError> {
        if earlier.is_some() {
            return Err(not_rehearsed(format!("it scales a {} that has been written", self.name.kind)));
        }
        let scale = self.send(self.request, Some(&body)).await?;
        let before = self.live().await?.ok_or_else(|| not_found(&self.name))?;
        let mut after = before.clone();
        after["spec"]["replicas"] = scale["spec"]["replicas"].as_u64().unwrap_or(0).into();
        self.store(Change { before: Some(before), ..Change::default() }, after)?;
        Ok(scale)
    }

    /// An object that a finalizer would hold for a while counts as deleted too.
    pub async fn delete(self, earlier: Option<Change>, body: Value) -> Result<Value, CallError> {
        let mut request = self.request.clone();
        let before = match earlier {
            None => self.live().await?,
            Some(Change { after: None, .. }) => return Err(not_found(&self.name)),
            Some(Change { before, after: Some(current), .. }) => {
                self.check_preconditions(
                    &current,
                    &json!({"uid": request.if_uid.take(), "resourceVersion": request.if_version.take()}),
                )?;
                if before.is_none() {
                    self.put(Change::default())?;
                    return Ok(json!({"kind": "Status", "status": "Success"}));
                }
                before
            }
        };
        let reply = self.send(&request, Some(&body)).await?;
        if before.as_ref().is_some_and(|before| before["metadata"]["deletionTimestamp"].is_null()) {
            self.put(Change { before, ..Change::default() })?;
        }
        Ok(reply)
    }

    /// Sends a request as a dry run, and returns the whole reply.
    pub async fn send(&self, request: &Request, body: Option<&Value>) -> Result<Value, CallError> {
        let mut request = request.clone();
        request.dry_run = !request.verb.reads();
        request.metadata_only = false;
        let reply = self.api.request(&request, body.map(Value::to_string)).await?;
        let reply: Value = reply
            .parse()
            .map_err(|error| not_rehearsed(format!("a plan cannot read the {}: {error}", self.name.kind)))?;
        if reply.is_object() { Ok(reply) } else { Err(not_rehearsed("the server's reply is no object")) }
    }

    async fn live(&self) -> Result<Option<Value>, CallError> {
        let request =
            Request::new(Verb::Get, self.request.kind.clone(), self.name.namespace.as_deref(), Some(&self.name.name));
        match self.send(&request, None).await {
            Err(error) if error.is(CallError::NOT_FOUND) => Ok(None),
            Err(error) if error.is(CallError::FORBIDDEN) => {
                Err(not_rehearsed(format!("a plan reads what it writes, and {error}")))
            }
            found => found.map(Some),
        }
    }

    /// The first write to an object, which the server can judge as it is.
    async fn edit_untouched(self, body: &Value) -> Result<Value, CallError> {
        for _ in 0..ATTEMPTS {
            let result = self.send(self.request, Some(body)).await?;
            let before = self.live().await?;
            let version = &result["metadata"]["resourceVersion"];
            match &before {
                Some(before) if before["metadata"]["resourceVersion"] != *version => {}
                Some(before) if content(before) == content(&result) && !sets_managed_fields(body) => return Ok(result),
                _ => {
                    let managers =
                        self.request.field_manager.iter().filter(|_| sets_managed_fields(body)).cloned().collect();
                    return self.store(Change { before, after: None, managers }, result);
                }
            }
        }
        Err(not_rehearsed(format!("it writes a {} that keeps changing", self.name.kind)))
    }

    /// What a replace, a merge patch or a JSON Patch asks for.
    fn merged_here(&self, current: &Value, body: &Value) -> Result<Value, CallError> {
        let invalid = |why: String| CallError::new(CallError::INVALID, why);
        let mut wanted = current.clone();
        if self.request.verb == Verb::Update {
            wanted = body.clone();
        } else if self.is_patch(PatchType::Json) {
            let patch: json_patch::Patch =
                serde_json::from_value(body.clone()).map_err(|error| invalid(error.to_string()))?;
            json_patch::patch(&mut wanted, &patch).map_err(|error| invalid(error.to_string()))?;
        } else {
            json_patch::merge(&mut wanted, body);
        }
        if !wanted["metadata"].is_object() {
            return Err(invalid("the write leaves the object without metadata".to_owned()));
        }
        self.check_preconditions(current, &wanted["metadata"])?;
        Ok(wanted)
    }

    /// Has the server validate what is wanted, add its defaults, and drop what the schema lacks.
    async fn judge(
        &self,
        stored: Option<&Value>,
        is_name_taken: bool,
        current: &Value,
        wanted: &Value,
    ) -> Result<Value, CallError> {
        let is_status = self.request.subresource.is_some();
        let judged = match stored {
            Some(stored) => {
                let mut request = self.request.clone();
                request.verb = Verb::Patch;
                request.patch_type = PatchType::Merge;
                self.send(&request, Some(&merge_patch(&content(stored), &content(wanted)))).await?
            }
            None if is_status => wanted.clone(),
            None => self.judge_new(content(wanted), is_name_taken).await?,
        };
        // The object's endpoint ignores the status, and the status' endpoint all else.
        let (mut result, status) = match (is_status, self.resource.has_status()) {
            (true, _) => (current.clone(), judged["status"].clone()),
            (false, true) => (judged, current["status"].clone()),
            (false, false) => return Ok(judged),
        };
        set(&mut result, "status", status);
        Ok(result)
    }

    /// Only the server knows how to merge an apply or a strategic merge patch. So it does that to the stored object, and
    /// the effect is added to that of the earlier writes, unless they could have changed it.
    async fn merged_by_server(
        &self,
        earlier: &Change,
        stored: Option<&Value>,
        current: &Value,
        body: &Value,
    ) -> Result<Value, CallError> {
        self.check_preconditions(current, &body["metadata"])?;
        let entangled = || {
            not_rehearsed(format!("it writes a {} again, in a way that depends on an earlier write", self.name.kind))
        };
        let is_repeated = self.request.field_manager.as_ref().is_some_and(|manager| earlier.managers.contains(manager));
        let Some(stored) = stored.filter(|_| !is_repeated).map(content) else { return Err(entangled()) };
        let effect = merge_patch(&stored, &content(&self.send(self.request, Some(&content(body))).await?));
        if collide(&effect, &merge_patch(&stored, &content(current))) {
            return Err(entangled());
        }
        let mut result = current.clone();
        json_patch::merge(&mut result, &effect);
        Ok(result)
    }

    /// The server's verdict on a new object. If the server has the name already, or lacks the namespace, it judges the
    /// object under another.
    async fn judge_new(&self, mut object: Value, is_name_taken: bool) -> Result<Value, CallError> {
        let mut request = Request::new(Verb::Create, self.request.kind.clone(), self.name.namespace.as_deref(), None);
        request.field_manager.clone_from(&self.request.field_manager);
        let has_new_namespace = self.is_in_new_namespace();
        if !(is_name_taken || has_new_namespace) || !object["metadata"].is_object() {
            return self.send(&request, Some(&object)).await;
        }
        let own = object["metadata"].clone();
        if has_new_namespace {
            request.namespace = Some(ANY_NAMESPACE.to_owned());
        }
        let stand_in = json!({"name": null, "generateName": "plan-", "namespace": request.namespace});
        json_patch::merge(&mut object["metadata"], &stand_in);
        let refused =
            |error| not_rehearsed(format!("it creates a {} that the server cannot judge yet: {error}", self.name.kind));
        let mut judged = self.send(&request, Some(&object)).await.map_err(refused)?;
        let generated =
            || format!("{}{:05}", own["generateName"].as_str().unwrap_or_default(), fastrand::u32(..100_000));
        let name = own["name"].as_str().map_or_else(generated, str::to_owned);
        let restored = json!({"name": name, "generateName": own["generateName"], "namespace": self.name.namespace});
        json_patch::merge(&mut judged["metadata"], &restored);
        Ok(judged)
    }

    fn check_preconditions(&self, current: &Value, expected: &Value) -> Result<(), CallError> {
        let differs = |key: &str| {
            expected[key].as_str().is_some_and(|value| !value.is_empty() && current["metadata"][key] != value)
        };
        if differs("uid") || differs("resourceVersion") {
            return Err(CallError::new(
                CallError::CONFLICT,
                format!("{} {:?} has been modified", self.name.kind, self.name.name),
            ));
        }
        Ok(())
    }

    fn is_patch(&self, patch_type: PatchType) -> bool {
        self.request.verb == Verb::Patch && self.request.patch_type == patch_type
    }

    fn is_in_new_namespace(&self) -> bool {
        let as_object = |namespace| Name::new(&Kind::new("v1", "Namespace"), None, namespace);
        self.name.namespace.as_deref().is_some_and(|namespace| self.ledger.is_new(&as_object(namespace)))
    }

    /// Returns the result with its new version.
    fn store(&self, mut change: Change, mut result: Value) -> Result<Value, CallError> {
        set(&mut result["metadata"], "resourceVersion", self.ledger.next_version().into());
        let metadata = &result["metadata"];
        let is_released = metadata["deletionTimestamp"].is_string() && metadata["finalizers"][0].is_null();
        let was_held = change.before.as_ref().is_some_and(|before| !before["metadata"]["finalizers"][0].is_null());
        change.after = Some(result.clone()).filter(|_| !(is_released && was_held));
        change.managers.extend(self.request.field_manager.clone().filter(|_| self.is_patch(PatchType::Apply)));
        self.put(change)?;
        Ok(result)
    }

    /// A handler's own dry run leaves no trace here either.
    fn put(&self, change: Change) -> Result<(), CallError> {
        if self.request.dry_run {
            Ok(())
        } else {
            self.ledger.put(self.name.clone(), &self.request.kind.api_version, change)
        }
    }
}

fn sets_managed_fields(body: &Value) -> bool {
    body["metadata"]["managedFields"].is_array()
}
