//! What the runtime does around the scheduler, with every step apart so that others can come between.

use std::{collections::VecDeque, sync::Arc};

use serde_json::{Value, json};
use wopf_contract::{Again, Due, HandlerType, Millis, ObjectRef, Outcome};
use wopf_decisions::{
    BodyBudget, Object, Seen, Version,
    plan::{KindPlan, Stage},
    scheduler::{Call, Counts, DaemonId, Effect, Handover, Job, Lane, Report, Scheduler, TableId, Task},
};

use crate::{World, handlers::when, objects::kind};

const YEAR: u64 = 365 * 24 * 3_600_000;

pub struct Host {
    scheduler: Scheduler,
    budget: Arc<BodyBudget>,
    table: TableId,
    plan: Arc<KindPlan>,
    /// The rest of a list, and how many of the server's events are behind it.
    listing: VecDeque<Seen>,
    watched: usize,
    /// Each with its reply, once its request has reached the server.
    jobs: Vec<(Job, Option<Report>)>,
    stopped: Vec<DaemonId>,
}

fn decode(text: &str, whole: bool) -> Object {
    Object::decode(&kind(), text, whole).unwrap()
}

fn given(call: &Call) -> Value {
    call.input.as_ref().unwrap().parse().unwrap()
}

impl Host {
    pub fn start(world: &mut World, handover: Handover) -> Self {
        // With no room, every body is read again.
        let budget = BodyBudget::new(if world.rng.u8(..4) == 0 { 0 } else { 1 << 20 });
        let mut scheduler = Scheduler::new(world.handlers.0.clone(), budget.clone(), world.rng.u64(..), world.now);
        scheduler.inherit(handover);
        let (table, plan) = scheduler.add_table(&kind(), None).unwrap();
        scheduler.tables_complete(world.now);
        let mut host = Self {
            scheduler,
            budget,
            table,
            plan,
            listing: VecDeque::new(),
            watched: 0,
            jobs: Vec::new(),
            stopped: Vec::new(),
        };
        host.relist(world);
        host
    }

    /// What the watch had not delivered yet is lost, and so is the rest of an earlier list.
    pub fn relist(&mut self, world: &World) {
        world.trace(|| "list".to_owned());
        let items =
            world.objects.all().map(|object| Seen::Listed(decode(&object.to_string(), self.plan.watch_whole).into()));
        self.listing = [Seen::ListBegan].into_iter().chain(items).chain([Seen::ListEnded]).collect();
        self.watched = world.objects.events.len();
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
        let blank = Scheduler::new(world.handlers.0.clone(), BodyBudget::new(0), 0, world.now);
        *self = Self::start(world, std::mem::replace(&mut self.scheduler, blank).into_handover());
    }

    pub fn counts(&self) -> Counts {
        self.scheduler.counts()
    }

    pub fn check_empty(&self) {
        assert_eq!(
            (self.counts(), self.budget.used(), self.jobs.len()),
            (Counts::default(), 0, 0),
            "something is left"
        );
    }

    /// False if the next timer is a reconcile's, in a year.
    pub fn skip_to_timer(&mut self, world: &mut World) -> bool {
        self.scheduler
            .next_tick(world.now)
            .filter(|millis| *millis < YEAR / 2)
            .map(|millis| world.pass(millis))
            .is_some()
    }

    /// Does one of the things that can happen next. False if there is none.
    pub fn step(&mut self, world: &mut World) -> bool {
        self.scheduler.tick(world.now);
        self.take_effects();
        let has_events = (!self.listing.is_empty() || self.watched < world.objects.events.len())
            && self.scheduler.stage() <= Stage::Run;
        // At rest, a daemon runs on until it is asked to stop.
        let may_end = |job: &Job| match &job.task {
            Task::Handle(call) => world.faults || call.daemon.is_none_or(|id| self.stopped.contains(&id)),
            _ => true,
        };
        let jobs: Vec<_> = (0..self.jobs.len()).filter(|position| may_end(&self.jobs[*position].0)).collect();
        let lanes: Vec<_> =
            [Lane::Handlers, Lane::Daemons].into_iter().filter(|lane| self.scheduler.has_work(*lane)).collect();
        let choices = jobs.len() + lanes.len() + usize::from(has_events);
        match (choices > 0).then(|| world.rng.usize(..choices)) {
            None => return false,
            Some(choice) if choice < jobs.len() => self.advance(jobs[choice], world),
            Some(choice) if choice < jobs.len() + lanes.len() => self.begin(lanes[choice - jobs.len()], world),
            Some(_) => self.deliver(world),
        }
        true
    }

    fn take_effects(&mut self) {
        for effect in self.scheduler.take_effects() {
            if let Effect::Stop(id) = effect {
                self.stopped.push(id);
            }
        }
    }

    fn deliver(&mut self, world: &World) {
        let seen = self.listing.pop_front().unwrap_or_else(|| {
            let (text, gone) = &world.objects.events[self.watched];
            self.watched += 1;
            (if *gone { Seen::Deleted } else { Seen::Changed })(decode(text, self.plan.watch_whole).into())
        });
        world.trace(|| match &seen {
            Seen::Listed(object) | Seen::Changed(object) | Seen::Deleted(object) => {
                format!("  see {} {}", object.meta.name, object.meta.resource_version)
            }
            other => format!("  see {other:?}"),
        });
        self.scheduler.observe(self.table, &seen, world.now);
    }

    fn begin(&mut self, lane: Lane, world: &mut World) {
        let Some(job) = self.scheduler.start(lane, world.now) else { return };
        self.take_effects();
        match &job.task {
            Task::Handle(call) | Task::Query(_, call) => {
                let (handler, given) = (&world.handlers.0.specs[call.spec].handler, given(call));
                let asks = matches!(&job.task, Task::Query(function, _) if function == "w");
                world.trace(|| {
                    format!(
                        "  start {} (when: {asks}) on {} {}",
                        handler.id, given["metadata"]["name"], given["metadata"]["resourceVersion"]
                    )
                });
                self.stopped.retain(|id| Some(*id) != call.daemon);
                if !asks {
                    world.history.began(&world.handlers, handler, call, &given);
                }
            }
            task => world
                .trace(|| format!("  start {:.300}", format!("{task:?}").replace("\\\"", "").replace("String", ""))),
        }
        self.jobs.push((job, None));
    }

    fn advance(&mut self, position: usize, world: &mut World) {
        let (job, reply) = self.jobs.swap_remove(position);
        let Some(report) = reply else {
            let report = self.carry_out(&job, world);
            return self.jobs.push((job, Some(report)));
        };
        if let Task::Handle(call) | Task::Query(_, call) = &job.task {
            let outcome = match &report {
                Report::Ran { outcome, .. } => Some(outcome.clone()),
                Report::Answered(answer) if !matches!(&job.task, Task::Query(function, _) if function == "w") => {
                    Some(answer.clone().map_or_else(Outcome::retry, |_| Outcome::Done))
                }
                _ => None,
            };
            outcome.iter().for_each(|outcome| {
                world.history.ended(&world.handlers.0.specs[call.spec].handler, call, &given(call), outcome)
            });
        }
        world.trace(|| format!("  end {:.100}", format!("{report:?}")));
        drop(job.task);
        self.scheduler.finish(job.ticket, report, world.now);
    }

    fn carry_out(&mut self, job: &Job, world: &mut World) -> Report {
        let read = |world: &World, object: &ObjectRef| {
            world.objects.get(object).map(|found| decode(&found.to_string(), self.plan.fetch_whole))
        };
        match &job.task {
            Task::Fetch(_) | Task::Write(..) if world.one_in(10) => Report::Failed("the request was lost".to_owned()),
            Task::Fetch(object) => Report::Read(read(world, object)),
            Task::Write(object, patch) => {
                let is_current =
                    |found: &&Value| found["metadata"]["resourceVersion"] == patch["metadata"]["resourceVersion"];
                let Some(before) = world.objects.get(object).filter(is_current).cloned() else {
                    return Report::Read(read(world, object));
                };
                let after = world.objects.patch(&object.name, patch);
                world.trace(|| format!("  wrote version {}", after["metadata"]["resourceVersion"]));
                world.history.host_wrote(&world.handlers, &before, &after);
                if world.one_in(8) {
                    Report::Failed("the reply was lost".to_owned())
                } else {
                    Report::Written(decode(&after.to_string(), self.plan.fetch_whole))
                }
            }
            Task::Query(..) if world.one_in(8) => Report::Answered(Err("it failed".to_owned())),
            Task::Query(function, call) => Report::Answered(Ok(if function == "w" {
                when(&given(call)).to_string()
            } else {
                r#"[["key",1]]"#.to_owned()
            })),
            Task::Handle(call) => self.run(job, call, world),
        }
    }

    fn run(&mut self, job: &Job, call: &Call, world: &mut World) -> Report {
        let (object, handler) = (call.cause.object.as_ref().unwrap(), world.handlers.0.specs[call.spec].handler.r#type);
        let mut seen = call.body.as_ref().map(|body| body.version()).unwrap_or_default();
        // It writes its status, as a session does: on the latest version, which it has seen only if that is its own.
        if world.one_in(4)
            && let Some(base) = world.objects.get(object)
        {
            let base = Version::of(base["metadata"]["resourceVersion"].as_str().unwrap());
            let written = decode(
                &world.objects.patch(&object.name, &json!({"status": {"n": world.objects.events.len()}})).to_string(),
                true,
            );
            world.trace(|| format!("  the handler wrote version {}", written.meta.resource_version));
            seen = if base == seen { written.version() } else { seen };
            self.scheduler.learn(job.ticket.key, &written, world.now);
        }
        let again = |millis| Outcome::Again(Again { due: Some(Due::After(Millis(millis))), on_change: false });
        let outcome = match () {
            () if world.one_in(6) => Outcome::retry("it failed"),
            () if world.one_in(20) => Outcome::Failed("it failed for good".to_owned()),
            () if world.one_in(12) => again(500),
            () if handler == HandlerType::Reconcile => again(YEAR),
            () => Outcome::Done,
        };
        Report::Ran { outcome, seen }
    }
}
