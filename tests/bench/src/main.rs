//! `cargo run --release -p wopf-bench -- NAME`. docs/performance.md has each method. It fails if a target is missed.

mod chart;
mod cluster;
mod finished;
mod soak;

use std::process::{Command, ExitCode};

const MIB: f64 = 1048576.0;

fn main() -> ExitCode {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let benchmark: fn(&[String]) -> bool = match arguments.first().map(String::as_str) {
        _ if cfg!(debug_assertions) => return usage(),
        Some("finished") => |_| finished::run(),
        Some("cluster") => |_| cluster::run(),
        Some("soak") => soak::run,
        _ => return usage(),
    };
    let built =
        Command::new(env!("CARGO")).args(["build", "--release"]).current_dir(wopf_test_kit::repository()).status();
    ExitCode::from(u8::from(!(built.unwrap().success() && benchmark(&arguments[1..]))))
}

fn check(holds: bool, figure: String) -> bool {
    println!("{} {figure}", if holds { "ok    " } else { "MISSED" });
    holds
}

fn usage() -> ExitCode {
    eprintln!("usage: cargo run --release -p wopf-bench -- finished | cluster | soak [ttl|certs|sync|leak|churn]...");
    ExitCode::FAILURE
}
