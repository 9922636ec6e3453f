//! The scheduler alone, with objects that each hold a timer. An event is decoded, queued and started; its handler is
//! taken to have asked for another run, which moves the timer.

use std::{sync::Arc, time::Instant};

use serde_json::json;
use wopf_contract::{Again, Due, Kind, Millis, Outcome};
use wopf_decisions::{Budget, Handover, Lane, Report, Scheduler, plan::Plan};
use wopf_object::{Now, Object, WatchEvent};
use wopf_server::endpoints::Allocator;

use crate::allocator::Jemalloc;

const EVENTS: usize = 100_000;

pub fn run(count: usize) {
    let (kind, now) = (Kind::new("v1", "Thing"), Now { monotonic: 1, wall: 1 });
    let handlers = json!([{"id": "h", "type": "reconcile", "kinds": [kind]}]);
    let manifest = json!({"format": 1, "name": "p", "version": "", "handlers": handlers}).to_string();
    let plan = Plan::new("p", Plan::read_manifest(&manifest).unwrap(), "", "").unwrap();
    let mut scheduler = Scheduler::new(Arc::new(plan), Budget::alone(32 << 20), Handover::default(), 1, now);
    let (table, _) = scheduler.add_table(&kind, None).unwrap();
    scheduler.tables_complete(now);
    [WatchEvent::ListBegan, WatchEvent::ListEnded].iter().for_each(|seen| scheduler.handle_watch(table, seen, now));
    let mut handle = |n: usize, event: &str| {
        let object = Arc::new(Object::decode(&kind, event, true).unwrap());
        scheduler.handle_watch(table, &WatchEvent::Changed(object.clone()), now);
        let ticket = scheduler.poll_job(Lane::Handlers, now).unwrap().ticket;
        let due = Some(Due::After(Millis(3_600_000 + n as u64 * 7919 % 3_600_000)));
        let outcome = Outcome::Again(Again { due, on_change: false });
        scheduler.handle_result(ticket, Report::Ran { outcome, seen: object.version() }, now);
    };
    let (content, empty) = (json!({"spec": {"size": 1}}), Jemalloc.usage().allocated);
    (0..count).for_each(|n| handle(n, &crate::object(n, n + 1, &content)));
    let heap = (Jemalloc.usage().allocated - empty) / count;
    let events: Vec<_> = (1..=EVENTS).map(|n| crate::object(n * 7919 % count, count + n, &content)).collect();
    let began = Instant::now();
    events.iter().enumerate().for_each(|(n, event)| handle(n, event));
    println!("{}", json!({"time": began.elapsed().as_secs_f64() * 1e6 / EVENTS as f64, "heap": heap}));
    assert_eq!(scheduler.counts().timers, count);
}
