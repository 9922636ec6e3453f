//! The steps from a module's file to a plugin that can be deployed.

use std::{
    fs::File,
    io::{self, Read},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use oci_client::Reference;
use serde_json::Value;
use wopf_runtime::{Described, LoadError, Loaded, Settings};
use wopf_sandbox::{Compiled, ComponentFile, MAX_MODULE_BYTES, Sandbox};

use crate::{
    Fetched,
    child::Program,
    config, files,
    registry::{self, Login, Registries, TrustedKeys},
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
    pub fn new(settings: &Settings) -> Result<Self> {
        Self::with_program(Program::current_path()?, wopf_object::cache_directory()?, settings)
    }

    /// `path` is that of the `wopf` that is run for each `ChildTask`.
    pub fn with_program(path: PathBuf, cache: PathBuf, settings: &Settings) -> Result<Self> {
        let program = Program { path, memory_limit: settings.memory_limit };
        Ok(Self { sandbox: Sandbox::new(cache.join("modules"), program.clone())?, program, cache })
    }

    /// What is asked for by digest may come from the cache, and then `logins` is not awaited.
    pub async fn pull(
        &self,
        reference: &Reference,
        logins: impl Future<Output = Result<Vec<Login>>>,
        registries: &Registries,
        trusted: &TrustedKeys,
    ) -> Result<Fetched> {
        registry::pull(&self.program, self.cache.join("pulls"), reference, logins, registries, trusted).await
    }

    /// Keeps a copy of a `file://` module for `kept`, since its file may be replaced by a broken one.
    pub async fn keep(&self, module: &ComponentFile) -> Result<()> {
        let directory = self.cache.join("files");
        let path = registry::path_of(&directory, module.digest())?;
        if path.exists() {
            return Ok(());
        }
        let mut original = module.reader()?;
        let copy = move || {
            std::fs::create_dir_all(&directory)?;
            let mut copy = tempfile::NamedTempFile::new_in(&directory)?;
            io::copy(&mut original, &mut copy)?;
            copy.persist(path)?;
            Ok(wopf_sandbox::trim(&directory, registry::MAX_CACHE_BYTES)?)
        };
        tokio::task::spawn_blocking(copy).await?
    }

    pub async fn kept(&self, digest: &str) -> Result<Fetched> {
        let component = registry::open_blob(&self.cache.join("files"), digest).await?;
        Ok(Fetched { digest: digest.to_owned(), component })
    }

    /// This may take minutes, unless the cache has the result. It takes none of this process's memory.
    pub async fn compile(&self, component: ComponentFile) -> Result<Compiled, LoadError> {
        Ok(self.sandbox.compile(component).await?)
    }

    /// Asks a module for its name and its config schema.
    pub async fn describe(&self, compiled: Compiled, settings: &Settings) -> Result<Described, LoadError> {
        Described::new(self.sandbox.link(compiled)?, settings).await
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

    /// As `compile` and `describe`, with errors that name the file.
    pub async fn describe_file(&self, file: &Path, settings: &Settings) -> Result<Described> {
        ensure!(!file.is_dir(), "{0} is a folder; `wopf build {0}` makes the plugin's file", file.display());
        let component = self.copy_of(file).await?;
        let compiled = self.compile(component).await.with_context(|| cannot_load(file))?;
        self.describe(compiled, settings).await.with_context(|| cannot_load(file))
    }

    /// A user's file may be a pipe, or be rewritten by the next build.
    async fn copy_of(&self, file: &Path) -> Result<ComponentFile> {
        let original = File::open(file).with_context(|| format!("cannot read {}", file.display()))?;
        let copy = async {
            std::fs::create_dir_all(&self.cache)?;
            let mut copy = tempfile::tempfile_in(&self.cache)?;
            io::copy(&mut original.take(MAX_MODULE_BYTES + 1), &mut copy)?;
            ComponentFile::new(copy).await
        };
        copy.await.with_context(|| format!("cannot copy {} into the cache, {}", file.display(), self.cache.display()))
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
