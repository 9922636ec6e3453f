//! Loading a plugin from a file.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use wopf_runtime::{Described, LoadError, Loaded, Settings};
use wopf_sandbox::{Compiler, MAX_MODULE_BYTES, Sandbox};

use crate::files;

/// On Linux this path still leads to the running program after its file was replaced.
pub fn own_program() -> std::io::Result<PathBuf> {
    Some(PathBuf::from("/proc/self/exe")).filter(|path| path.exists()).map_or_else(std::env::current_exe, Ok)
}

pub fn sandbox() -> Result<Sandbox> {
    let compiler = Compiler { program: own_program()?, arguments: vec!["compile-module".into()] };
    Ok(Sandbox::new(wopf_control_plane::cache_directory()?.join("modules"), compiler)?)
}

pub async fn describe(sandbox: &Sandbox, file: &Path, settings: &Settings) -> Result<Described> {
    ensure!(!file.is_dir(), "{0} is a folder; `wopf build {0}` makes the plugin's file", file.display());
    Described::new(sandbox, &files::read(file, MAX_MODULE_BYTES)?, settings).await.with_context(|| cannot_load(file))
}

pub async fn configure(
    plugin: Described,
    file: &Path,
    name: &str,
    config: Option<&Path>,
    settings: &Settings,
) -> Result<Loaded> {
    crate::config::configure(plugin, name, &files::config(config)?, settings).await.map_err(|error| {
        let line = match (&error, config) {
            (LoadError::Config(_, path), Some(config)) => files::line_of(config, path).map(|line| format!(":{line}")),
            _ => None,
        };
        let with = config.map(|config| format!(" with {}{}", config.display(), line.unwrap_or_default()));
        anyhow::Error::new(error).context(cannot_load(file) + &with.unwrap_or_default())
    })
}

fn cannot_load(file: &Path) -> String {
    format!("cannot load {}", file.display())
}
