//! The usual operator, with settings, three children and a condition, in wopf, kube-rs and controller-runtime.

mod operators;
mod requests;
mod trial;
mod verify;
mod world;

use std::{os::unix::fs::symlink, process::ExitCode};

use wopf_control_plane::Search;
use wopf_test_kit::*;

use self::{
    operators::{ALL, CONTROLLER_RUNTIME, KUBE_RS, PEERS, WOPF},
    trial::{Phase, Plan},
};
use crate::{
    build,
    options::Options,
    table::{Runs, Table, Target::*},
};

/// How far above the floor of no reads a phase may be, for each WebApp.
const READS_ALLOWED: f64 = 0.05;
/// The default of `--body-budget`.
const BODY_BUDGET_MIB: f64 = 32.0;

fn options(arguments: &[String]) -> Options {
    let flags = ["runs", "operators", "phases", "webapps", "large", "unrelated", "rest"];
    Options::parse(arguments, &["compare", "large"], &flags)
}

fn plan(options: &Options, part: &str) -> Plan {
    let chosen = options.list("phases", &Phase::ALL.map(Phase::name));
    let is_run = |phase: &Phase| *phase == Phase::Creation || chosen.contains(&phase.name());
    let is_large = part == "large";
    Plan {
        webapps: if is_large { options.number("large", 20_000) } else { options.number("webapps", 2_000) },
        unrelated: options.number("unrelated", 5_000),
        rest: std::time::Duration::from_secs(options.number("rest", 15) as u64),
        phases: Phase::ALL.into_iter().filter(is_run).collect(),
        samples_bodies: is_large,
    }
}

pub fn run(arguments: &[String]) -> bool {
    let options = options(arguments);
    let mut holds = true;
    if options.has_part("compare") {
        holds &= compare(&options, arguments);
    }
    if options.has_part("large") {
        holds &= large(&options, arguments);
    }
    holds
}

/// The child's side of [`in_turns`]. Its arguments are a part, an operator, and the parent's arguments.
pub fn trial(arguments: &[String]) -> ExitCode {
    println!("{}", trial::run(&arguments[1], &plan(&options(&arguments[2..]), &arguments[0])));
    ExitCode::SUCCESS
}

/// Each trial is a process with a fresh control plane.
fn in_turns(part: &str, operators: &[&'static str], rounds: usize, arguments: &[String]) -> Runs {
    // A control plane that finds only these has no kube-controller-manager, which would write the Deployments' status.
    let assets = scratch();
    let programs = Search::from_environment().unwrap().find().unwrap();
    symlink(programs.etcd, assets.path().join("etcd")).unwrap();
    symlink(programs.api_server, assets.path().join("kube-apiserver")).unwrap();

    let mut runs = Runs::new();
    for who in operators.repeat(rounds) {
        let mut child = crate::child();
        child.args(["webapps-trial", part, who]).args(arguments).env("KUBEBUILDER_ASSETS", assets.path());
        runs.entry(who).or_default().push(printed(&mut child).parse().unwrap());
    }
    runs
}

fn compare(options: &Options, arguments: &[String]) -> bool {
    let operators = options.list("operators", &ALL);
    if operators.iter().any(|who| KUBE_RS.contains(who)) {
        build::kube_rs_peers();
    }
    if operators.iter().any(|who| CONTROLLER_RUNTIME.contains(who)) {
        build::controller_runtime_peer();
    }
    let runs = in_turns("compare", &operators, options.number("runs", 1), arguments);
    let plan = plan(options, "compare");
    let mut table = Table::new(&operators);
    for phase in &plan.phases {
        table.work(phase.title(), runs.clone());
        let key = |figure| format!("{} {figure}", phase.name());
        table.row("reads per WebApp", &key("reads"), &[AtMost(READS_ALLOWED)]);
        table.row("writes per WebApp", &key("writes"), &[AtMost(phase.least_writes())]);
        table.row("LISTs", &key("lists"), &[]);
        table.row("CPU, s", &key("cpu"), &[]);
    }
    table.work(&format!("All phases, {} WebApps", plan.webapps), runs);
    table.row("CPU of the first start, s", "start cpu", &[]);
    table.row("CPU with both starts, s", "cpu", &[Times(0.5, &CONTROLLER_RUNTIME), Times(1.0, &KUBE_RS)]);
    table.row("resident at rest, MiB", "resident", &[Times(0.5, &PEERS)]);
    table.row("heap at rest, MiB", "heap", &[]);
    table.row("peak resident, MiB", "peak", &[]);
    !table.missed
}

/// More WebApps than the body budget holds, so reads have no target.
fn large(options: &Options, arguments: &[String]) -> bool {
    let runs = in_turns("large", &[WOPF], options.number("runs", 1), arguments);
    let plan = plan(options, "large");
    let mut table = Table::new(&[WOPF]);
    for phase in &plan.phases {
        table.work(phase.title(), runs.clone());
        let key = |figure| format!("{} {figure}", phase.name());
        table.row("reads per WebApp", &key("reads"), &[]);
        table.row("writes per WebApp", &key("writes"), &[]);
        table.row("LISTs", &key("lists"), &[]);
        table.row("CPU, s", &key("cpu"), &[]);
    }
    table.work(&format!("All phases, {} WebApps", plan.webapps), runs);
    table.row("most wopf_body_bytes, MiB", "bodies", &[AtMost(BODY_BUDGET_MIB)]);
    table.row("resident at rest, MiB", "resident", &[]);
    table.row("heap at rest, MiB", "heap", &[]);
    table.row("peak resident, MiB", "peak", &[]);
    !table.missed
}
