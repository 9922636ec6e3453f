//! What a [`TestHost`] does in place of the API server's admission and conversion.

use kube::{CustomResourceExt, Resource};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, json};
use wopf_contract::{
    AdmissionAnswer, AdmissionRequest, Handler, HandlerType, Kind, Operation, Rejection, User,
    is_known_as_cluster_scoped, versions,
};

use super::{TestHost, filter, generate};
use crate::{Error, Object, Result, input::decode, kind_of, mutation::without_nulls};

const ROUND_TRIPS: u64 = 500;

/// Sends requests through a plugin's mutate and validate handlers. [`TestHost::sender`] makes one.
pub struct Sender<'a> {
    host: &'a TestHost,
    user: User,
    dry_run: bool,
}

/// How a request has ended.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Admitted {
    /// The object after all mutators, or why the request was refused. A handler that fails refuses it too, whatever its
    /// failure policy is.
    pub result: Result<Value>,
    /// What the user is shown.
    pub warnings: Vec<String>,
}

/// Webhooks.
impl TestHost {
    /// Creates or replaces an object, as a user would. It is stored if the plugin's webhooks admit it.
    #[track_caller]
    pub fn admit(&self, object: impl Serialize) -> Admitted {
        self.sender("test-user", &[]).apply(object)
    }

    /// The same for a given user, for deletions and for dry runs.
    pub fn sender(&self, username: &str, groups: &[&str]) -> Sender<'_> {
        let mut user = User::default();
        user.username = username.to_owned();
        user.groups = groups.iter().map(|group| (*group).to_owned()).collect();
        Sender { host: self, user, dry_run: false }
    }

    /// Converts an object, typed or JSON, to the version `To` with the plugin's convert handlers.
    #[track_caller]
    pub fn convert<To: Resource<DynamicType = ()> + DeserializeOwned>(&self, object: impl Serialize) -> Result<To> {
        decode(&self.convert_to(&kind_of::<To>(), Object(json!(object)))?.to_string())
    }

    /// Generates 500 objects of the version `K` from its schema, and converts each to every other version and back. The
    /// test fails unless each comes back as it was. The objects are the same in every run.
    ///
    /// The generator knows nothing of patterns, CEL rules or validators. `make_valid` mends an object that those would
    /// refuse.
    #[track_caller]
    pub fn check_round_trips<K>(&self, mut make_valid: impl FnMut(&mut K))
    where
        K: Resource<DynamicType = ()> + CustomResourceExt + Serialize + DeserializeOwned,
    {
        let own = kind_of::<K>();
        let crds = versions::merged_crds(&self.manifest).expect("the plugin's CRDs cannot be used");
        let mut others: Vec<_> = crds.iter().flat_map(versions::versions_of).collect();
        others.retain(|other| other.covers(&own) && *other != own);
        assert!(!others.is_empty(), "the plugin has no other version of {own}; list it in `crds`");
        let crd = json!(K::crd());
        for seed in 0..ROUND_TRIPS {
            let schema = &crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"];
            let mut made = generate::value(schema, &mut fastrand::Rng::with_seed(seed));
            made["apiVersion"] = json!(own.api_version);
            made["kind"] = json!(own.kind);
            made["metadata"] = json!({"name": "generated", "labels": {"a": "1"}, "annotations": {"b": "2"}});
            let mut typed: K = decode(&made.to_string()).unwrap_or_else(|error| panic!("{error}, in {made}"));
            make_valid(&mut typed);
            let original = Object(without_nulls(&json!(typed)));
            for other in &others {
                let back = self.convert_to(other, original.clone()).and_then(|there| self.convert_to(&own, there));
                let back =
                    back.unwrap_or_else(|error| panic!("{error}, on the way to {other} and back of {}", *original));
                let changes = json!(json_patch::diff(&original, &back));
                assert!(
                    changes == json!([]),
                    "the way to {other} and back makes the changes {changes} to {}",
                    *original
                );
            }
        }
    }

    #[track_caller]
    fn convert_to(&self, to: &Kind, mut object: Object) -> Result<Object> {
        let from = object.kind();
        let steps = versions::conversion_steps(&self.manifest.handlers, &from, to);
        for step in steps.unwrap_or_else(|| panic!("the plugin has no conversion from {from} to {to}")) {
            [object] = serde_json::from_str(&self.ask_webhook(step, None, json!([object]))?)?;
        }
        Ok(object)
    }
}

impl Sender<'_> {
    /// Nothing is stored or deleted, and the handlers are told so.
    pub fn dry_run(self) -> Self {
        Self { dry_run: true, ..self }
    }

    /// Creates the object, or replaces the one of its name. It is in the namespace `default` unless it names one.
    #[track_caller]
    pub fn apply(&self, object: impl Serialize) -> Admitted {
        let mut object = Object(without_nulls(&json!(object)));
        let is_clustered = |crd: &Value| crd["spec"]["scope"] == "Cluster";
        let kind = object.kind();
        let has_namespace =
            !is_known_as_cluster_scoped(&kind) && !self.host.manifest.crd_of(&kind).is_some_and(is_clustered);
        if has_namespace && object.namespace().is_none() {
            object["metadata"]["namespace"] = "default".into();
        }
        let old = self.host.get(&format!("{}/{}/{}", kind.kind, object.namespace().unwrap_or_default(), object.name()));
        let operation = if old.is_null() { Operation::Create } else { Operation::Update };
        let admitted = self.send(operation, object, Some(Object(old)).filter(|old| !old.is_null()));
        if let (Ok(object), false) = (&admitted.result, self.dry_run) {
            self.host.given(object);
        }
        admitted
    }

    /// Deletes an object such as `Pod/shop`.
    #[track_caller]
    pub fn delete(&self, object: &str) -> Admitted {
        let admitted = self.send(Operation::Delete, self.host.existing(object), None);
        if admitted.result.is_ok() && !self.dry_run {
            self.host.delete(object);
        }
        admitted
    }

    #[track_caller]
    fn send(&self, operation: Operation, mut object: Object, old: Option<Object>) -> Admitted {
        let mut warnings = Vec::new();
        let of_type = |r#type| self.host.manifest.handlers.iter().filter(move |handler| handler.r#type == r#type);
        for handler in of_type(HandlerType::Mutate).chain(of_type(HandlerType::Validate)) {
            if let Err(error) = self.ask(handler, operation, &mut object, old.as_ref(), &mut warnings) {
                return Admitted { result: Err(error), warnings };
            }
        }
        Admitted { result: Ok(object.0), warnings }
    }

    /// As the API server does, it gives each handler the object in the handler's own version.
    #[track_caller]
    fn ask(
        &self,
        handler: &Handler,
        operation: Operation,
        object: &mut Object,
        old: Option<&Object>,
        warnings: &mut Vec<String>,
    ) -> Result<()> {
        let takes_operation = match &handler.operations[..] {
            [] => operation != Operation::Delete,
            named => named.contains(&operation),
        };
        let sent_as = object.kind();
        let Some(kind) = handler.kinds.iter().find(|kind| takes_operation && kind.covers(&sent_as)) else {
            return Ok(());
        };
        let mut given = self.host.convert_to(kind, object.clone())?;
        let old = old.map(|old| self.host.convert_to(kind, old.clone())).transpose()?;
        let passes = |object: &Object| filter::first_miss(&handler.filter, object).is_none();
        if !(passes(&given) || (handler.r#type == HandlerType::Validate && old.as_ref().is_some_and(passes))) {
            return Ok(());
        }

        let mut request = AdmissionRequest::new(operation, &given);
        request.old_object = old.as_ref();
        request.user = self.user.clone();
        request.dry_run = self.dry_run;
        let answer: AdmissionAnswer =
            serde_json::from_str(&self.host.ask_webhook(handler, Some(&given), json!(request))?)?;
        warnings.extend(answer.warnings);
        if !answer.rejections.is_empty() {
            return Err(Error::permanent(
                answer.rejections.iter().map(Rejection::to_string).collect::<Vec<_>>().join("; "),
            ));
        }
        if !answer.patch.is_empty() {
            json_patch::patch(&mut given, &serde_json::from_value::<json_patch::Patch>(answer.patch.into())?)?;
            *object = self.host.convert_to(&sent_as, given)?;
        }
        Ok(())
    }
}
