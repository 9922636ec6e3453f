//! A bounded cache of compiled modules.
//!
//! Compiling leaves tens of megabytes in the process that did it, and loading the result costs almost none.

use std::{
    fs::{self, File},
    io::{self, Write},
    os::unix::fs::{DirBuilderExt, MetadataExt},
    path::{Path, PathBuf},
    time::SystemTime,
};

use tokio::sync::Mutex;

use crate::{CompileError, LoadError, engine};

const MAX_CACHE_BYTES: u64 = 512 * 1024 * 1024;

/// Has [`compile`] called, as a rule in a child process.
#[async_trait::async_trait]
pub trait Compiler: Send + Sync {
    async fn compile(&self, component: &[u8], to: &Path) -> Result<(), CompileError>;
}

/// Compiles a component in this process. The result appears whole or not at all.
pub fn compile(component: &[u8], to: &Path) -> Result<(), CompileError> {
    let compiled = engine::on_demand().and_then(|engine| engine.precompile_component(component));
    let compiled = compiled.map_err(|error| format!("{error:#}"))?;
    let write = || {
        let mut file = tempfile::NamedTempFile::new_in(to.parent().unwrap_or(to))?;
        file.write_all(&compiled)?;
        file.as_file().sync_all()?;
        file.persist(to).map(drop).map_err(|error| error.error)
    };
    Ok(write().map_err(|error: io::Error| format!("cannot write {}: {error}", to.display()))?)
}

pub(crate) struct Cache {
    directory: PathBuf,
    /// One compilation at a time, since one can take hundreds of megabytes.
    compiler: Mutex<Box<dyn Compiler>>,
}

impl Cache {
    /// Whoever can write here can run native code in the host, so nobody else may.
    pub fn open(directory: PathBuf, compiler: Box<dyn Compiler>) -> Result<Self, LoadError> {
        let failed = |error: &dyn std::fmt::Display| LoadError::Cache(format!("{}: {error}", directory.display()));
        fs::DirBuilder::new().recursive(true).mode(0o700).create(&directory).map_err(|error| failed(&error))?;
        let metadata = fs::metadata(&directory).map_err(|error| failed(&error))?;
        if metadata.uid() != rustix::process::geteuid().as_raw() || metadata.mode() & 0o022 != 0 {
            return Err(failed(&"it must belong to this user, and be writable by no other"));
        }
        Ok(Self { directory, compiler: Mutex::new(compiler) })
    }

    /// Opens the entry with `open`, after compiling it if it is missing or cannot be opened.
    pub async fn get<T>(
        &self,
        name: &str,
        component: &[u8],
        open: impl Fn(&Path) -> wasmtime::Result<T>,
    ) -> Result<T, LoadError> {
        let path = self.directory.join(name);
        let compiler = self.compiler.lock().await;
        if let Ok(opened) = open(&path) {
            // Failing to mark it as used only makes it leave the cache sooner.
            _ = File::open(&path).and_then(|file| file.set_modified(SystemTime::now()));
            return Ok(opened);
        }
        tracing::debug!(bytes = component.len(), "compiling a plugin");
        compiler.compile(component, &path).await.map_err(LoadError::Compile)?;
        let opened = open(&path).map_err(|error| LoadError::Cache(format!("{}: {error:#}", path.display())));
        if let Err(error) = trim(&self.directory, MAX_CACHE_BYTES) {
            tracing::warn!("cannot trim the module cache {}: {error}", self.directory.display());
        }
        opened
    }
}

/// Removes the least recently used files. One that is loaded stays mapped.
pub fn trim(directory: &Path, limit: u64) -> io::Result<()> {
    let describe = |entry: fs::DirEntry| {
        Some((entry.metadata().ok()?.modified().ok()?, entry.metadata().ok()?.len(), entry.path()))
    };
    let mut files: Vec<_> = fs::read_dir(directory)?.flatten().filter_map(describe).collect();
    files.sort();
    let mut total = 0;
    for (_, size, path) in files.iter().rev() {
        total += size;
        if total > limit {
            fs::remove_file(path)?;
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::{os::unix::fs::PermissionsExt, time::Duration};

    use super::*;

    struct InProcess;

    #[async_trait::async_trait]
    impl Compiler for InProcess {
        async fn compile(&self, component: &[u8], to: &Path) -> Result<(), CompileError> {
            compile(component, to)
        }
    }

    #[test]
    fn trimming_keeps_the_most_recently_used() {
        let directory = tempfile::tempdir().unwrap();
        for (name, used) in [("a", 3), ("b", 1), ("c", 2)] {
            let file = File::create(directory.path().join(name)).unwrap();
            file.set_len(100).unwrap();
            file.set_modified(SystemTime::UNIX_EPOCH + Duration::from_secs(used)).unwrap();
        }
        trim(directory.path(), 250).unwrap();
        assert_eq!(["a", "b", "c"].map(|name| directory.path().join(name).exists()), [true, false, true]);
    }

    #[test]
    fn a_directory_that_others_can_write_is_refused() {
        let directory = tempfile::tempdir().unwrap();
        fs::set_permissions(&directory, fs::Permissions::from_mode(0o777)).unwrap();
        let opened = Cache::open(directory.path().into(), Box::new(InProcess));
        assert!(opened.err().unwrap().to_string().contains("writable by no other"));
    }
}
