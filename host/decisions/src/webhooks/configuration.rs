//! A plugin's webhook configurations, and the conversion of its CRDs. Neither has a `caBundle`, which the host adds.

use serde_json::{Value, json};
use wopf_contract::{Kind, Manifest, versions};

use super::{Destination, Route, cel::literal, exemption, selection};
use crate::plan::{AdmissionPlan, Stance, WebhookPlan};

/// Names the plugin on each object that exists for its webhooks, so that `wopf release` finds them.
pub const PLUGIN_LABEL: &str = "wopf.dev/webhooks-of";

/// One plugin's webhooks on one host.
pub struct Registration<'a> {
    /// The name that the plugin is deployed under.
    pub plugin: &'a str,
    pub plan: &'a WebhookPlan,
    /// The namespaces that the plugin is limited to. Empty for all.
    pub namespaces: &'a [String],
    pub destination: &'a Destination,
    /// Where the host has its Lease and its CA.
    pub host_namespace: Option<&'a str>,
    /// The host's own account, if nobody else uses that.
    pub host_user: Option<&'a str>,
}

pub fn configuration_kind(stance: Stance) -> Kind {
    Kind::new("admissionregistration.k8s.io/v1", format!("{stance:?}WebhookConfiguration"))
}

pub fn crd_kind() -> Kind {
    Kind::new("apiextensions.k8s.io/v1", "CustomResourceDefinition")
}

/// The `conversion` of a CRD whose versions the plugin converts.
pub fn conversion(plugin: &str, destination: &Destination) -> Value {
    let client_config = destination.client_config(Route::Convert { plugin });
    json!({"strategy": "Webhook", "webhook": {"conversionReviewVersions": ["v1"], "clientConfig": client_config}})
}

/// One CRD for each of the plugin's kinds. The error is a sentence for the plugin's author.
pub fn printable_crds(plugin: &str, manifest: &Manifest, destination: &Destination) -> Result<Vec<Value>, String> {
    let mut crds = versions::merged_crds(manifest)?;
    for crd in crds.iter_mut().filter(|crd| versions::is_converted(manifest, crd)) {
        crd["spec"]["conversion"] = conversion(plugin, destination);
    }
    Ok(crds)
}

impl Registration<'_> {
    /// That of both configurations, and of the objects that confine the host.
    pub fn name(&self) -> String {
        match self.destination {
            Destination::Service { namespace, .. } => format!("{}.{namespace}.wopf.dev", self.plugin),
            Destination::Url(_) => format!("{}.wopf.dev", self.plugin),
        }
    }

    pub fn metadata(&self) -> Value {
        json!({"name": self.name(), "labels": {PLUGIN_LABEL: self.plugin}})
    }

    pub fn webhook_name(&self, plan: &AdmissionPlan) -> String {
        format!("{}.{}.wopf.dev", plan.label, self.plugin)
    }

    /// It may have no webhooks. To apply it then removes those that an earlier version had.
    pub fn configuration(&self, stance: Stance) -> Value {
        let own = self.plan.admission.iter().filter(|plan| plan.stance == stance);
        let (kind, webhooks) = (configuration_kind(stance), own.map(|plan| self.webhook(plan)).collect::<Vec<_>>());
        json!({"apiVersion": kind.api_version, "kind": kind.kind, "metadata": self.metadata(), "webhooks": webhooks})
    }

    fn webhook(&self, plan: &AdmissionPlan) -> Value {
        let operations: Vec<_> = plan.operations.iter().map(|operation| operation.to_string().to_uppercase()).collect();
        let rules = plan.kinds.iter().map(|(kind, plural)| {
            let version = kind.api_version.rsplit('/').next();
            // The server's defaults are spelled out, or a second server-side apply would conflict with the first.
            json!({
                "apiGroups": [kind.group()], "apiVersions": [version], "resources": [plural], "operations": operations,
                "scope": "*",
            })
        });
        let mut spared = Vec::new();
        if !plan.is_for_own_kinds {
            spared.extend(["kube-system"].into_iter().chain(self.host_namespace));
        }
        let mut conditions = vec![("is-more-than-bookkeeping", exemption::is_more_than_bookkeeping())];
        if let Some(user) = self.host_user {
            conditions.push(("is-not-the-host", format!("request.userInfo.username != {}", literal(user))));
        }
        conditions.extend(selection::conditions(plan));
        let conditions = conditions.into_iter().map(|(name, test)| json!({"name": name, "expression": test}));
        json!({
            "name": self.webhook_name(plan),
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
            "failurePolicy": plan.failure_policy,
            "matchPolicy": "Equivalent",
            "timeoutSeconds": plan.server_timeout(),
            "clientConfig": self.destination.client_config(Route::Admit { plugin: self.plugin, label: &plan.label }),
            "rules": rules.collect::<Vec<_>>(),
            "namespaceSelector": selection::namespace_selector(plan, self.namespaces, &spared),
            "objectSelector": selection::object_selector(plan),
            "matchConditions": conditions.collect::<Vec<_>>(),
        })
    }
}
