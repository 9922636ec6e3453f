use std::path::PathBuf;

use anyhow::{Context, Result};
use wopf_loader::{Loader, MAX_MODULE_BYTES, files, registry};
use wopf_runtime::Settings;

use super::output;
use crate::flags::RegistryFlags;

#[derive(clap::Args)]
pub struct Arguments {
    /// The plugin, as `wopf build` made it
    file: PathBuf,
    /// Where to, such as example.com/team/plugin:v1. The login is that of `docker login`
    #[arg(value_name = "REF")]
    reference: String,
    #[command(flatten)]
    registries: RegistryFlags,
}

impl Arguments {
    pub async fn run(self) -> Result<()> {
        let reference = registry::reference(&self.reference)?;
        let settings = Settings::default();
        let interfaces = Loader::new(&settings)?.describe_file(&self.file, &settings).await?.module.interfaces()?;
        let (module, login) = (files::read(&self.file, MAX_MODULE_BYTES)?, registry::of_docker(&reference)?);
        let without = if login.is_none() { " without a login (see `docker login`)" } else { "" };
        let digest = registry::push(module, interfaces, &reference, login, &self.registries.read()?).await;
        let digest = digest.with_context(|| format!("cannot push to {reference}{without}"))?;
        output::print(&format!("oci://{}\n", reference.clone_with_digest(digest)))
    }
}
