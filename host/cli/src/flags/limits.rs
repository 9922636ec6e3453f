//! The flags for the limits in docs/limits.md.

use std::{num::NonZeroUsize, time::Duration};

use wopf_contract::duration;
use wopf_runtime::Settings;
use wopf_server::{machine, parse_instance_limit, parse_size};

/// The host itself, one plugin and its compiler need about this much.
const LEAST_MEMORY_LIMIT: usize = 64 * 1024 * 1024;

#[derive(clap::Args)]
#[command(next_help_heading = "Limits")]
pub struct Limits {
    /// For the host and its child processes together [default: the container's limit, if it has one]
    #[arg(long, value_name = "SIZE", value_parser = parse_memory_limit)]
    memory_limit: Option<usize>,
    /// For the object bodies that the host holds [default: a sixteenth of the memory limit, and at most 32Mi]
    #[arg(long, value_name = "SIZE", value_parser = parse_size)]
    body_budget: Option<usize>,
    /// For one instance
    #[arg(long, value_name = "SIZE", value_parser = parse_instance_limit, default_value = "64Mi")]
    instance_memory: usize,
    /// For all calls of one plugin: their instances, arguments and replies [default: --host-memory, or 768Mi without a
    /// memory limit]
    #[arg(long, value_name = "SIZE", value_parser = parse_instance_limit)]
    plugin_memory: Option<usize>,
    /// For all calls [default: three eighths of the memory limit, or 1Gi without one]
    #[arg(long, value_name = "SIZE", value_parser = parse_instance_limit)]
    host_memory: Option<usize>,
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

fn parse_memory_limit(text: &str) -> Result<usize, String> {
    let too_small =
        || format!("the host needs at least {}Mi; a size without a unit is in bytes", LEAST_MEMORY_LIMIT >> 20);
    Some(parse_size(text)?).filter(|limit| *limit >= LEAST_MEMORY_LIMIT).ok_or_else(too_small)
}

impl Limits {
    /// For this machine. It also raises the process's limit on descriptors as far as it may.
    pub fn settings(&self) -> Settings {
        let memory_limit = self.memory_limit.or_else(machine::memory_limit);
        self.over(Settings::within(memory_limit, machine::raise_descriptor_limit()))
    }

    fn over(&self, derived: Settings) -> Settings {
        let plugin_memory = derived.memory_limit.and(self.host_memory).unwrap_or(derived.plugin_memory);
        Settings {
            body_budget: self.body_budget.unwrap_or(derived.body_budget),
            instance_memory: self.instance_memory,
            plugin_memory: self.plugin_memory.unwrap_or(plugin_memory),
            host_memory: self.host_memory.unwrap_or(derived.host_memory),
            plugin_daemons: self.plugin_daemons.get(),
            host_daemons: self.host_daemons.get(),
            cpu: self.cpu_limit,
            wall: self.wall_limit,
            grace: self.grace_period,
            ..derived
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn given(flags: &[&str]) -> Limits {
        #[derive(clap::Parser)]
        struct Alone {
            #[command(flatten)]
            limits: Limits,
        }
        <Alone as clap::Parser>::parse_from([&["wopf"], flags].concat()).limits
    }

    #[test]
    fn the_flags_default_to_the_runtimes_settings() {
        assert_eq!(given(&[]).over(Settings::default()), Settings::default());
    }

    #[test]
    fn budgets_follow_from_the_memory_limit_and_a_flag_wins() {
        let mebibytes = |flags: &[&str]| {
            let settings = given(flags).settings();
            [settings.body_budget, settings.plugin_memory, settings.host_memory].map(|bytes| bytes >> 20)
        };
        assert_eq!(mebibytes(&["--memory-limit=1Gi"]), [32, 384, 384]);
        assert_eq!(mebibytes(&["--memory-limit=256Mi"]), [16, 96, 96]);
        assert_eq!(mebibytes(&["--memory-limit=256Mi", "--host-memory=200Mi", "--body-budget=1Mi"]), [1, 200, 200]);
    }
}
