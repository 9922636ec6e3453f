//! The plan of a whole plugin.

use std::{collections::BTreeSet, sync::Arc};

use serde_json::Value;
use wopf_contract::{HandlerType, Kind, MANIFEST_FORMAT, Manifest, Millis, Permissions};
use wopf_object::{Digest, guard_is_off};

use super::{
    HandlerId, HandlerPlan, KindPlan, PlanError, WebhookPlan, covers,
    error::{MAX_HANDLERS, MAX_KINDS},
    rights::{self, Rights},
};
use crate::names;

#[derive(Clone, Debug)]
pub struct Plan {
    /// The name that the plugin is deployed under.
    pub name: String,
    pub manifest: Manifest,
    pub permissions: Permissions,
    pub webhooks: WebhookPlan,
    /// Whether its code can be given the bodies of its children. They are then watched whole, and cached.
    pub returns_children: bool,
    /// The Kopf operator whose place it takes.
    pub kopf: Option<super::Takeover>,
    pub(crate) finalizer: String,
    /// A digest of the module and its config. When it changes, stored failures no longer stand.
    pub(crate) load: Digest,
    /// By id. First come the handlers and mappings that the scheduler runs, in the order in which they run on one
    /// object. The webhooks follow.
    handlers: Vec<Arc<HandlerPlan>>,
}

impl Plan {
    pub fn read_manifest(json: &str) -> Result<Manifest, PlanError> {
        #[derive(serde::Deserialize)]
        struct Format {
            format: u32,
        }
        match serde_json::from_str::<Format>(json).map_err(PlanError::Unreadable)?.format {
            1..=MANIFEST_FORMAT => serde_json::from_str(json).map_err(PlanError::Unreadable),
            other => Err(PlanError::NewerFormat(other)),
        }
    }

    /// `module` is the module's digest, and `config` the config's JSON.
    pub fn new(name: &str, manifest: Manifest, module: &str, config: &str) -> Result<Self, PlanError> {
        if !guard_is_off("25") {
            names::check_plugin(name).map_err(PlanError::Name)?;
        }
        if !(1..=MAX_HANDLERS).contains(&manifest.handlers.len()) {
            return Err(PlanError::HandlerCount(manifest.handlers.len()));
        }
        if !manifest.crds.iter().all(is_crd) {
            return Err(PlanError::ForeignCrd);
        }
        let load = Digest::of([module, config]);
        let plan = Self {
            name: name.to_owned(),
            handlers: compile_handlers(&manifest, load)?,
            permissions: Permissions::of(&manifest).map_err(PlanError::Name)?,
            webhooks: WebhookPlan::of(&manifest).map_err(PlanError::Webhooks)?,
            returns_children: false,
            kopf: None,
            finalizer: names::finalizer(name),
            load,
            manifest,
        };
        plan.check_kinds()?;
        Ok(plan)
    }

    /// The same plugin with each timer due at once, for one pass over the objects.
    pub fn without_delays(&self) -> Result<Self, PlanError> {
        let mut manifest = self.manifest.clone();
        for timer in manifest.handlers.iter_mut().filter(|handler| handler.r#type == HandlerType::Timer) {
            timer.interval = timer.interval.or(Some(Millis(u32::MAX.into())));
            timer.initial_delay = None;
            timer.idle = None;
            timer.cron = None;
            timer.time_zone = None;
        }
        Ok(Self { handlers: compile_handlers(&manifest, self.load)?, ..self.clone() })
    }

    pub fn handler(&self, id: HandlerId) -> &HandlerPlan {
        &self.handlers[id.index()]
    }

    /// The handler with this id in the manifest.
    pub fn handler_named(&self, name: &str) -> Option<&HandlerPlan> {
        self.handlers.iter().map(|handler| &**handler).find(|handler| handler.name == name && !handler.is_mapping())
    }

    /// The ids of the handlers that the scheduler runs, and those of the sweeps.
    pub fn handler_names(&self) -> impl Iterator<Item = &str> {
        self.handlers().filter(|handler| !handler.is_mapping()).map(|handler| handler.name.as_str())
    }

    pub(crate) fn handlers(&self) -> impl Iterator<Item = &HandlerPlan> {
        self.scheduled().iter().map(|handler| &**handler)
    }

    fn scheduled(&self) -> &[Arc<HandlerPlan>] {
        &self.handlers[..self.handlers.partition_point(|handler| !handler.is_webhook())]
    }

    /// Every kind that must be watched. It may hold [`Kind::all`].
    pub fn watched_kinds(&self) -> BTreeSet<&Kind> {
        self.handlers().flat_map(HandlerPlan::watched_kinds).collect()
    }

    /// Whether the scheduler must hear of the handlers' writes to this kind.
    pub fn follows_writes_to(&self, kind: &Kind) -> bool {
        self.handlers()
            .any(|handler| [&handler.owns, &handler.reads, &handler.related].iter().any(|of| covers(of, kind)))
    }

    /// Whether the host puts finalizers or state on objects without being asked to by a handler.
    pub fn writes_metadata(&self) -> bool {
        self.handlers().any(|handler| handler.rules.writes_metadata)
    }

    /// The RBAC rules for what its handlers may do, and for what the host does for them.
    pub fn rights(&self) -> Rights {
        rights::needed(&self.manifest, &self.permissions, &self.watched_kinds(), self.scheduled())
    }

    /// Whether a handler is known to run on objects that have no namespace.
    pub fn handles_cluster_scoped_kinds(&self) -> bool {
        self.handlers().flat_map(|handler| &handler.kinds).any(|kind| rights::is_cluster_scoped(&self.manifest, kind))
    }

    /// With `None`, the plan for the plugin as a whole. It is `confined` if the deployer has named its namespaces.
    pub(crate) fn for_kind(&self, kind: Option<&Kind>, confined: bool) -> KindPlan {
        KindPlan::new(&self.name, self.scheduled(), kind, confined, self.returns_children)
    }

    fn check_kinds(&self) -> Result<(), PlanError> {
        let kinds: Vec<_> = self.watched_kinds().into_iter().filter(|kind| !kind.is_all()).collect();
        if kinds.len() > MAX_KINDS {
            return Err(PlanError::TooManyKinds);
        }
        let is_plural = |name: &&String| name.bytes().all(|b| matches!(b, b'a'..=b'z' | b'0'..=b'9' | b'.' | b'-'));
        if let Some(name) = self.manifest.all_kinds.resources.iter().find(|name| name.is_empty() || !is_plural(name)) {
            return Err(PlanError::NotPlural(name.clone()));
        }
        self.manifest.resource_names.iter().try_for_each(|name| name.check()).map_err(PlanError::Name)?;
        for (position, kind) in kinds.iter().enumerate() {
            kind.check().map_err(PlanError::Name)?;
            if let Some(other) = kinds[..position].iter().find(|other| other.covers(kind)) {
                return Err(PlanError::TwoVersions((*other).clone(), (*kind).clone()));
            }
        }
        Ok(())
    }
}

/// A plugin's CRDs are printed for a cluster's administrator to apply, so nothing else may hide among them.
fn is_crd(object: &Value) -> bool {
    object["apiVersion"] == "apiextensions.k8s.io/v1"
        && object["kind"] == "CustomResourceDefinition"
        && object.get("items").is_none()
}

fn compile_handlers(manifest: &Manifest, load: Digest) -> Result<Vec<Arc<HandlerPlan>>, PlanError> {
    let mut compiled = Vec::new();
    let mut names = BTreeSet::new();
    for handler in &manifest.handlers {
        names::check_handler(&handler.id).map_err(PlanError::Name)?;
        if !names.insert(&handler.id) {
            return Err(PlanError::RepeatedId(handler.id.clone()));
        }
        let refusal = |why| PlanError::Handler { id: handler.id.clone(), why };
        compiled.push(HandlerPlan::of_handler(handler, load).map_err(refusal)?);
        for related in &handler.related {
            compiled.push(HandlerPlan::of_mapping(handler, related).map_err(refusal)?);
        }
    }
    // Sweeps come after the plugin's own delete handlers, which may still need the children.
    for handler in manifest.handlers.iter().filter(|handler| !handler.owns_anywhere.is_empty()) {
        let refusal = |why| PlanError::Handler { id: handler.id.clone(), why };
        compiled.push(HandlerPlan::of_sweep(handler, load).map_err(refusal)?);
    }
    // An object is indexed before its handlers read what a mapping would wake them for.
    compiled.sort_by_key(|handler| (handler.is_webhook(), handler.rules.stage));
    let numbered = compiled.into_iter().zip(0..);
    Ok(numbered.map(|(handler, position)| Arc::new(HandlerPlan { id: HandlerId(position), ..handler })).collect())
}
