use std::{path::PathBuf, sync::Arc};

use anyhow::{Context, Result, bail};
use wopf_cluster::{Lease, Role};
use wopf_runtime::Runtime;

use super::Connection;
use crate::{
    endpoints,
    limits::Limits,
    operator::{Controller, Host},
    plugins, registry,
    signals::Signals,
};

#[derive(clap::Args)]
pub struct Arguments {
    /// Whose WasmOperators to run [default: the pod's own, or that of the kubeconfig's context]
    #[arg(short, long, value_name = "NS")]
    namespace: Option<String>,
    /// Allow file:// modules under this folder
    #[arg(long, value_name = "DIR")]
    module_dir: Option<PathBuf>,
    #[command(flatten)]
    registries: registry::Registries,
    #[command(flatten)]
    connection: Connection,
    #[command(flatten)]
    endpoints: endpoints::Options,
    #[command(flatten)]
    limits: Limits,
}

impl Arguments {
    pub async fn run(self) -> Result<()> {
        let (listener, mut signals) = (self.endpoints.bind().await?, Signals::new()?);
        let resolve =
            |folder: &PathBuf| folder.canonicalize().with_context(|| format!("cannot use {}", folder.display()));
        let module_directory = self.module_dir.as_ref().map(resolve).transpose()?;
        let (sandbox, mut cluster) = (plugins::sandbox()?, self.connection.connect().await?);
        let (namespace, reader) =
            (self.namespace.unwrap_or_else(|| cluster.default_namespace().to_owned()), cluster.clone());
        tracing::info!(address = %listener.address()?, server = cluster.server(), namespace, "starting");
        let (lease, settings) = (Lease::contend(&mut cluster, &namespace, "wopf")?, self.limits.settings());
        let (runtime, registries, role) = (Runtime::new(&settings), self.registries, lease.role.clone());
        let host = Host {
            cluster,
            reader,
            namespace,
            sandbox,
            runtime: runtime.clone(),
            settings,
            module_directory,
            registries,
        };
        let mut controller = Controller::new(Arc::new(host), role.clone());
        let listing = controller.listing();
        tokio::spawn(listener.serve(runtime, move || match &*role.borrow() {
            Role::Unknown(why) => vec![why.clone()],
            _ => listing.borrow().iter().cloned().collect(),
        }));

        tokio::select! { () = signals.next() => {}, () = controller.run() => {} }
        tracing::info!("stopping");
        tokio::select! {
            () = controller.stop() => tracing::info!("stopped"),
            () = signals.next() => bail!("stopped at once by a second signal"),
        }
        lease.release().await;
        Ok(())
    }
}
