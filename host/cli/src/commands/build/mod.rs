mod python;
mod rust;

use std::{
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use serde_json::json;
use wopf_contract::versions;
use wopf_decisions::plan::PlanError;
use wopf_loader::Loader;
use wopf_runtime::{LoadError, Settings};

use super::{output, template::Language};

#[derive(clap::Args)]
pub struct Arguments {
    /// The plugin's crate, or its Python project
    #[arg(value_name = "DIR")]
    directory: PathBuf,
    /// Copy the plugin to this file
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
}

impl Arguments {
    pub async fn run(self) -> Result<()> {
        let built = build(&self.directory, Purpose::Deployment)?;
        check(&built, Language::of(&self.directory))
            .await
            .with_context(|| format!("cannot build {}", self.directory.display()))?;
        // Copying a file onto itself would empty it.
        if let Some(output) =
            self.output.as_ref().filter(|output| output.canonicalize().ok() != built.canonicalize().ok())
        {
            fs::copy(&built, output).with_context(|| format!("cannot write {}", output.display()))?;
        }
        output::print(&format!("{}\n", self.output.unwrap_or(built).display()))
    }
}

/// Refuses versions and webhooks that cannot work. The compiler cannot see that, and only the plugin can describe them.
/// One that needs a config for this is checked when it is given one. No compiler has checked the options of Python's handlers.
async fn check(file: &Path, language: Language) -> Result<()> {
    let settings = Settings::default();
    let Ok(loader) = Loader::new(&settings) else { return Ok(()) };
    let Ok(plugin) = loader.describe_file(file, &settings).await else { return Ok(()) };
    let name = plugin.name.clone();
    match loader.configure(plugin, &name, &json!({}), &settings).await {
        Ok(loaded) => versions::merged_crds(&loaded.plan.manifest).map(drop).map_err(anyhow::Error::msg),
        Err(LoadError::Manifest(error @ PlanError::Webhooks(_))) => Err(error.into()),
        Err(LoadError::Manifest(error)) if language == Language::Python => Err(error.into()),
        Err(_) => Ok(()),
    }
}

/// What a module is built for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    Deployment,
    /// A Python module then also warns of mistakes that take time to find.
    Development,
}

/// Returns the path of the component. Progress and diagnostics go to stderr.
pub fn build(directory: &Path, purpose: Purpose) -> Result<PathBuf> {
    match Language::of(directory) {
        Language::Rust => rust::build(directory),
        Language::Python => python::build(directory, purpose == Purpose::Development),
    }
}
