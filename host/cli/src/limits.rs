//! The flags for the limits in docs/limits.md.

use std::{num::NonZeroUsize, time::Duration};

use wopf_contract::duration;
use wopf_runtime::Settings;

#[derive(clap::Args)]
#[command(next_help_heading = "Limits")]
pub struct Limits {
    /// For the object bodies that the host holds
    #[arg(long, value_name = "SIZE", value_parser = size, default_value = "32Mi")]
    body_budget: usize,
    /// For one instance
    #[arg(long, value_name = "SIZE", value_parser = size, default_value = "64Mi")]
    instance_memory: usize,
    /// For all live instances of one plugin
    #[arg(long, value_name = "SIZE", value_parser = size, default_value = "768Mi")]
    plugin_memory: usize,
    /// For all live instances
    #[arg(long, value_name = "SIZE", value_parser = size, default_value = "1Gi")]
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

    /// For commands that only ask a plugin to describe itself.
    pub fn defaults() -> Settings {
        #[derive(clap::Parser)]
        struct Alone {
            #[command(flatten)]
            limits: Limits,
        }
        <Alone as clap::Parser>::parse_from(["wopf"]).limits.settings()
    }
}

/// As in Kubernetes: `64Mi`, `1.5Gi`, `500M`, or plain bytes.
pub fn size(text: &str) -> Result<usize, String> {
    const UNITS: [(&str, u64); 9] = [
        ("", 1),
        ("k", 1000),
        ("M", 1_000_000),
        ("G", 1_000_000_000),
        ("T", 1_000_000_000_000),
        ("Ki", 1 << 10),
        ("Mi", 1 << 20),
        ("Gi", 1 << 30),
        ("Ti", 1 << 40),
    ];
    let (number, unit) =
        text.split_at(text.find(|c: char| !c.is_ascii_digit() && !matches!(c, '.' | 'e')).unwrap_or(text.len()));
    match (number.parse::<f64>(), UNITS.iter().find(|(name, _)| *name == unit)) {
        (Ok(number), Some((_, scale))) => Ok((number * *scale as f64) as usize),
        _ => Err("write a size such as 64Mi or 1.5Gi".to_owned()),
    }
}

#[test]
fn sizes_are_spelled_as_in_kubernetes() {
    assert_eq!(["64Mi", "1.5Ki", "2k", "7", "2e3"].map(size), [64 << 20, 1536, 2000, 7, 2000].map(Ok));
    assert!(["", "Mi", "64MB", "-1", "1 Gi"].iter().all(|text| size(text).is_err()));
}
