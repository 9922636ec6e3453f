//! wopf, a native kube-rs Controller and Kopf, on the same work. It prints the table of docs/performance.md.

mod operator;
mod table;
mod trials;

use std::{
    fs,
    process::{Command, ExitCode, Stdio},
};

use wopf_test_kit::*;

pub use self::table::number;
use self::table::{Runs, Table, Target::*};
use crate::{MIB, chart};

const ALL: [&str; 3] = ["wopf", "kube-rs", "Kopf"];
const ROUNDS: usize = 3;

type Part = fn(&mut Table);

pub fn run(chosen: &[String]) -> bool {
    crate::build(&["--release", "--package", "kube-rs-peer"]);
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
    let mut table = Table::new();
    for (_, part) in parts.iter().filter(|(name, _)| chosen.is_empty() || chosen.iter().any(|chosen| chosen == name)) {
        part(&mut table);
    }
    if chosen.is_empty() {
        fs::write(repository().join("docs/peers.svg"), chart::bars(&ALL, &table.bars)).unwrap();
    }
    !table.missed
}

/// The child's side of [`in_child`].
pub fn trial(arguments: &[String]) -> ExitCode {
    let number = |position: usize| arguments[position].parse::<usize>().unwrap();
    let figures = match arguments[0].as_str() {
        "backlog" => trials::backlog(&arguments[1], number(2), number(3)),
        "sleeping" => trials::sleeping(number(1), number(2) as u64),
        "latency" => trials::latency(&arguments[1]),
        "fifty" => trials::fifty(&arguments[1]),
        _ => trials::idle(),
    };
    println!("{figures}");
    ExitCode::SUCCESS
}

fn in_child(trial: &str) -> Value {
    // Not `current_exe`: the builds before a run may have replaced this program's file.
    let mut command = Command::new(target_directory().join("release/wopf-bench"));
    printed(command.arg("trial").args(trial.split(' ')).stderr(Stdio::inherit())).parse().unwrap()
}

/// The operators take turns, so that a change in the machine's speed meets them all.
fn in_turns(operators: &[&str], rounds: usize, trial: &str) -> Vec<Runs> {
    let mut all = vec![Vec::new(); operators.len()];
    for (position, who) in (0..rounds).flat_map(|_| operators.iter().enumerate()) {
        all[position].push(in_child(&trial.replace("WHO", who)));
    }
    all
}

fn runs_of(figures: &Value, operators: &[&str]) -> Vec<Runs> {
    operators.iter().map(|who| figures[who].as_array().unwrap().clone()).collect()
}

fn backlog(table: &mut Table) {
    // More rounds, since CPU time varies the most.
    let runs = in_turns(&["wopf", "kube-rs", "one-thread", "Kopf"], 5, "backlog WHO 5000 0");
    table.work("Backlog of 5,000", [0, 1, 3].map(|who| runs[who].clone()).into());
    table.row("resident when finished, MiB", "resident", &[Times(0.4, 1), AtMost(36.0)]).chart();
    table.row("heap when finished, MiB", "heap", &[]);
    table.row("peak resident, MiB", "peak", &[Times(0.8, 1)]).chart();
    table.row("CPU per Workflow, ms", "cpu", &[Times(1.0, 1), Times(0.1, 2)]).chart();
    table.row("wall time, s", "wall", &[Times(1.1, 1)]).chart();
    table.row("writes per Workflow", "writes", &[AtMost(1.0)]);
    table.work("The same, kube-rs on one thread", [0, 2].map(|who| runs[who].clone()).into());
    table.row("CPU per Workflow, ms", "cpu", &[]);
}

fn growth(table: &mut Table) {
    let (small, large) = (in_child("backlog wopf 2000 0"), in_child("backlog wopf 20000 5"));
    let further = |key: &str| (large[key].as_f64().unwrap() - small[key].as_f64().unwrap()) * MIB / 18_000.0;
    table.work("From 2,000 to 20,000", vec![vec![json!({"heap": further("heap"), "peak": further("peak")})]]);
    table.row("heap per further Workflow, B", "heap", &[AtMost(256.0)]);
    table.row("peak per further Workflow, B", "peak", &[AtMost(256.0)]);
    table.work("Restart on 20,000", runs_of(&large, &ALL[..2]));
    table.row("time to ready, s", "ready", &[Times(1.0, 1)]);
    table.row("writes", "writes", &[AtMost(0.0)]);
}

fn parked(table: &mut Table) {
    table.work("20,000 parked", vec![vec![in_child("sleeping 20000 3600")]]);
    table.row("heap each, B", "each", &[AtMost(512.0)]);
}

fn daemons(table: &mut Table) {
    table.work("2,000 live daemons", in_turns(&ALL[..1], ROUNDS, "sleeping 2000 30"));
    table.row("heap each, B", "each", &[AtMost(100_000.0)]);
    table.row("heap above idle afterwards, MiB", "left", &[AtMost(2.0)]);
}

fn latency(table: &mut Table) {
    table.work("20 creations a second", in_turns(&ALL, ROUNDS, "latency WHO"));
    table.row("creation to status, p50, ms", "p50", &[Times(1.15, 1)]);
    table.row("creation to status, p99, ms", "p99", &[Times(1.15, 1)]);
}

fn fifty(table: &mut Table) {
    table.work("50 operators", in_turns(&ALL[..2], 1, "fifty WHO"));
    table.row("proportional memory, MiB", "memory", &[Times(0.2, 1)]).chart();
}

fn idle(table: &mut Table) {
    table.work("One idle operator", runs_of(&in_child("idle"), &ALL));
    table.row("resident, MiB", "resident", &[]).chart();
    table.row("heap, MiB", "heap", &[]);
    table.row("CPU, % of a core", "cpu", &[AtMost(0.1)]);
    table.row("epoch ticks", "ticks", &[AtMost(0.0)]);
}

fn micro(arguments: &[&std::ffi::OsStr]) -> Vec<Runs> {
    let mut command = Command::new(target_directory().join("release/wopf-micro"));
    vec![
        printed(command.args(arguments).env("WOPF_CACHE_DIR", cache()))
            .lines()
            .map(|line| line.parse().unwrap())
            .collect(),
    ]
}

fn dispatch(table: &mut Table) {
    let (source, python) = (repository().join("examples/python"), scratch());
    let mut command = Command::new(python_tool(&source, "componentize-py"));
    command.args(["--wit-path", "../../wit", "--world", "plugin", "componentize", "app", "-o"]);
    printed(command.arg(python.path().join("words.wasm")).current_dir(&source).env("PYTHONDONTWRITEBYTECODE", "1"));
    let input = random_text(1800);
    let names = json!({"spec": {"secretName": "tls", "dnsNames": ["example.com"]}, "padding": input});
    for (name, file, handler, content, targets) in [
        ("workflow", plugin("workflow"), "run", json!({"spec": {"input": input}}), &[AtMost(60.0)][..]),
        ("certs, issuing", plugin("certs"), "rotate", names, &[]),
        ("the Python example", python.path().join("words.wasm"), "count", json!({"data": {"text": input}}), &[]),
    ] {
        table.work("Dispatch of 2 KB", micro(&[file.as_ref(), handler.as_ref(), content.to_string().as_ref()]));
        table.row(&format!("{name}, µs"), "time", targets);
    }
}

fn scale(table: &mut Table) {
    for (name, count) in [("10,000", "10000"), ("100,000", "100000"), ("1,000,000", "1000000")] {
        table.work(
            &format!("Synthetic: {name} timers"),
            (0..ROUNDS).fold(vec![vec![]], |mut all, _| {
                all[0].extend(micro(&[count.as_ref()]).concat());
                all
            }),
        );
        table.row("time per event, µs", "time", &[]);
        table.row("heap per object, B", "heap", &[]);
    }
}
