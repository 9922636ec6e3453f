//! What a plugin, or whoever may edit an object, hands to the host.

use std::sync::Arc;

use serde_json::{Value, from_str, json};
use wopf_contract::{Again, Due, Kind, Millis, ObjectRef, Outcome, Request};
use wopf_decisions::{
    Budget, Handover, Lane, Report, Scheduler, Task,
    plan::Plan,
    state::{self, Edit},
    writes::{self, Child, EventQueue, Placement, Precondition},
};
use wopf_object::{Now, Object, WatchEvent};

const STATE: &str = "state.wopf.dev/p.thing";
const NOW: Now = Now { monotonic: 1, wall: 1_800_000_000_000 };

fn kind() -> Kind {
    Kind::new("v1", "Thing")
}

fn thing(annotations: &Value, status: &Value) -> Object {
    let metadata =
        json!({"name": "a", "namespace": "n", "uid": "u", "resourceVersion": "1", "annotations": annotations});
    let object = json!({"metadata": metadata, "spec": {"size": 1, "list": [{"a": "b"}]}, "status": status});
    Object::decode(&kind(), &object.to_string(), true).unwrap()
}

fn plan(manifest: &str) -> Option<Plan> {
    Plan::new("p", Plan::read_manifest(manifest).ok()?, "", "").ok()
}

fn stateful() -> Plan {
    let handlers = ["create", "update", "daemon"].map(|id| json!({"id": id, "type": id, "kinds": [kind()]}));
    plan(&json!({"format": 1, "name": "p", "version": "", "handlers": handlers}).to_string()).unwrap()
}

/// Runs the scheduler on one object. Handlers end as `number` says, and functions give `answer`.
fn schedule(plan: Plan, object: Object, number: u64, answer: &str) {
    let (mut now, mut scheduler) =
        (NOW, Scheduler::new(Arc::new(plan), Budget::alone(1 << 20), Handover::default(), 1, NOW));
    let (table, _) = scheduler.add_table(&kind(), None).unwrap();
    scheduler.tables_complete(now);
    for seen in [WatchEvent::ListBegan, WatchEvent::Listed(object.clone().into()), WatchEvent::ListEnded] {
        scheduler.handle_watch(table, &seen, now);
    }
    let again = |due| Outcome::Again(Again { due: Some(due), on_change: false });
    for turn in 0..12 {
        let Some(job) = [Lane::Handlers, Lane::Daemons].into_iter().find_map(|lane| scheduler.poll_job(lane, now))
        else {
            let wait = scheduler.poll_timeout(now).unwrap_or(0).min(1 << 40);
            now = Now { monotonic: now.monotonic + wait, wall: now.wall + wait as i64 };
            scheduler.handle_timeout(now);
            continue;
        };
        let outcome = match number.wrapping_add(turn) % 6 {
            0 => again(Due::After(Millis(number))),
            1 => again(Due::At(number as i64)),
            2 => Outcome::Retry { message: answer.to_owned(), after: Some(Millis(number)) },
            3 => Outcome::retry(answer),
            _ => Outcome::Done,
        };
        let report = match job.task {
            Task::Handle(_) => Report::Ran { outcome, seen: object.version() },
            Task::Query(..) => Report::Answered(Ok(answer.to_owned())),
            Task::Fetch(_) => Report::Read(Some(object.clone())),
            Task::Write(_, patch) => Report::Written(thing(
                &patch.merge["metadata"]["annotations"].as_object().cloned().unwrap_or_default().into(),
                &Value::Null,
            )),
        };
        scheduler.handle_result(job.ticket, report, now);
        scheduler.explain(&kind(), &object, now);
    }
    scheduler.survey(&Default::default());
}

/// A number, an answer and the manifest, on a line each.
pub fn manifest(text: &str) -> Option<()> {
    let (number, rest) = text.split_once('\n')?;
    let (answer, manifest) = rest.split_once('\n')?;
    let plan = plan(manifest)?;
    plan.rights();
    schedule(plan, thing(&json!({}), &Value::Null), number.parse().ok()?, answer);
    Some(())
}

/// As the state annotation, and as a value for the store.
pub fn state(text: &str) -> Option<()> {
    let (plan, object) = (stateful(), thing(&json!({STATE: text}), &Value::Null));
    schedule(plan.clone(), object.clone(), 4, "");
    let edit = Edit::store("key".to_owned(), Some(from_str(text).ok()?));
    let written = thing(&state::patch(&plan, STATE, &object, [&edit]).ok()??["metadata"]["annotations"], &Value::Null);
    assert!(state::State::read(STATE, &written).unwrap().store.contains_key("key"));
    Some(())
}

pub fn request(text: &str) -> Option<()> {
    let (request, mut body): (Request, Value) = from_str(text).ok()?;
    _ = (request.kind.check(), stateful().permissions.check(&request));
    let object = thing(&json!({}), &json!({"phase": "a"}));
    assert!(writes::conditional_patch(&object, &body).starts_with(r#"[{"op":"test","path":"/metadata/uid""#));
    _ = writes::tie(&request, &mut body.clone(), &object.meta, Precondition::Identity);
    writes::tie(&request, &mut body, &object.meta, Precondition::Version).ok()?;
    assert!(body.to_string().contains("resourceVersion"));
    Some(())
}

/// An update, and the status that it meets.
pub fn status(text: &str) -> Option<()> {
    let (update, before) = from_str(text).ok()?;
    let object = thing(&json!({}), &before);
    writes::dropped_fields(
        &writes::status_patch(&object, &update, &mut Default::default(), Some(1), NOW).ok()??,
        &object,
    );
    Some(())
}

pub fn child(text: &str) -> Option<()> {
    let mut child = Child::parse(text).ok()?;
    let owner = ObjectRef::new(&kind(), Some("n"), "a", "u");
    child.place(&owner, Placement { namespaced: true, ..Placement::default() }).ok()?;
    child.attach(&owner, "wopf/p/h", None, &Default::default());
    let metadata = child.body_for(None).parse::<Value>().unwrap()["metadata"].take();
    assert!(metadata["namespace"] == "n" && metadata["ownerReferences"][0]["uid"] == "u");
    Some(())
}

pub fn event(text: &str) -> Option<()> {
    let (mut queue, event) = (EventQueue::default(), from_str::<wopf_contract::Event>(text).ok()?);
    queue.push(event.regarding.clone()?, event, NOW);
    let (request, body) = queue.pop()?.request("p");
    assert!(request.name?.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-' | b'.')));
    assert!(body.parse::<Value>().unwrap()["message"].as_str()?.len() <= 1024);
    Some(())
}
