//! The flags for the limits in docs/limits.md.

use std::{num::NonZeroUsize, time::Duration};

use wopf_contract::duration;
use wopf_runtime::Settings;
use wopf_server::parse_size;

#[derive(clap::Args)]
#[command(next_help_heading = "Limits")]
pub struct Limits {
    /// For the object bodies that the host holds
    #[arg(long, value_name = "SIZE", value_parser = parse_size, default_value = "32Mi")]
    body_budget: usize,
    /// For one instance
    #[arg(long, value_name = "SIZE", value_parser = parse_size, default_value = "64Mi")]
    instance_memory: usize,
    /// For all live instances of one plugin
    #[arg(long, value_name = "SIZE", value_parser = parse_size, default_value = "768Mi")]
    plugin_memory: usize,
    /// For all live instances
    #[arg(long, value_name = "SIZE", value_parser = parse_size, default_value = "1Gi")]
    host_memory: usize,
    /// Live daemons of one plugin
    #[arg(long, value_name = "COUNT", default_value = "2048")]
    plugin_daemons: NonZeroUsize,
    /// Live daemons in all. Each takes 7 mappings, and Linux allows a process 65,530 by default
    #[arg(long, value_name = "COUNT", default_value = "4096")]
    host_daemons: NonZeroUsize,
    /// CPU time for one call; for a daemon, between waits
    #[arg(long, value_name = "DURATION", value_parser = duration::parse, default_value = "10s")]
    cpu_limit: Duration,
    /// Wall time for one call, daemons apart
    #[arg(long, value_name = "DURATION", value_parser = duration::parse, default_value = "2m")]
    wall_limit: Duration,
    /// How long a guest that is asked to stop may go on
    #[arg(long, value_name = "DURATION", value_parser = duration::parse, default_value = "5s")]
    grace_period: Duration,
}

impl Limits {
    pub fn settings(&self) -> Settings {
        Settings {
            body_budget: self.body_budget,
            instance_memory: self.instance_memory,
            plugin_memory: self.plugin_memory,
            host_memory: self.host_memory,
            plugin_daemons: self.plugin_daemons.get(),
            host_daemons: self.host_daemons.get(),
            cpu: self.cpu_limit,
            wall: self.wall_limit,
            grace: self.grace_period,
        }
    }
}

#[test]
fn the_flags_default_to_the_runtimes_settings() {
    #[derive(clap::Parser)]
    struct Alone {
        #[command(flatten)]
        limits: Limits,
    }
    assert_eq!(<Alone as clap::Parser>::parse_from(["wopf"]).limits.settings(), Settings::default());
}
