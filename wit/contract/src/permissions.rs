use std::collections::{BTreeMap, BTreeSet};

use crate::{CallError, HandlerType, Kind, Manifest, PatchType, Permission, Request, Verb};

/// These hand out a stream or another server's replies, which a request and its reply cannot carry.
const STREAMING: [&str; 5] = ["attach", "exec", "log", "portforward", "proxy"];

/// The requests that a plugin's handlers may make: those declared, reads of what it watches, and writes to the
/// kinds that it owns and to the status of its own custom resources.
#[derive(Clone, Debug)]
pub struct Permissions(BTreeMap<Grant, BTreeSet<Verb>>);

/// What verbs are granted on.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Grant {
    /// Any version of it is covered.
    pub kind: Kind,
    /// `None` for the object itself.
    pub subresource: Option<String>,
}

impl Permissions {
    /// The error is a sentence for the plugin's author.
    pub fn of(manifest: &Manifest) -> Result<Self, String> {
        let mut grants = BTreeMap::<_, BTreeSet<_>>::new();
        let mut grant = |kind: &Kind, subresource: Option<&str>, verbs: &[Verb]| {
            let subresource = subresource.map(str::to_owned);
            grants.entry(Grant { kind: kind.clone(), subresource }).or_default().extend(verbs);
        };
        for handler in &manifest.handlers {
            if handler.r#type.is_webhook() {
                for kind in &handler.reads {
                    grant(kind, None, &[Verb::Get]);
                }
                continue;
            }
            let related = handler.related.iter().flat_map(|related| &related.kinds);
            let owned = handler.owns.iter().chain(&handler.owns_anywhere);
            let watched = handler.kinds.iter().chain(&handler.watches).chain(&handler.reads);
            for kind in watched.chain(owned.clone()).chain(related) {
                grant(kind, None, &[Verb::Get, Verb::List]);
            }
            let is_own = |kind: &Kind| handler.r#type != HandlerType::Index && manifest.crd_of(kind).is_some();
            for kind in handler.kinds.iter().filter(|kind| handler.condition.is_some() || is_own(kind)) {
                grant(kind, Some("status"), &[Verb::Patch]);
            }
            for kind in owned {
                grant(kind, None, &[Verb::Create, Verb::Patch]);
            }
            for kind in handler.owns.iter().filter(|_| !handler.no_delete).chain(&handler.owns_anywhere) {
                grant(kind, None, &[Verb::Delete]);
            }
        }
        for permission in &manifest.permissions {
            if !permission.kind.is_all() {
                permission.kind.check()?;
            }
            check_subresource(permission)?;
            grant(&permission.kind, permission.subresource.as_deref(), &permission.verbs);
        }
        Ok(Self(grants))
    }

    /// Each grant with its verbs.
    pub fn iter(&self) -> impl Iterator<Item = (&Grant, &BTreeSet<Verb>)> {
        self.0.iter()
    }

    /// Fails with [`CallError::UNDECLARED`] unless the request is allowed.
    pub fn check(&self, request: &Request) -> Result<(), CallError> {
        request.kind.check().map_err(CallError::bad_call)?;
        if let Some(name) = request.subresource.as_deref().filter(|name| STREAMING.contains(name)) {
            let message = format!("a request cannot use the subresource {name}; cx.pod runs commands and reads logs");
            return Err(CallError::new(CallError::UNDECLARED, message));
        }
        // An apply creates what is missing, and RBAC asks for both verbs too.
        let creates =
            request.verb == Verb::Patch && request.patch_type == PatchType::Apply && request.subresource.is_none();
        [request.verb].into_iter().chain(creates.then_some(Verb::Create)).try_for_each(|verb| self.allow(verb, request))
    }

    /// The same for the request of an [`Exec`](crate::Exec) or a [`LogQuery`](crate::LogQuery).
    pub fn check_container(&self, request: &Request) -> Result<(), CallError> {
        self.allow(request.verb, request)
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

fn check_subresource(Permission { kind, subresource, verbs }: &Permission) -> Result<(), String> {
    let Some(name) = subresource.as_deref() else { return Ok(()) };
    let only_verb = match name {
        "exec" if *kind == Kind::new("v1", "Pod") => Verb::Create,
        "log" if *kind == Kind::new("v1", "Pod") => Verb::Get,
        _ if STREAMING.contains(&name) || !name.bytes().all(|b| b.is_ascii_lowercase()) => {
            return Err(format!("the subresource {name:?} of {kind} is not supported"));
        }
        _ => return Ok(()),
    };
    if *verbs != [only_verb] {
        return Err(format!("the subresource {name:?} of {kind} has one verb; write uses(Pod.{name}({only_verb}))"));
    }
    Ok(())
}
