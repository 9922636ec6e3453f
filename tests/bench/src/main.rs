//! `cargo run --release -p wopf-bench -- NAME`. docs/performance.md has each method. It fails if a target is missed.

mod build;
mod chaos;
mod chart;
mod cluster;
mod databases;
mod neighbours;
mod operator;
mod options;
mod overhead;
mod overload;
mod peers;
mod plan;
mod shards;
mod soak;
mod table;
mod tour;
mod webapps;
mod webhooks;

use std::process::{Command, ExitCode};

use wopf_test_kit::{plane, prebuilt_wopf, target_directory, text};

const MIB: f64 = 1048576.0;

fn main() -> ExitCode {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let benchmark: fn(&[String]) -> bool = match arguments.first().map(String::as_str) {
        _ if cfg!(debug_assertions) || arguments.iter().any(|argument| argument == "--help") => return usage(),
        Some("peers") => peers::run,
        Some("webapps") => webapps::run,
        Some("webhooks") => webhooks::run,
        Some("soak") => soak::run,
        Some("cluster") => |_| cluster::run(),
        Some("databases") => |_| databases::run(),
        Some("plan") => |_| plan::run(),
        Some("overhead") => overhead::run,
        Some("shards") => shards::run,
        Some("overload") => |_| overload::run(),
        Some("neighbours") => neighbours::run,
        Some("chaos") => chaos::run,
        Some("tour") => return tour::run(),
        Some("trial") => return peers::trial(&arguments[1..]),
        Some("webapps-trial") => return webapps::trial(&arguments[1..]),
        Some("webhooks-trial") => return webhooks::trial(&arguments[1]),
        _ => return usage(),
    };
    if prebuilt_wopf().is_none() {
        build::host();
        if ["peers", "webapps"].contains(&arguments[0].as_str()) {
            build::link_as_in_the_image();
        }
    }
    ExitCode::from(u8::from(!benchmark(&arguments[1..])))
}

/// This program again, for a trial that needs a control plane of its own.
fn child() -> Command {
    // Not `current_exe`: the builds before a run may have replaced this program's file.
    let mut command = Command::new(target_directory().join("release/wopf-bench"));
    command.stderr(std::process::Stdio::inherit());
    command
}

/// By the API server's own count.
fn requests_served(resource: &str, verbs: &[&str]) -> f64 {
    let metrics = text(&plane().client.send("GET", "/metrics", None).unwrap().1);
    let has = |line: &str, value: &str| line.contains(&format!("\"{value}\""));
    let requests = metrics.lines().filter(|line| line.starts_with("apiserver_request_total") && has(line, resource));
    let chosen = requests.filter(|line| verbs.iter().any(|verb| has(line, verb)));
    chosen.map(|line| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap()).sum()
}

fn check(holds: bool, figure: String) -> bool {
    println!("{} {figure}", if holds { "ok    " } else { "MISSED" });
    holds
}

fn usage() -> ExitCode {
    eprintln!(
        "usage: cargo run --release -p wopf-bench -- NAME
  peers [backlog|growth|parked|daemons|latency|fifty|idle|dispatch|scale]... [--runs N]
        [--operators wopf,wopf-python,kube-rs,kube-rs-one-thread,controller-runtime,Kopf]
  webapps [compare|large]... [--runs N] [--webapps N] [--large N] [--unrelated N] [--rest SECONDS]
        [--operators wopf,kube-rs,kube-rs-tuned,controller-runtime,controller-runtime-tuned]
        [--phases creation,label,status,restart]
  webhooks [--runs N]
  soak [ttl|certs|sync|leak|churn]...
  cluster
  databases
  plan
  overhead [--runs N] [--against EARLIER_WOPF]
  shards [throughput|memory|operators|scale-down|chaos]... [--minutes N]
  overload
  neighbours [1Gi|256Mi [PART OF A MISDEED'S NAME]...]
  chaos [MINUTES]
If WOPF_BINARY names a host, that host is measured, and none is built."
    );
    ExitCode::FAILURE
}
