//! A bounded cache of compiled modules.
//!
//! Compiling leaves tens of megabytes in the process that did it, and loading the result costs almost none.
//!
//! An entry is native code, followed by the SHA-256 of that code. A disk may damage it, and anyone may clear the cache at
//! any time. So the host runs a private copy, which it has checked, and compiles again if the check fails.

use std::{
    collections::HashMap,
    fs::{self, File},
    io::{self, Read, Seek, Write},
    os::unix::fs::{DirBuilderExt, MetadataExt},
    path::{Path, PathBuf},
    sync::{Arc, Weak},
    time::SystemTime,
};

use sha2::{Digest, Sha256};
use tokio::sync::Mutex;

use crate::{CompileError, ComponentFile, LoadError, code::Code, engine};

const MAX_CACHE_BYTES: u64 = 512 * 1024 * 1024;
const CHECKSUM_BYTES: u64 = 32;

/// Has [`compile`] called, as a rule in a child process.
#[async_trait::async_trait]
pub trait Compiler: Send + Sync {
    async fn compile(&self, component: ComponentFile, to: &Path) -> Result<(), CompileError>;
}

/// Compiles a component in this process, if it still has this digest. The result appears whole or not at all.
pub fn compile(component: &[u8], digest: &str, to: &Path) -> Result<(), CompileError> {
    if digest.strip_prefix("sha256:") != Some(&hex::encode(Sha256::digest(component))) {
        return Err("its file was changed while it was read".into());
    }
    let compiled = engine::on_demand().and_then(|engine| engine.precompile_component(component));
    let compiled = compiled.map_err(|error| format!("{error:#}"))?;
    let write = || {
        let mut file = tempfile::NamedTempFile::new_in(to.parent().unwrap_or(to))?;
        file.write_all(&compiled)?;
        file.write_all(&Sha256::digest(&compiled))?;
        file.persist(to).map(drop).map_err(|error| error.error)
    };
    Ok(write().map_err(|error: io::Error| format!("cannot write {}: {error}", to.display()))?)
}

pub(crate) struct Cache {
    directory: PathBuf,
    /// The private copies that are in use, by name. Plugins of one module share one.
    copies: Mutex<HashMap<String, Weak<Code>>>,
    /// One compilation at a time, since one can take hundreds of megabytes.
    compiler: Mutex<Box<dyn Compiler>>,
}

impl Cache {
    pub fn open(directory: PathBuf, compiler: Box<dyn Compiler>) -> Result<Self, LoadError> {
        let cache = Self { directory, copies: Mutex::default(), compiler: Mutex::new(compiler) };
        cache.ensure_directory()?;
        Ok(cache)
    }

    /// Compiles the entry first if it is missing or damaged. One that is there waits for no compilation.
    pub async fn get(&self, name: &str, component: ComponentFile) -> Result<Arc<Code>, LoadError> {
        self.ensure_directory()?;
        if let Ok(code) = self.copy_of(name).await {
            return Ok(code);
        }
        let compiler = self.compiler.lock().await;
        self.ensure_directory()?;
        // Whoever had the compiler before may have made this very entry.
        if let Ok(code) = self.copy_of(name).await {
            return Ok(code);
        }
        let path = self.directory.join(name);
        tracing::debug!(digest = component.digest(), "compiling a plugin");
        compiler.compile(component, &path).await.map_err(LoadError::Compile)?;
        let code = self.copy_of(name).await.map_err(|error| LoadError::Cache(format!("{}: {error}", path.display())));
        if let Err(error) = trim(&self.directory, MAX_CACHE_BYTES) {
            tracing::warn!("cannot trim the module cache {}: {error}", self.directory.display());
        }
        code
    }

    /// Whoever can write here can run native code in the host, so nobody else may.
    fn ensure_directory(&self) -> Result<(), LoadError> {
        let directory = &self.directory;
        let failed = |error: &dyn std::fmt::Display| LoadError::Cache(format!("{}: {error}", directory.display()));
        fs::DirBuilder::new().recursive(true).mode(0o700).create(directory).map_err(|error| failed(&error))?;
        let metadata = fs::metadata(directory).map_err(|error| failed(&error))?;
        if metadata.uid() != rustix::process::geteuid().as_raw() || metadata.mode() & 0o022 != 0 {
            return Err(failed(&"it must belong to this user, and be writable by no other"));
        }
        Ok(())
    }

    async fn copy_of(&self, name: &str) -> io::Result<Arc<Code>> {
        let mut copies = self.copies.lock().await;
        copies.retain(|_, code| code.strong_count() > 0);
        if let Some(code) = copies.get(name).and_then(Weak::upgrade) {
            return Ok(code);
        }
        let (entry, copy) = (File::open(self.directory.join(name))?, tempfile::tempfile_in(&self.directory)?);
        let code = Arc::new(tokio::task::spawn_blocking(|| copy_checked(entry, copy)).await??);
        copies.insert(name.to_owned(), Arc::downgrade(&code));
        Ok(code)
    }
}

fn copy_checked(mut entry: File, mut copy: File) -> io::Result<Code> {
    let length = entry.metadata()?.len().saturating_sub(CHECKSUM_BYTES);
    io::copy(&mut (&entry).take(length), &mut copy)?;
    let mut checksum = [0; CHECKSUM_BYTES as usize];
    entry.read_exact(&mut checksum)?;
    let mut hasher = Sha256::new();
    copy.rewind()?;
    io::copy(&mut copy, &mut hasher)?;
    if hasher.finalize()[..] != checksum {
        return Err(io::Error::other("it is damaged"));
    }
    // Failing to mark it as used only makes it leave the cache sooner.
    _ = entry.set_modified(SystemTime::now());
    Ok(Code(copy))
}

/// Removes the least recently used files.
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
            // Another host on the same volume may have been quicker.
            fs::remove_file(path).or_else(|error| if path.exists() { Err(error) } else { Ok(()) })?;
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
        async fn compile(&self, component: ComponentFile, to: &Path) -> Result<(), CompileError> {
            let (digest, mut bytes) = (component.digest().to_owned(), Vec::new());
            component.into_file()?.read_to_end(&mut bytes)?;
            compile(&bytes, &digest, to)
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
