use std::time::Duration;

use wopf_object::guard_is_off;
use wopf_sandbox::Limits;

/// What an idle watch holds: its task, and the buffers of HTTP and TLS.
const WATCH_BYTES: usize = 48 * 1024;

/// The limits that a deployer can set. docs/limits.md explains them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Settings {
    /// For the host and its child processes together.
    pub memory_limit: Option<usize>,
    /// Bytes of object bodies, for all plugins together.
    pub body_budget: usize,
    pub instance_memory: usize,
    pub plugin_memory: usize,
    pub host_memory: usize,
    /// For the memos and indexes of all plugins.
    pub kept_memory: usize,
    /// Of all plugins together. Each takes a descriptor.
    pub watches: usize,
    /// Those of requests that are under way.
    pub connections: usize,
    /// TCP connections and commands in containers. They can last long, so they are not counted with requests.
    pub sockets: usize,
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
            memory_limit: None,
            body_budget: 32 << 20,
            instance_memory: 64 << 20,
            plugin_memory: 768 << 20,
            host_memory: 1 << 30,
            kept_memory: 1 << 30,
            watches: 20_000,
            connections: 4096,
            sockets: 4096,
            plugin_daemons: 2048,
            host_daemons: 4096,
            cpu: Duration::from_secs(10),
            wall: Duration::from_secs(120),
            grace: Duration::from_secs(5),
        }
    }
}

impl Settings {
    /// The defaults for a process that has this much memory and so many descriptors. What the budgets leave of each is
    /// for the host's own code and tables, for the compiler, and for pages that are written between two samples.
    pub fn within(memory_limit: Option<usize>, descriptors: usize) -> Self {
        let mut settings = Self { memory_limit, ..Self::default() };
        if let Some(eighth) = memory_limit.map(|limit| limit / 8) {
            settings.host_memory = 3 * eighth;
            settings.plugin_memory = settings.host_memory;
            settings.kept_memory = eighth;
            settings.body_budget = settings.body_budget.min(eighth / 2);
            settings.watches = settings.watches.min(eighth / WATCH_BYTES);
        }
        settings.watches = settings.watches.min(descriptors / 8 * 5);
        settings.connections = settings.connections.min(descriptors / 8 * 2);
        settings.sockets = settings.sockets.min(descriptors / 16);
        settings
    }

    /// What a call in which a plugin describes itself may write. It has no account yet, and only two run at once.
    pub(crate) fn describing_memory(&self) -> usize {
        self.memory_limit.map_or(usize::MAX, |limit| limit / 8)
    }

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
