//! `wopf plan`. The runtime makes the pass, and this chooses what it runs with and shows the result.

mod changes;
mod deployed;
mod diff;
mod groups;
mod json;
mod report;
mod text;

use std::{
    io::{IsTerminal, stdout},
    path::PathBuf,
    process::ExitCode,
    sync::Arc,
    time::Duration,
};

use anyhow::{Context, Result, anyhow, ensure};
use clap::ColorChoice;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use wopf_cluster::Cluster;
use wopf_contract::{CallError, Kind, Request, Verb};
use wopf_loader::{Loader, files};
use wopf_runtime::{AllowedHost, Deployment, Findings, KopfPrefix, Loaded, Runtime, TokenGrant};
use wopf_server::operator::{Spec, TakeOverKopf, config_of};

use self::{deployed::Deployed, report::Report};
use super::run::split_name;
use crate::{
    flags::{Connection, Limits},
    hosting::check_kinds,
};

#[derive(clap::Args)]
pub struct Arguments {
    /// The plugin, and the name that it is deployed under, by default its own
    #[arg(value_name = "[NAME=]FILE")]
    plugin: String,
    /// Compare with the WasmOperator of that name in this namespace, and take from it what no flag gives [default: wopf-system]
    #[arg(long, value_name = "NAMESPACE", require_equals = true, num_args = 0..=1, default_missing_value = "wopf-system")]
    deployed: Option<String>,
    /// Its config
    #[arg(long, value_name = "YAML_FILE")]
    config: Option<String>,
    /// A host that it may reach, as for `wopf manifests`; may be repeated. A plan sends only GET and HEAD requests
    #[arg(long, value_name = "HOST[:PORT]", value_parser = allowed_host)]
    allow_host: Vec<AllowedHost>,
    /// Have it carry on from what a Kopf operator has stored, under this prefix [default: kopf.zalando.org]
    #[arg(long, value_name = "PREFIX", require_equals = true)]
    take_over_kopf: Option<Option<String>>,
    /// Plan for this namespace in place of all; may be repeated
    #[arg(short, long)]
    namespace: Vec<String>,
    /// Print every change as JSON
    #[arg(long)]
    json: bool,
    #[arg(long, value_name = "WHEN", default_value = "auto")]
    color: ColorChoice,
    #[command(flatten)]
    connection: Connection,
    #[command(flatten)]
    limits: Limits,
}

/// `wopf run` has the plugin's name before it, and people copy their flags from there.
fn allowed_host(text: &str) -> Result<AllowedHost, String> {
    let named = text.split_once('=').filter(|(name, _)| !name.contains(','));
    named.map_or(text, |(_, host)| host).parse::<AllowedHost>().map_err(|error| error.to_string())
}

impl Arguments {
    pub async fn run(self) -> Result<ExitCode> {
        let (cluster, findings) = (self.connection.connect().await?, Arc::<Findings>::default());
        let (loaded, deployment, deployed) = self.prepare(&cluster).await?;
        check_kinds(std::slice::from_ref(&loaded), &cluster).await?;
        let crds = deployed::rehearse_crds(&loaded.plan, &cluster, &findings).await?;
        let differences = match &deployed {
            Some(deployed) => deployed.compare(&loaded.plan, &deployment, &findings).await,
            None => Default::default(),
        };
        let (plan, runtime) = (loaded.plan.clone(), Runtime::new(&deployment.settings));
        let objects = tokio::select! {
            ledger = runtime.plan(loaded, deployment, &findings) => ledger.context("cannot make a temporary file for the plan")?,
            error = show_progress(&findings) => return Err(error),
        };

        let mut report = Report {
            plan: &plan,
            crds: &crds,
            objects: &objects,
            found: std::mem::take(&mut findings.so_far()),
            differences,
        };
        report.doubt_dropped_fields();
        report.count_woken_runs();
        let is_coloured = match self.color {
            ColorChoice::Auto => stdout().is_terminal() && std::env::var_os("NO_COLOR").is_none(),
            choice => choice == ColorChoice::Always,
        };
        let totals = if self.json { json::print(&report)? } else { text::print(&report, is_coloured)? };
        Ok(report.verdict(&totals).exit_code().into())
    }

    async fn prepare(&self, cluster: &Cluster) -> Result<(Loaded, Deployment, Option<Deployed>)> {
        let ((name, file), settings) = (split_name(&self.plugin), self.limits.settings());
        let loader = Loader::new(&settings)?;
        let described = loader.describe_file(&file, &settings).await?;
        let name = name.unwrap_or_else(|| described.name.clone());
        let config_file: Option<PathBuf> = self.config.as_deref().map(|config| split_name(config).1);
        // A server that cannot be reached is an error, and no incomplete plan.
        let namespaces = Kind::new("v1", "Namespace");
        cluster.resolve(&namespaces).await?;
        for namespace in &self.namespace {
            let found =
                cluster.request(&Request::new(Verb::Get, namespaces.clone(), None, Some(namespace)), None).await;
            ensure!(!found.is_err_and(|error| error.is(CallError::NOT_FOUND)), "there is no namespace {namespace}");
        }

        let deployed = match &self.deployed {
            Some(namespace) => Some(Deployed::read(cluster, namespace, &name).await?),
            None => None,
        };
        let mut spec = deployed.as_ref().map_or_else(Spec::default, |deployed| deployed.spec.clone());
        if let Some(prefix) = self.take_over_kopf.clone() {
            KopfPrefix::new(prefix.as_deref()).map_err(anyhow::Error::msg)?;
            spec.take_over_kopf = Some(TakeOverKopf { prefix });
        }
        let settings = spec.limits.over(settings).map_err(anyhow::Error::msg)?;
        let (loaded, secret_config) = match &self.deployed {
            None => {
                (loader.configure_file(described, &file, &name, config_file.as_deref(), &settings).await?, Vec::new())
            }
            Some(namespace) => {
                if config_file.is_some() {
                    spec.config = serde_json::from_value(files::config(config_file.as_deref())?)
                        .map_err(|_| anyhow!("a config is a map"))?;
                }
                let config =
                    config_of(&spec, cluster, namespace).await.context("cannot read the operator's spec.configFrom")?;
                let loaded = loader.configure(described, &name, &config.whole, &settings).await;
                (
                    loaded.with_context(|| format!("cannot load {} with the operator's config", file.display()))?,
                    config.secret_values,
                )
            }
        };
        let allowed_hosts = if self.allow_host.is_empty() {
            spec.checked_hosts().map_err(anyhow::Error::msg)?
        } else {
            self.allow_host.clone()
        };
        let deployment = Deployment {
            cluster: cluster.clone(),
            settings,
            namespaces: if self.namespace.is_empty() { spec.namespaces.clone() } else { self.namespace.clone() },
            allowed_hosts,
            tokens: TokenGrant {
                minter: cluster.clone(),
                namespace: String::new(),
                account: String::new(),
                audiences: Vec::new(),
            },
            secret_config,
            recordings: None,
            shards: spec.shard_count().map_err(anyhow::Error::msg)?,
        };
        Ok((loaded.taking_over_kopf(spec.kopf_prefix().map_err(anyhow::Error::msg)?), deployment, deployed))
    }
}

/// It draws only on a terminal, and runs until it is dropped. The total grows while the objects are listed.
async fn show_progress(findings: &Findings) -> anyhow::Error {
    let bar = match ProgressStyle::with_template("{spinner} planning {wide_bar} {pos}/{len} {elapsed}") {
        Ok(style) => ProgressBar::new(0).with_style(style).with_finish(ProgressFinish::AndClear),
        Err(error) => return error.into(),
    };
    loop {
        {
            let found = findings.so_far();
            bar.set_length((found.reviewed + found.runs + found.waiting) as u64);
            bar.set_position((found.reviewed + found.runs) as u64);
        }
        bar.tick();
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
}
