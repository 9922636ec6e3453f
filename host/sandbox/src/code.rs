//! A module's compiled code. With wasmtime's tables it takes megabytes, so it is loaded only while the plugin has work.

use std::{
    fs::File,
    os::fd::AsRawFd,
    sync::{Arc, Mutex, Weak},
    time::{Duration, Instant},
};

use wasmtime::component::{Component, Linker};

use crate::{bindings::PluginPre, guest::Guest, lock::lock};

/// It is unloaded at the first look that finds it unused for this long.
const IDLE: Duration = Duration::from_secs(5);

/// A private copy of an entry of the cache.
pub struct Code(pub File);

impl Code {
    #[allow(unsafe_code)]
    pub fn map(&self, linker: &Linker<Guest>) -> wasmtime::Result<Component> {
        // SAFETY: the file must be wasmtime's own output, and must not change while it is mapped. It was copied from a
        // directory that only this user can write, its checksum was right, and it has no name by which to change it.
        unsafe { Component::deserialize_file(linker.engine(), format!("/dev/fd/{}", self.0.as_raw_fd())) }
    }
}

/// The linked code and when it was last asked for, or `None` while it is not loaded.
type Used = Option<(Arc<PluginPre<Guest>>, Instant)>;

/// The code as one engine has it, while it is in use.
#[derive(Default)]
pub struct Linked(Arc<Mutex<Used>>);

impl Linked {
    /// It stays loaded while the result is held, so that daemons share one copy.
    pub fn get(
        &self,
        linker: &Linker<Guest>,
        map: impl FnOnce() -> wasmtime::Result<Component>,
    ) -> wasmtime::Result<Arc<PluginPre<Guest>>> {
        let mut loaded = lock(&self.0);
        let pre = match loaded.take() {
            Some((pre, _)) => pre,
            None => {
                let pre = Arc::new(PluginPre::new(linker.instantiate_pre(&map()?)?)?);
                tokio::spawn(unload_when_idle(Arc::downgrade(&self.0)));
                pre
            }
        };
        Ok(loaded.insert((pre, Instant::now())).0.clone())
    }
}

async fn unload_when_idle(loaded: Weak<Mutex<Used>>) {
    loop {
        tokio::time::sleep(IDLE).await;
        let Some(loaded) = loaded.upgrade() else { return };
        if lock(&loaded).take_if(|(pre, used)| Arc::strong_count(pre) == 1 && used.elapsed() >= IDLE).is_some() {
            return;
        }
    }
}
