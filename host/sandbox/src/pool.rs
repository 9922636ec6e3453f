//! A pool makes an instance several times cheaper, because its slots keep their pages and mappings. wasmtime has no way
//! to give those back but to drop the pool, so there is one only while calls are frequent.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, Weak},
    time::{Duration, Instant},
};

use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use wasmtime::component::Linker;

use crate::{Module, bindings::PluginPre, code::Linked, engine, host::Guest, lock, module};

/// So many calls within a period make a pool, and fewer end it.
const BUSY: u32 = 100;
const PERIOD: Duration = Duration::from_secs(2);

pub struct Pooling(Mutex<State>);

struct State {
    /// Each instance in it keeps it, so that a daemon's pool is used again and there are never two.
    pool: Weak<Pool>,
    kept: bool,
    /// The system has refused the address space.
    refused: bool,
    calls: u32,
    since: Instant,
}

struct Pool {
    linker: Linker<Guest>,
    slots: Arc<Semaphore>,
    for_daemons: Arc<Semaphore>,
    /// By digest. `None` for a module that is too large for a slot.
    modules: Mutex<HashMap<String, Option<Linked>>>,
}

/// A full pool fails instead of queueing, so a slot is taken first.
pub struct Slot {
    pub pre: Arc<PluginPre<Guest>>,
    _held: (Arc<Pool>, OwnedSemaphorePermit, Option<OwnedSemaphorePermit>),
}

impl Pooling {
    pub fn new() -> Arc<Self> {
        Arc::new(Self(Mutex::new(State {
            pool: Weak::new(),
            kept: false,
            refused: false,
            calls: 0,
            since: Instant::now(),
        })))
    }

    pub fn take_slot(self: &Arc<Self>, module: &Module, long_lived: bool) -> Option<Slot> {
        let pool = self.count_call()?;
        let share = long_lived.then(|| pool.for_daemons.clone().try_acquire_owned()).transpose().ok()?;
        let slot = pool.slots.clone().try_acquire_owned().ok()?;
        let mut modules = lock(&pool.modules);
        let linked = modules.entry(module.digest.clone()).or_insert_with(|| Some(Linked::default()));
        let Ok(pre) = linked.as_ref()?.get(&pool.linker, || module.code.map(&pool.linker)) else {
            *linked = None;
            return None;
        };
        drop(modules);
        Some(Slot { pre, _held: (pool, slot, share) })
    }

    fn count_call(self: &Arc<Self>) -> Option<Arc<Pool>> {
        let mut state = lock(&self.0);
        if !state.kept && state.since.elapsed() > PERIOD {
            (state.calls, state.since) = (0, Instant::now());
        }
        state.calls = state.calls.saturating_add(1);
        if !state.kept && state.calls >= BUSY && !state.refused {
            let pool = state.pool.upgrade().or_else(Pool::new);
            (state.kept, state.refused) = (pool.is_some(), pool.is_none());
            state.pool = Arc::downgrade(pool.as_ref()?);
            tokio::spawn(self.clone().keep(pool?));
        }
        state.kept.then(|| state.pool.upgrade()).flatten()
    }

    async fn keep(self: Arc<Self>, _pool: Arc<Pool>) {
        loop {
            tokio::time::sleep(PERIOD).await;
            let mut state = lock(&self.0);
            state.kept = std::mem::take(&mut state.calls) >= BUSY;
            if !state.kept {
                return;
            }
        }
    }

    pub fn forget(&self, digest: &str) {
        self.current().inspect(|pool| drop(lock(&pool.modules).remove(digest)));
    }

    pub fn increment_epoch(&self) {
        self.current().inspect(|pool| pool.linker.engine().increment_epoch());
    }

    fn current(&self) -> Option<Arc<Pool>> {
        lock(&self.0).pool.upgrade()
    }
}

impl Pool {
    fn new() -> Option<Arc<Self>> {
        let linker = engine::pooled().and_then(module::link);
        let linker =
            linker.inspect_err(|error| tracing::warn!("instances are not pooled, and start more slowly: {error:#}"));
        let [slots, for_daemons] =
            [engine::POOL_SLOTS, engine::POOL_SLOTS_FOR_DAEMONS].map(|count| Arc::new(Semaphore::new(count as usize)));
        Some(Arc::new(Self { linker: linker.ok()?, slots, for_daemons, modules: Mutex::default() }))
    }
}
