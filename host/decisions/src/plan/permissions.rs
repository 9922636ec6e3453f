use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;
use wopf_contract::{CallError, HandlerType, Kind, Manifest, Request, Verb};

/// These hand out a stream or another server's replies, which a request and its reply cannot carry.
const STREAMING: [&str; 5] = ["attach", "exec", "log", "portforward", "proxy"];

/// The requests that a plugin's handlers may make: those declared, reads of what it watches, and writes to the
/// kinds that it owns and to the status of its own custom resources.
#[derive(Clone, Debug)]
pub struct Permissions(BTreeMap<Grant, BTreeSet<Verb>>);

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Grant {
    pub kind: Kind,
    pub subresource: Option<String>,
}

impl Permissions {
    pub(super) fn of(manifest: &Manifest) -> Result<Self, String> {
        let mut grants = BTreeMap::<_, BTreeSet<_>>::new();
        let mut grant = |kind: &Kind, subresource: Option<&str>, verbs: &[Verb]| {
            let subresource = subresource.map(str::to_owned);
            grants.entry(Grant { kind: kind.clone(), subresource }).or_default().extend(verbs);
        };
        for handler in &manifest.handlers {
            let related = handler.related.iter().flat_map(|related| &related.kinds);
            for kind in handler.kinds.iter().chain(&handler.watches).chain(&handler.owns).chain(related) {
                grant(kind, None, &[Verb::Get, Verb::List]);
            }
            let is_own = |kind: &&Kind| handler.r#type != HandlerType::Index && crd_of(manifest, kind).is_some();
            for kind in handler.kinds.iter().filter(is_own) {
                grant(kind, Some("status"), &[Verb::Patch]);
            }
            for kind in &handler.owns {
                grant(kind, None, &[Verb::Create, Verb::Patch, Verb::Delete]);
            }
        }
        for permission in &manifest.permissions {
            if !permission.kind.is_all() {
                permission.kind.check()?;
            }
            if let Some(name) = &permission.subresource
                && (STREAMING.contains(&name.as_str()) || !name.bytes().all(|b| b.is_ascii_lowercase()))
            {
                return Err(format!("the subresource {name:?} of {} is not supported", permission.kind));
            }
            grant(&permission.kind, permission.subresource.as_deref(), &permission.verbs);
        }
        Ok(Self(grants))
    }

    pub fn iter(&self) -> impl Iterator<Item = (&Grant, &BTreeSet<Verb>)> {
        self.0.iter()
    }

    pub fn check(&self, request: &Request) -> Result<(), CallError> {
        request.kind.check().map_err(CallError::bad_call)?;
        // An apply creates what is missing, and RBAC asks for both verbs too.
        let creates = request.verb == Verb::Patch
            && request.patch_type == wopf_contract::PatchType::Apply
            && request.subresource.is_none();
        [request.verb].into_iter().chain(creates.then_some(Verb::Create)).try_for_each(|verb| self.allow(verb, request))
    }

    fn allow(&self, verb: Verb, request: &Request) -> Result<(), CallError> {
        let fits = |grant: &Grant| grant.kind.covers(&request.kind) && grant.subresource == request.subresource;
        if self.0.iter().any(|(grant, verbs)| fits(grant) && verbs.contains(&verb)) {
            return Ok(());
        }
        let subresource = request.subresource.as_ref().map(|name| format!("/{name}")).unwrap_or_default();
        let (kind, hint) = (&request.kind, subresource.replace('/', "."));
        let message = format!(
            "the plugin's manifest declares no permission to {verb} {kind}{subresource}; add uses({}{hint}({verb}))",
            kind.kind
        );
        Err(CallError::new(CallError::UNDECLARED, message))
    }
}

pub(super) fn crd_of<'a>(manifest: &'a Manifest, kind: &Kind) -> Option<&'a Value> {
    manifest.crds.iter().find(|crd| crd["spec"]["group"] == kind.group() && crd["spec"]["names"]["kind"] == *kind.kind)
}
