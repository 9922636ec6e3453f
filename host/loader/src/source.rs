//! Where a module comes from.

use std::{
    fs::File,
    path::{Path, PathBuf},
    str::FromStr,
    time::SystemTime,
};

use anyhow::{Context, Result, bail};
use oci_client::Reference;
use wopf_sandbox::ComponentFile;

use crate::{fetched::Fetched, registry};

/// The `module` of a WasmOperator.
pub enum ModuleSource {
    Oci(Reference),
    File(PathBuf),
}

impl FromStr for ModuleSource {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        match text.split_once("://") {
            Some(("oci", _)) => registry::reference(text).map(Self::Oci),
            Some(("file", path)) => Ok(Self::File(path.into())),
            _ => bail!("the module {text:?} must start with oci:// or file://"),
        }
    }
}

/// The folder that `file://` modules must lie under.
pub struct ModuleDirectory(PathBuf);

impl ModuleDirectory {
    pub fn new(folder: &Path) -> Result<Self> {
        folder.canonicalize().map(Self).with_context(|| format!("cannot use {}", folder.display()))
    }

    pub async fn open(&self, path: &Path) -> Result<Fetched> {
        // A file outside gets the same answer as a missing one, so that the status does not tell which files the host has.
        let path = self.0.join(path).canonicalize().ok().filter(|path| path.starts_with(&self.0) && path.is_file());
        let path = path.with_context(|| format!("there is no such file under {}", self.0.display()))?;
        let cannot_read = || format!("cannot read {}", path.display());
        let component =
            ComponentFile::new(File::open(&path).with_context(cannot_read)?).await.with_context(cannot_read)?;
        Ok(Fetched { digest: component.digest().to_owned(), component })
    }

    /// The size and time of a file, which change when it is replaced.
    pub fn stamp(&self, path: &Path) -> Option<(u64, SystemTime)> {
        let metadata = self.0.join(path).metadata().ok()?;
        Some((metadata.len(), metadata.modified().ok()?))
    }
}
