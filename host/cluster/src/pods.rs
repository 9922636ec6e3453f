//! Commands in containers, and their logs. The API server relays both from the Pod's kubelet.

use std::time::Duration;

use base64::prelude::*;
use futures_util::{Sink, SinkExt, Stream, StreamExt};
use http::{HeaderValue, StatusCode, header};
use hyper_util::rt::TokioIo;
use serde_json::Value;
use tokio_tungstenite::{
    WebSocketStream,
    tungstenite::{
        self, Message,
        protocol::{Role, WebSocketConfig},
    },
};
use wopf_contract::{CallError, Container, Exec, LogQuery, MAX_EXEC_OUTPUT};

use crate::{
    client::{Client, REPLY_TIMEOUT},
    error::{NO_SUCH_PATH, refusal, root_cause},
    wire::Wire,
};

/// Only this version, of Kubernetes 1.30, can tell a command that its input has ended.
const WITH_STDIN: &str = "v5.channel.k8s.io";
const WITHOUT_STDIN: &str = "v4.channel.k8s.io";
/// The first byte of each message says which stream it belongs to.
const STDIN: u8 = 0;
const STDOUT: u8 = 1;
const STDERR: u8 = 2;
const STATUS: u8 = 3;
const CLOSE: u8 = 255;
/// Kubernetes copies in pieces of this size too.
const PIECE: usize = 32 * 1024;
const MAX_MESSAGE: usize = 256 * 1024;
/// Load balancers cut a connection that is silent, some after a minute.
const PING_PERIOD: Duration = Duration::from_secs(10);
/// What the host holds for a command while it runs, beside its input and output.
pub const EXEC_BUFFER_BYTES: usize = MAX_MESSAGE + 4 * PIECE;

/// What a command has written to one stream, up to the limit.
#[derive(Debug, Default)]
pub struct Kept {
    pub bytes: Vec<u8>,
    pub is_truncated: bool,
}

/// A command that has run to its end.
#[derive(Debug)]
pub struct Exited {
    pub code: i32,
    pub stdout: Kept,
    pub stderr: Kept,
}

pub(crate) async fn logs(client: &Client, query: &LogQuery) -> Result<Vec<u8>, CallError> {
    let numbers = [Some(query.lines().into()), Some(query.bytes().into()), query.since_seconds];
    let [lines, bytes, seconds] = numbers.map(|number: Option<u64>| number.map(|number| number.to_string()));
    let options = [
        ("tailLines", lines.as_deref()),
        ("limitBytes", bytes.as_deref()),
        ("sinceSeconds", seconds.as_deref()),
        ("previous", query.previous.then_some("true")),
        ("timestamps", query.timestamps.then_some("true")),
    ];
    client.transport().may_write()?;
    let wire = Wire::of_container(&query.container, "log", &options)?;
    let mut body = client.open(&wire).await.map_err(with_public_reason)?;
    // A kubelet may send a little more than it was asked for.
    let (mut log, limit) = (Vec::new(), query.bytes() as usize);
    while log.len() < limit
        && let Some(piece) = client.next_piece(&mut body, REPLY_TIMEOUT).await?
    {
        log.extend(&piece[..piece.len().min(limit - log.len())]);
    }
    Ok(log)
}

/// It is sent once, whatever the answer, since a command may not be safe to repeat.
pub(crate) async fn exec(client: &Client, exec: &Exec, stdin: Option<&[u8]>) -> Result<Exited, CallError> {
    let limit = exec.timeout.map_or(Duration::from_secs(60), Duration::from);
    let run = async {
        let (mut sender, receiver) = open(client, exec, stdin.is_some()).await?.split();
        // The command may write before it reads, or end without reading, so the result does not wait for the input.
        let feed = async {
            if let Some(stdin) = stdin {
                _ = send_input(&mut sender, stdin).await;
            }
            loop {
                tokio::time::sleep(PING_PERIOD).await;
                _ = sender.send(Message::Ping(Default::default())).await;
            }
        };
        tokio::select! {
            exited = collect(client, &exec.container, receiver) => exited,
            never = feed => never,
        }
    };
    let late = || broken(&exec.container, &format!("did not end within {limit:?}"));
    tokio::time::timeout(limit, run).await.unwrap_or_else(|_| Err(late()))
}

type Socket = WebSocketStream<TokioIo<hyper::upgrade::Upgraded>>;

async fn open(client: &Client, exec: &Exec, has_stdin: bool) -> Result<Socket, CallError> {
    let mut options = vec![("stdin", has_stdin.then_some("true")), ("stdout", Some("true")), ("stderr", Some("true"))];
    options.extend(exec.command.iter().map(|word| ("command", Some(word.as_str()))));
    let mut request = Wire::of_container(&exec.container, "exec", &options)?.to_http()?;
    let key = BASE64_STANDARD.encode(fastrand::u128(..).to_le_bytes());
    request.headers_mut().extend([
        (header::CONNECTION, HeaderValue::from_static("Upgrade")),
        (header::UPGRADE, HeaderValue::from_static("websocket")),
        (header::SEC_WEBSOCKET_VERSION, HeaderValue::from_static("13")),
        (header::SEC_WEBSOCKET_KEY, key.try_into().map_err(|_| CallError::bad_call("the key is no header"))?),
        (header::SEC_WEBSOCKET_PROTOCOL, HeaderValue::from_static(if has_stdin { WITH_STDIN } else { WITHOUT_STDIN })),
    ]);
    let response = client.transport().send(request, REPLY_TIMEOUT).await?;
    if response.status() != StatusCode::SWITCHING_PROTOCOLS {
        let (parts, body) = response.into_parts();
        return Err(with_public_reason(refusal(parts.status, &client.read(body).await.unwrap_or_default())));
    }
    let upgraded = hyper::upgrade::on(response).await.map_err(|error| lost(&exec.container, &error))?;
    let config = WebSocketConfig::default().read_buffer_size(PIECE).write_buffer_size(PIECE);
    let config = config.max_message_size(Some(MAX_MESSAGE)).max_frame_size(Some(MAX_MESSAGE));
    Ok(WebSocketStream::from_raw_socket(TokioIo::new(upgraded), Role::Client, Some(config)).await)
}

async fn send_input<S: Sink<Message> + Unpin>(sender: &mut S, stdin: &[u8]) -> Result<(), S::Error> {
    for piece in stdin.chunks(PIECE) {
        sender.send(Message::binary([&[STDIN], piece].concat())).await?;
    }
    sender.send(Message::binary(vec![CLOSE, STDIN])).await
}

/// Output past the limit is read and dropped, so that the command can end and its exit code is known.
async fn collect(
    client: &Client,
    container: &Container,
    mut receiver: impl Stream<Item = tungstenite::Result<Message>> + Unpin,
) -> Result<Exited, CallError> {
    let (mut stdout, mut stderr) = (Kept::default(), Kept::default());
    let mut code = None;
    // The status has a stream of its own, and can overtake the last of the output.
    let end = loop {
        let message = match receiver.next().await {
            Some(Ok(Message::Binary(message))) => message,
            Some(Ok(Message::Close(_))) | None => break None,
            Some(Ok(_)) => continue,
            Some(Err(error)) => break Some(error),
        };
        let (kept, bytes) = match message.split_first() {
            Some((&STDOUT, bytes)) => (&mut stdout, bytes),
            Some((&STDERR, bytes)) => (&mut stderr, bytes),
            Some((&STATUS, status)) if !status.is_empty() => {
                code = Some(exit_code(container, status)?);
                continue;
            }
            _ => continue,
        };
        let fitting = bytes.len().min(MAX_EXEC_OUTPUT - kept.bytes.len());
        client.admit(fitting).await?;
        kept.bytes.extend(&bytes[..fitting]);
        kept.is_truncated |= fitting < bytes.len();
    };
    match (code, end) {
        (Some(code), _) => Ok(Exited { code, stdout, stderr }),
        (None, Some(error)) => Err(lost(container, &error)),
        (None, None) => Err(broken(container, "lost its connection before it gave an exit code")),
    }
}

fn exit_code(container: &Container, status: &[u8]) -> Result<i32, CallError> {
    let status: Value = serde_json::from_slice(status).unwrap_or_default();
    if status["status"] == "Success" {
        return Ok(0);
    }
    let mut causes = status["details"]["causes"].as_array().into_iter().flatten();
    let code = causes.find(|cause| cause["reason"] == "ExitCode").and_then(|cause| cause["message"].as_str());
    code.and_then(|code| code.parse().ok()).ok_or_else(|| {
        let why = status["message"].as_str().unwrap_or("the kubelet gave no reason");
        let message = format!("the command in the Pod {} failed: {why}", container.pod);
        CallError::new(status["reason"].as_str().unwrap_or("InternalError"), message)
    })
}

fn lost(container: &Container, error: &dyn std::error::Error) -> CallError {
    broken(container, &format!("lost its connection ({})", root_cause(error)))
}

fn broken(container: &Container, how: &str) -> CallError {
    let message = format!("the command in the Pod {} {how}; it may have run, or still be running", container.pod);
    CallError::new(CallError::UNREACHABLE, message)
}

/// A 404 that names no Pod comes from a kubelet or a proxy, and does not show that the Pod is gone.
fn with_public_reason(mut error: CallError) -> CallError {
    if error.is(NO_SUCH_PATH) {
        error.reason = CallError::UNREACHABLE.to_owned();
    }
    error
}
