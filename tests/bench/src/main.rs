//! `cargo run --release -p wopf-bench -- NAME`. docs/performance.md has each method. It fails if a target is missed.

mod chaos;
mod chart;
mod cluster;
mod neighbours;
mod overload;
mod peers;
mod soak;
mod tour;

use std::process::{Command, ExitCode};

const MIB: f64 = 1048576.0;

fn main() -> ExitCode {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let benchmark: fn(&[String]) -> bool = match arguments.first().map(String::as_str) {
        _ if cfg!(debug_assertions) => return usage(),
        Some("peers") => peers::run,
        Some("soak") => soak::run,
        Some("cluster") => |_| cluster::run(),
        Some("overload") => |_| overload::run(),
        Some("neighbours") => neighbours::run,
        Some("chaos") => chaos::run,
        Some("tour") => return tour::run(),
        Some("trial") => return peers::trial(&arguments[1..]),
        _ => return usage(),
    };
    build(&["--release", "--features", "bench"]);
    if arguments[0] == "peers" {
        link_as_in_the_image();
    }
    ExitCode::from(u8::from(!benchmark(&arguments[1..])))
}

fn build(arguments: &[&str]) {
    let mut cargo = Command::new(env!("CARGO"));
    assert!(cargo.arg("build").args(arguments).current_dir(wopf_test_kit::repository()).status().unwrap().success());
}

fn link_as_in_the_image() {
    for script in ["tests/layout.py", "deploy/build-host"] {
        assert!(Command::new(wopf_test_kit::repository().join(script)).status().unwrap().success(), "{script} failed");
    }
}

fn check(holds: bool, figure: String) -> bool {
    println!("{} {figure}", if holds { "ok    " } else { "MISSED" });
    holds
}

fn usage() -> ExitCode {
    eprintln!(
        "usage: cargo run --release -p wopf-bench -- NAME
  peers [backlog|growth|parked|daemons|latency|fifty|idle|dispatch|scale]...
  soak [ttl|certs|sync|leak|churn]...
  cluster
  overload
  neighbours [1Gi|256Mi [PART OF A MISDEED'S NAME]...]
  chaos [MINUTES]"
    );
    ExitCode::FAILURE
}
