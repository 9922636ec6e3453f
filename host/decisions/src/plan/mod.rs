//! A manifest, checked and compiled into what the scheduler asks of it.

mod cron;
mod filter;
mod permissions;
mod rights;
mod spec;

use std::collections::BTreeSet;

use wopf_contract::{Kind, MANIFEST_FORMAT, Manifest};

pub use self::{
    permissions::{Grant, Permissions},
    spec::{Role, Spec, Stage},
};
use crate::{Digest, Object, names, state::Scope};

/// With 40-byte ids, this many fit the state annotation beside two snapshots and a full store.
const MAX_HANDLERS: usize = 32;
const MAX_RELATED: usize = 4;
const MAX_KINDS: usize = 256;

#[derive(Clone, Debug)]
pub struct Plan {
    /// The deployed name.
    pub name: String,
    pub manifest: Manifest,
    /// Handlers and mappings, in the order in which they run on one object.
    pub specs: Vec<Spec>,
    pub permissions: Permissions,
    pub(crate) finalizer: String,
    /// Changes with the module or the config, and so clears stored failures.
    pub(crate) load: Digest,
}

impl Plan {
    pub fn read_manifest(json: &str) -> Result<Manifest, String> {
        #[derive(serde::Deserialize)]
        struct Format {
            format: u32,
        }
        let unreadable = |error| format!("its manifest cannot be read, and may need a newer wopf: {error}");
        match serde_json::from_str::<Format>(json).map_err(unreadable)?.format {
            1..=MANIFEST_FORMAT => serde_json::from_str(json).map_err(unreadable),
            other => {
                Err(format!("its manifest has format {other}, and this wopf reads {MANIFEST_FORMAT}: upgrade wopf"))
            }
        }
    }

    pub fn new(name: &str, manifest: Manifest, module: &str, config: &str) -> Result<Self, String> {
        names::check_plugin(name)?;
        if !(1..=MAX_HANDLERS).contains(&manifest.handlers.len()) {
            return Err(format!("it has {} handlers, and must have 1 to {MAX_HANDLERS}", manifest.handlers.len()));
        }
        // They are printed for a cluster's administrator to apply.
        if manifest.crds.iter().any(|crd| {
            crd["apiVersion"] != "apiextensions.k8s.io/v1"
                || crd["kind"] != "CustomResourceDefinition"
                || crd.get("items").is_some()
        }) {
            return Err("one of its CRDs is another kind of object".to_owned());
        }
        let (mut specs, mut ids, load) = (Vec::new(), BTreeSet::new(), Digest::of([module, config]));
        for handler in &manifest.handlers {
            names::check_handler(&handler.id)?;
            if !ids.insert(&handler.id) {
                return Err(format!("two handlers have the id {}", handler.id));
            }
            let within = |error| format!("handler {}: {error}", handler.id);
            if handler.related.len() > MAX_RELATED {
                return Err(within(format!("it has more than {MAX_RELATED} mappings")));
            }
            specs.push(Spec::of_handler(handler, load).map_err(within)?);
            for related in &handler.related {
                specs.push(Spec::of_mapping(handler, related).map_err(within)?);
            }
        }
        // An object is indexed before its handlers read what a mapping would wake them for.
        specs.sort_by_key(Spec::stage);
        let plan = Self {
            name: name.to_owned(),
            permissions: Permissions::of(&manifest)?,
            finalizer: names::finalizer(name),
            load,
            manifest,
            specs,
        };
        plan.check_kinds()?;
        Ok(plan)
    }

    /// Every kind that must be watched. It may hold [`Kind::all`].
    pub fn watched_kinds(&self) -> BTreeSet<&Kind> {
        let handlers = self.specs.iter().map(|spec| &spec.handler);
        handlers.flat_map(|handler| handler.kinds.iter().chain(&handler.owns).chain(&handler.watches)).collect()
    }

    /// Whether it puts finalizers or state on objects without being asked to by a handler.
    pub fn marks_objects(&self) -> bool {
        self.specs.iter().any(Spec::marks_objects)
    }

    fn check_kinds(&self) -> Result<(), String> {
        let kinds: Vec<_> = self.watched_kinds().into_iter().filter(|kind| !kind.is_all()).collect();
        if kinds.len() > MAX_KINDS {
            return Err(format!("it names more than {MAX_KINDS} kinds"));
        }
        let is_plural = |name: &&String| name.bytes().all(|b| matches!(b, b'a'..=b'z' | b'0'..=b'9' | b'.' | b'-'));
        if let Some(name) = self.manifest.all_kinds.resources.iter().find(|name| name.is_empty() || !is_plural(name)) {
            return Err(format!("{name:?} is not the plural name of a resource, such as pods or jobs.batch"));
        }
        for (position, kind) in kinds.iter().enumerate() {
            kind.check()?;
            if let Some(other) = kinds[..position].iter().find(|other| other.covers(kind)) {
                return Err(format!("it watches both {other} and {kind}; use one version of a kind"));
            }
        }
        Ok(())
    }

    /// With `None`, the plan for the plugin as a whole. It is `confined` if the deployer has named its namespaces.
    pub(crate) fn for_kind(&self, kind: Option<&Kind>, confined: bool) -> KindPlan {
        let applies = |spec: &Spec| match kind {
            Some(kind) => covers(&spec.handler.kinds, kind),
            None => spec.handler.kinds.is_empty(),
        };
        let kind = kind.cloned().unwrap_or_default();
        let specs: Vec<_> = (0..self.specs.len()).filter(|index| applies(&self.specs[*index])).collect();
        let own = || specs.iter().map(|index| &self.specs[*index]);
        let updates = || own().filter(|spec| spec.is_stateful_update());
        let scope = Scope::union(updates().map(|spec| &spec.scope));
        KindPlan {
            annotation: names::state_annotation(&self.name, &kind.kind),
            marked: own().any(Spec::marks_objects),
            paced: !own().any(Spec::must_see_changes),
            watch_whole: own().any(|spec| spec.needs_whole() && !spec.filter.is_selective()),
            fetch_whole: own().any(Spec::needs_whole),
            handled: own().any(|spec| spec.stage() == Stage::Run),
            managed: own().any(Spec::is_managed),
            owned: self.specs.iter().any(|spec| covers(&spec.handler.owns, &kind)),
            keeps_values: updates().any(|spec| !spec.handler.paths_only),
            definition: scope.definition(&kind.api_version),
            scope,
            confined,
            specs,
            kind,
        }
    }
}

pub fn covers(kinds: &[Kind], kind: &Kind) -> bool {
    kinds.iter().any(|named| named.covers(kind))
}

pub fn is_secret(kind: &Kind) -> bool {
    kind.kind == "Secret" && kind.group().is_empty()
}

/// What a plugin does with one kind.
#[derive(Debug)]
pub struct KindPlan {
    pub kind: Kind,
    /// The name of its state annotation.
    pub annotation: String,
    /// Whether its watch carries whole objects. Where labels or annotations select, it carries metadata and the
    /// few that match are read one by one; a server-side selector would hide objects that hold a finalizer.
    pub watch_whole: bool,
    /// Whether any handler needs more than metadata.
    pub fetch_whole: bool,
    /// Whether the host writes finalizers or state to it in any case.
    pub marked: bool,
    /// Whether its list may wait for the handlers. An object that changes before its page is read is then seen only
    /// as it is afterwards.
    pub paced: bool,
    /// Positions in [`Plan::specs`]. A record has one slot for each.
    pub(crate) specs: Vec<usize>,
    /// It has handlers other than indexes and mappings.
    pub(crate) handled: bool,
    /// The end of a run may call for a write or for another handler, so the object is assessed again.
    pub(crate) managed: bool,
    pub(crate) owned: bool,
    /// The essence that stored state tracks, and a digest of how that is defined.
    pub(crate) scope: Scope,
    pub(crate) definition: Digest,
    pub(crate) keeps_values: bool,
    /// The plugin is limited to some namespaces.
    confined: bool,
}

impl KindPlan {
    /// Whether the object lies where the handler may act. Under a namespace limit, a handler of all kinds reaches a
    /// cluster-scoped object only if it also names that kind.
    pub(crate) fn reaches(&self, spec: &Spec, object: &Object) -> bool {
        let names_kind = || spec.handler.kinds.iter().any(|named| !named.is_all() && named.covers(&self.kind));
        !self.confined || object.meta.namespace.is_some() || names_kind()
    }

    /// Whether the object is within reach and passes the handler's filter. `None` if that needs content that it lacks.
    pub(crate) fn matches(&self, spec: &Spec, object: &Object) -> Option<bool> {
        if self.reaches(spec, object) { spec.filter.matches(object) } else { Some(false) }
    }
}
