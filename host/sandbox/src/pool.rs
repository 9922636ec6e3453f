//! A pool makes an instance several times cheaper, because its slots keep their pages and mappings. wasmtime has no way
//! to give those back but to drop the pool, so there is one only while calls are frequent.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, Weak},
    time::{Duration, Instant},
};

use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use wasmtime::component::Linker;

use crate::{
    bindings::PluginPre,
    code::{Code, Linked},
    engine::{self, Shape},
    guest::Guest,
    linker::link,
    lock::lock,
};

/// So many calls within a period make a pool, and fewer end it.
const BUSY: u32 = 100;
const PERIOD: Duration = Duration::from_secs(2);

/// Makes and drops the pool as calls come and go.
pub struct Pooling {
    shape: Shape,
    state: Mutex<State>,
}

struct State {
    /// Each instance in it keeps it, so that a daemon's pool is used again and there are never two.
    pool: Weak<Pool>,
    usage: Usage,
    /// The calls in the period that began at `since`.
    calls: u32,
    since: Instant,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Usage {
    /// Calls are rare, and run on demand.
    Quiet,
    /// A task keeps the pool until calls become rare.
    Busy,
    /// The system has refused the address space, so there is never a pool.
    Refused,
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
    pub fn new(shape: Shape) -> Arc<Self> {
        let state = State { pool: Weak::new(), usage: Usage::Quiet, calls: 0, since: Instant::now() };
        Arc::new(Self { shape, state: Mutex::new(state) })
    }

    /// `None` if there is no pool, no free slot, or the module does not fit one. The call then runs on demand.
    pub fn take_slot(self: &Arc<Self>, digest: &str, code: &Code, long_lived: bool) -> Option<Slot> {
        let pool = self.count_call()?;
        let share = long_lived.then(|| pool.for_daemons.clone().try_acquire_owned()).transpose().ok()?;
        let slot = pool.slots.clone().try_acquire_owned().ok()?;
        let mut modules = lock(&pool.modules);
        let linked = modules.entry(digest.to_owned()).or_insert_with(|| Some(Linked::default()));
        let Ok(pre) = linked.as_ref()?.get(&pool.linker, || code.map(&pool.linker)) else {
            *linked = None;
            return None;
        };
        drop(modules);
        Some(Slot { pre, _held: (pool, slot, share) })
    }

    fn count_call(self: &Arc<Self>) -> Option<Arc<Pool>> {
        let mut state = lock(&self.state);
        if state.usage == Usage::Quiet && state.since.elapsed() > PERIOD {
            state.calls = 0;
            state.since = Instant::now();
        }
        state.calls = state.calls.saturating_add(1);
        if state.usage == Usage::Quiet && state.calls >= BUSY {
            let pool = state.pool.upgrade().or_else(|| Pool::new(self.shape));
            state.usage = if pool.is_some() { Usage::Busy } else { Usage::Refused };
            state.pool = Arc::downgrade(pool.as_ref()?);
            tokio::spawn(self.clone().keep(pool?));
        }
        if state.usage == Usage::Busy { state.pool.upgrade() } else { None }
    }

    async fn keep(self: Arc<Self>, _pool: Arc<Pool>) {
        loop {
            tokio::time::sleep(PERIOD).await;
            let mut state = lock(&self.state);
            if std::mem::take(&mut state.calls) < BUSY {
                state.usage = Usage::Quiet;
                return;
            }
        }
    }

    pub fn forget(&self, digest: &str) {
        if let Some(pool) = self.current() {
            lock(&pool.modules).remove(digest);
        }
    }

    pub fn increment_epoch(&self) {
        if let Some(pool) = self.current() {
            pool.linker.engine().increment_epoch();
        }
    }

    fn current(&self) -> Option<Arc<Pool>> {
        lock(&self.state).pool.upgrade()
    }
}

impl Pool {
    fn new(shape: Shape) -> Option<Arc<Self>> {
        let linker = engine::pooled(shape).and_then(link);
        let linker =
            linker.inspect_err(|error| tracing::warn!("instances are not pooled, and start more slowly: {error:#}"));
        let [slots, for_daemons] =
            [shape.slots, shape.slots_for_daemons].map(|count| Arc::new(Semaphore::new(count as usize)));
        Some(Arc::new(Self { linker: linker.ok()?, slots, for_daemons, modules: Mutex::default() }))
    }
}
