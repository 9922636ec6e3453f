use std::time::Duration;

/// The limits that a deployer can set. docs/limits.md explains them.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(test, derive(Default))]
pub struct Settings {
    pub body_budget: usize,
    pub instance_memory: usize,
    pub plugin_memory: usize,
    pub host_memory: usize,
    pub plugin_daemons: usize,
    pub host_daemons: usize,
    pub cpu: Duration,
    pub wall: Duration,
    pub grace: Duration,
}
