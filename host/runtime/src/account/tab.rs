//! The memory of one call. All of it is given back when the call ends.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering::Relaxed},
};

use wopf_cluster::ReplyMeter;
use wopf_contract::CallError;
use wopf_decisions::Lane;

use super::{calls::Holder, memory::Memory};

/// What an instance takes before it has written a page: its store, its tables, and the kernel's page tables.
const INSTANCE_BYTES: usize = 48 * 1024;
/// The host holds a reply as it arrives, and once more as it hands it on.
const COPIES_OF_A_REPLY: usize = 2;

/// What a call is charged for.
#[derive(Clone, Copy)]
pub enum Part {
    /// The instance itself, and what it has grown by.
    Instance,
    /// The pages of its initial memory and its stack that it has written, and its handles.
    Occupied,
    /// The object that it was started with.
    Input,
    /// What it has handed to the host in its latest `HostCall`.
    Arguments,
    /// The answer to that.
    Reply,
    /// The parts of that answer that are ready, while others are not.
    Gathered,
    /// The status that is to be written when it ends.
    Report,
    /// The scans of indexes that it has begun.
    Scans,
    /// What has been set aside for it, and no other part has used yet.
    SetAside,
    /// Its recording.
    Recording,
    /// The buffers of its connections.
    Buffers,
}

pub struct Tab {
    memory: Arc<Memory>,
    holder: Holder,
    parts: [AtomicUsize; Part::Buffers as usize + 1],
}

impl Tab {
    /// Waits until there is room for an instance that will probably write `expected` bytes.
    pub async fn open(memory: &Arc<Memory>, lane: Lane, expected: usize) -> Arc<Self> {
        let holder = memory.admit(lane, INSTANCE_BYTES, expected).await;
        let tab = Self { memory: memory.clone(), holder, parts: Default::default() };
        tab.part(Part::Instance).store(INSTANCE_BYTES, Relaxed);
        tab.part(Part::Occupied).store(expected, Relaxed);
        Arc::new(tab)
    }

    pub fn bytes_of(&self, part: Part) -> usize {
        self.part(part).load(Relaxed)
    }

    /// Of the API server's latest reply, also if it broke off.
    pub fn bytes_received(&self) -> usize {
        self.bytes_of(Part::Reply) / COPIES_OF_A_REPLY
    }

    /// For memory that is about to be taken. It waits until that fits, and the error names the limit.
    pub async fn add(&self, part: Part, bytes: usize) -> Result<(), CallError> {
        let drawn = self.draw(bytes);
        self.part(part).fetch_add(drawn, Relaxed);
        if drawn < bytes {
            self.memory.take(self.holder, self.bytes(), bytes - drawn).await?;
            self.part(part).fetch_add(bytes - drawn, Relaxed);
        }
        Ok(())
    }

    /// Waits until the memory that the work will probably need is the call's. The other parts then draw on it.
    pub(super) async fn set_aside(&self, bytes: usize) {
        let bytes = self.memory.set_aside(self.holder, self.bytes(), bytes).await;
        self.part(Part::SetAside).fetch_add(bytes, Relaxed);
    }

    /// For memory that has been taken already, so it is charged in any case. The error says that it did not fit.
    pub fn set(&self, part: Part, bytes: usize) -> Result<(), CallError> {
        let before = self.part(part).swap(bytes, Relaxed);
        if bytes > before {
            let owed = bytes - before - self.draw(bytes - before);
            return if owed == 0 { Ok(()) } else { self.memory.take_anyway(self.holder, self.bytes(), owed) };
        }
        if bytes < before {
            self.memory.give_back(self.holder, before - bytes);
        }
        Ok(())
    }

    /// Gives back what a part has beyond `bytes`.
    pub fn trim(&self, part: Part, bytes: usize) {
        _ = self.set(part, self.bytes_of(part).min(bytes));
    }

    pub fn release(&self, part: Part) {
        _ = self.set(part, 0);
    }

    /// Charges for a connection's buffers, until the result is dropped.
    pub async fn hold(self: &Arc<Self>, bytes: usize) -> Result<Hold, CallError> {
        self.add(Part::Buffers, bytes).await?;
        Ok(Hold { tab: self.clone(), bytes })
    }

    /// Takes up to `bytes` from what is set aside, and returns how much that was.
    fn draw(&self, bytes: usize) -> usize {
        self.part(Part::SetAside).update(Relaxed, Relaxed, |aside| aside.saturating_sub(bytes)).min(bytes)
    }

    fn bytes(&self) -> usize {
        self.parts.iter().map(|part| part.load(Relaxed)).sum()
    }

    fn part(&self, part: Part) -> &AtomicUsize {
        &self.parts[part as usize]
    }
}

impl Drop for Tab {
    fn drop(&mut self) {
        self.memory.leave(self.holder, self.bytes());
    }
}

#[async_trait::async_trait]
impl ReplyMeter for Tab {
    async fn admit(&self, bytes: usize) -> Result<(), CallError> {
        self.add(Part::Reply, COPIES_OF_A_REPLY * bytes).await
    }
}

pub struct Hold {
    tab: Arc<Tab>,
    bytes: usize,
}

impl Drop for Hold {
    fn drop(&mut self) {
        self.tab.part(Part::Buffers).fetch_sub(self.bytes, Relaxed);
        self.tab.memory.give_back(self.tab.holder, self.bytes);
    }
}
