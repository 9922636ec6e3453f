//! A component on disk. The host never reads one into its memory; only the compiler's process does.

use std::{
    fs::File,
    io::{self, Read, Seek},
    os::unix::fs::FileExt,
};

use sha2::{Digest, Sha256};
use tokio::sync::Semaphore;

use crate::{LoadError, MAX_MODULE_BYTES};

pub struct ComponentFile {
    file: File,
    /// `sha256:` and its digest.
    digest: String,
}

impl ComponentFile {
    /// Reads the file once, for its digest. That takes a core for a while, so one file is read at a time.
    pub async fn new(mut file: File) -> io::Result<Self> {
        static ONE_AT_A_TIME: Semaphore = Semaphore::const_new(1);
        let _turn = ONE_AT_A_TIME.acquire().await;
        let hash = move || {
            let mut hasher = Sha256::new();
            file.rewind()?;
            if io::copy(&mut (&file).take(MAX_MODULE_BYTES + 1), &mut hasher)? > MAX_MODULE_BYTES {
                return Err(io::Error::other(format!("it is larger than the limit of {} MiB", MAX_MODULE_BYTES >> 20)));
            }
            Ok(Self { file, digest: format!("sha256:{}", hex::encode(hasher.finalize())) })
        };
        tokio::task::spawn_blocking(hash).await?
    }

    pub fn digest(&self) -> &str {
        &self.digest
    }

    /// For a reader that starts at its beginning.
    pub fn into_file(mut self) -> io::Result<File> {
        self.file.rewind()?;
        Ok(self.file)
    }

    /// As `into_file`. It shares its position with all other readers, so use one at a time.
    pub fn reader(&self) -> io::Result<File> {
        (&self.file).rewind()?;
        self.file.try_clone()
    }

    /// Tells the commonest wrong files apart by their first bytes.
    pub(crate) fn check_header(&self) -> Result<(), LoadError> {
        let mut header = [0; 8];
        self.file.read_exact_at(&mut header, 0).map_err(|_| LoadError::NotWasm)?;
        match header {
            [0, b'a', b's', b'm', _, _, 1, 0] => Ok(()),
            [0, b'a', b's', b'm', 1, 0, 0, 0] => Err(LoadError::CoreModule),
            _ => Err(LoadError::NotWasm),
        }
    }
}
