use std::path::PathBuf;

use anyhow::Result;
use wopf_loader::{Loader, ModuleDirectory};
use wopf_server::{
    Controller, LeaseName, RecordingPlace, Server,
    operator::{LEASE, Modules},
};

use crate::flags::{Connection, Endpoints, Limits, RegistryFlags, TrustFlags, WebhookFlags};

#[derive(clap::Args)]
pub struct Arguments {
    /// Whose WasmOperators to run [default: the pod's own, or that of the kubeconfig's context]
    #[arg(short, long, value_name = "NS")]
    namespace: Option<String>,
    /// Allow file:// modules under this folder
    #[arg(long, value_name = "DIR")]
    module_dir: Option<PathBuf>,
    /// Serve the plugins' webhooks, which the API server reaches through this Service of the host's namespace
    #[arg(long, value_name = "NAME")]
    webhook_service: Option<String>,
    /// Have the recordings of spec.recordFailures keep Secrets' values, tokens, random bytes and payloads
    #[arg(long)]
    record_secrets: bool,
    #[command(flatten)]
    webhooks: WebhookFlags,
    #[command(flatten)]
    registries: RegistryFlags,
    #[command(flatten)]
    trust: TrustFlags,
    #[command(flatten)]
    connection: Connection,
    #[command(flatten)]
    endpoints: Endpoints,
    #[command(flatten)]
    limits: Limits,
}

impl Arguments {
    pub async fn run(self) -> Result<()> {
        let listener = self.endpoints.bind().await?;
        let directory = self.module_dir.as_deref().map(ModuleDirectory::new).transpose()?;
        let settings = self.limits.settings();
        let (registries, trusted) = (self.registries.read()?, self.trust.read()?);
        let modules = Modules { loader: Loader::new(&settings)?, directory, registries, trusted };
        let cluster = self.connection.connect().await?;
        let namespace = self.namespace.unwrap_or_else(|| cluster.default_namespace().to_owned());
        let lease = LeaseName { namespace: namespace.clone(), name: LEASE.to_owned() };
        let webhooks = self.webhook_service.map(|name| self.webhooks.behind_service(&name, &lease)).transpose()?;
        let server = Server::new(listener, cluster.clone(), Some(lease), settings, webhooks)?;
        tracing::info!(address = %server.address(), server = cluster.server(), namespace, "starting");
        let folder = wopf_object::cache_directory()?.join("recordings").join(&namespace);
        let recording = RecordingPlace { folder, keeps_secrets: self.record_secrets };
        let controller = Controller::new(server.replica(), namespace, modules, recording);
        server.run(controller, std::future::pending()).await
    }
}
