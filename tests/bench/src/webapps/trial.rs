//! Takes one operator through the phases, and gives its figures as JSON.
//!
//! Each phase's count begins where the last one's ended, so no request and no CPU time falls between two phases.

use std::{
    sync::mpsc::{self, RecvTimeoutError},
    thread,
    time::{Duration, Instant},
};

use wopf_test_kit::*;

use super::{
    operators::{self, Endpoints},
    requests::Requests,
    verify,
    world::{REPLICAS, World},
};
use crate::{MIB, operator::Operator, table::number};

/// An operator is quiet if for this long it sends no request and takes at most [`QUIET_CPU`] seconds.
const QUIET: Duration = Duration::from_secs(2);
/// Two of the kernel's hundredths.
const QUIET_CPU: f64 = 0.025;
/// How often a quiet operator may have wrong results before the trial fails.
const VERIFICATIONS: usize = 10;
/// Only an operator that loops takes this long for a phase.
const PATIENCE: Duration = Duration::from_secs(1800);
const SAMPLE_INTERVAL: Duration = Duration::from_millis(250);

#[derive(Clone, Copy, PartialEq)]
pub enum Phase {
    Creation,
    Label,
    Status,
    Restart,
}

impl Phase {
    pub const ALL: [Self; 4] = [Self::Creation, Self::Label, Self::Status, Self::Restart];

    pub fn name(self) -> &'static str {
        match self {
            Self::Creation => "creation",
            Self::Label => "label",
            Self::Status => "status",
            Self::Restart => "restart",
        }
    }

    pub fn title(self) -> &'static str {
        match self {
            Self::Creation => "Creation",
            Self::Label => "A label changes",
            Self::Status => "A child's status changes",
            Self::Restart => "Restart",
        }
    }

    /// The floor, for each WebApp.
    pub fn least_writes(self) -> f64 {
        match self {
            Self::Creation => 4.0,
            Self::Status => 1.0,
            Self::Label | Self::Restart => 0.0,
        }
    }
}

pub struct Plan {
    pub webapps: usize,
    pub unrelated: usize,
    /// How long an operator has been quiet when its memory is read.
    pub rest: Duration,
    pub phases: Vec<Phase>,
    /// Whether to scrape wopf's metrics all the while, which costs it CPU.
    pub samples_bodies: bool,
}

struct Trial<'a> {
    who: &'a str,
    plan: &'a Plan,
    world: World,
    figures: Value,
    /// What the Deployments' status says now.
    ready_replicas: u64,
    /// The requests that earlier phases have counted.
    counted_requests: Requests,
    /// The seconds of the present process that earlier phases have counted.
    counted_cpu: f64,
    phase_began: Instant,
}

pub fn run(who: &str, plan: &Plan) -> Value {
    let began = Instant::now();
    let world = World::new(plan.webapps, plan.unrelated);
    eprintln!("{who}: set up in {} s", began.elapsed().as_secs());
    let mut trial = Trial {
        who,
        plan,
        counted_requests: world.requests_of_others(),
        world,
        figures: json!({}),
        ready_replicas: 0,
        counted_cpu: 0.0,
        phase_began: Instant::now(),
    };
    let endpoints = Endpoints::on_a_free_port();
    if plan.samples_bodies {
        let most = most_body_bytes(&endpoints, || trial.run(&endpoints));
        trial.figures["bodies"] = json!(most / MIB);
    } else {
        trial.run(&endpoints);
    }
    eprintln!("{who}: {} s of CPU in all, verified", number(trial.figure("cpu")));
    trial.figures
}

/// The highest `wopf_body_bytes` that is seen while `work` runs.
fn most_body_bytes(endpoints: &Endpoints, work: impl FnOnce()) -> f64 {
    thread::scope(|scope| {
        let (working, ended) = mpsc::channel::<()>();
        let sampler = scope.spawn(move || {
            let mut samples = Vec::new();
            while ended.recv_timeout(SAMPLE_INTERVAL) == Err(RecvTimeoutError::Timeout) {
                samples.extend(endpoints.body_bytes());
            }
            samples.into_iter().reduce(f64::max).expect("the host never reported wopf_body_bytes")
        });
        work();
        drop(working);
        sampler.join().unwrap()
    })
}

impl Trial<'_> {
    fn run(&mut self, endpoints: &Endpoints) {
        let mut operator = operators::start(self.who, endpoints);
        self.await_quiet(&mut operator);
        self.count("start", &operator);

        for (position, phase) in self.plan.phases.iter().enumerate() {
            match phase {
                Phase::Creation => self.world.create_webapps(),
                Phase::Label => self.world.label_webapps(),
                Phase::Status => {
                    self.world.make_deployments_ready();
                    self.ready_replicas = REPLICAS;
                }
                Phase::Restart => {
                    drop(operator);
                    self.counted_cpu = 0.0;
                    operator = operators::start(self.who, endpoints);
                }
            }
            let quiet_since = self.await_results(&mut operator);
            let process_ends = matches!(self.plan.phases.get(position + 1), None | Some(Phase::Restart));
            if process_ends {
                thread::sleep(self.plan.rest.saturating_sub(quiet_since.elapsed()));
                self.read_memory(&operator);
            }
            self.count(phase.name(), &operator);
        }

        verify::assert_reacts(&self.world);
    }

    /// Returns the time since which the operator has been quiet.
    fn await_quiet(&self, operator: &mut Operator) -> Instant {
        // The server's metrics are large, so they are read only once the CPU is quiet.
        let mut requests_before = None;
        loop {
            let since = Instant::now();
            let cpu_before = operator.cpu();
            thread::sleep(QUIET);
            operator.assert_running();
            let requests = (operator.cpu() - cpu_before <= QUIET_CPU).then(Requests::served);
            if requests.is_some() && requests == requests_before {
                return since;
            }
            requests_before = requests;
            assert!(self.phase_began.elapsed() < PATIENCE, "{} does not become quiet", self.who);
        }
    }

    /// Waits until the operator is quiet and all results are right. Returns the time since which it has been quiet.
    fn await_results(&self, operator: &mut Operator) -> Instant {
        let mut verifications = 0;
        loop {
            let quiet_since = self.await_quiet(operator);
            let Some(fault) = verify::first_fault(&self.world, self.ready_replicas) else { return quiet_since };
            verifications += 1;
            assert!(verifications < VERIFICATIONS, "{} is quiet, but {fault}", self.who);
        }
    }

    fn figure(&self, key: &str) -> f64 {
        self.figures[key].as_f64().unwrap_or(0.0)
    }

    /// Ends a phase: records and prints what the operator has used since the last one.
    fn count(&mut self, phase: &str, operator: &Operator) {
        let all_requests = self.world.requests_of_others();
        let requests = all_requests - self.counted_requests;
        let cpu = operator.cpu() - self.counted_cpu;
        let each = |count: i64| count as f64 / self.plan.webapps as f64;
        self.figures[format!("{phase} reads")] = json!(each(requests.reads));
        self.figures[format!("{phase} writes")] = json!(each(requests.writes));
        self.figures[format!("{phase} lists")] = json!(requests.lists);
        self.figures[format!("{phase} cpu")] = json!(cpu);
        self.figures["cpu"] = json!(self.figure("cpu") + cpu);
        let Requests { reads, lists, writes } = requests;
        eprintln!(
            "{}: {phase}: {reads} reads, {lists} LISTs, {writes} writes, {cpu:.2} s of CPU, {:.1} MiB, in {} s",
            self.who,
            operator.mebibytes("VmRSS"),
            self.phase_began.elapsed().as_secs()
        );
        self.counted_requests = all_requests;
        self.counted_cpu += cpu;
        self.phase_began = Instant::now();
    }

    /// Each figure is the higher of the two processes', before and after the restart.
    fn read_memory(&mut self, operator: &Operator) {
        let mut said = Vec::new();
        for (key, field) in [("resident", "VmRSS"), ("heap", "RssAnon"), ("peak", "VmHWM")] {
            let mebibytes = operator.mebibytes(field);
            self.figures[key] = json!(self.figure(key).max(mebibytes));
            said.push(format!("{key} {} MiB", number(mebibytes)));
        }
        eprintln!("{}: at rest: {}", self.who, said.join(", "));
    }
}
