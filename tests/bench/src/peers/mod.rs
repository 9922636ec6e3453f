//! wopf, kube-rs, controller-runtime and Kopf, on the same Workflows. It prints the table of docs/performance.md.

mod operators;
mod trials;

use std::process::{Command, ExitCode};

use wopf_test_kit::*;

use self::operators::{ALL, CONTROLLER_RUNTIME, KOPF, KUBE_RS, ONE_THREAD, PYTHON, WOPF};
use crate::{
    MIB, build,
    options::Options,
    table::{Runs, Table, Target::*},
};

const ROUNDS: usize = 3;

type Part = fn(&mut Table, &Options);

pub fn run(arguments: &[String]) -> bool {
    let parts: [(&str, Part); 9] = [
        ("backlog", backlog),
        ("growth", growth),
        ("parked", parked),
        ("daemons", daemons),
        ("latency", latency),
        ("fifty", fifty),
        ("idle", idle),
        ("dispatch", dispatch),
        ("scale", scale),
    ];
    let options = Options::parse(arguments, &parts.map(|(name, _)| name), &["runs", "operators"]);
    let operators = options.list("operators", &ALL);
    build::kube_rs_peers();
    if operators.contains(&CONTROLLER_RUNTIME) {
        build::controller_runtime_peer();
    }
    let mut table = Table::new(&operators);
    for (_, part) in parts.iter().filter(|(name, _)| options.has_part(name)) {
        part(&mut table, &options);
    }
    !table.missed
}

/// The child's side of [`in_child`].
pub fn trial(arguments: &[String]) -> ExitCode {
    let number = |position: usize| arguments[position].parse::<usize>().unwrap();
    let figures = match arguments[0].as_str() {
        "backlog" => trials::backlog(&arguments[1], number(2), number(3)),
        "sleeping" => trials::sleeping(&arguments[1], number(2), number(3) as u64),
        "latency" => trials::latency(&arguments[1]),
        "fifty" => trials::fifty(&arguments[1]),
        _ => trials::idle(&arguments[1..]),
    };
    println!("{figures}");
    ExitCode::SUCCESS
}

fn in_child(trial: &str) -> Value {
    printed(crate::child().arg("trial").args(trial.split(' '))).parse().unwrap()
}

/// Those of the operators that the command line chose take turns, so that a change in the machine's speed meets them all.
fn in_turns(options: &Options, operators: &[&'static str], rounds: usize, trial: &str) -> Runs {
    let chosen = options.list("operators", &ALL);
    let mut runs = Runs::new();
    for _ in 0..options.number("runs", rounds) {
        for who in operators.iter().filter(|who| chosen.contains(who)) {
            let figures = in_child(&trial.replace("WHO", who));
            eprintln!("{who}: {figures}");
            runs.entry(who).or_default().push(figures);
        }
    }
    runs
}

fn runs_of(figures: &Value) -> Runs {
    ALL.into_iter().filter_map(|who| Some((who, figures[who].as_array()?.clone()))).collect()
}

fn of_wopf(runs: Vec<Value>) -> Runs {
    Runs::from([(WOPF, runs)])
}

fn backlog(table: &mut Table, options: &Options) {
    // More rounds, since CPU time varies the most.
    table.work("Backlog of 5,000", in_turns(options, &ALL, 5, "backlog WHO 5000 0"));
    table.row(
        "resident when finished, MiB",
        "resident",
        &[Times(0.4, &[KUBE_RS]), AtMost(36.0), Of(PYTHON, &Times(0.15, &[KOPF]))],
    );
    table.row("heap when finished, MiB", "heap", &[]);
    table.row("peak resident, MiB", "peak", &[Times(0.8, &[KUBE_RS]), Of(PYTHON, &Times(0.6, &[KOPF]))]);
    let targets =
        [Times(1.0, &[KUBE_RS]), Times(1.1, &[ONE_THREAD]), Times(0.1, &[KOPF]), Of(PYTHON, &Times(0.5, &[KOPF]))];
    table.row("CPU per Workflow, ms", "cpu", &targets);
    table.row("wall time, s", "wall", &[Times(1.1, &[KUBE_RS])]);
    table.row("writes per Workflow", "writes", &[AtMost(1.0)]);
}

fn growth(table: &mut Table, options: &Options) {
    let small = in_child("backlog wopf 2000 0");
    let large = in_child(&format!("backlog wopf 20000 {}", options.number("runs", 5)));
    let further = |key: &str| (large[key].as_f64().unwrap() - small[key].as_f64().unwrap()) * MIB / 18_000.0;
    table.work("From 2,000 to 20,000", of_wopf(vec![json!({"heap": further("heap"), "peak": further("peak")})]));
    table.row("heap per further Workflow, B", "heap", &[AtMost(256.0)]);
    table.row("peak per further Workflow, B", "peak", &[AtMost(256.0)]);
    table.work("Restart on 20,000", runs_of(&large));
    table.row("time to ready, s", "ready", &[Times(1.0, &[KUBE_RS])]);
    table.row("writes", "writes", &[AtMost(0.0)]);
}

fn parked(table: &mut Table, options: &Options) {
    table.work("20,000 parked", in_turns(options, &[WOPF, PYTHON], 1, "sleeping WHO 20000 3600"));
    table.row("heap each, B", "each", &[AtMost(512.0), Of(PYTHON, &AtMost(512.0))]);
}

fn daemons(table: &mut Table, options: &Options) {
    table.work("2,000 live daemons", in_turns(options, &[WOPF], ROUNDS, "sleeping WHO 2000 30"));
    table.row("heap each, B", "each", &[AtMost(100_000.0)]);
    table.row("heap above idle afterwards, MiB", "left", &[AtMost(2.0)]);
    // With the default limits, a plugin's daemons may take 576 MiB.
    table.work("100 live daemons", in_turns(options, &[PYTHON], ROUNDS, "sleeping WHO 100 30"));
    table.row("heap each, B", "each", &[Of(PYTHON, &AtMost(4.0 * MIB))]);
}

fn latency(table: &mut Table, options: &Options) {
    let operators = [WOPF, KUBE_RS, CONTROLLER_RUNTIME, KOPF];
    table.work("20 creations a second", in_turns(options, &operators, ROUNDS, "latency WHO"));
    table.row("creation to status, p50, ms", "p50", &[Times(1.15, &[KUBE_RS])]);
    table.row("creation to status, p99, ms", "p99", &[Times(1.15, &[KUBE_RS])]);
}

fn fifty(table: &mut Table, options: &Options) {
    table.work("50 operators", in_turns(options, &[WOPF, KUBE_RS], 1, "fifty WHO"));
    table.row("proportional memory, MiB", "memory", &[Times(0.2, &[KUBE_RS])]);
}

fn idle(table: &mut Table, options: &Options) {
    let copies = options.list("operators", &ALL).repeat(options.number("runs", ROUNDS));
    table.work("One idle operator", runs_of(&in_child(&format!("idle {}", copies.join(" ")))));
    table.row("resident, MiB", "resident", &[]);
    table.row("heap, MiB", "heap", &[]);
    table.row("CPU, % of a core", "cpu", &[AtMost(0.1)]);
    table.row("epoch ticks", "ticks", &[AtMost(0.0)]);
}

fn micro(arguments: &[&std::ffi::OsStr]) -> Vec<Value> {
    let mut command = Command::new(target_directory().join("release/wopf-micro"));
    printed(command.args(arguments).env("WOPF_CACHE_DIR", cache())).lines().map(|line| line.parse().unwrap()).collect()
}

fn dispatch(table: &mut Table, _: &Options) {
    let input = random_text(1800);
    let names = json!({"spec": {"secretName": "tls", "dnsNames": ["example.com"]}, "padding": input});
    for (name, file, handler, content, targets) in [
        ("workflow", plugin("workflow"), "run", json!({"spec": {"input": input}}), &[AtMost(60.0)][..]),
        ("certs, issuing", plugin("certs"), "rotate", names, &[]),
        ("workflow in Python", plugin("python-workflow"), "run", json!({"spec": {"input": input}}), &[]),
    ] {
        table
            .work("Dispatch of 2 KB", of_wopf(micro(&[file.as_ref(), handler.as_ref(), content.to_string().as_ref()])));
        table.row(&format!("{name}, µs"), "time", targets);
    }
}

fn scale(table: &mut Table, options: &Options) {
    for (name, count) in [("10,000", "10000"), ("100,000", "100000"), ("1,000,000", "1000000")] {
        let runs = (0..options.number("runs", ROUNDS)).flat_map(|_| micro(&[count.as_ref()]));
        table.work(&format!("Synthetic: {name} timers"), of_wopf(runs.collect()));
        table.row("time per event, µs", "time", &[]);
        table.row("heap per object, B", "heap", &[]);
    }
}
