//! What the runtime does around the scheduler, with every step apart so that others can come between.

use std::sync::Arc;

use serde_json::{Value, json};
use wopf_contract::{Again, Due, HandlerType, Millis, ObjectRef, Outcome};
use wopf_decisions::{
    Budget, Call, Counts, DaemonId, Effect, Handover, HostPatch, Job, Lane, Report, Scheduler, ShardSet, Task, Written,
    plan::Stage,
};
use wopf_object::{Object, Version};

use crate::{
    fairness::Fairness,
    handlers::{MAPPING, WHEN, YEAR, when},
    objects::{PART, kind, kind_of, names},
    reads::Reads,
    watch::Watch,
    world::World,
};

pub struct Host {
    scheduler: Scheduler,
    budget: Arc<Budget>,
    watches: Vec<Watch>,
    /// Each with its reply, once its request has reached the server.
    jobs: Vec<(Job, Option<Report>)>,
    stopped: Vec<DaemonId>,
    fairness: Fairness,
    reads: Reads,
}

/// One of the things that can happen next.
#[derive(Clone, Copy)]
enum Step {
    Advance { job: usize },
    Begin(Lane),
    Deliver { watch: usize },
    AnswerRead,
}

fn decode(object: &Value, whole: bool) -> Object {
    Object::decode(&kind(kind_of(object)), &object.to_string(), whole).unwrap()
}

fn given(call: &Call) -> Value {
    call.input.as_ref().unwrap().parse().unwrap()
}

/// The call, if it is a run of a handler or an index, and not of a `when` or mapping function.
fn handler_call(task: &Task) -> Option<&Call> {
    match task {
        Task::Query(function, _) if [WHEN, MAPPING].contains(&function.as_str()) => None,
        Task::Handle(call) | Task::Query(_, call) => Some(call),
        Task::Fetch(_) | Task::Write(..) => None,
    }
}

/// Whether the server would take the patch.
fn applies_to(patch: &HostPatch, object: &Value) -> bool {
    let Some(conditional) = &patch.conditional else {
        return object["metadata"]["resourceVersion"] == patch.merge["metadata"]["resourceVersion"];
    };
    let operations: Vec<Value> = serde_json::from_str(conditional).unwrap();
    let holds = |test: &Value| *object.pointer(test["path"].as_str().unwrap()).unwrap_or(&Value::Null) == test["value"];
    // Such a patch only adds finalizers, which an object that is being deleted refuses.
    let is_refused =
        object["metadata"]["deletionTimestamp"].is_string() && patch.merge["metadata"]["finalizers"].is_array();
    !is_refused && operations.iter().filter(|operation| operation["op"] == "test").all(holds)
}

impl Host {
    pub fn start(world: &mut World, handover: Handover) -> Self {
        Self::holding(ShardSet::WHOLE, world, handover)
    }

    pub fn holding(shards: ShardSet, world: &mut World, handover: Handover) -> Self {
        // With no room, every body is read again. With little, the cache drops bodies all the time.
        let budget = Budget::alone([0, 4096, 1 << 20, 1 << 20][world.rng.usize(..4)]);
        let mut scheduler =
            Scheduler::new(world.handlers.0.clone(), budget.clone(), handover, world.rng.u64(..), world.now);
        scheduler.hold(shards, world.now);
        let mut watches = Vec::new();
        for name in world.handlers.kinds() {
            let (id, plan) = scheduler.add_table(&kind(name), None).unwrap();
            watches.push(Watch::new(id, name, &plan, &world.objects));
        }
        scheduler.tables_complete(world.now);
        Self {
            scheduler,
            budget,
            watches,
            jobs: Vec::new(),
            stopped: Vec::new(),
            fairness: Fairness::default(),
            reads: Reads::default(),
        }
    }

    pub fn relist(&mut self, world: &mut World) {
        let chosen = world.rng.usize(..self.watches.len());
        world.trace(|| format!("list {}", self.watches[chosen].kind));
        self.watches[chosen].relist(&world.objects);
    }

    pub fn reload(&mut self, world: &mut World) {
        world.trace(|| "reload".to_owned());
        self.scheduler.stop(world.now);
        world.faults = false;
        while self.scheduler.stage() != Stage::Stopped {
            assert!(self.step(world), "it does not stop");
        }
        world.faults = true;
        // A write that is in its backoff is not waited for.
        world.history.crashed();
        let blank = Scheduler::new(world.handlers.0.clone(), Budget::alone(0), Handover::default(), 0, world.now);
        *self = Self::start(world, std::mem::replace(&mut self.scheduler, blank).into_handover());
    }

    pub fn hold(&mut self, shards: ShardSet, world: &World) {
        self.fairness.end_waits_in(self.shards_in_use().without(shards));
        if self.scheduler.hold(shards, world.now) {
            self.watches.iter_mut().filter(|watch| watch.follows_shards).for_each(|watch| watch.relist(&world.objects));
        }
        self.after_input();
        self.scheduler.check_invariants();
    }

    pub fn shards_in_use(&self) -> ShardSet {
        self.scheduler.shards_in_use()
    }

    /// The objects for which a handler runs or the host writes. An index is no such handler.
    pub fn busy_with(&self) -> impl Iterator<Item = &ObjectRef> {
        self.jobs.iter().filter_map(|(job, _)| match &job.task {
            Task::Handle(call) => call.cause.object.as_ref(),
            Task::Write(object, _) => Some(object),
            Task::Fetch(_) | Task::Query(..) => None,
        })
    }

    pub fn counts(&self) -> Counts {
        self.scheduler.counts()
    }

    pub fn check_empty(&self) {
        assert_eq!(
            (self.counts(), self.budget.bodies.used() + self.budget.kept.used(), self.jobs.len()),
            (Counts::default(), 0, 0),
            "something is left"
        );
    }

    pub fn has_timer_soon(&self, world: &World) -> bool {
        self.scheduler.poll_timeout(world.now).is_some_and(|millis| millis < YEAR / 2)
    }

    /// False if there is no timer, or the next is a year off.
    pub fn skip_to_timer(&mut self, world: &mut World) -> bool {
        let soon = self.scheduler.poll_timeout(world.now).filter(|millis| *millis < YEAR / 2);
        soon.map(|millis| world.pass(millis)).is_some()
    }

    /// Does one of the things that can happen next. False if there is none.
    pub fn step(&mut self, world: &mut World) -> bool {
        self.scheduler.handle_timeout(world.now);
        self.after_input();
        match world.rng.choice(self.possible_steps(world)) {
            None => return false,
            Some(Step::Advance { job }) => self.advance(job, world),
            Some(Step::Begin(lane)) => self.begin(lane, world),
            Some(Step::Deliver { watch }) => self.deliver(watch, world),
            Some(Step::AnswerRead) => self.reads.deliver(&mut self.scheduler, world),
        }
        self.after_input();
        self.scheduler.check_invariants();
        true
    }

    fn possible_steps(&self, world: &World) -> Vec<Step> {
        // At rest, a daemon runs on until it is asked to stop.
        let may_end = |job: &usize| match &self.jobs[*job].0.task {
            Task::Handle(call) => world.faults || call.daemon.is_none_or(|id| self.stopped.contains(&id)),
            _ => true,
        };
        let has_news =
            |watch: &usize| self.scheduler.stage() <= Stage::Run && self.watches[*watch].has_news(&world.objects);
        let mut steps: Vec<_> = (0..self.jobs.len()).filter(may_end).map(|job| Step::Advance { job }).collect();
        steps.extend(Lane::ALL.into_iter().filter(|lane| self.scheduler.has_work(*lane)).map(Step::Begin));
        steps.extend((0..self.watches.len()).filter(has_news).map(|watch| Step::Deliver { watch }));
        steps.extend(self.reads.has_answer().then_some(Step::AnswerRead));
        steps
    }

    fn after_input(&mut self) {
        while let Some(effect) = self.scheduler.poll_effect() {
            if let Effect::Stop(id) = effect {
                self.stopped.push(id);
            }
        }
        self.fairness.observe(self.scheduler.waiting());
    }

    fn deliver(&mut self, watch: usize, world: &World) {
        let watch = &mut self.watches[watch];
        let event = watch.next(&world.objects);
        world.trace(|| match event.object() {
            Some(object) => format!("  see {} {} {}", watch.kind, object.meta.name, object.meta.resource_version),
            None => format!("  see {} {event:?}", watch.kind),
        });
        self.scheduler.handle_watch(watch.id, &event, world.now);
    }

    fn begin(&mut self, lane: Lane, world: &mut World) {
        let Some(job) = self.scheduler.poll_job(lane, world.now) else { return };
        // Objects before it in line may have turned out to need no job, and then wait no longer.
        self.fairness.observe(self.scheduler.waiting());
        self.fairness.started(&job);
        self.after_input();
        let describe = |function: &str, call: &Call| {
            let (object, version) = (call.cause.object.as_ref().unwrap(), &given(call)["metadata"]["resourceVersion"]);
            format!("{} {function} on {object} {version}, {:?}", world.handlers.of(call).id, call.cause.reason)
        };
        world.note_job(match &job.task {
            Task::Fetch(object) => format!("read {object}"),
            Task::Write(object, patch) => format!("write {object} {}", patch.merge),
            Task::Handle(call) => describe("run", call),
            Task::Query(function, call) => describe(function, call),
        });
        if let Some(call) = handler_call(&job.task) {
            self.stopped.retain(|id| Some(*id) != call.daemon);
            let newest = world.objects.events.len();
            world.history.began(&world.handlers, world.handlers.of(call), call, &given(call), newest);
        }
        self.jobs.push((job, None));
    }

    fn advance(&mut self, position: usize, world: &mut World) {
        let (job, reply) = self.jobs.swap_remove(position);
        let Some(report) = reply else {
            let report = self.carry_out(&job, world);
            return self.jobs.push((job, Some(report)));
        };
        if let Some(call) = handler_call(&job.task) {
            let outcome = match &report {
                Report::Ran { outcome, .. } => outcome.clone(),
                Report::Answered(answer) => answer.clone().map_or_else(Outcome::retry, |_| Outcome::Done),
                other => panic!("a call was answered by {other:?}"),
            };
            world.history.ended(world.handlers.of(call), call, &given(call), &outcome);
        }
        world.trace(|| format!("  end {:.100}", format!("{report:?}")));
        drop(job.task);
        self.scheduler.handle_result(job.ticket, report, world.now);
    }

    fn carry_out(&mut self, job: &Job, world: &mut World) -> Report {
        let whole = job.ticket.kind.fetch_whole;
        let read = |world: &World, object: &ObjectRef| world.objects.get(object).map(|found| decode(found, whole));
        match &job.task {
            Task::Fetch(_) | Task::Write(..) if world.one_in(10) => Report::Failed("the request was lost".to_owned()),
            Task::Fetch(object) => Report::Read(read(world, object)),
            Task::Write(object, patch) => {
                let Some(before) = world.objects.get(object).filter(|found| applies_to(patch, found)).cloned() else {
                    return Report::Read(read(world, object));
                };
                let mut merge = patch.merge.clone();
                merge["metadata"]["resourceVersion"] = before["metadata"]["resourceVersion"].clone();
                let after = world.objects.patch(&object.kind, &object.name, &merge);
                world.trace(|| format!("  wrote version {}", after["metadata"]["resourceVersion"]));
                world.history.host_wrote(&world.handlers, &before, &after);
                if world.one_in(8) {
                    Report::Failed("the reply was lost".to_owned())
                } else {
                    Report::Written(decode(&after, whole))
                }
            }
            Task::Query(..) if world.one_in(8) => Report::Answered(Err("it failed".to_owned())),
            Task::Query(function, call) => Report::Answered(Ok(match function.as_str() {
                WHEN => when(&given(call)).to_string(),
                MAPPING => json!([{"namespace": "n", "name": names(&given(call))}]).to_string(),
                _ => r#"[["key",1]]"#.to_owned(),
            })),
            Task::Handle(call) => self.run(job, call, world),
        }
    }

    fn run(&mut self, job: &Job, call: &Call, world: &mut World) -> Report {
        let (object, handler) = (call.cause.object.as_ref().unwrap(), world.handlers.of(call).clone());
        let mut seen = call.body.as_ref().map(|body| body.version()).unwrap_or_default();
        // It writes its status, as a call does: on the latest version, which it has seen only if that is its own.
        if world.one_in(4)
            && let Some(base) = world.objects.get(object)
        {
            let base = Version::of(base["metadata"]["resourceVersion"].as_str().unwrap());
            let status = json!({"status": {"n": world.objects.events.len()}});
            let written = decode(&world.objects.patch(&object.kind, &object.name, &status), true);
            world.trace(|| format!("  the handler wrote version {}", written.meta.resource_version));
            seen = if base == seen { written.version() } else { seen };
            self.scheduler.handle_own_object(job.ticket.key, &written, world.now);
        }
        if !handler.owns.is_empty() && world.one_in(2) {
            let owner = json!({"apiVersion": "v1", "kind": object.kind, "name": object.name, "uid": object.uid, "controller": true});
            let part = json!({"metadata": {"ownerReferences": [owner]}, "spec": {"size": world.rng.u8(..2)}});
            let applied = decode(&world.objects.patch(PART, &object.uid, &part), false);
            world.trace(|| format!("  the handler applied its child, version {}", applied.meta.resource_version));
            let (reference, written) =
                (applied.reference(&kind(PART)), Written::Object { object: applied, is_servable: true });
            self.scheduler.scope(job.ticket.key, world.now).note_write(call.handler, &reference, &written);
        }
        if !handler.reads.is_empty() {
            self.reads.run(&mut self.scheduler, (job.ticket.key, call.handler), &given(call), world);
        }
        let again = |millis| Outcome::Again(Again { due: Some(Due::After(Millis(millis))), on_change: false });
        let outcome = match () {
            () if world.one_in(6) => Outcome::retry("it failed"),
            () if world.one_in(20) => Outcome::Failed("it failed for good".to_owned()),
            () if world.one_in(12) => again(500),
            () if handler.r#type == HandlerType::Reconcile => again(YEAR),
            () => Outcome::Done,
        };
        Report::Ran { outcome, seen }
    }
}
