//! All that one operator needs in a cluster.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::PathBuf,
};

use anyhow::{Result, anyhow};
use serde_json::{Value, json};
use wopf_decisions::{
    plan::{Plan, Resource, Stance},
    webhooks::{Registration, confinement},
};
use wopf_loader::{Loader, ModuleSource, files};
use wopf_runtime::{AllowedHost, KopfPrefix, Settings};
use wopf_server::operator::{self, Spec, TakeOverKopf};

use super::{crds::crds_of, inspect::webhook_rights, output};
use crate::flags::HostPlace;

const RBAC: &str = "rbac.authorization.k8s.io";

#[derive(clap::Args)]
pub struct Arguments {
    /// The plugin, as `wopf build` made it
    file: PathBuf,
    /// Where the host finds it: oci://example.com/team/plugin:v1, or file:///path on a mounted volume
    #[arg(long, value_name = "REF")]
    module: String,
    /// Its config. It stands in the WasmOperator, so put credentials in spec.configFrom instead
    #[arg(long, value_name = "YAML_FILE")]
    config: Option<PathBuf>,
    /// Let it make HTTP requests to HOST, or with tcp://HOST:PORT open connections; may be repeated. Append
    /// ,ca=PEM_FILE or ,rate=N as for `wopf run`
    #[arg(long, value_name = "HOST[:PORT]")]
    allow_host: Vec<AllowedHost>,
    /// Let it get tokens of its ServiceAccount for this audience; may be repeated
    #[arg(long, value_name = "AUDIENCE", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    token_audience: Vec<String>,
    /// Have it carry on from what a Kopf operator has stored, under this prefix [default: kopf.zalando.org]
    #[arg(long, value_name = "PREFIX", require_equals = true)]
    take_over_kopf: Option<Option<String>>,
    /// Divide its objects into so many shards, which the replicas share
    #[arg(long, value_name = "N")]
    shards: Option<wopf_runtime::ShardCount>,
    /// Leave out its CustomResourceDefinitions
    #[arg(long)]
    no_crds: bool,
    /// Its name in the cluster [default: the plugin's own]
    #[arg(long)]
    name: Option<String>,
    #[command(flatten)]
    host: HostPlace,
    /// The host's ServiceAccount, which may set the CA of the plugin's webhooks, and mint its tokens
    #[arg(long, value_name = "NAME", default_value = "wopf")]
    host_account: String,
    /// Watch, and grant rights in, this namespace in place of all; may be repeated
    #[arg(long, value_name = "NAMESPACE")]
    watch_namespace: Vec<String>,
    /// A Secret of the host's namespace with the login for the registry
    #[arg(long, value_name = "NAME")]
    pull_secret: Option<String>,
}

impl Arguments {
    pub async fn run(self) -> Result<()> {
        let module = if self.module.contains("://") { self.module.clone() } else { format!("oci://{}", self.module) };
        module.parse::<ModuleSource>()?;
        KopfPrefix::new(self.take_over_kopf.clone().flatten().as_deref()).map_err(anyhow::Error::msg)?;
        let settings = Settings::default();
        let loader = Loader::new(&settings)?;
        let plugin = loader.describe_file(&self.file, &settings).await?;
        let name = self.name.clone().unwrap_or_else(|| plugin.name.clone());
        let plan = loader.configure_file(plugin, &self.file, &name, self.config.as_deref(), &settings).await?.plan;
        let account = format!("wopf-{name}");
        let spec = Spec {
            module,
            service_account_name: account.clone(),
            config: serde_json::from_value(files::config(self.config.as_deref())?)
                .map_err(|_| anyhow!("a config is a map"))?,
            namespaces: self.watch_namespace.clone(),
            allowed_hosts: self.allow_host.iter().map(Into::into).collect(),
            token_audiences: self.token_audience.clone(),
            take_over_kopf: self.take_over_kopf.clone().map(|prefix| TakeOverKopf { prefix }),
            pull_secret: self.pull_secret.clone(),
            shards: self.shards.map(Into::into),
            ..Spec::default()
        };
        let metadata = |name: &str| json!({"name": name, "namespace": self.host.namespace});
        let mut documents = if self.no_crds { Vec::new() } else { crds_of(&plan, &self.host.destination())? };
        documents.push(json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata(&account), "automountServiceAccountToken": false}));
        documents.extend(self.rbac(&plan, &account));
        documents.extend(self.minting(&name, &account));
        documents.extend(self.webhooks(&plan));
        let kind = operator::kind();
        documents.push(
            json!({"apiVersion": kind.api_version, "kind": kind.kind, "metadata": metadata(&name), "spec": spec}),
        );
        for right in webhook_rights(&plan) {
            output::print_lines(&[format!("# Whatever RBAC says, {right}.")])?;
        }
        output::print_documents(&documents)
    }

    /// The host's right to mint tokens of this one account.
    fn minting(&self, plugin: &str, account: &str) -> Vec<Value> {
        if self.token_audience.is_empty() {
            return Vec::new();
        }
        let rule = json!({
            "apiGroups": [""], "resources": ["serviceaccounts/token"], "resourceNames": [account], "verbs": ["create"],
        });
        let name = format!("wopf:tokens:{plugin}");
        self.role_with_binding(&name, Some(&self.host.namespace), vec![rule], &self.host_account).into()
    }

    /// Without a namespace, both are for the whole cluster. The account is of the host's namespace.
    fn role_with_binding(&self, name: &str, namespace: Option<&str>, rules: Vec<Value>, account: &str) -> [Value; 2] {
        let (role, metadata) = match namespace {
            Some(namespace) => ("Role", json!({"name": name, "namespace": namespace})),
            None => ("ClusterRole", json!({"name": name})),
        };
        let api_version = format!("{RBAC}/v1");
        let binding = json!({
            "apiVersion": api_version,
            "kind": format!("{role}Binding"),
            "metadata": metadata,
            "roleRef": {"apiGroup": RBAC, "kind": role, "name": name},
            "subjects": [{"kind": "ServiceAccount", "name": account, "namespace": self.host.namespace}],
        });
        [json!({"apiVersion": api_version, "kind": role, "metadata": metadata, "rules": rules}), binding]
    }

    /// The host's confined right to set `caBundle`, and then the configurations.
    fn webhooks(&self, plan: &Plan) -> Vec<Value> {
        if plan.webhooks.is_empty() {
            return Vec::new();
        }
        let (namespace, account) = (&self.host.namespace, &self.host_account);
        let registration = Registration {
            plugin: &plan.name,
            plan: &plan.webhooks,
            namespaces: &self.watch_namespace,
            destination: &self.host.destination(),
            host_namespace: Some(namespace),
            host_user: Some(&format!("system:serviceaccount:{namespace}:{account}")),
        };
        let mut documents = confinement(&registration, namespace, account);
        if !plan.webhooks.admission.is_empty() {
            documents.extend([Stance::Mutating, Stance::Validating].map(|stance| registration.configuration(stance)));
        }
        documents
    }

    /// A role for the whole cluster, and one for each watched namespace, each with its binding.
    fn rbac(&self, plan: &Plan, account: &str) -> Vec<Value> {
        let (name, everywhere) =
            (format!("wopf:{}:{}", self.host.namespace, plan.name), self.watch_namespace.is_empty());
        let watched: BTreeSet<_> = self.watch_namespace.iter().map(String::as_str).collect();
        let mut roles = BTreeMap::<Option<&str>, BTreeMap<_, Vec<_>>>::new();
        let mut grant = |namespace, resource: &Resource, verbs: &BTreeSet<String>| {
            let rule = roles.entry(namespace).or_default().entry((resource.group.clone(), verbs.clone()));
            rule.or_default().push(resource.name.clone());
        };
        for (resource, verbs) in plan.rights().iter() {
            if everywhere || resource.cluster_scoped {
                grant(None, resource, verbs);
            } else {
                watched.iter().for_each(|namespace| grant(Some(namespace), resource, verbs));
            }
        }
        // The Events of a cluster-scoped object live in `default`.
        if !everywhere && !watched.contains("default") && plan.handles_cluster_scoped_kinds() {
            let events = Resource { group: String::new(), name: "events".to_owned(), cluster_scoped: false };
            grant(Some("default"), &events, &["create", "patch"].map(str::to_owned).into());
        }

        let mut documents = Vec::new();
        for (namespace, rules) in roles {
            let rules = rules
                .into_iter()
                .map(|((group, verbs), names)| json!({"apiGroups": [group], "resources": names, "verbs": verbs}));
            documents.extend(self.role_with_binding(&name, namespace, rules.collect(), account));
        }
        documents
    }
}
