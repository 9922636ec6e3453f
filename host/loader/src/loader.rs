//! The steps from a module's bytes to a plugin that can be deployed.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use oci_client::Reference;
use serde_json::Value;
use wopf_runtime::{Described, LoadError, Loaded, Settings};
use wopf_sandbox::{MAX_MODULE_BYTES, Sandbox};

use crate::{
    Fetched,
    child::Program,
    config, files,
    registry::{self, Login, Registries},
};

/// A plugin is loaded in two steps, because its config is found by the name that it gives itself: first it is
/// *described*, and then *configured*.
pub struct Loader {
    sandbox: Sandbox,
    program: Program,
    cache: PathBuf,
}

impl Loader {
    /// For the `wopf` program itself, with the user's cache.
    pub fn new() -> Result<Self> {
        Self::with_program(Program::current()?.0, wopf_object::cache_directory()?)
    }

    /// `program` is the `wopf` that is run for each `ChildTask`.
    pub fn with_program(program: PathBuf, cache: PathBuf) -> Result<Self> {
        let program = Program(program);
        Ok(Self { sandbox: Sandbox::new(cache.join("modules"), program.clone())?, program, cache })
    }

    /// What is asked for by digest may come from the cache.
    pub async fn pull(&self, reference: &Reference, login: Option<Login>, registries: &Registries) -> Result<Fetched> {
        let (digest, bytes) =
            registry::pull(&self.program, self.cache.join("pulls"), reference, login, registries).await?;
        Ok(Fetched { digest, bytes })
    }

    /// Compiles a module, and asks it for its name and its config schema.
    pub async fn describe(&self, module: &[u8], settings: &Settings) -> Result<Described, LoadError> {
        Described::new(&self.sandbox, module, settings).await
    }

    /// Checks the config, and asks the plugin for its manifest. `name` is the one that it is deployed under.
    pub async fn configure(
        &self,
        plugin: Described,
        name: &str,
        config: &Value,
        settings: &Settings,
    ) -> Result<Loaded, LoadError> {
        config::check(&self.program, &plugin.config_schema, config).await?;
        plugin.configure(name, config, settings).await
    }

    /// As `describe`, with errors that name the file.
    pub async fn describe_file(&self, file: &Path, settings: &Settings) -> Result<Described> {
        ensure!(!file.is_dir(), "{0} is a folder; `wopf build {0}` makes the plugin's file", file.display());
        self.describe(&files::read(file, MAX_MODULE_BYTES)?, settings).await.with_context(|| cannot_load(file))
    }

    /// As `configure`, with errors that name the plugin's file, and the line in the config's.
    pub async fn configure_file(
        &self,
        plugin: Described,
        file: &Path,
        name: &str,
        config: Option<&Path>,
        settings: &Settings,
    ) -> Result<Loaded> {
        self.configure(plugin, name, &files::config(config)?, settings).await.map_err(|error| {
            let line = match (&error, config) {
                (LoadError::Config(_, path), Some(config)) => {
                    files::line_of(config, path).map(|line| format!(":{line}"))
                }
                _ => None,
            };
            let with = config.map(|config| format!(" with {}{}", config.display(), line.unwrap_or_default()));
            anyhow::Error::new(error).context(cannot_load(file) + &with.unwrap_or_default())
        })
    }
}

fn cannot_load(file: &Path) -> String {
    format!("cannot load {}", file.display())
}
