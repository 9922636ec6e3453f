//! The handlers that the API server calls, and the scheduler never runs.

use std::time::Duration;

use wopf_contract::{FailurePolicy, Handler, HandlerType, Kind, Manifest, Operation, versions};
use wopf_object::Object;

use super::{filter::Filter, rights};

const DEFAULT_DEADLINE: Duration = Duration::from_secs(5);
/// The API server waits this much longer than the host, so that it is the host's error that the user sees.
const MARGIN: Duration = Duration::from_secs(2);
/// The most that the API server waits for a webhook.
const SERVER_PATIENCE: Duration = Duration::from_secs(30);
/// For a whole ConversionReview.
pub const CONVERSION_DEADLINE: Duration = SERVER_PATIENCE.saturating_sub(MARGIN);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stance {
    Mutating,
    Validating,
}

/// A validate or a mutate handler.
#[derive(Clone, Debug)]
pub struct AdmissionPlan {
    /// The id in the manifest.
    pub handler: String,
    /// The same as a DNS label, for the webhook's name and path.
    pub label: String,
    pub stance: Stance,
    /// Each with its plural name.
    pub kinds: Vec<(Kind, String)>,
    pub operations: Vec<Operation>,
    pub failure_policy: FailurePolicy,
    /// All of its kinds are the plugin's own.
    pub is_for_own_kinds: bool,
    pub metadata_only: bool,
    /// From the arrival of a review to its answer.
    pub deadline: Duration,
    pub(crate) filter: Filter,
}

/// All that the API server calls in one plugin.
#[derive(Clone, Debug, Default)]
pub struct WebhookPlan {
    pub admission: Vec<AdmissionPlan>,
    /// The names of the CRDs whose versions it converts.
    pub converted_crds: Vec<String>,
}

impl WebhookPlan {
    /// The error is a sentence for the plugin's author.
    pub(super) fn of(manifest: &Manifest) -> Result<Self, String> {
        let mut plan = Self::default();
        for handler in &manifest.handlers {
            let stance = match handler.r#type {
                HandlerType::Validate => Stance::Validating,
                HandlerType::Mutate => Stance::Mutating,
                _ => continue,
            };
            let admission = AdmissionPlan::of(manifest, handler, stance);
            let admission = admission.map_err(|why| format!("handler {}: {why}", handler.id))?;
            if let Some(other) = plan.admission.iter().find(|other| other.label == admission.label) {
                return Err(format!("the webhooks {} and {} would get the same name", other.handler, handler.id));
            }
            plan.admission.push(admission);
        }
        // Without converters, the CRDs concern only the commands that print them.
        if manifest.handlers.iter().any(|handler| handler.r#type == HandlerType::Convert) {
            for crd in versions::merged_crds(manifest)?.iter().filter(|crd| versions::is_converted(manifest, crd)) {
                plan.converted_crds.extend(crd["metadata"]["name"].as_str().map(str::to_owned));
            }
        }
        Ok(plan)
    }

    pub fn is_empty(&self) -> bool {
        self.admission.is_empty() && self.converted_crds.is_empty()
    }
}

impl AdmissionPlan {
    fn of(manifest: &Manifest, handler: &Handler, stance: Stance) -> Result<Self, String> {
        for kind in &handler.kinds {
            check_kind(kind)?;
        }
        let deadline = handler.timeout.map_or(DEFAULT_DEADLINE, Duration::from);
        let label = handler.id.to_ascii_lowercase().replace('_', "-").trim_matches('-').to_owned();
        if deadline + MARGIN > SERVER_PATIENCE {
            return Err(format!("a webhook's timeout is at most {} s", (SERVER_PATIENCE - MARGIN).as_secs()));
        }
        if stance == Stance::Mutating && handler.operations.contains(&Operation::Delete) {
            return Err("a deletion cannot be mutated".to_owned());
        }
        if handler.filter.when.is_some() {
            return Err("a webhook has no `when`; return early instead".to_owned());
        }
        if label.is_empty() {
            return Err("a webhook's id needs a letter or a digit".to_owned());
        }
        let is_for_own_kinds = handler.kinds.iter().all(|kind| manifest.crd_of(kind).is_some());
        let default_policy = if is_for_own_kinds { FailurePolicy::Fail } else { FailurePolicy::Ignore };
        let mut operations = handler.operations.clone();
        if operations.is_empty() {
            operations = vec![Operation::Create, Operation::Update];
        }
        operations.sort();
        operations.dedup();
        Ok(Self {
            handler: handler.id.clone(),
            label,
            stance,
            kinds: handler.kinds.iter().map(|kind| (kind.clone(), rights::plural_of(manifest, kind))).collect(),
            operations,
            failure_policy: handler.failure_policy.unwrap_or(default_policy),
            is_for_own_kinds,
            metadata_only: handler.metadata_only,
            deadline,
            filter: Filter::new(&handler.filter)?,
        })
    }

    /// The `timeoutSeconds` of its configuration.
    pub fn server_timeout(&self) -> u64 {
        (self.deadline + MARGIN).as_secs_f64().ceil() as u64
    }

    /// Whether the objects of a request pass the filter. A validator also sees an edit that takes an object out of it,
    /// or a user could escape the rules by removing a label.
    pub fn matches(&self, object: &Object, old: Option<&Object>) -> bool {
        let old = old.filter(|_| self.stance == Stance::Validating);
        [object].into_iter().chain(old).any(|object| self.filter.matches(object) == Some(true))
    }
}

fn check_kind(kind: &Kind) -> Result<(), String> {
    if kind.is_all() {
        return Err("a webhook names each of its kinds, since one for all kinds could lock the cluster out".to_owned());
    }
    if kind.covers(&Kind::new("coordination.k8s.io/v1", "Lease")) {
        return Err("a webhook for Leases could lock the cluster out".to_owned());
    }
    if kind.group() == "admissionregistration.k8s.io" {
        return Err(format!("the API server calls no webhook for {kind}"));
    }
    kind.check()
}
