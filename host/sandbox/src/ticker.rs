//! Advances the epoch while a guest runs, and parks its thread while none does.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst},
    },
    thread::{self, Thread},
    time::Duration,
};

/// How long a guest keeps a thread from other tasks.
const TICK: Duration = Duration::from_millis(5);

pub struct Ticker {
    state: Arc<State>,
    thread: Thread,
}

#[derive(Default)]
struct State {
    running: AtomicUsize,
    /// A guest ran since the last tick. Under load the thread then stays awake, and need not be woken for each call.
    recent: AtomicBool,
    closed: AtomicBool,
}

impl Ticker {
    pub fn start(tick: impl Fn() + Send + 'static) -> std::io::Result<Self> {
        let state = Arc::new(State::default());
        let shared = state.clone();
        let thread = thread::Builder::new().name("epoch".to_owned()).spawn(move || {
            while !shared.closed.load(SeqCst) {
                if shared.recent.swap(false, SeqCst) || shared.running.load(SeqCst) > 0 {
                    thread::sleep(TICK);
                    tick();
                } else {
                    thread::park();
                }
            }
        })?;
        Ok(Self { state, thread: thread.thread().clone() })
    }

    pub fn while_running<T>(&self, guest: impl FnOnce() -> T) -> T {
        self.state.running.fetch_add(1, SeqCst);
        if !self.state.recent.swap(true, SeqCst) {
            self.thread.unpark();
        }
        let result = guest();
        self.state.running.fetch_sub(1, SeqCst);
        result
    }
}

impl Drop for Ticker {
    fn drop(&mut self) {
        self.state.closed.store(true, SeqCst);
        self.thread.unpark();
    }
}
