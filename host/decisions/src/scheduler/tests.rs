//! Orders of events and jumps of the clock that a running server does not produce on request.

use serde_json::{Value, json};
use wopf_contract::{Again, Due, FieldValue, Millis, Outcome};

use super::*;
use crate::{Object, Seen, state::State};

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
        let mut scheduler = Scheduler::new(Arc::new(plan), BodyBudget::new(1 << 20), 1, now);
        let table = scheduler.add_table(&kind, None).unwrap().0;
        scheduler.tables_complete(now);
        let mut rig = Self { scheduler, kind, table, now };
        rig.list(listed);
        rig
    }

    fn object(&self, object: &Value) -> Object {
        Object::decode(&self.kind, &object.to_string(), true).unwrap()
    }

    fn see(&mut self, seen: fn(Arc<Object>) -> Seen, object: &Value) {
        self.scheduler.handle_watch(self.table, &seen(self.object(object).into()), self.now);
    }

    fn list(&mut self, objects: &[Value]) {
        self.scheduler.handle_watch(self.table, &Seen::ListBegan, self.now);
        objects.iter().for_each(|object| self.see(Seen::Listed, object));
        self.scheduler.handle_watch(self.table, &Seen::ListEnded, self.now);
    }

    fn next(&mut self) -> Option<Job> {
        self.scheduler.handle_timeout(self.now);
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
    (0..20).for_each(|n| rig.see(Seen::Changed, &thing(&format!("new{n}"), 2 + n)));
    let first: Vec<_> = (0..16).map(|_| rig.run(Outcome::Done).cause.object.unwrap().name).collect();
    assert_eq!(first[0], "new0");
    assert_eq!(first.iter().filter(|name| name.starts_with("old")).count(), 2);
}

#[test]
fn changes_coalesce_while_an_object_waits() {
    let mut rig = reconciling(&[thing("a", 1)]);
    (2..100).for_each(|version| rig.see(Seen::Changed, &thing("a", version)));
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
    rig.scheduler.handle_watch(rig.table, &Seen::ListBegan, rig.now);
    rig.see(Seen::Changed, &thing("a", 7));
    rig.scheduler.handle_watch(rig.table, &Seen::ListEnded, rig.now);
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
    rig.see(Seen::Changed, &thing("a", 8));
    assert_eq!(rig.run(Outcome::Done).body.unwrap().version(), Version::of("8"));
}

#[test]
fn a_creation_is_not_finished_by_an_object_leaving_the_filter_during_its_first_handler() {
    let handlers = ["first", "second"].map(|id| json!({"id": id, "type": "create", "filter": {"labels": "on"}}));
    let mut matching = thing("a", 1);
    matching["metadata"]["labels"] = json!({"on": ""});
    let mut rig = Rig::new(json!(handlers), &[matching]);
    let first = rig.next().unwrap();
    rig.see(Seen::Changed, &thing("a", 2));
    rig.scheduler.handle_result(first.ticket, Report::Ran { outcome: Outcome::Done, seen: Version::of("1") }, rig.now);
    let Some(Job { task: Task::Write(_, patch), .. }) = rig.next() else { panic!("no write is due") };
    let state: Value =
        patch["metadata"]["annotations"]["state.wopf.dev/probe.thing"].as_str().unwrap().parse().unwrap();
    assert_eq!((&state["change"]["done"], &state["handled"]), (&json!(["first"]), &Value::Null));
}

#[test]
fn an_object_that_goes_during_its_run_leaves_nothing() {
    let mut rig = reconciling(&[thing("a", 1)]);
    let ticket = rig.next().unwrap().ticket;
    rig.see(Seen::Deleted, &thing("a", 2));
    rig.scheduler.handle_result(
        ticket,
        Report::Ran { outcome: again(Due::At(i64::MAX)), seen: Version::of("1") },
        rig.now,
    );
    assert_eq!((rig.scheduler.counts(), rig.scheduler.budget.used()), (Counts::default(), 0));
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
        assert_eq!(rig.scheduler.plan.specs[call.spec].handler.id, "second_update");
        assert_eq!(call.cause.change.unwrap().id, "2bc3d3ffa074377d");
    }
}
