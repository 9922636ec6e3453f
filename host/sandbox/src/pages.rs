//! The pages that an instance has written.
//!
//! A module's initial memory is mapped from its file and shared by all its instances, and a stack is only reserved. Both
//! cost nothing until the guest writes to them. wasmtime does not tell when it does, so the kernel is asked now and then.

use std::{
    fs::File,
    ops::Range,
    os::unix::fs::FileExt,
    sync::{
        Arc, LazyLock, OnceLock,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use crate::limits::WASM_STACK;

/// The guest's own frames, and those of the host calls above them.
const STACK: usize = WASM_STACK + 64 * 1024;
/// Where the kernel cannot be asked, all initial memory counts but this much, which is mostly an untouched stack.
const TAKEN_AS_CLEAN: usize = 2 * 1024 * 1024;
/// The least time from one sample to the next. Most short calls end sooner.
const SHORTEST_PAUSE: Duration = Duration::from_micros(150);
/// A pause is also this many times as long as the sample before it took.
const PAUSE_PER_SAMPLE: u32 = 16;

static PAGEMAP: LazyLock<Option<File>> = LazyLock::new(|| File::open("/proc/self/pagemap").ok());

/// Where an instance lies in the host's address space. Neither its memory nor its stack ever moves.
#[derive(Clone, Copy)]
pub struct Addresses {
    pub memory: usize,
    pub stack_top: usize,
}

/// What a module's recent instances have written. It rises at once and falls slowly.
#[derive(Default)]
pub struct Typical(AtomicUsize);

impl Typical {
    pub fn get(&self) -> usize {
        self.0.load(Relaxed)
    }

    fn note(&self, bytes: usize) {
        self.0.store(bytes.max(self.get() / 8 * 7), Relaxed);
    }
}

/// Samples one instance.
pub struct Pages {
    /// Known from the moment at which the guest's export is called.
    pub addresses: Arc<OnceLock<Addresses>>,
    /// The initial size of each of its memories. What they grow by is charged in full, and is not sampled.
    initial: Vec<usize>,
    typical: Arc<Typical>,
    next_sample: Instant,
}

impl Pages {
    pub fn new(typical: Arc<Typical>) -> Self {
        Self { addresses: Arc::default(), initial: Vec::new(), typical, next_sample: Instant::now() + SHORTEST_PAUSE }
    }

    pub fn add_memory(&mut self, initial: usize) {
        self.initial.push(initial);
    }

    /// The bytes that it has written, unless the last sample is recent or its export has not been called yet.
    pub fn sample_if_due(&mut self) -> Option<usize> {
        (self.addresses.get().is_some() && Instant::now() >= self.next_sample).then(|| self.sample())
    }

    /// A guest writes nothing while it waits for the host, so that time does not bring the next sample nearer.
    pub fn skip(&mut self, waited: Duration) {
        self.next_sample += waited;
    }

    pub fn sample(&mut self) -> usize {
        let began = Instant::now();
        let bytes = match (self.addresses.get(), &self.initial[..]) {
            (Some(Addresses { memory, stack_top }), [initial]) => {
                let of_memory = written(*memory..memory + initial).unwrap_or(initial.saturating_sub(TAKEN_AS_CLEAN));
                of_memory + written(stack_top - STACK..*stack_top).unwrap_or_default()
            }
            // Its memory cannot be found, so the worst is assumed.
            (_, all) => all.iter().sum::<usize>() + STACK,
        };
        if self.addresses.get().is_some() {
            self.typical.note(bytes);
        }
        self.next_sample = began + SHORTEST_PAUSE.max(began.elapsed() * PAUSE_PER_SAMPLE);
        bytes
    }
}

/// The bytes of the pages in a range that this process has for itself. The kernel's pagemap.rst explains the bits.
fn written(range: Range<usize>) -> Option<usize> {
    const PRESENT: u64 = 1 << 63;
    const SWAPPED: u64 = 1 << 62;
    const OF_FILE: u64 = 1 << 61;
    const EXCLUSIVE: u64 = 1 << 56;
    const ENTRY: usize = size_of::<u64>();

    let page = rustix::param::page_size();
    let mut entries = vec![0; range.len() / page * ENTRY];
    PAGEMAP.as_ref()?.read_exact_at(&mut entries, (range.start / page * ENTRY) as u64).ok()?;
    let is_written =
        |entry: u64| entry & SWAPPED != 0 || entry & (PRESENT | OF_FILE | EXCLUSIVE) == PRESENT | EXCLUSIVE;
    Some(entries.as_chunks().0.iter().filter(|entry| is_written(u64::from_ne_bytes(**entry))).count() * page)
}
