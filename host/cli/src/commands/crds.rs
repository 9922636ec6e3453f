use anyhow::{Context, Result};
use serde_json::Value;
use wopf_decisions::{plan::Plan, webhooks::printable_crds};
use wopf_webhooks::Destination;

use super::{inspect, output};
use crate::flags::{HostPlace, WebhookUrl};

/// A client-side apply copies the whole object into an annotation.
const MAX_ANNOTATIONS_BYTES: usize = 256 * 1024;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    plugin: inspect::Plugin,
    /// For a kind with several versions: the name that the plugin is deployed under [default: its own]
    #[arg(long)]
    name: Option<String>,
    /// Have versions converted by `wopf run --webhook-url`, and not by the host in the cluster
    #[arg(long, value_name = "URL", conflicts_with_all = ["namespace", "webhook_service"])]
    webhook_url: Option<WebhookUrl>,
    #[command(flatten)]
    host: HostPlace,
}

impl Arguments {
    pub async fn run(self) -> Result<()> {
        let destination = self.webhook_url.map_or_else(|| self.host.destination(), |url| url.destination());
        output::print_documents(&crds_of(&self.plugin.load(self.name).await?.0.plan, &destination)?)
    }
}

/// One for each kind. Those with conversions send them to `destination`.
pub fn crds_of(plan: &Plan, destination: &Destination) -> Result<Vec<Value>> {
    let crds = printable_crds(&plan.name, &plan.manifest, destination).map_err(anyhow::Error::msg);
    let crds = crds.with_context(|| format!("the CRDs of {} cannot be used", plan.name))?;
    for crd in crds.iter().filter(|crd| crd.to_string().len() > MAX_ANNOTATIONS_BYTES) {
        tracing::info!(
            "the CRD {} is too large for a plain `kubectl apply`; add --server-side",
            crd["metadata"]["name"]
        );
    }
    Ok(crds)
}
