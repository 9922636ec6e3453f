//! Replicas are killed, frozen and stopped while objects are edited. The handlers' own logs must show no overlap.

use std::{
    collections::BTreeMap,
    sync::atomic::{AtomicBool, Ordering::SeqCst},
    thread,
    time::{Duration, Instant},
};

use rustix::process::Signal;
use wopf_test_kit::*;

use super::{PATIENCE, REPLICAS, await_balance, replica, start};
use crate::check;

const OBJECTS: usize = 200;

/// One call, in Unix milliseconds.
struct Span {
    began: i64,
    ended: i64,
    was_frozen: bool,
}

/// What became of one process.
#[derive(Default)]
struct Fate {
    freezes: Vec<(i64, i64)>,
}

pub fn run(time: Duration) -> bool {
    let scene = Scene::default();
    scene.create_things(OBJECTS);
    let script = json!([{"nap": 300}, "copySize", "latest"]);
    let launch = replica(&scene, json!({"enable": ["reconcile", "delete"], "scripts": {"reconcile": script}}));
    let mut hosts = start(&launch, REPLICAS);
    let mut fates: Vec<_> = hosts.iter().map(|_| Fate::default()).collect();
    let (mut spans, mut faults) = (BTreeMap::new(), [0; 3]);
    let (began, ended) = (Instant::now(), AtomicBool::new(false));
    let edit = |size: usize| {
        scene.patch(THING, &format!("t{}", fastrand::usize(..OBJECTS)), json!({"spec": {"size": size}}));
        thread::sleep(Duration::from_millis(15));
    };
    let edits = thread::scope(|scope| {
        let editing = scope.spawn(|| (2..).take_while(|_| !ended.load(SeqCst)).map(edit).count());
        while began.elapsed() < time {
            let (victim, fault) = (fastrand::usize(..REPLICAS), faults.iter().sum::<usize>() % 3);
            faults[fault] += 1;
            if fault == 0 {
                let frozen_at = now_millis();
                hosts[victim].send(Signal::STOP);
                thread::sleep(Duration::from_secs([20, 5, 12][faults[0] % 3]));
                hosts[victim].send(Signal::CONT);
                fates[victim].freezes.push((frozen_at, now_millis()));
            } else {
                hosts[victim].signal(if fault == 1 { Signal::KILL } else { Signal::TERM });
                add_spans(&hosts[victim], &std::mem::take(&mut fates[victim]), &mut spans);
                hosts[victim] = launch.spawn();
            }
            thread::sleep(Duration::from_millis(fastrand::u64(500..5000)));
        }
        ended.store(true, SeqCst);
        editing.join().unwrap()
    });
    let calm = Instant::now();
    let held = await_balance(&hosts);
    eventually_within(PATIENCE, "every object to converge", || {
        let is_right = |thing: &Value| {
            thing["status"]["size"] == thing["spec"]["size"]
                && thing["metadata"]["finalizers"] == json!(["wopf.dev/probe"])
        };
        scene.list(THING).iter().all(is_right).then_some(())
    });
    let took = calm.elapsed();
    hosts.iter().zip(&fates).for_each(|(host, fate)| add_spans(host, fate, &mut spans));

    let (mut calls, mut overlaps, mut of_frozen) = (0, 0, 0);
    for spans in spans.values_mut() {
        spans.sort_by_key(|span| span.began);
        calls += spans.len();
        for (position, span) in spans.iter().enumerate() {
            let later = spans[position + 1..].iter().take_while(|later| later.began < span.ended).count();
            *if span.was_frozen { &mut of_frozen } else { &mut overlaps } += later;
        }
    }
    let [freezes, kills, stops] = faults;
    println!(
        "       {edits} edits, {kills} kills, {freezes} freezes, {stops} stops; converged in {took:.0?}, holding {held:?}"
    );
    check(
        overlaps == 0 && calls > OBJECTS,
        format!("{overlaps} overlaps in {calls} calls, and {of_frozen} with calls that were frozen"),
    )
}

/// A call logs when it begins, and when it has written. One without the second line lasts until its last sign of life.
fn add_spans(host: &Host, fate: &Fate, all: &mut BTreeMap<String, Vec<Span>>) {
    let log = host.log();
    let lines = log.lines().filter_map(|line| line.parse::<Value>().ok()).filter(|line| line["handler"] == "reconcile");
    for line in lines.filter(|line| text(&line["message"]).starts_with('{')) {
        let at = text(&line["timestamp"]).parse::<jiff::Timestamp>().unwrap().as_millisecond();
        let spans = all.entry(text(&line["object"])).or_default();
        if text(&line["message"]).starts_with("{\"run\"") {
            spans.push(Span { began: at, ended: at, was_frozen: false });
        } else if let Some(span) = spans.last_mut() {
            span.ended = at;
            span.was_frozen = fate.freezes.iter().any(|(from, to)| span.began <= *to && *from <= at);
        }
    }
}
