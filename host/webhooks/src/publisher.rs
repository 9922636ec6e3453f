//! Keeps `caBundle` right in one plugin's webhook configurations and CRDs, and reports what else is wrong with them.
//!
//! The host may read only these objects by name, and so cannot watch them. It asks for their versions again and again.

use std::collections::{BTreeMap, BTreeSet};

use base64::prelude::*;
use serde_json::{Value, json};
use wopf_cluster::Cluster;
use wopf_contract::{CallError, Kind, PatchType, Request, Verb};
use wopf_decisions::{
    plan::{Stance, WebhookPlan},
    webhooks::{Destination, Registration, configuration_kind, conversion, crd_kind},
};
use wopf_object::Digest;
use wopf_runtime::Plugin;

const STANCES: [Stance; 2] = [Stance::Mutating, Stance::Validating];
const ADVICE: &str = "apply what `wopf manifests` prints for this version of the plugin, with this host's \
                      --namespace, --webhook-service and --host-account";

/// How one plugin's objects stand.
#[derive(Default)]
pub struct Report {
    pub problems: Vec<String>,
    /// An object that leads here may lack the bundle, so a rotation must wait.
    pub lacks_bundle: bool,
}

pub struct Publisher {
    cluster: Cluster,
    destination: Destination,
    host_namespace: Option<String>,
    /// By plugin, kind and name: a digest of the version at which an object was right, and of what was wanted.
    checked: BTreeMap<(String, Kind, String), Digest>,
    /// The plugins whose configurations this host has applied.
    registered: BTreeSet<String>,
}

/// One object, and what it should have.
struct Target {
    kind: Kind,
    name: String,
    /// The whole configuration, or the CRD's `conversion`. Neither has the bundle.
    wanted: Value,
}

impl Publisher {
    pub fn new(cluster: Cluster, destination: Destination, host_namespace: Option<String>) -> Self {
        Self { cluster, destination, host_namespace, checked: BTreeMap::new(), registered: BTreeSet::new() }
    }

    pub async fn publish(&mut self, plugin: &Plugin, bundle: Option<&str>) -> Report {
        let bundle = bundle.map(|bundle| BASE64_STANDARD.encode(bundle));
        let mut report = Report::default();
        for target in self.targets(plugin).await {
            let described = format!("the {} {}", target.kind.kind, target.name);
            match self.bring_up_to_date(plugin.name(), target, bundle.as_deref()).await {
                Ok(None) => {}
                Ok(Some(problem)) => report.problems.push(format!("{described} {problem}")),
                Err(error) if error.is(CallError::NOT_FOUND) => {
                    report.problems.push(format!("{described} does not exist; {}", self.advice()));
                }
                Err(error) => {
                    let advice =
                        if error.is(CallError::FORBIDDEN) { format!("; {}", self.advice()) } else { String::new() };
                    report.problems.push(format!("cannot keep {described} up to date: {error}{advice}"));
                    report.lacks_bundle = true;
                }
            }
        }
        report
    }

    /// Forgets all other plugins, and deletes the configurations that this host has applied for them.
    pub async fn retain(&mut self, is_kept: impl Fn(&str) -> bool) {
        self.checked.retain(|(plugin, ..), _| is_kept(plugin));
        for plugin in self.registered.extract_if(.., |plugin| !is_kept(plugin)).collect::<Vec<_>>() {
            let name = self.registration(&plugin, &WebhookPlan::default(), &[]).name();
            for kind in STANCES.map(configuration_kind) {
                let deleted = self.cluster.request(&Request::new(Verb::Delete, kind, None, Some(&name)), None).await;
                if let Some(error) = deleted.err().filter(|error| !error.is(CallError::NOT_FOUND)) {
                    tracing::warn!(plugin, "cannot remove its webhooks; `wopf release` does that: {error}");
                }
            }
        }
    }

    fn registers(&self) -> bool {
        matches!(self.destination, Destination::Url(_))
    }

    fn advice(&self) -> &'static str {
        if self.registers() { "apply what `wopf crds` prints, and check the kubeconfig's rights" } else { ADVICE }
    }

    fn registration<'a>(
        &'a self,
        plugin: &'a str,
        plan: &'a WebhookPlan,
        namespaces: &'a [String],
    ) -> Registration<'a> {
        let (destination, host_namespace) = (&self.destination, self.host_namespace.as_deref());
        Registration { plugin, plan, namespaces, destination, host_namespace, host_user: None }
    }

    async fn targets(&self, plugin: &Plugin) -> Vec<Target> {
        // The plan has guessed the plural of a kind that is not the plugin's own. A wrong one would match no request.
        let mut plan = plugin.plan.webhooks.clone();
        for (kind, plural) in plan.admission.iter_mut().flat_map(|admission| &mut admission.kinds) {
            if let Ok(resource) = self.cluster.resolve(kind).await {
                plural.clone_from(&resource.plural);
            }
        }
        let registration = self.registration(plugin.name(), &plan, plugin.namespaces());
        let mut targets = Vec::new();
        for name in plan.converted_crds.iter().cloned() {
            targets.push(Target { kind: crd_kind(), name, wanted: conversion(plugin.name(), &self.destination) });
        }
        for stance in STANCES.into_iter().filter(|_| !plan.admission.is_empty()) {
            let (kind, wanted) = (configuration_kind(stance), registration.configuration(stance));
            targets.push(Target { kind, name: registration.name(), wanted });
        }
        targets
    }

    /// Returns what is wrong with the object, if the host may not mend that.
    async fn bring_up_to_date(
        &mut self,
        plugin: &str,
        target: Target,
        bundle: Option<&str>,
    ) -> Result<Option<String>, CallError> {
        let key = (plugin.to_owned(), target.kind.clone(), target.name.clone());
        let stamp = |version: &str| Digest::of([version, &target.wanted.to_string(), bundle.unwrap_or_default()]);
        let mut get = Request::new(Verb::Get, target.kind.clone(), None, Some(&target.name));
        get.metadata_only = true;
        if let Some(checked) = self.checked.remove(&key)
            && self.cluster.object(&get, None).await.is_ok_and(|live| stamp(&live.meta.resource_version) == checked)
        {
            self.checked.insert(key, checked);
            return Ok(None);
        }
        get.metadata_only = false;

        let is_crd = target.kind == crd_kind();
        let (version, problem) = if self.registers() && !is_crd {
            self.registered.insert(plugin.to_owned());
            (self.patch(&target, PatchType::Apply, with_bundle(target.wanted.clone(), bundle)).await?, None)
        } else {
            let live = self.cluster.object(&get, None).await?;
            // Its other versions have been retired, and the plugin's next version will follow.
            if is_crd && live.field(&["spec", "versions", "1"]).is_none() && !self.registers() {
                return Ok(None);
            }
            let path: &[&str] = if is_crd { &["spec", "conversion"] } else { &["webhooks"] };
            let content: Value = live.field(path).and_then(|json| json.parse().ok()).unwrap_or_default();
            let (patch_type, (patch, problem)) = match is_crd {
                true => (PatchType::Merge, self.examine_conversion(&target.wanted, &content, bundle)),
                false => (PatchType::Strategic, self.examine_webhooks(&target.wanted["webhooks"], &content, bundle)),
            };
            let mut version = live.meta.resource_version;
            if let Some(mut patch) = patch {
                patch["metadata"] = json!({"resourceVersion": version});
                version = self.patch(&target, patch_type, patch).await?;
            }
            (version, problem)
        };
        if problem.is_none() {
            self.checked.insert(key, stamp(&version));
        }
        Ok(problem)
    }

    /// Returns the object's new version.
    async fn patch(&self, target: &Target, patch_type: PatchType, body: Value) -> Result<String, CallError> {
        let mut request = Request::new(Verb::Patch, target.kind.clone(), None, Some(&target.name));
        request.patch_type = patch_type;
        request.force = true;
        request.metadata_only = true;
        request.field_manager = Some("wopf".to_owned());
        Ok(self.cluster.object(&request, Some(body.to_string())).await?.meta.resource_version)
    }

    /// The patch that a CRD needs, and its problem.
    fn examine_conversion(
        &self,
        wanted: &Value,
        live: &Value,
        bundle: Option<&str>,
    ) -> (Option<Value>, Option<String>) {
        let client_config = &live["webhook"]["clientConfig"];
        let is_right = match self.registers() {
            true => client_config["url"] == wanted["webhook"]["clientConfig"]["url"],
            false => self.destination.is_in(client_config),
        };
        let mut conversion = match (is_right, self.registers()) {
            (true, _) if bundle.is_none_or(|bundle| client_config["caBundle"] == bundle) => return (None, None),
            (true, _) => json!({}),
            (false, false) => {
                return (None, Some(format!("does not send its conversions to {}; {ADVICE}", self.destination)));
            }
            (false, true) => {
                let mut whole = wanted.clone();
                whole["webhook"]["clientConfig"]["service"] = Value::Null;
                whole
            }
        };
        conversion["webhook"]["clientConfig"]["caBundle"] = json!(bundle);
        (Some(json!({"spec": {"conversion": conversion}})), None)
    }

    /// The same for a configuration that the deployer has applied, and may have edited.
    fn examine_webhooks(&self, wanted: &Value, live: &Value, bundle: Option<&str>) -> (Option<Value>, Option<String>) {
        let wanted: Vec<_> = items(wanted).collect();
        let live: Vec<_> = items(live).filter(|webhook| self.destination.is_in(&webhook["clientConfig"])).collect();
        let stale =
            live.iter().filter(|webhook| bundle.is_some_and(|bundle| webhook["clientConfig"]["caBundle"] != bundle));
        let stale: Vec<_> =
            stale.map(|webhook| json!({"name": webhook["name"], "clientConfig": {"caBundle": bundle}})).collect();

        let resources = |webhook: &Value| -> BTreeSet<String> {
            items(&webhook["rules"]).flat_map(|rule| items(&rule["resources"])).map(Value::to_string).collect()
        };
        let mut problems = Vec::new();
        for webhook in &wanted {
            match live.iter().find(|other| other["name"] == webhook["name"]) {
                None => problems.push(format!("lacks the webhook {} for {}", webhook["name"], self.destination)),
                Some(other) => problems.extend(
                    resources(webhook)
                        .difference(&resources(other))
                        .map(|resource| format!("has no rule for {resource} in the webhook {}", webhook["name"])),
                ),
            }
        }
        let unknown = live.iter().filter(|webhook| wanted.iter().all(|other| other["name"] != webhook["name"]));
        problems.extend(unknown.map(|webhook| format!("has the webhook {}, which the plugin lacks", webhook["name"])));
        let problem = (!problems.is_empty()).then(|| format!("{}; {ADVICE}", problems.join(", and ")));
        ((!stale.is_empty()).then(|| json!({"webhooks": stale})), problem)
    }
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn with_bundle(mut configuration: Value, bundle: Option<&str>) -> Value {
    for webhook in configuration["webhooks"].as_array_mut().into_iter().flatten().filter(|_| bundle.is_some()) {
        webhook["clientConfig"]["caBundle"] = json!(bundle);
    }
    configuration
}
