//! The answers of a recording, which go before the fake's own.

use wopf_contract::{CallError, recording::Reply};

use super::current::with;
use crate::bindings::wopf::plugin::types::Error;

pub trait FromReply: Sized {
    fn from_reply(reply: Reply) -> Option<Self>;
}

macro_rules! from_reply {
    ($($type:ty { $($pattern:pat => $value:expr),* })*) => {$(
        impl FromReply for $type {
            fn from_reply(reply: Reply) -> Option<Self> {
                match reply {
                    $($pattern => Some($value),)*
                    _ => None,
                }
            }
        }
    )*};
}

from_reply! {
    () { Reply::Done => () }
    bool { Reply::Flag(flag) => flag }
    String { Reply::Text(text) => text }
    Option<String> { Reply::Text(text) => Some(text), Reply::Absent => None }
    Vec<String> { Reply::Texts(all) => all }
    Vec<u8> { Reply::Bytes(bytes) => bytes.unwrap_or_default().0 }
    crate::bindings::wopf::plugin::pods::Output {
        Reply::Output { exit_code, streams, truncated } => {
            let [stdout, stderr] = streams.unwrap_or_default().map(|stream| stream.0);
            Self { exit_code, stdout, stderr, truncated }
        }
    }
    crate::response::Response { Reply::Response { status, headers, body, .. } => Self { status, headers, body: body.unwrap_or_default().0 } }
}

/// A call that succeeded in the recording is also made to the fake, which checks it against the manifest and notes it.
pub fn replayed<T: FromReply>(
    call: &str,
    arguments: &[&str],
    fake: impl FnOnce() -> Result<T, Error>,
) -> Result<T, Error> {
    let error = |CallError { reason, message, status, .. }| Error { reason, message, status };
    let Some(answer) = with(|world| Some(world.tape.as_mut()?.answer(call, arguments))) else { return fake() };
    let reply = match answer {
        Some((_, Reply::Unanswered)) => {
            return Err(error(CallError::new(CallError::UNREACHABLE, "no answer came in the recording")));
        }
        Some((_, reply)) => reply.into_result().map_err(error)?,
        None if ["sleep", "wait-for-change"].contains(&call) => {
            return Err(error(CallError::new(CallError::STOPPING, "the recording ends")));
        }
        None => return fake(),
    };
    match fake() {
        Err(refusal) if refusal.reason == CallError::UNDECLARED => Err(refusal),
        _ => {
            Ok(T::from_reply(reply)
                .unwrap_or_else(|| panic!("the recording is damaged: a reply does not fit its {call}")))
        }
    }
}
