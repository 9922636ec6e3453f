//! A module's compiled code. With wasmtime's tables it takes megabytes, so it is loaded only while the plugin has work.

use std::{
    fs::File,
    os::fd::AsRawFd,
    sync::{Arc, Mutex, Weak},
    time::{Duration, Instant},
};

use wasmtime::component::{Component, Linker};

use crate::{bindings::PluginPre, host::Guest, lock};

/// It is unloaded at the first look that finds it unused for this long.
const IDLE: Duration = Duration::from_secs(5);

type Loaded = Option<(Arc<PluginPre<Guest>>, Instant)>;

pub struct Code {
    /// Kept open, since the cache may drop the entry.
    file: File,
    loaded: Arc<Mutex<Loaded>>,
}

impl Code {
    pub fn new(file: File) -> Self {
        Self { file, loaded: Arc::default() }
    }

    #[allow(unsafe_code)]
    pub fn map(&self, linker: &Linker<Guest>) -> wasmtime::Result<Component> {
        // SAFETY: the file must be wasmtime's own output, and must not change while it is mapped. It lies in a
        // directory that only this user can write, and entries there are replaced by renaming, never rewritten.
        unsafe { Component::deserialize_file(linker.engine(), format!("/dev/fd/{}", self.file.as_raw_fd())) }
    }

    pub fn link(&self, linker: &Linker<Guest>) -> wasmtime::Result<PluginPre<Guest>> {
        linker.instantiate_pre(&self.map(linker)?).and_then(PluginPre::new)
    }

    /// It stays loaded while the result is held, so that daemons share one copy.
    pub fn get(&self, linker: &Linker<Guest>) -> wasmtime::Result<Arc<PluginPre<Guest>>> {
        let mut loaded = lock(&self.loaded);
        let pre = match loaded.take() {
            Some((pre, _)) => pre,
            None => {
                let pre = Arc::new(self.link(linker)?);
                tokio::spawn(unload_when_idle(Arc::downgrade(&self.loaded)));
                pre
            }
        };
        Ok(loaded.insert((pre, Instant::now())).0.clone())
    }

    pub fn unload(&mut self) {
        self.loaded = Arc::default();
    }
}

async fn unload_when_idle(loaded: Weak<Mutex<Loaded>>) {
    loop {
        tokio::time::sleep(IDLE).await;
        let Some(loaded) = loaded.upgrade() else { return };
        if lock(&loaded).take_if(|(pre, used)| Arc::strong_count(pre) == 1 && used.elapsed() >= IDLE).is_some() {
            return;
        }
    }
}
