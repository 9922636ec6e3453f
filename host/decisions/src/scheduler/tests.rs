//! Orders of events and jumps of the clock that a running server does not produce on request.

use serde_json::{Value, json};
use wopf_contract::{Again, Due, FieldValue, Millis, Outcome};

use wopf_object::Version;

use super::*;
use crate::{Call, Lookup, Task, Written, state::State};

struct Rig {
    scheduler: Scheduler,
    kind: Kind,
    table: TableId,
    now: Now,
}

impl Rig {
    /// The handlers are for the kind of the first object, and the objects are its first list.
    fn new(mut handlers: Value, listed: &[Value]) -> Self {
        let kind = Kind::new(listed[0]["apiVersion"].as_str().unwrap(), listed[0]["kind"].as_str().unwrap());
        handlers.as_array_mut().unwrap().iter_mut().for_each(|handler| handler["kinds"] = json!([kind]));
        let manifest = json!({"format": 1, "name": "probe", "version": "", "handlers": handlers});
        let plan = Plan::new("probe", Plan::read_manifest(&manifest.to_string()).unwrap(), "", "{}").unwrap();
        let now = Now { monotonic: 1000, wall: 1_800_000_000_000 };
        let mut scheduler = Scheduler::new(Arc::new(plan), Budget::alone(1 << 20), Handover::default(), 1, now);
        let table = scheduler.add_table(&kind, None).unwrap().0;
        scheduler.tables_complete(now);
        let mut rig = Self { scheduler, kind, table, now };
        rig.list(listed);
        rig
    }

    fn object(&self, object: &Value) -> Object {
        Object::decode(&self.kind, &object.to_string(), true).unwrap()
    }

    fn see(&mut self, seen: fn(Arc<Object>) -> WatchEvent, object: &Value) {
        self.scheduler.handle_watch(self.table, &seen(self.object(object).into()), self.now);
    }

    fn list(&mut self, objects: &[Value]) {
        self.scheduler.handle_watch(self.table, &WatchEvent::ListBegan, self.now);
        objects.iter().for_each(|object| self.see(WatchEvent::Listed, object));
        self.scheduler.handle_watch(self.table, &WatchEvent::ListEnded, self.now);
    }

    fn next(&mut self) -> Option<Job> {
        self.scheduler.handle_timeout(self.now);
        self.scheduler.check_invariants();
        self.scheduler.poll_job(Lane::Handlers, self.now).or_else(|| self.scheduler.poll_job(Lane::Daemons, self.now))
    }

    /// Runs the next job, which must be a handler's.
    fn run(&mut self, outcome: Outcome) -> Call {
        let Some(Job { ticket, task: Task::Handle(call) }) = self.next() else { panic!("no handler is due") };
        let seen = call.body.as_ref().unwrap().version();
        self.scheduler.handle_result(ticket, Report::Ran { outcome, seen }, self.now);
        *call
    }

    /// Answers the next job, which must be a read.
    fn read(&mut self, object: &Value) {
        let Some(Job { ticket, task: Task::Fetch(_) }) = self.next() else { panic!("no read is due") };
        self.scheduler.handle_result(ticket, Report::Read(Some(self.object(object))), self.now);
    }
}

/// Plays the server and the guest for one object until nothing is due. Returns each handler's run with the size that it
/// saw. `play` gives the report of a handler or of a `when` function.
fn settle(rig: &mut Rig, object: &mut Value, play: impl Fn(&str, Version) -> Report) -> Vec<(String, Value)> {
    let mut runs = Vec::new();
    while let Some(Job { ticket, task }) = rig.next() {
        let version = rig.object(object).version();
        let report = match task {
            Task::Fetch(_) => Report::Read(Some(rig.object(object))),
            Task::Write(_, patch) => {
                edit(object, &patch.merge);
                Report::Written(rig.object(object))
            }
            Task::Query(function, _) => play(&function, version),
            Task::Handle(call) => {
                let name = rig.scheduler.plan.handler(call.handler).name.clone();
                let report = play(&name, version);
                runs.push((name, call.input.unwrap().parse::<Value>().unwrap()["spec"]["size"].take()));
                report
            }
        };
        rig.scheduler.handle_result(ticket, report, rig.now);
    }
    runs
}

fn edit(object: &mut Value, patch: &Value) {
    let version: u64 = object["metadata"]["resourceVersion"].as_str().unwrap().parse().unwrap();
    json_patch::merge(object, patch);
    object["metadata"]["resourceVersion"] = (version + 1).to_string().into();
}

fn thing(name: &str, version: u64) -> Value {
    let metadata = json!({"name": name, "uid": name, "resourceVersion": version.to_string()});
    json!({"apiVersion": "v1", "kind": "Thing", "metadata": metadata})
}

fn reconciling(listed: &[Value]) -> Rig {
    Rig::new(json!([{"id": "h", "type": "reconcile"}]), listed)
}

fn again(due: Due) -> Outcome {
    Outcome::Again(Again { due: Some(due), on_change: false })
}

#[test]
fn live_changes_go_before_the_backlog_and_do_not_starve_it() {
    let mut rig = reconciling(&(0..20).map(|n| thing(&format!("old{n}"), 1)).collect::<Vec<_>>());
    (0..20).for_each(|n| rig.see(WatchEvent::Changed, &thing(&format!("new{n}"), 2 + n)));
    let first: Vec<_> = (0..16).map(|_| rig.run(Outcome::Done).cause.object.unwrap().name).collect();
    assert_eq!(first[0], "new0");
    assert_eq!(first.iter().filter(|name| name.starts_with("old")).count(), 2);
}

fn name_of(job: &Job) -> &str {
    let (Task::Handle(call) | Task::Query(_, call)) = &job.task else { panic!("no call is due") };
    &call.cause.object.as_ref().unwrap().name
}

fn labelled(name: &str, version: u64, label: &str) -> Value {
    let mut object = thing(name, version);
    object["metadata"]["labels"] = json!({label: ""});
    object
}

#[test]
fn a_busy_common_line_does_not_give_a_limited_line_to_its_backlog() {
    let handlers = json!([
        {"id": "limited", "type": "reconcile", "concurrency": 1, "filter": {"labels": "slow"}},
        {"id": "free", "type": "reconcile", "filter": {"labels": "fast"}},
    ]);
    let mut rig = Rig::new(handlers, &(0..5).map(|n| labelled(&format!("old{n}"), 1, "slow")).collect::<Vec<_>>());
    let slow = rig.next().unwrap();
    rig.see(WatchEvent::Added, &labelled("new", 2, "slow"));
    for version in 3..20 {
        rig.see(WatchEvent::Changed, &labelled("busy", version, "fast"));
        rig.run(Outcome::Done);
    }
    rig.scheduler.handle_result(slow.ticket, Report::Ran { outcome: Outcome::Done, seen: Version::of("1") }, rig.now);
    assert_eq!(name_of(&rig.next().unwrap()), "new");
}

#[test]
fn an_object_that_is_edited_during_every_call_gets_all_its_indexes_and_its_run() {
    let handlers = json!([
        {"id": "first", "type": "index"},
        {"id": "second", "type": "index"},
        {"id": "run", "type": "reconcile"},
    ]);
    let mut rig = Rig::new(handlers, &[thing("a", 1)]);
    let answer = |name: &str, seen| match name {
        "run" => Report::Ran { outcome: Outcome::Done, seen },
        _ => Report::Answered(Ok("[]".to_owned())),
    };
    settle(&mut rig, &mut thing("a", 1), answer);
    rig.see(WatchEvent::Changed, &thing("a", 2));
    let mut called = BTreeSet::new();
    for version in 2..12 {
        let Some(Job { ticket, task: Task::Handle(call) | Task::Query(_, call) }) = rig.next() else { panic!() };
        let name = rig.scheduler.plan.handler(call.handler).name.clone();
        rig.see(WatchEvent::Changed, &thing("a", version + 1));
        rig.scheduler.handle_result(ticket, answer(&name, Version::of(&version.to_string())), rig.now);
        called.insert(name);
    }
    assert_eq!(Vec::from_iter(called), ["first", "run", "second"]);
}

#[test]
fn a_daemon_that_waits_for_room_does_not_keep_its_objects_other_handlers_in_the_backlog() {
    let handlers = json!([{"id": "h", "type": "reconcile"}, {"id": "d", "type": "daemon"}]);
    let mut rig = Rig::new(handlers, &[thing("a", 1), thing("b", 1), thing("c", 1)]);
    rig.run(again(Due::After(Millis(1000))));
    rig.now.monotonic += 1001;
    assert_eq!(name_of(&rig.next().unwrap()), "a");
}

#[test]
fn changes_coalesce_while_an_object_waits() {
    let mut rig = reconciling(&[thing("a", 1)]);
    (2..100).for_each(|version| rig.see(WatchEvent::Changed, &thing("a", version)));
    assert_eq!(rig.run(Outcome::Done).body.unwrap().version(), Version::of("99"));
    assert!(rig.next().is_none());
}

#[test]
fn a_wall_deadline_follows_the_wall_clock_and_a_delay_does_not() {
    let mut rig = reconciling(&[thing("at", 1), thing("after", 1)]);
    rig.run(again(Due::At(rig.now.wall + 10_000)));
    rig.run(again(Due::After(Millis(20_000))));
    (rig.now.monotonic, rig.now.wall) = (rig.now.monotonic + 15_000, rig.now.wall - 3_600_000);
    assert!(rig.next().is_none());
    rig.now.wall += 7_200_000;
    assert_eq!(rig.run(Outcome::Done).cause.object.unwrap().name, "at");
    assert!(rig.next().is_none());
}

#[test]
fn no_delay_overflows_or_makes_a_busy_loop() {
    for due in [Due::After(Millis(0)), Due::After(Millis(u64::MAX)), Due::At(i64::MIN), Due::At(i64::MAX)] {
        let mut rig = reconciling(&[thing("a", 1)]);
        rig.run(again(due));
        assert!(rig.next().is_none() && rig.scheduler.poll_timeout(rig.now) >= Some(50), "{due:?}");
    }
}

#[test]
fn an_older_version_that_overtakes_a_list_is_checked_by_a_read() {
    let mut rig = reconciling(&[thing("a", 50)]);
    rig.run(Outcome::Done);
    rig.scheduler.handle_watch(rig.table, &WatchEvent::ListBegan, rig.now);
    rig.see(WatchEvent::Changed, &thing("a", 7));
    rig.scheduler.handle_watch(rig.table, &WatchEvent::ListEnded, rig.now);
    rig.read(&thing("a", 7));
    assert_eq!(rig.run(Outcome::Done).body.unwrap().version(), Version::of("7"));
}

#[test]
fn a_list_that_shows_an_older_version_is_checked_by_a_read() {
    let mut rig = reconciling(&[thing("a", 50)]);
    rig.run(Outcome::Done);
    rig.list(&[thing("a", 7)]);
    rig.read(&thing("a", 7));
    rig.run(Outcome::Done);
    rig.see(WatchEvent::Changed, &thing("a", 8));
    assert_eq!(rig.run(Outcome::Done).body.unwrap().version(), Version::of("8"));
}

#[test]
fn a_creation_is_not_finished_by_an_object_leaving_the_filter_during_its_first_handler() {
    let handlers = ["first", "second"].map(|id| json!({"id": id, "type": "create", "filter": {"labels": "on"}}));
    let mut matching = thing("a", 1);
    matching["metadata"]["labels"] = json!({"on": ""});
    let mut rig = Rig::new(json!(handlers), &[matching]);
    let first = rig.next().unwrap();
    rig.see(WatchEvent::Changed, &thing("a", 2));
    rig.scheduler.handle_result(first.ticket, Report::Ran { outcome: Outcome::Done, seen: Version::of("1") }, rig.now);
    let Some(Job { task: Task::Write(_, patch), .. }) = rig.next() else { panic!("no write is due") };
    let state: Value =
        patch.merge["metadata"]["annotations"]["state.wopf.dev/probe.thing"].as_str().unwrap().parse().unwrap();
    assert_eq!((&state["change"]["done"], &state["handled"]), (&json!(["first"]), &Value::Null));
}

#[test]
fn an_update_handler_that_has_failed_hides_no_later_content_from_another() {
    let mut object = thing("a", 1);
    let handlers = ["good", "failing"].map(|id| json!({"id": id, "type": "update"}));
    let mut rig = Rig::new(json!(handlers), std::slice::from_ref(&object));
    let play = |name: &str, seen| match name {
        "failing" => Report::Ran { outcome: Outcome::Failed("it cannot".to_owned()), seen },
        _ => Report::Ran { outcome: Outcome::Done, seen },
    };
    assert_eq!(settle(&mut rig, &mut object, play), []);
    for size in [json!(2), json!(3), Value::Null] {
        edit(&mut object, &json!({"spec": {"size": size}}));
        rig.see(WatchEvent::Changed, &object);
        let runs = settle(&mut rig, &mut object, play);
        assert!(runs.contains(&("good".to_owned(), size)), "{runs:?}");
    }
}

#[test]
fn a_creation_stays_open_for_a_handler_whose_when_function_has_failed() {
    let mut object = thing("a", 1);
    let handlers = json!([
        {"id": "plain", "type": "create"},
        {"id": "picky", "type": "create", "filter": {"when": "is_wanted"}},
    ]);
    let mut rig = Rig::new(handlers, std::slice::from_ref(&object));
    let answering = |answer: Result<&'static str, &'static str>| {
        move |name: &str, seen| match name {
            "is_wanted" => Report::Answered(answer.map(str::to_owned).map_err(str::to_owned)),
            _ => Report::Ran { outcome: Outcome::Done, seen },
        }
    };
    let mut runs = settle(&mut rig, &mut object, answering(Err("it cannot tell")));
    rig.now.monotonic += 3_600_000;
    runs.extend(settle(&mut rig, &mut object, answering(Ok("true"))));
    assert_eq!(runs.iter().map(|(name, _)| name).collect::<Vec<_>>(), ["plain", "picky"]);
}

#[test]
fn an_object_that_goes_during_its_run_leaves_nothing() {
    let mut rig = reconciling(&[thing("a", 1)]);
    let ticket = rig.next().unwrap().ticket;
    rig.see(WatchEvent::Deleted, &thing("a", 2));
    rig.scheduler.handle_result(
        ticket,
        Report::Ran { outcome: again(Due::At(i64::MAX)), seen: Version::of("1") },
        rig.now,
    );
    assert_eq!((rig.scheduler.counts(), rig.scheduler.budget.bodies.used()), (Counts::default(), 0));
}

#[test]
fn the_answer_of_a_when_function_counts_although_its_shard_went_and_came_back_meanwhile() {
    let part = Kind::new("v1", "Part");
    let handlers = json!([{"id": "h", "type": "reconcile", "owns": [part], "filter": {"when": "when"}}]);
    let mut rig = Rig::new(handlers, &[thing("a", 1)]);
    let parts = rig.scheduler.add_table(&part, None).unwrap().0;
    let question = rig.next().unwrap().ticket;
    rig.scheduler.hold(ShardSet::NONE, rig.now);
    rig.scheduler.hold(ShardSet::WHOLE, rig.now);
    rig.list(&[thing("a", 1)]);
    rig.scheduler.handle_result(question, Report::Answered(Ok("true".to_owned())), rig.now);
    assert!(rig.next().is_none(), "it runs before its children are listed");

    rig.scheduler.handle_watch(parts, &WatchEvent::ListBegan, rig.now);
    rig.scheduler.handle_watch(parts, &WatchEvent::ListEnded, rig.now);
    rig.run(Outcome::Done);
}

#[test]
fn a_late_event_does_not_bring_back_an_object_whose_last_finalizer_a_handler_has_removed() {
    let handlers = json!([{"id": "h", "type": "reconcile", "reads": [Kind::new("v1", "Thing")]}]);
    let mut rig = Rig::new(handlers, &[thing("a", 1), thing("b", 2)]);
    let Some(Job { ticket, task: Task::Handle(call) }) = rig.next() else { panic!("no handler is due") };
    let mut deleting = thing("b", 3);
    deleting["metadata"]["deletionTimestamp"] = "now".into();
    let reply = rig.object(&deleting);
    let (b, written) = (reply.reference(&rig.kind), Written::Object { object: reply, is_servable: true });
    rig.scheduler.scope(ticket.key, rig.now).note_write(call.handler, &b, &written);
    let read = |rig: &mut Rig| rig.scheduler.scope(ticket.key, rig.now).read(Some(call.handler), &b).unwrap();
    read(&mut rig);

    deleting["metadata"]["finalizers"] = json!(["example.com/other"]);
    rig.see(WatchEvent::Changed, &deleting);
    assert!(matches!(read(&mut rig), Lookup::Miss));
    rig.see(WatchEvent::Deleted, &thing("b", 4));
    assert!(matches!(read(&mut rig), Lookup::Absent));
}

/// Objects as a host that wrote format 1 left them. These files never change.
mod format_1 {
    use super::*;

    fn fixture(name: &str) -> Value {
        let path = format!("{}/../../tests/fixtures/state-1/{name}.json", env!("CARGO_MANIFEST_DIR"));
        std::fs::read_to_string(path).unwrap().parse().unwrap()
    }

    fn handling(object: &Value) -> Rig {
        let handlers = json!([
            {"id": "create", "type": "create"},
            {"id": "update", "type": "update"},
            {"id": "second_update", "type": "update"},
            {"id": "once", "type": "daemon", "once": true},
            {"id": "unmatch", "type": "delete", "onUnmatch": true, "filter": {"labels": "on"}},
        ]);
        let handlers = if object["kind"] == "Secret" { json!([handlers[1]]) } else { handlers };
        Rig::new(handlers, std::slice::from_ref(object))
    }

    #[test]
    fn it_reads_whole() {
        for (name, kind) in [("settled", "thing"), ("changing", "thing"), ("secret", "secret")] {
            let (object, annotation) = (fixture(name), format!("state.wopf.dev/probe.{kind}"));
            let state = State::read(&annotation, &handling(&object).object(&object)).unwrap();
            assert_eq!(json!(state).to_string(), object["metadata"]["annotations"][annotation].as_str().unwrap());
        }
    }

    #[test]
    fn a_settled_object_causes_no_run_and_no_write() {
        assert!(["settled", "secret"].iter().all(|name| handling(&fixture(name)).next().is_none()));
    }

    #[test]
    fn an_edit_is_compared_with_its_values_and_digests() {
        let mut object = fixture("settled");
        object["spec"]["size"] = 2.into();
        let fields = handling(&object).run(Outcome::Done).cause.change.unwrap().fields;
        assert_eq!((fields.len(), &fields[0].old), (1, &FieldValue::Known(1.into())));
    }

    #[test]
    fn an_object_that_left_its_filter_is_cleaned_up() {
        let mut object = fixture("settled");
        object["metadata"]["labels"] = json!({});
        let mut rig = Rig::new(
            json!([{"id": "unmatch", "type": "delete", "onUnmatch": true, "filter": {"labels": "on"}}]),
            &[object],
        );
        assert_eq!(rig.run(Outcome::Done).cause.reason, Some(wopf_contract::Reason::Unmatched));
    }

    #[test]
    fn a_change_in_progress_goes_on_with_its_next_handler() {
        let mut rig = handling(&fixture("changing"));
        let call = rig.run(Outcome::Done);
        assert_eq!(rig.scheduler.plan.handler(call.handler).name, "second_update");
        assert_eq!(call.cause.change.unwrap().id, "2bc3d3ffa074377d");
    }
}
