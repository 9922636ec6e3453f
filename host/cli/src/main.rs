//! The `wopf` command.

mod allocator;
mod commands;
mod flags;
mod hosting;
mod logging;
mod reaper;
mod remote;
mod telemetry;

use std::process::ExitCode;

use clap::{CommandFactory, Parser};
use wopf_object::text;

use self::{commands::Command, logging::Detail};

/// More threads than this only add stacks and allocator caches.
const MAX_THREADS: usize = 8;

/// Runs Kubernetes operators as WebAssembly plugins.
#[derive(Parser)]
#[command(name = "wopf", version, after_help = "To start: wopf new hello && cd hello && wopf dev .")]
struct Arguments {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    logging: logging::Options,
}

fn main() -> ExitCode {
    // A host that lost a task to a bug would look healthy and do nothing. A restart finds all it needs in the cluster.
    let report = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        report(panic);
        std::process::abort();
    }));
    let arguments = Arguments::parse();
    arguments.logging.install(match arguments.command {
        Command::Dev(_) => Detail::Runs,
        Command::Plan(_) => Detail::Nothing,
        _ => Detail::Usual,
    });
    let hosts_plugins = matches!(arguments.command, Command::Run(_) | Command::Dev(_) | Command::Serve(_));
    let _telemetry = hosts_plugins.then(telemetry::start);
    match run(arguments.command) {
        Ok(code) => code,
        Err(error) => {
            eprintln!("error: {}", text::one_line(&format!("{error:#}")));
            ExitCode::FAILURE
        }
    }
}

fn run(command: Command) -> anyhow::Result<ExitCode> {
    // One thread serves thousands of events a second, and handing work between threads costs a fifth more CPU.
    let threads = std::thread::available_parallelism().map_or(1, |cores| (cores.get() / 2).clamp(1, MAX_THREADS));
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(threads)
        // They are made on demand. Each plugin may hold a few with name lookups that hang.
        .max_blocking_threads(512)
        .on_thread_park(allocator::rest)
        .enable_all()
        .build()?;
    runtime.spawn(reaper::reap_orphans());
    let result = runtime.block_on(command.run(Arguments::command));
    // A name lookup that hangs must not keep the process.
    runtime.shutdown_background();
    result
}
