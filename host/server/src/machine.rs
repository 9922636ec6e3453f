//! What the machine, or the container, allows this process.

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use sysinfo::{ProcessRefreshKind, ProcessesToUpdate, System};

/// Linux allows no more by default, whatever the hard limit says.
const MOST_DESCRIPTORS: u64 = 1024 * 1024;

/// The memory limit of the process's control group, if that is less than the machine has.
pub fn memory_limit() -> Option<usize> {
    let (mut system, own) = (System::new().ok()?, sysinfo::get_current_pid().ok()?);
    system.refresh_memory();
    system.refresh_processes_specifics(ProcessesToUpdate::Some(&[own]), false, ProcessRefreshKind::nothing());
    let limit = system.process(own)?.cgroup_limits()?.total_memory;
    (limit < system.total_memory()).then_some(limit.try_into().ok()?)
}

/// Raises the soft limit to the hard one, since each watch takes a descriptor and containers often start with 1,024.
/// Returns the limit that then holds.
pub fn raise_descriptor_limit() -> usize {
    let Rlimit { maximum, .. } = getrlimit(Resource::Nofile);
    let wanted = maximum.unwrap_or(MOST_DESCRIPTORS).min(MOST_DESCRIPTORS);
    _ = setrlimit(Resource::Nofile, Rlimit { current: Some(wanted), maximum });
    getrlimit(Resource::Nofile).current.unwrap_or(MOST_DESCRIPTORS) as usize
}
