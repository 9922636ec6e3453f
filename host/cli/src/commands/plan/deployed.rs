//! How the new version differs from what is deployed: in its CRDs, its rights and its allowed hosts.

use std::{collections::BTreeSet, sync::Arc};

use anyhow::{Context, Result};
use serde::Serialize;
use serde_json::{Value, json};
use wopf_cluster::{Cluster, Ledger};
use wopf_contract::{CallError, Kind, ObjectRef, PatchType, Request, Verb, versions};
use wopf_decisions::{plan::Plan, webhooks::crd_kind};
use wopf_runtime::{AllowedHost, Deployment, Findings, Protocol, Topic};
use wopf_server::operator::{self, Spec};

pub struct Deployed {
    cluster: Cluster,
    namespace: String,
    pub spec: Spec,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Differences {
    pub rights: Difference,
    pub allowed_hosts: Difference,
}

#[derive(Default, Serialize)]
pub struct Difference {
    pub added: Vec<String>,
    pub removed: Vec<String>,
}

impl Difference {
    pub fn is_empty(&self) -> bool {
        self.added.is_empty() && self.removed.is_empty()
    }
}

/// The server says what an apply of the plugin's CRDs would store. Where conversions are sent is the deployer's choice.
pub async fn rehearse_crds(plan: &Plan, cluster: &Cluster, findings: &Findings) -> Result<Arc<Ledger>> {
    let (rehearsing, ledger) = cluster.rehearsing().context("cannot make a temporary file for the plan")?;
    for crd in versions::merged_crds(&plan.manifest).map_err(anyhow::Error::msg)? {
        let object = ObjectRef::new(&crd_kind(), None, crd["metadata"]["name"].as_str().unwrap_or_default(), "");
        let mut request = Request::about(Verb::Patch, &object);
        request.patch_type = PatchType::Apply;
        request.field_manager = Some("wopf-plan".to_owned());
        request.force = true;
        match rehearsing.request(&request, Some(crd.to_string())).await {
            Ok(_) => {}
            Err(error) if error.is(CallError::INVALID) => {
                findings.add(Topic::Failure, "", Some(&object), &error.message)
            }
            Err(error) => {
                findings.add(Topic::Incomplete, "", Some(&object), &format!("cannot compare the CRD: {error}"))
            }
        }
    }
    Ok(ledger)
}

impl Deployed {
    pub async fn read(cluster: &Cluster, namespace: &str, name: &str) -> Result<Self> {
        let found = cluster.object(&Request::new(Verb::Get, operator::kind(), Some(namespace), Some(name)), None).await;
        let found = found.with_context(|| format!("cannot read the WasmOperator {name} in {namespace}; name another with NAME=FILE or --deployed=NAMESPACE"))?;
        let spec = serde_json::from_str(found.field(&["spec"]).unwrap_or("{}"))
            .context("cannot read the WasmOperator's spec")?;
        Ok(Self { cluster: cluster.clone(), namespace: namespace.to_owned(), spec })
    }

    pub async fn compare(&self, plan: &Plan, new: &Deployment, findings: &Findings) -> Differences {
        let rights = async {
            Ok(Difference {
                added: self.missing_rights(plan, &new.namespaces).await?,
                removed: self.spare_rights(plan).await?,
            })
        };
        let rights = rights.await.unwrap_or_else(|error: CallError| {
            findings.add(Topic::Incomplete, "", None, &format!("cannot compare the rights: {error}"));
            Difference::default()
        });
        let old = self.spec.checked_hosts().unwrap_or_default();
        let beyond = |these: &[AllowedHost], those: &[AllowedHost]| {
            these.iter().filter(|host| !those.contains(host)).map(describe).collect()
        };
        Differences {
            rights,
            allowed_hosts: Difference {
                added: beyond(&new.allowed_hosts, &old),
                removed: beyond(&old, &new.allowed_hosts),
            },
        }
    }

    /// The server is asked about each, so this holds however the account got its rights.
    async fn missing_rights(&self, plan: &Plan, namespaces: &[String]) -> Result<Vec<String>, CallError> {
        let user = format!("system:serviceaccount:{}:{}", self.namespace, self.spec.service_account_name);
        let groups = [
            "system:authenticated".to_owned(),
            "system:serviceaccounts".to_owned(),
            format!("system:serviceaccounts:{}", self.namespace),
        ];
        let review =
            Request::new(Verb::Create, Kind::new("authorization.k8s.io/v1", "SubjectAccessReview"), None, None);
        let (everywhere, mut missing) = ([String::new()], Vec::new());
        for (resource, verbs) in plan.rights() {
            let (name, subresource) = resource.name.split_once('/').unwrap_or((&resource.name, ""));
            let places = if resource.cluster_scoped || namespaces.is_empty() { &everywhere } else { namespaces };
            for verb in &verbs {
                for namespace in places {
                    let asked = json!({"namespace": namespace, "verb": verb, "group": resource.group, "resource": name, "subresource": subresource});
                    let body = json!({"spec": {"user": user, "groups": groups, "resourceAttributes": asked}});
                    let answer = self.cluster.object(&review, Some(body.to_string())).await?;
                    if answer.field(&["status", "allowed"]) != Some("true") {
                        missing.push(right(verb, &resource.name, &resource.group));
                        break;
                    }
                }
            }
        }
        Ok(missing)
    }

    /// Of the roles that `wopf manifests` has printed. Other roles may serve other accounts too.
    async fn spare_rights(&self, plan: &Plan) -> Result<Vec<String>, CallError> {
        let name = format!("wopf:{}:{}", self.namespace, plan.name);
        let roles = self.spec.namespaces.iter().map(|namespace| ("Role", Some(namespace.as_str())));
        let mut granted = BTreeSet::new();
        for (kind, namespace) in roles.chain([("ClusterRole", None)]) {
            let request =
                Request::new(Verb::Get, Kind::new("rbac.authorization.k8s.io/v1", kind), namespace, Some(&name));
            let role: Value = match self.cluster.request(&request, None).await {
                Err(error) if error.is(CallError::NOT_FOUND) => continue,
                role => role?.parse().unwrap_or_default(),
            };
            for rule in role["rules"].as_array().into_iter().flatten() {
                let all = |key: &str| rule[key].as_array().into_iter().flatten().filter_map(Value::as_str);
                for verb in all("verbs") {
                    granted.extend(
                        all("resources")
                            .flat_map(|resource| all("apiGroups").map(move |group| right(verb, resource, group))),
                    );
                }
            }
        }
        for (resource, verbs) in plan.rights() {
            for verb in verbs {
                granted.remove(&right(&verb, &resource.name, &resource.group));
            }
        }
        Ok(granted.into_iter().collect())
    }
}

/// As kubectl spells it: `patch deployments.apps/scale`.
fn right(verb: &str, resource: &str, group: &str) -> String {
    let (name, subresource) = resource.split_at(resource.find('/').unwrap_or(resource.len()));
    format!("{verb} {name}{}{group}{subresource}", if group.is_empty() { "" } else { "." })
}

fn describe(AllowedHost { protocol, host, port, ca, rate }: &AllowedHost) -> String {
    let scheme = if *protocol == Protocol::Tcp { "tcp://" } else { "" };
    let port = port.map(|port| format!(":{port}")).unwrap_or_default();
    let rate = rate.map(|rate| format!(", at most {rate} a second")).unwrap_or_default();
    format!("{scheme}{host}{port}{rate}{}", if ca.is_some() { ", with a CA of its own" } else { "" })
}
