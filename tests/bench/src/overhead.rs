//! What recording and traces add to the CPU of a backlog.
//!
//! The machine's speed varies by more than they do. So the hosts run at the same time, each on a namespace of its own.

use std::{path::PathBuf, thread, time::Duration};

use wopf_control_plane::Guarded;
use wopf_test_kit::*;

use crate::{check, operator::Operator, options::Options};

const WORKFLOWS: usize = 5000;
const PATIENCE: Duration = Duration::from_secs(600);
/// The exporter sends what it has every 5 s.
const LAST_EXPORT: Duration = Duration::from_secs(6);

#[derive(Clone, Copy, PartialEq)]
enum Variant {
    Off,
    Recording,
    Traces,
    Earlier,
}

pub fn run(arguments: &[String]) -> bool {
    let options = Options::parse(arguments, &[], &["runs", "against"]);
    let earlier = options.text("against").map(PathBuf::from);
    let mut variants = vec![Variant::Off, Variant::Recording, Variant::Traces];
    variants.extend(earlier.as_ref().map(|_| Variant::Earlier));
    // The order of the starts might favour one of them, so it turns.
    let in_turn = |turn: usize| {
        let (mut order, turn) = (variants.clone(), turn % variants.len());
        order.rotate_left(turn);
        let mut cpu = round(&order, earlier.as_ref());
        cpu.rotate_right(turn);
        eprintln!("{cpu:.3?} ms");
        cpu
    };
    let rounds: Vec<_> = (0..options.number("runs", 4)).map(in_turn).collect();
    let compare = |what: &str, [one, other]: [Variant; 2], most: f64| {
        let mut ratios: Vec<_> = rounds.iter().map(|cpu| cpu[one as usize] / cpu[other as usize]).collect();
        ratios.sort_by(f64::total_cmp);
        let (median, least, largest) = (ratios[ratios.len() / 2], ratios[0], ratios[ratios.len() - 1]);
        check(median <= most, format!("{what}: {median:.3} ({least:.3}–{largest:.3}) times the CPU"))
    };
    compare("with --record", [Variant::Recording, Variant::Off], f64::INFINITY)
        & compare("with traces", [Variant::Traces, Variant::Off], 1.15)
        & (earlier.is_none()
            || compare("with neither, against the earlier host", [Variant::Off, Variant::Earlier], 1.02))
}

/// The milliseconds of CPU for each Workflow, for each variant.
fn round(variants: &[Variant], earlier: Option<&PathBuf>) -> Vec<f64> {
    let (collector, recordings, file) = (Server::web(), scratch(), plugin("workflow"));
    let scenes: Vec<_> = variants.iter().map(|_| Scene::for_plugin("workflow")).collect();
    in_parallel(WORKFLOWS * scenes.len(), |n| {
        let workflow = json!({"spec": {"input": random_text(4096), "steps": []}});
        scenes[n % scenes.len()].create(WORKFLOW, &format!("w{n}"), workflow);
    });
    let start = |(variant, scene): (&Variant, &Scene)| {
        let binary = earlier.filter(|_| *variant == Variant::Earlier).map_or_else(wopf_binary, PathBuf::clone);
        let mut command = Guarded::command(binary);
        command.args(["run", "--listen=127.0.0.1:0", "--log-level=warn", "-n", &scene.namespace]).arg(&file);
        command.env("WOPF_CACHE_DIR", cache());
        match variant {
            Variant::Recording => _ = command.arg("--record").arg(recordings.path()),
            Variant::Traces => _ = command.env("OTEL_EXPORTER_OTLP_ENDPOINT", collector.url("")),
            Variant::Off | Variant::Earlier => {}
        }
        Operator::spawn(command)
    };
    if let Some(earlier) = earlier {
        printed(std::process::Command::new(earlier).arg("inspect").arg(&file).env("WOPF_CACHE_DIR", cache()));
    }
    let hosts: Vec<_> = variants.iter().zip(&scenes).map(start).collect();
    let seconds = || hosts.iter().map(|host| host.threads().0).collect::<Vec<_>>();
    eventually_within(PATIENCE, "the hosts to rest", || {
        let before: f64 = seconds().iter().sum();
        thread::sleep(LAST_EXPORT);
        (seconds().iter().sum::<f64>() - before < 0.05).then_some(())
    });
    let cpu: Vec<_> = seconds().iter().map(|seconds| seconds * 1000.0 / WORKFLOWS as f64).collect();
    drop(hosts);
    for scene in &scenes {
        assert!(scene.list(WORKFLOW).iter().all(|workflow| workflow["status"]["phase"] == "Succeeded"));
    }
    let exported: usize = collector.requests("POST").iter().map(|request| request.body.len()).sum();
    assert!(exported > WORKFLOWS * 100, "the collector got only {exported} bytes");
    cpu
}
