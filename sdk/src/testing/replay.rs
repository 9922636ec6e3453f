//! A recorded call as a unit test.

use std::{collections::BTreeMap, fs, path::Path};

use jiff::Timestamp;
use serde_json::Value;
use wopf_contract::{
    CallError,
    recording::{Exchange, Recording, Reply, Tape},
};

use super::{Run, TestHost};
use crate::{Error, Next, Object, export::Plugin, fake::Peer};

/// A failed call that the host has recorded, ready to be run by the plugin's present code.
///
/// ```ignore
/// Replay::new(WopfPlugin, "tests/negative-replicas.recording.json").run().result.unwrap();
/// ```
///
/// The handler gets the recorded object, cause, config and time. A call to the host that the recording has gets the
/// recorded answer. Any other is answered by the [`TestHost`], so give that what a mended handler reads in addition.
pub struct Replay {
    /// It has the handler's object.
    pub host: TestHost,
    recording: Recording,
}

impl Replay {
    /// In a test, a relative path starts at the crate's folder.
    #[track_caller]
    pub fn new(plugin: impl Plugin, file: impl AsRef<Path>) -> Self {
        let file = file.as_ref();
        let text = fs::read_to_string(file).map_err(|error| format!("cannot be read: {error}"));
        let recording =
            text.and_then(|text| Recording::parse(&text)).unwrap_or_else(|why| panic!("{} {why}", file.display()));
        let host = TestHost::with_config(plugin, recording.config.parse().expect("the recording's config is damaged"));
        let input: Value =
            recording.input.as_deref().map_or(Ok(Value::Null), str::parse).expect("the recording's input is damaged");
        host.world(|world| {
            let first_reading = recording.wall_clock.first().map(|nanos| Timestamp::from_nanosecond((*nanos).into()));
            world.now = first_reading
                .unwrap_or(Timestamp::from_millisecond(recording.began_at))
                .expect("the recording's time is damaged");
            world.objects.extend(Some(Object(input.clone())).filter(|input| input["kind"].is_string()));
            world.script.peers.extend(recording.calls.iter().filter_map(peer_of));
        });
        Self { host, recording }
    }

    /// Runs the handler. A daemon that gets through the whole recording and waits again has succeeded.
    #[track_caller]
    pub fn run(&self) -> Run {
        let Self { host, recording } = self;
        host.world(|world| {
            let mut answered = recording.clone();
            answered.forget_reads_of_secrets(|name| {
                world.objects.iter().any(|given| given["kind"] == "Secret" && given.name() == name)
            });
            world.tape = Some(Tape::new(&answered, false));
        });
        let input = recording.input.as_deref().map(|input| input.parse().unwrap());
        let cause = serde_json::from_str(&recording.cause).unwrap();
        let mut run = host.run_as_recorded(&recording.handler, recording.function.as_deref(), cause, input);
        let was_followed = host.world(|world| world.tape.take()).is_some_and(|tape| tape.was_followed());
        match &run.result {
            // The server refused this very status or prune, which the test's own server cannot know.
            Ok(_) if recording.failed_afterwards && was_followed => run.result = Err(Error::msg(&recording.failure)),
            Err(error) if error.is(CallError::STOPPING) => run.result = Ok(Next::Done),
            _ => {}
        }
        run
    }
}

/// A scripted peer sends one reply for each request, so what came between two writes is joined.
fn peer_of(Exchange { call, reply, .. }: &Exchange) -> Option<Result<Peer, CallError>> {
    match reply.clone().into_result() {
        Err(error) if call == "look-up" || call == "connect" => Some(Err(CallError::new(&error.reason, error.message))),
        Ok(Reply::Stream { pieces, .. }) => {
            let mut replies = BTreeMap::<_, Vec<u8>>::new();
            for piece in pieces.unwrap_or_default() {
                replies.entry(piece.after).or_default().extend(piece.bytes.0);
            }
            Some(Ok(Peer::new(replies.values())))
        }
        _ => None,
    }
}
