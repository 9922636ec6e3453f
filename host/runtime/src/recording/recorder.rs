//! Notes each call that a guest makes to the host, and its reply. Nobody knows beforehand whether a call will fail.

use std::{any::Any, sync::Arc};

use http_body_util::BodyExt;
use wopf_contract::{
    HandlerType, Kind,
    recording::{self, End, Exchange, FORMAT, Payload, Recording, Reply},
};
use wopf_decisions::{
    Call, Secrets,
    plan::{Plan, covers},
};
use wopf_object::text;
use wopf_sandbox::{Connection, ExecOutput, HostCall, HostReply, HostResult, Limits, Several};

use super::{
    Recordings, failures,
    log::{ENTRY_BYTES, Log},
    redact::Redactor,
    tees::{BodyTee, Place, StreamTee},
};
use crate::{account::Tab, clock, transcript};

const MAX_FAILURE: usize = 64 * 1024;

/// What a call begins with.
pub struct Start<'a> {
    pub plan: &'a Plan,
    pub module: &'a str,
    pub config: &'a str,
    pub call: &'a Call,
    pub function: Option<&'a str>,
    pub limits: Limits,
}

pub struct Recorder {
    log: Log,
    recordings: Arc<Recordings>,
    indexes_secrets: bool,
}

/// A call to the host that awaits its reply.
pub struct Entry {
    place: Place,
    awaited: Awaited,
}

enum Awaited {
    /// The replies to this many items, from the entry's place on.
    Items(usize),
    List,
    WallClock,
    MonotonicClock,
    Random,
    /// The connection comes back with TLS, and is recorded on from where it was.
    Tls {
        stream: Place,
        written: u64,
    },
}

impl Recorder {
    pub fn new(
        Start { plan, module, config, call, function, limits }: Start,
        recordings: Arc<Recordings>,
        tab: Arc<Tab>,
    ) -> Self {
        let recording = Recording {
            format: FORMAT,
            plugin: plan.name.clone(),
            module: module.to_owned(),
            handler: plan.handler(call.handler).name.clone(),
            function: function.map(str::to_owned),
            began_at: clock::now().wall,
            has_secrets: recordings.keeps_secrets,
            limits: recording::Limits {
                memory: limits.memory as u64,
                cpu: limits.cpu.into(),
                wall: limits.wall.map(Into::into),
            },
            config: config.to_owned(),
            cause: serde_json::json!(call.cause).to_string(),
            input: call.input.as_deref().map(str::to_owned),
            ..Recording::default()
        };
        let mut indexes = plan.manifest.handlers.iter().filter(|handler| handler.r#type == HandlerType::Index);
        let indexes_secrets =
            indexes.any(|index| covers(&[&index.kinds[..], &index.reads].concat(), &Kind::new("v1", "Secret")));
        Self { log: Log::new(recording, tab), recordings, indexes_secrets }
    }

    /// Returns the call that is to be answered.
    pub fn begin(&self, mut call: HostCall) -> (HostCall, Option<Entry>) {
        let mut place = Place { log: self.log.clone(), position: 0, keeps_payload: self.recordings.keeps_secrets };
        let mut awaited = match &call {
            HostCall::WallClock => Some(Awaited::WallClock),
            HostCall::MonotonicClock => Some(Awaited::MonotonicClock),
            HostCall::Random(_) => place.keeps_payload.then_some(Awaited::Random),
            _ => None,
        };
        if let Some(name) = transcript::name_of(&call) {
            let items = transcript::items_of(&call);
            awaited =
                Some(if matches!(call, HostCall::ListOwned(_)) { Awaited::List } else { Awaited::Items(items.len()) });
            let bytes = items.iter().flatten().map(String::len).sum::<usize>() + items.len() * ENTRY_BYTES;
            self.log.add(bytes, |recording| {
                place.position = recording.calls.len();
                let exchange = |arguments| Exchange { call: name.to_owned(), arguments, reply: Reply::Unanswered };
                recording.calls.extend(items.into_iter().map(exchange));
            });
        }
        // The tee would otherwise copy what TLS has made of the bytes.
        if let HostCall::StartTls { connection, .. } = &mut call
            && let Some(tee) = (&mut *connection.transport as &mut dyn Any).downcast_mut::<StreamTee>()
        {
            awaited = Some(Awaited::Tls { stream: tee.place.clone(), written: tee.written });
            connection.transport = std::mem::replace(&mut tee.inner, Box::new(tokio::io::empty()));
        }
        (call, awaited.map(|awaited| Entry { place, awaited }))
    }

    /// `secrets` are those that the call has handled.
    pub async fn save(self, failure: &str, failed_afterwards: bool, secrets: Secrets) {
        let Self { log, recordings, indexes_secrets } = self;
        let Some(_turn) = recordings.take_turn().await else { return };
        let mut recording =
            Recording { failure: text::shorten(failure, MAX_FAILURE).into_owned(), failed_afterwards, ..log.take() };
        // What is unanswered at the cut may have been answered since.
        if recording.is_cut {
            recording.calls.retain(|exchange| !matches!(exchange.reply, Reply::Unanswered));
        }
        let folder = recordings.clone();
        let save = move || {
            if !recording.has_secrets {
                Redactor { secrets, indexes_secrets }.redact(&mut recording);
            }
            folder.save(&recording);
        };
        _ = tokio::task::spawn_blocking(save).await;
    }
}

impl Entry {
    /// Returns the reply for the guest.
    pub fn end(self, result: HostResult<HostReply>) -> HostResult<HostReply> {
        let Self { place, awaited } = self;
        let set = |offset: usize, bytes: usize, reply: Reply| {
            place.log.amend(place.position + offset, bytes, |noted| *noted = reply)
        };
        let reply = result.inspect_err(|error| match awaited {
            Awaited::Items(count) => (0..count).for_each(|offset| set(offset, size_of_error(error), error.into())),
            Awaited::List | Awaited::Tls { .. } => set(0, size_of_error(error), error.into()),
            Awaited::WallClock | Awaited::MonotonicClock | Awaited::Random => {}
        })?;
        let payload = |bytes: &[u8]| place.keeps_payload.then(|| Payload(bytes.to_vec()));
        let payload_bytes = if place.keeps_payload { reply.bytes() } else { 0 };
        match (awaited, &reply) {
            (Awaited::WallClock, HostReply::Time(time)) => {
                _ = place.log.add(16, |all| all.wall_clock.push(time.as_nanos() as u64))
            }
            (Awaited::MonotonicClock, HostReply::Time(time)) => {
                _ = place.log.add(16, |all| all.monotonic_clock.push(time.as_nanos() as u64))
            }
            (Awaited::Random, HostReply::Bytes(bytes)) => {
                _ = place.log.add(bytes.len() + ENTRY_BYTES, |all| all.random.extend(payload(bytes)))
            }
            (Awaited::Tls { stream, written }, _) => {
                set(0, 0, Reply::Done);
                return Ok(teed(reply.try_into()?, stream, written).into());
            }
            (Awaited::List, HostReply::Several(Several(all))) => {
                set(0, reply.bytes(), Reply::Texts(all.iter().flatten().flatten().cloned().collect()))
            }
            (_, HostReply::Several(Several(results))) => {
                for (offset, result) in results.iter().enumerate() {
                    match result {
                        Ok(text) => set(
                            offset,
                            text.as_deref().map_or(0, str::len),
                            text.clone().map_or(Reply::Absent, Reply::Text),
                        ),
                        Err(error) => set(offset, size_of_error(error), error.into()),
                    }
                }
            }
            (_, HostReply::Text(text) | HostReply::OptionalText(Some(text))) => {
                set(0, text.len(), Reply::Text(text.clone()))
            }
            (_, HostReply::OptionalText(None)) => set(0, 0, Reply::Absent),
            (_, HostReply::Flag(flag)) => set(0, 0, Reply::Flag(*flag)),
            (_, HostReply::Bytes(bytes)) => set(0, payload_bytes, Reply::Bytes(payload(bytes))),
            (_, HostReply::Output(ExecOutput { exit_code, stdout, stderr, truncated })) => {
                let streams = payload(stdout).zip(payload(stderr)).map(Into::into);
                set(0, payload_bytes, Reply::Output { exit_code: *exit_code, streams, truncated: *truncated });
            }
            (_, HostReply::Fetched(fetched)) => {
                let (bytes, headers) = kept_headers(&place, fetched.headers.iter().cloned());
                set(
                    0,
                    bytes + payload_bytes,
                    Reply::Response { status: fetched.status, headers, body: payload(&fetched.body), end: End::Closed },
                );
            }
            (_, HostReply::Response(_) | HostReply::Addresses(_) | HostReply::Connecting(_)) => {
                return Ok(follow(reply, place));
            }
            (_, HostReply::Done(()) | HostReply::Time(_) | HostReply::Connection(_)) => set(0, 0, Reply::Done),
        }
        Ok(reply)
    }
}

/// For the replies that only say that the work has begun.
fn follow(reply: HostReply, place: Place) -> HostReply {
    let (log, position) = (place.log.clone(), place.position);
    let set = move |bytes: usize, reply: Reply| log.amend(position, bytes + ENTRY_BYTES, |noted| *noted = reply);
    match reply {
        HostReply::Response(response) => HostReply::Response(response.map(move |response| {
            let response = response.inspect_err(|error| set(0, failures::of_http(error)))?;
            let all = response
                .headers()
                .iter()
                .map(|(name, value)| (name.to_string(), String::from_utf8_lossy(value.as_bytes()).into_owned()));
            let ((bytes, headers), body) = (kept_headers(&place, all), place.keeps_payload.then(Payload::default));
            set(bytes, Reply::Response { status: response.status().as_u16(), headers, body, end: End::Open });
            Ok(response.map(|body| BodyTee(body, place).boxed_unsync()))
        })),
        HostReply::Addresses(lookup) => HostReply::Addresses(lookup.map(move |found| {
            set(
                0,
                found.as_ref().map_or_else(failures::of_socket, |all| {
                    Reply::Texts(all.iter().map(ToString::to_string).collect())
                }),
            );
            found
        })),
        HostReply::Connecting(connect) => HostReply::Connecting(connect.map(move |connection| {
            let connection = connection.inspect_err(|failure| set(0, failures::of_socket(failure)))?;
            set(
                0,
                Reply::Stream {
                    host: connection.host.clone(),
                    pieces: place.keeps_payload.then(Vec::new),
                    end: End::Open,
                },
            );
            Ok(teed(connection, place, 0))
        })),
        other => other,
    }
}

fn teed(connection: Connection, place: Place, written: u64) -> Connection {
    Connection { transport: Box::new(StreamTee { inner: connection.transport, place, written }), ..connection }
}

/// With their size. Most can hold a session or a signed URL.
fn kept_headers(place: &Place, all: impl Iterator<Item = (String, String)>) -> (usize, Vec<(String, String)>) {
    let kept: Vec<_> = all
        .filter(|(name, _)| place.keeps_payload || ["content-type", "retry-after"].contains(&name.as_str()))
        .collect();
    (kept.iter().map(|(name, value)| name.len() + value.len() + size_of::<(String, String)>()).sum(), kept)
}

fn size_of_error(error: &wopf_contract::CallError) -> usize {
    error.message.len() + error.status.as_deref().map_or(0, str::len)
}
