use std::path::{Path, PathBuf};

use anyhow::Result;

use super::Connection;
use crate::plugins::Hosting;

#[derive(clap::Args)]
pub struct Arguments {
    /// The plugins. NAME, unique in the cluster, names a plugin's finalizer and state; by default it is the plugin's own
    #[arg(value_name = "[NAME=]FILE", required = true)]
    plugins: Vec<String>,
    #[command(flatten)]
    connection: Connection,
    #[command(flatten)]
    hosting: Hosting,
}

impl Arguments {
    pub async fn run(self) -> Result<()> {
        let files: Vec<_> = self.plugins.iter().map(|argument| split_name(argument)).collect();
        let listener = self.hosting.endpoints.bind().await?;
        let plugins = self.hosting.load(&files).await?;
        self.hosting.host(self.connection.connect().await?, plugins, listener, std::future::pending()).await
    }
}

/// A path may hold a `=` too.
fn split_name(argument: &str) -> (Option<String>, PathBuf) {
    match argument.split_once('=') {
        Some((name, file)) if !name.contains('/') && !Path::new(argument).exists() => {
            (Some(name.to_owned()), file.into())
        }
        _ => (None, argument.into()),
    }
}
