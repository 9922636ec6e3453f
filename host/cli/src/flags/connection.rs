use std::path::PathBuf;

use anyhow::Result;
use wopf_cluster::{Cluster, Target};

#[derive(clap::Args)]
pub struct Connection {
    /// The kubeconfig [default: $KUBECONFIG, ~/.kube/config, or the pod's own account]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// A context of the kubeconfig, in place of its current one
    #[arg(long)]
    context: Option<String>,
}

impl Connection {
    pub fn is_named(&self) -> bool {
        self.kubeconfig.is_some() || self.context.is_some()
    }

    pub async fn connect(&self) -> Result<Cluster> {
        Ok(Cluster::connect(&Target { kubeconfig: self.kubeconfig.clone(), context: self.context.clone() }).await?)
    }
}
