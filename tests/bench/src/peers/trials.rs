//! Each trial is a process with a control plane of its own, and gives its figures as JSON.

use std::{
    collections::BTreeMap,
    fs,
    os::unix::fs::PermissionsExt,
    thread,
    time::{Duration, Instant},
};

use wopf_test_kit::*;

use super::operators::{program, start};
use crate::{MIB, operator::Operator, requests_served};

const QUIET: Duration = Duration::from_secs(15);

fn workflow(steps: Value) -> Value {
    json!({"spec": {"input": random_text(4096), "steps": steps}})
}

fn create(scene: &Scene, count: usize, steps: &Value) {
    in_parallel(count, |n| drop(scene.create(WORKFLOW, &format!("w{n}"), workflow(steps.clone()))));
}

fn writes() -> f64 {
    requests_served("workflows", &["PATCH", "PUT", "APPLY"])
}

/// Returns the time of the last write, to the second, once there were so many and no more have come for `quiet`.
fn await_writes(least: usize, quiet: Duration) -> Instant {
    let (mut count, mut last) = (0.0, Instant::now());
    while count < least as f64 || last.elapsed() < quiet {
        assert!(last.elapsed() < 4 * QUIET, "the writes ended at {count}");
        thread::sleep(Duration::from_secs(1));
        let now = writes();
        if std::mem::replace(&mut count, now) != now {
            last = Instant::now();
        }
    }
    last
}

/// Returns once the operator has worked, and lets the control plane calm down.
fn warm(who: &str, scene: &Scene) -> Operator {
    let operator = start(who);
    scene.create(WORKFLOW, "first", workflow(json!([])));
    await_writes(1, QUIET);
    operator
}

pub fn backlog(who: &str, count: usize, restarts: usize) -> Value {
    let scene = Scene::for_plugin("workflow");
    create(&scene, count, &json!([]));
    let operator = start(who);
    let began = now_millis();
    let written = await_writes(count, QUIET) - operator.began;
    let mut figures = json!({
        "cpu": operator.cpu() * 1000.0 / count as f64,
        "resident": operator.mebibytes("VmRSS"),
        "peak": operator.mebibytes("VmHWM"),
        "heap": operator.mebibytes("RssAnon"),
        "writes": writes() / count as f64,
    });
    drop(operator);
    let finished = |workflow: &Value| text(&workflow["status"]["finishedAt"]).parse::<jiff::Timestamp>().unwrap();
    let stamped = scene.list(WORKFLOW).iter().map(finished).max().unwrap().as_millisecond() - began;
    // Kopf writes long after it has stamped the time.
    figures["wall"] = json!(if who == "Kopf" { written.as_secs_f64() } else { stamped as f64 / 1000.0 });
    for who in ["wopf", "kube-rs"].repeat(restarts) {
        let before = writes();
        let mut operator = if who == "wopf" { Operator::host(&[program(who)], "info") } else { start(who) };
        let ready = operator.await_ready().as_secs_f64();
        thread::sleep(Duration::from_secs(1));
        let all = figures.as_object_mut().unwrap().entry(who).or_insert(json!([])).as_array_mut().unwrap();
        all.push(json!({"ready": ready, "writes": writes() - before}));
    }
    figures
}

/// Workflows with one sleep: the heap that each adds while it sleeps, and what is left when those that end have ended.
pub fn sleeping(who: &str, count: usize, seconds: u64) -> Value {
    let scene = Scene::for_plugin("workflow");
    let operator = warm(who, &scene);
    let (idle, began) = (operator.mebibytes("RssAnon"), Instant::now());
    create(&scene, count, &json!([{"name": "wait", "sleep": format!("{seconds}s")}]));
    let ends = seconds <= 30;
    await_writes(count + 1, if ends { QUIET / 3 } else { QUIET });
    let each = (operator.mebibytes("RssAnon") - idle) * MIB / count as f64;
    assert!(began.elapsed().as_secs() < seconds, "some had ended before all had begun");
    if ends {
        await_writes(2 * count + 1, QUIET);
    }
    json!({"each": each, "left": operator.mebibytes("RssAnon") - idle})
}

/// From the start of the POST to the watch event with the status.
pub fn latency(who: &str) -> Value {
    const COUNT: usize = 600;
    let scene = Scene::for_plugin("workflow");
    let _operator = warm(who, &scene);
    let events = plane().client.watch(&scene.path(WORKFLOW)).unwrap();
    let finished = thread::spawn(move || {
        let objects = events.map(|mut event| event["object"].take());
        let done = objects.filter(|object| object["status"]["phase"] == "Succeeded");
        let mut times = BTreeMap::new();
        done.map(|object| (text(&object["metadata"]["name"]), Instant::now())).find(|(name, time)| {
            times.entry(name.clone()).or_insert(*time);
            times.len() > COUNT
        });
        times
    });
    let (first, mut sent) = (Instant::now(), Vec::new());
    for n in 0..COUNT {
        let (name, object) = (format!("w{n}"), workflow(json!([])));
        thread::sleep((first + Duration::from_millis(50 * n as u64)).saturating_duration_since(Instant::now()));
        sent.push((name.clone(), Instant::now()));
        scene.create(WORKFLOW, &name, object);
    }
    let finished = finished.join().unwrap();
    let mut times: Vec<_> = sent.iter().map(|(name, sent)| (finished[name] - *sent).as_secs_f64() * 1000.0).collect();
    times.sort_by(f64::total_cmp);
    json!({"p50": times[COUNT / 2], "p99": times[COUNT * 99 / 100]})
}

/// Each operator is a copy of the one program, with another API group of the same length written into it.
pub fn fifty(who: &str) -> Value {
    const EACH: usize = 20;
    let (scene, directory, original) = (Scene::default(), scratch(), fs::read(program(who)).unwrap());
    let places: Vec<_> = (0..original.len()).filter(|at| original[*at..].starts_with(b"examples.wopf.dev")).collect();
    let copy = |n: usize| {
        let (mut bytes, file) = (original.clone(), directory.path().join(format!("operator{n}")));
        places.iter().for_each(|at| bytes[at + 6..at + 8].copy_from_slice(format!("{n:02}").as_bytes()));
        fs::write(&file, bytes).unwrap();
        fs::set_permissions(&file, fs::Permissions::from_mode(0o755)).unwrap();
        let kind = format!("exampl{n:02}.wopf.dev/v1/Workflow");
        install_crd(&kind, json!({"subresources": {"status": {}}}));
        (0..EACH).for_each(|n| drop(scene.create(&kind, &format!("w{n}"), workflow(json!([])))));
        if who == "wopf" {
            printed(wopf().arg("inspect").arg(&file));
        }
        file
    };
    let files: Vec<_> = (0..50).map(copy).collect();
    let operators: Vec<_> = match who {
        "wopf" => vec![Operator::host(&files, "warn")],
        _ => files.iter().map(|file| Operator::native(file, &[])).collect(),
    };
    await_writes(50 * EACH, QUIET);
    json!({"memory": operators.iter().map(|operator| operator.mebibytes("Pss")).sum::<f64>()})
}

/// The operators side by side, with no Workflows. A name comes once for each copy.
pub fn idle(operators: &[String]) -> Value {
    const MINUTE: f64 = 60.0;
    Scene::for_plugin("workflow");
    let operators: Vec<_> = operators.iter().map(|who| (who, start(who))).collect();
    thread::sleep(QUIET);
    let before: Vec<_> = operators.iter().map(|(_, operator)| operator.threads()).collect();
    thread::sleep(Duration::from_secs_f64(MINUTE));
    let mut figures = BTreeMap::<_, Vec<_>>::new();
    for ((who, operator), (cpu, ticks)) in operators.iter().zip(before) {
        figures.entry(*who).or_default().push(json!({
            "cpu": (operator.threads().0 - cpu) / MINUTE * 100.0,
            "ticks": operator.threads().1 - ticks,
            "resident": operator.mebibytes("VmRSS"),
            "heap": operator.mebibytes("RssAnon"),
        }));
    }
    json!(figures)
}
