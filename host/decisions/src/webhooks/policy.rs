//! The host's right to set `caBundle` on one plugin's objects.
//!
//! RBAC can name the objects, and not their fields. With that right alone, the host could point a webhook at any kind
//! and any URL. So an admission policy refuses every other change by the host's account.

use serde_json::{Value, json};
use wopf_contract::Kind;

use super::{
    Registration,
    cel::{all, equal_except, literal},
};

const ADMISSION: &str = "admissionregistration.k8s.io";
const RBAC: &str = "rbac.authorization.k8s.io";
const CONFIGURATIONS: [&str; 2] = ["mutatingwebhookconfigurations", "validatingwebhookconfigurations"];

/// In the order in which they are made. The policy comes first, so that the right never stands without it.
pub fn confinement_kinds() -> [Kind; 4] {
    let kinds = [
        (ADMISSION, "ValidatingAdmissionPolicy"),
        (ADMISSION, "ValidatingAdmissionPolicyBinding"),
        (RBAC, "ClusterRole"),
        (RBAC, "ClusterRoleBinding"),
    ];
    kinds.map(|(group, kind)| Kind::new(format!("{group}/v1"), kind))
}

/// The objects of [`confinement_kinds`], for the host's ServiceAccount.
pub fn confinement(registration: &Registration, namespace: &str, account: &str) -> Vec<Value> {
    let name = registration.name();
    let mut targets = Vec::new();
    if !registration.plan.admission.is_empty() {
        targets.push((ADMISSION, json!(CONFIGURATIONS), json!([name])));
    }
    if !registration.plan.converted_crds.is_empty() {
        let crds = json!(registration.plan.converted_crds);
        targets.push(("apiextensions.k8s.io", json!(["customresourcedefinitions"]), crds));
    }
    let rules_with = |more: Value| {
        let rules = targets.iter().map(|(group, resources, names)| {
            let mut rule = json!({"apiGroups": [group], "resources": resources, "resourceNames": names});
            json_patch::merge(&mut rule, &more);
            rule
        });
        rules.collect::<Vec<_>>()
    };
    let user = format!("system:serviceaccount:{namespace}:{account}");
    let contents = [
        json!({"spec": {
            "failurePolicy": "Fail",
            "matchConstraints": {
                "resourceRules": rules_with(json!({"apiVersions": ["*"], "operations": ["UPDATE"], "scope": "*"})),
                "matchPolicy": "Equivalent", "namespaceSelector": {}, "objectSelector": {},
            },
            "matchConditions": [{"name": "is-the-host", "expression": format!("request.userInfo.username == {}", literal(user))}],
            "variables": [{"name": "after", "expression": "dyn(object)"}, {"name": "before", "expression": "dyn(oldObject)"}],
            "validations": [{"expression": changes_only_bundles(), "message": "the wopf host may change only caBundle"}],
        }}),
        json!({"spec": {"policyName": name, "validationActions": ["Deny"]}}),
        json!({"rules": rules_with(json!({"verbs": ["get", "patch"]}))}),
        json!({
            "roleRef": {"apiGroup": RBAC, "kind": "ClusterRole", "name": name},
            "subjects": [{"kind": "ServiceAccount", "name": account, "namespace": namespace}],
        }),
    ];
    let complete = |(kind, mut object): (Kind, Value)| {
        let head = json!({"apiVersion": kind.api_version, "kind": kind.kind, "metadata": registration.metadata()});
        json_patch::merge(&mut object, &head);
        object
    };
    confinement_kinds().into_iter().zip(contents).map(complete).collect()
}

fn changes_only_bundles() -> String {
    let (new, old) = ("variables.after", "variables.before");
    let same = |path: &str, keys: &[&str]| equal_except(&format!("{new}{path}"), &format!("{old}{path}"), keys);
    let same_webhook = all([
        equal_except("w", "o", &["clientConfig"]),
        equal_except("w.clientConfig", "o.clientConfig", &["caBundle"]),
    ]);
    let [new_webhooks, old_webhooks] = [new, old].map(|of| format!("(has({of}.webhooks) ? {of}.webhooks : [])"));
    let of_configuration = all([
        same("", &["metadata", "webhooks"]),
        format!("{new_webhooks}.map(w, w.name) == {old_webhooks}.map(w, w.name)"),
        format!("{new_webhooks}.all(w, {old_webhooks}.exists(o, {same_webhook}))"),
    ]);
    let of_crd = all([
        same(".spec", &["conversion"]),
        same(".spec.conversion", &["webhook"]),
        same(".spec.conversion.webhook", &["clientConfig"]),
        same(".spec.conversion.webhook.clientConfig", &["caBundle"]),
    ]);
    all([
        same(".metadata", &["managedFields", "resourceVersion", "generation"]),
        format!("request.kind.kind == 'CustomResourceDefinition' ? {of_crd} : {of_configuration}"),
    ])
}
