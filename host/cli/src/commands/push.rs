use std::path::PathBuf;

use anyhow::{Context, Result};
use wopf_sandbox::MAX_MODULE_BYTES;

use crate::{files, limits::Limits, plugins, registry};

#[derive(clap::Args)]
pub struct Arguments {
    /// The plugin, as `wopf build` made it
    file: PathBuf,
    /// Where to, such as example.com/team/plugin:v1. The login is that of `docker login`
    #[arg(value_name = "REF")]
    reference: String,
    #[command(flatten)]
    registries: registry::Registries,
}

impl Arguments {
    pub async fn run(self) -> Result<()> {
        let reference = registry::reference(&self.reference)?;
        plugins::describe(&plugins::sandbox()?, &self.file, &Limits::defaults()).await?;
        let (module, login) = (files::read(&self.file, MAX_MODULE_BYTES)?, registry::of_docker(&reference)?);
        let digest = registry::push(module, &reference, login, &self.registries).await;
        let digest = digest.with_context(|| format!("cannot push to {reference}"))?;
        super::print(&format!("oci://{}\n", reference.clone_with_digest(digest)))
    }
}
