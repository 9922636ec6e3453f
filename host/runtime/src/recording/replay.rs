//! Runs a module on a recording. Nothing leaves the process.

use std::{collections::VecDeque, sync::Arc, time::Duration};

use http_body_util::BodyExt;
use serde_json::{Value, json};
use tokio::sync::SetOnce;
use wopf_contract::{
    CallError, Outcome, Request,
    recording::{Fit, Payload, Recording, Reply, Tape},
};
use wopf_decisions::plan::Plan;
use wopf_sandbox::{
    Answer, Connection, Entry, ExecOutput, Fault, Fetched, Host, HostCall, HostReply, HostResult, Level, Limits,
    Module, Opening, PendingResponse, Several, system,
};

use super::{
    failures,
    playback::{self, Peer},
};
use crate::transcript;

const NOT_RECORDED: &str = "NotRecorded";
/// A guest's own timers are cut to this. It is long enough for a recorded answer to come first.
const LONGEST_TIMER: Duration = Duration::from_millis(50);
/// Nothing takes time in a replay but the guest's code. One that has waited this long waits for a peer that was silent.
const LONGEST_SILENCE: Duration = Duration::from_secs(2);

/// Something that the guest has done.
pub enum Step<'a> {
    Log(Level, &'a str),
    Call { name: &'a str, subject: String, reply: &'a Reply, basis: Basis },
}

/// What an answer rests on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Basis {
    Recorded,
    /// The recorded call had other content.
    Similar,
    /// The recording has the reply without its payload.
    Withheld,
    /// The recording has no such call, and it is taken to succeed.
    Assumed,
    /// The recording has no such call, so it fails.
    Missing,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Ending {
    Succeeded,
    /// A daemon has got through all that was recorded, and waits again.
    Waits,
    Failed(String),
}

struct Replayer<F> {
    recording: Recording,
    tape: Tape,
    /// That of another build than the recorded one.
    other_build: Option<Arc<Plan>>,
    wall_clock: Clock,
    monotonic_clock: Clock,
    random: VecDeque<Payload>,
    ending: Arc<SetOnce<Ending>>,
    show: F,
}

/// Gives the recorded readings, and then goes on from the last of them.
struct Clock {
    readings: VecDeque<u64>,
    now: Duration,
}

impl Clock {
    fn read(&mut self) -> Duration {
        self.now =
            self.readings.pop_front().map_or(self.now.saturating_add(Duration::from_millis(1)), Duration::from_nanos);
        self.now
    }
}

/// `plan` is the module's own, for the recorded config.
pub async fn replay(
    module: &Module,
    plan: Arc<Plan>,
    mut recording: Recording,
    show: impl FnMut(Step) + Send + 'static,
) -> Ending {
    let (handler, function, recorded) = (recording.handler.clone(), recording.function.clone(), recording.limits);
    let is_same_build = module.digest == recording.module;
    let cpu = Duration::from(recorded.cpu);
    let limits = Limits { memory: recorded.memory as usize, cpu, wall: None, long_lived: false };
    let ending = Arc::new(SetOnce::new());
    let began = Duration::from_millis(recording.began_at.unsigned_abs());
    let host = Box::new(Replayer {
        tape: Tape::new(&recording, is_same_build),
        other_build: (!is_same_build).then_some(plan),
        wall_clock: Clock { readings: std::mem::take(&mut recording.wall_clock).into(), now: began },
        monotonic_clock: Clock { readings: std::mem::take(&mut recording.monotonic_clock).into(), now: Duration::ZERO },
        random: std::mem::take(&mut recording.random).into(),
        ending: ending.clone(),
        recording,
        show,
    });
    let wall = recorded.wall.map_or(Duration::MAX, Duration::from);
    let interrupt = async {
        _ = tokio::time::timeout(wall.min(cpu.saturating_mul(2).saturating_add(LONGEST_SILENCE)), ending.wait()).await;
        Fault::Wall(wall)
    };
    let entry = function.as_deref().map_or(Entry::Handle(&handler), Entry::Query);
    let (reply, host) = module.call(entry, host, limits, interrupt).await;
    let failure = match reply {
        _ if let Some(ending) = ending.get() => return ending.clone(),
        Ok(wopf_sandbox::Reply::Outcome(Outcome::Retry { message, .. } | Outcome::Failed(message))) => message,
        Ok(wopf_sandbox::Reply::Json(Err(message))) => message,
        Err(fault) => fault.to_string(),
        // It has asked for the very status and children again that the host then could not write.
        Ok(_) if host.recording.failed_afterwards && host.tape.was_followed() => host.recording.failure,
        Ok(_) => return Ending::Succeeded,
    };
    Ending::Failed(failure)
}

impl<F: FnMut(Step) + Send + 'static> Host for Replayer<F> {
    fn call(&mut self, call: HostCall) -> Answer<'_> {
        let Some(name) = transcript::name_of(&call) else { return self.answer_runtime(call) };
        let replies: Vec<_> = transcript::items_of(&call).iter().map(|arguments| self.find(name, arguments)).collect();
        let is_open_ended = matches!(call, HostCall::Http { .. } | HostCall::LookUp(_) | HostCall::Connect(_));
        if replies.iter().any(|reply| matches!(reply, Reply::Unanswered)) && !is_open_ended {
            _ = self.ending.set(Ending::Failed(self.recording.failure.clone()));
        }
        if self.ending.initialized() {
            return Answer::Pending(Box::pin(std::future::pending()));
        }
        Answer::Ready(as_host_reply(call, replies))
    }
}

impl<F: FnMut(Step)> Replayer<F> {
    fn answer_runtime(&mut self, call: HostCall) -> Answer<'static> {
        match call {
            HostCall::Config => Answer::with(self.recording.config.clone()),
            HostCall::Cause => Answer::with(self.recording.cause.clone()),
            HostCall::TakeObject => Answer::with(self.recording.input.clone()),
            HostCall::WallClock => Answer::with(self.wall_clock.read()),
            HostCall::MonotonicClock => Answer::with(self.monotonic_clock.read()),
            HostCall::Timer(duration) => {
                for clock in [&mut self.wall_clock, &mut self.monotonic_clock] {
                    clock.now = clock.now.saturating_add(duration);
                }
                Answer::with(duration.min(LONGEST_TIMER))
            }
            HostCall::Random(length) => match self.random.iter().position(|bytes| bytes.0.len() == length) {
                Some(position) => Answer::with(self.random.remove(position).unwrap_or_default().0),
                None => Answer::now(system::random(length)),
            },
            HostCall::Log { level, line } => {
                (self.show)(Step::Log(level, &line));
                Answer::with(())
            }
            _ => Answer::with(()),
        }
    }

    fn find(&mut self, name: &str, arguments: &[String]) -> Reply {
        let (basis, reply) = match (self.check_declared(name, arguments), self.tape.answer(name, arguments)) {
            (Err(refusal), _) => (Basis::Recorded, (&refusal).into()),
            (_, Some((_, reply))) if reply.is_withheld() => (Basis::Withheld, reply),
            (_, Some((Fit::Same, reply))) => (Basis::Recorded, reply),
            (_, Some((Fit::Similar, reply))) => (Basis::Similar, reply),
            (_, None) => match self.assume(name, arguments) {
                Some(reply) => (Basis::Assumed, reply),
                None => (
                    Basis::Missing,
                    (&CallError::new(NOT_RECORDED, format!("the recording has no answer to this {name}"))).into(),
                ),
            },
        };
        (self.show)(Step::Call { name, subject: transcript::subject_of(name, arguments), reply: &reply, basis });
        reply
    }

    /// What another build may do is up to its own manifest.
    fn check_declared(&self, name: &str, arguments: &[String]) -> HostResult<()> {
        let Some((plan, first)) = self.other_build.as_ref().zip(arguments.first()) else { return Ok(()) };
        let Some(handler) = plan.handler_named(&self.recording.handler) else { return Ok(()) };
        let (declared, option, pointer) = match name {
            "request" => {
                return serde_json::from_str::<Request>(first)
                    .map_or(Ok(()), |request| plan.permissions.check(&request));
            }
            "read-cached" => (&handler.reads, "reads", "/kind/kind"),
            "apply-owned" | "ensure-owned" | "create-owned" | "list-owned" => (&handler.owns, "owns", "/kind"),
            _ => return Ok(()),
        };
        match first.parse::<Value>().unwrap_or_default().pointer(pointer).and_then(Value::as_str) {
            Some(kind) if declared.iter().all(|own| own.kind != kind && !own.is_all()) => Err(CallError::new(
                CallError::UNDECLARED,
                format!("the handler {} does not declare {option}({kind})", handler.name),
            )),
            _ => Ok(()),
        }
    }

    /// A write is taken to succeed, and the plugin's memory to lack what the call had not read. `None` for other reads.
    fn assume(&self, name: &str, arguments: &[String]) -> Option<Reply> {
        let argument = |position: usize| arguments.get(position).cloned().unwrap_or_default();
        Some(match name {
            "request" => Reply::Text(
                self.assume_written(&argument(0).parse().ok()?, &argument(1).parse().unwrap_or_default())?.to_string(),
            ),
            "ensure-owned" | "create-owned" => Reply::Text(argument(0)),
            "latest" => Reply::Text(self.recording.input.clone()?),
            "memo-get" | "store-get" | "step-get" => Reply::Absent,
            "memo-set" => Reply::Flag(true),
            "sleep" | "wait-for-change" if !self.recording.is_cut => {
                _ = self.ending.set(Ending::Waits);
                Reply::Done
            }
            "apply-owned" | "detach-owned" | "prune-owned" | "prune-now" | "update-status" | "report-status" => {
                Reply::Done
            }
            "store-set" | "step-set" | "emit-event" | "measure" | "set-tls" | "start-tls" => Reply::Done,
            _ => return None,
        })
    }

    fn assume_written(&self, request: &Value, body: &Value) -> Option<Value> {
        let input: Value = self.recording.input.as_deref().and_then(|input| input.parse().ok()).unwrap_or_default();
        let is_own = input["kind"] == request["kind"]["kind"] && input["metadata"]["name"] == request["name"];
        let mut object = if is_own {
            input
        } else {
            json!({"metadata": {"name": request["name"], "namespace": request["namespace"]}})
        };
        match request["verb"].as_str()? {
            "get" | "list" => return None,
            "delete" => return Some(json!({"kind": "Status", "status": "Success"})),
            _ if body.is_object() => json_patch::merge(&mut object, body),
            _ => {}
        }
        json_patch::merge(&mut object, &request["kind"]);
        Some(object)
    }
}

/// Gives the recorded replies the form that the call expects.
fn as_host_reply(call: HostCall, replies: Vec<Reply>) -> HostResult<HostReply> {
    let damaged = || CallError::new(NOT_RECORDED, "the recording is damaged: a reply does not fit its call");
    let optional = |reply: Reply| match reply.into_result()? {
        Reply::Text(text) => Ok(Some(text)),
        Reply::Absent => Ok(None),
        _ => Err(damaged()),
    };
    if let HostCall::ReadCached(_) | HostCall::EnsureOwned { .. } = call {
        return Ok(Several(replies.into_iter().map(optional).collect()).into());
    }
    let reply = replies.into_iter().next().ok_or_else(damaged)?;
    Ok(match (call, reply) {
        (HostCall::Http { request, .. }, reply) => HostReply::Response(PendingResponse::new(async move {
            // The guest waits until what it writes has been taken.
            let mut sent = request.into_body();
            while let Some(Ok(_)) = sent.frame().await {}
            match reply.into_result().map_err(failures::as_http)? {
                Reply::Response { status, headers, body, end } => playback::response(status, headers, body, end),
                _ => std::future::pending().await,
            }
        })),
        (HostCall::LookUp(_), reply) => HostReply::Addresses(Opening::new(async move {
            match reply.into_result().map_err(failures::as_socket)? {
                Reply::Texts(addresses) => Ok(addresses.iter().filter_map(|address| address.parse().ok()).collect()),
                _ => std::future::pending().await,
            }
        })),
        (HostCall::Connect(address), reply) => HostReply::Connecting(Opening::new(async move {
            match reply.into_result().map_err(failures::as_socket)? {
                Reply::Stream { host, pieces, end } => Ok(Connection {
                    transport: Box::new(Peer::new(pieces, end)),
                    host,
                    port: address.port(),
                    has_tls: false,
                }),
                _ => std::future::pending().await,
            }
        })),
        (HostCall::MemoGet { .. } | HostCall::StoreGet(_) | HostCall::StepGet(_), reply) => optional(reply)?.into(),
        (call, reply) => match (call, reply.into_result()?) {
            (HostCall::StartTls { connection, .. }, _) => connection.into(),
            (_, Reply::Done) => ().into(),
            (_, Reply::Flag(flag)) => flag.into(),
            (_, Reply::Text(text)) => text.into(),
            (_, Reply::Texts(all)) => Several(all.into_iter().map(|text| Ok(Some(text))).collect()).into(),
            (_, Reply::Bytes(bytes)) => bytes.unwrap_or_default().0.into(),
            (_, Reply::Output { exit_code, streams, truncated }) => {
                let [Payload(stdout), Payload(stderr)] = streams.unwrap_or_default();
                ExecOutput { exit_code, stdout, stderr, truncated }.into()
            }
            (_, Reply::Response { status, headers, body, .. }) => {
                Fetched { status, headers, body: body.unwrap_or_default().0 }.into()
            }
            _ => return Err(damaged()),
        },
    })
}
