use std::time::Duration;

use wopf_object::guard_is_off;
use wopf_sandbox::Limits;

/// The limits that a deployer can set. docs/limits.md explains them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Settings {
    /// Bytes of object bodies, for all plugins together.
    pub body_budget: usize,
    pub instance_memory: usize,
    pub plugin_memory: usize,
    pub host_memory: usize,
    pub plugin_daemons: usize,
    pub host_daemons: usize,
    /// For one call; for a daemon, between waits.
    pub cpu: Duration,
    /// For one call, daemons apart.
    pub wall: Duration,
    /// How long a guest that is asked to stop may go on.
    pub grace: Duration,
}

/// The defaults of the command line's flags. A test there compares the two.
impl Default for Settings {
    fn default() -> Self {
        Self {
            body_budget: 32 << 20,
            instance_memory: 64 << 20,
            plugin_memory: 768 << 20,
            host_memory: 1 << 30,
            plugin_daemons: 2048,
            host_daemons: 4096,
            cpu: Duration::from_secs(10),
            wall: Duration::from_secs(120),
            grace: Duration::from_secs(5),
        }
    }
}

impl Settings {
    /// For one call that is no daemon. `timeout` is the handler's own, and can only shorten the wall time.
    pub(crate) fn call_limits(&self, timeout: Option<Duration>) -> Limits {
        let wall = timeout.map_or(self.wall, |timeout| timeout.min(self.wall));
        Limits {
            memory: self.instance_memory,
            cpu: if guard_is_off("36a") { Duration::MAX } else { self.cpu },
            wall: Some(wall).filter(|_| !guard_is_off("36b")),
            long_lived: false,
        }
    }

    pub(crate) fn daemon_limits(&self, timeout: Option<Duration>) -> Limits {
        Limits { wall: timeout, long_lived: true, ..self.call_limits(None) }
    }
}
