//! jemalloc, set to give memory back. Dropping instances and bodies is not enough: glibc's malloc keeps the pages.

use std::{
    cell::Cell,
    env,
    ffi::CString,
    io::BufReader,
    os::unix::{ffi::OsStrExt, process::CommandExt},
    process::Command,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, anyhow, ensure};
use tikv_jemalloc_ctl::{epoch, profiling, raw, stats};
use wopf_server::endpoints::{Allocator, HeapUsage};

#[global_allocator]
static ALLOCATOR: tikv_jemallocator::Jemalloc = tikv_jemallocator::Jemalloc;

/// One arena and shallow thread caches, since each holds free memory of its own, and no page of padding on large blocks.
/// The background thread returns pages a second after they are freed, even when the process is idle; only Linux has it.
#[cfg(target_os = "linux")]
const OPTIONS: &[u8] = b"narenas:1,tcache_max:32768,tcache_ncached_max:1025-32768:8,cache_oblivious:false,thp:never,\
    background_thread:true,dirty_decay_ms:1000,muzzy_decay_ms:0\0";
#[cfg(not(target_os = "linux"))]
const OPTIONS: &[u8] = b"narenas:1,tcache_max:1024,dirty_decay_ms:0,muzzy_decay_ms:0\0";

// SAFETY: jemalloc reads this symbol as a pointer to a C string, and nothing else defines it.
#[allow(unsafe_code)]
#[unsafe(export_name = "_rjem_malloc_conf")]
static MALLOC_CONF: &u8 = &OPTIONS[0];

/// For a thread that is about to sleep. jemalloc trims a thread's cache only while the thread allocates, and each block in
/// it holds on to its pages.
pub fn rest() {
    thread_local!(static EMPTIED: Cell<Instant> = Cell::new(Instant::now()));
    if EMPTIED.get().elapsed() > Duration::from_millis(500) {
        EMPTIED.set(Instant::now());
        empty_cache();
    }
}

#[allow(unsafe_code)]
fn empty_cache() {
    // SAFETY: this setting takes a bool. Turning the cache off empties it.
    _ = [false, true].map(|on| unsafe { raw::write(b"thread.tcache.enabled\0", on) });
}

/// jemalloc decides before `main` whether it profiles, so the process replaces itself with one that does.
pub fn ensure_profiling() -> Result<()> {
    const VARIABLE: &str = "_RJEM_MALLOC_CONF";
    // One sample in 64 KiB, since the whole heap is a few megabytes.
    const PROFILING: &str = "prof:true,lg_prof_sample:16";
    if profiling::prof::read().unwrap_or(false) {
        return Ok(());
    }
    ensure!(env::var_os(VARIABLE).is_none_or(|set| set != PROFILING), "this build cannot profile its heap");
    let error = Command::new(env::current_exe()?).args(env::args_os().skip(1)).env(VARIABLE, PROFILING).exec();
    Err(error).context("cannot start again with heap profiling")
}

pub struct Jemalloc;

impl Allocator for Jemalloc {
    fn usage(&self) -> HeapUsage {
        // jemalloc counts a cached block as one in use.
        empty_cache();
        let read = |_| Ok(HeapUsage { allocated: stats::allocated::read()?, resident: stats::resident::read()? });
        epoch::advance().and_then(read).unwrap_or_default()
    }

    #[allow(unsafe_code)]
    fn profile(&self) -> Result<Vec<u8>> {
        ensure!(profiling::prof::read().unwrap_or(false), "start the host with --heap-profile");
        // In a pod, the cache is the only place that can be written.
        let file = tempfile::NamedTempFile::new_in(wopf_object::cache_directory()?)?;
        let path = CString::new(file.path().as_os_str().as_bytes())?;
        // SAFETY: `prof.dump` takes a pointer to a C string, and reads it only during the call.
        unsafe { raw::write(b"prof.dump\0", path.as_ptr()) }
            .map_err(|error| anyhow!("cannot dump the heap: {error}"))?;
        let stacks = pprof_util::parse_jeheap(BufReader::new(file.reopen()?), mappings::MAPPINGS.as_deref())?;
        Ok(stacks.to_pprof(("inuse_space", "bytes"), ("space", "bytes"), None))
    }
}
