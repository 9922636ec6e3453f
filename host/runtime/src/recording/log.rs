//! The recording of a call in progress, under its limit.

use std::sync::{Arc, Mutex};

use wopf_contract::recording::{Recording, Reply};
use wopf_object::lock;

use crate::account::{Part, Tab};

/// An object may have 3 MiB, and a call may read several.
const MAX_BYTES: usize = 16 * 1024 * 1024;
/// What an entry takes beside its texts. So there are at most 65,536.
pub const ENTRY_BYTES: usize = 256;

/// The connections of a call share it with the call.
#[derive(Clone)]
pub struct Log(Arc<Mutex<State>>);

struct State {
    recording: Recording,
    tab: Arc<Tab>,
    bytes: usize,
}

impl Log {
    pub fn new(recording: Recording, tab: Arc<Tab>) -> Self {
        let bytes = recording.config.len() + recording.input.as_deref().map_or(0, str::len);
        _ = tab.set(Part::Recording, bytes);
        Self(Arc::new(Mutex::new(State { recording, tab, bytes })))
    }

    /// Makes a change that adds so many bytes. Once one has not fit the limit or the account, no more are made.
    pub fn add<T>(&self, bytes: usize, change: impl FnOnce(&mut Recording) -> T) -> Option<T> {
        let state = &mut *lock(&self.0);
        let total = state.bytes + bytes;
        if state.recording.is_cut || total > MAX_BYTES || state.tab.set(Part::Recording, total).is_err() {
            state.recording.is_cut = true;
            state.tab.trim(Part::Recording, state.bytes);
            return None;
        }
        state.bytes = total;
        Some(change(&mut state.recording))
    }

    /// The same for the reply of the call at this position.
    pub fn amend(&self, position: usize, bytes: usize, change: impl FnOnce(&mut Reply)) {
        self.add(bytes, |recording| recording.calls.get_mut(position).map(|exchange| change(&mut exchange.reply)));
    }

    pub fn take(&self) -> Recording {
        let mut state = lock(&self.0);
        std::mem::replace(&mut state.recording, Recording { is_cut: true, ..Recording::default() })
    }
}
