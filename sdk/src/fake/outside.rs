//! The WIT's imports for connections, Pods and tokens, answered from a test's script.

use wopf_contract::{CallError, HandlerType, Request, TlsOptions};

use super::{
    calls::{answer, parse},
    current::with,
    recorded::{Connection, Executed},
    replay::replayed,
    world::World,
};
use crate::bindings::wopf::plugin::types::Error;

fn unscripted(what: &str) -> CallError {
    CallError::new(CallError::UNREACHABLE, format!("the test scripted no {what}"))
}

/// Makes the host's own checks. `request` is what the manifest must allow.
fn check(world: &World, request: Option<&Request>) -> Result<(), CallError> {
    let Some(call) = &world.call else { return Ok(()) };
    if call.handler.r#type.is_webhook() || call.handler.r#type == HandlerType::Index {
        return Err(CallError::bad_call("webhooks and index functions cannot use TCP, Pods' containers or tokens"));
    }
    request.map_or(Ok(()), |request| call.permissions.check_container(request))
}

pub fn tls_for(host: &str, port: u16) -> Option<TlsOptions> {
    with(|world| world.script.tls.get(&format!("{host}:{port}")).cloned())
}

/// A connection is named by its position among those of the test.
pub mod tcp {
    use super::*;

    pub fn connect(host: &str, port: u16) -> Result<u16, Error> {
        let connection = Connection { host: host.to_owned(), port, sent: Vec::new(), tls: tls_for(host, port) };
        answer(|world| {
            check(world, None)?;
            let peer =
                world.script.peers.pop_front().ok_or_else(|| unscripted(&format!("peer for {host}:{port}")))??;
            world.script.connections.push((connection, peer));
            Ok(u16::try_from(world.script.connections.len() - 1).unwrap())
        })
    }

    pub fn read(position: u16, into: &mut [u8]) -> usize {
        with(|world| world.script.connections[usize::from(position)].1.read(into))
    }

    #[cfg(feature = "tokio")]
    pub fn has_spoken(position: u16) -> bool {
        with(|world| world.script.connections[usize::from(position)].1.has_spoken())
    }

    pub fn write(position: u16, bytes: &[u8]) {
        with(|world| {
            let (connection, peer) = &mut world.script.connections[usize::from(position)];
            connection.sent.extend(bytes);
            peer.hear();
        });
    }
}

pub mod connections {
    use super::*;

    pub fn start_tls(position: u16, options: &str) -> Result<(), Error> {
        replayed("start-tls", &[], || {
            answer(|world| {
                let found = world.script.connections.get_mut(usize::from(position));
                let refusal = || CallError::bad_call("in a unit test, only a Stream from cx.connect can start TLS");
                found.ok_or_else(refusal)?.0.tls = Some(parse(options));
                world.script.handshakes.pop_front().map_or(Ok(()), Err)
            })
        })
    }

    pub fn set_tls(server: &str, options: Option<&str>) -> Result<(), Error> {
        with(|world| match options {
            Some(options) => world.script.tls.insert(server.to_owned(), parse(options)),
            None => world.script.tls.remove(server),
        });
        Ok(())
    }

    pub fn take_failure() -> Option<Error> {
        None
    }
}

pub mod pods {
    use wopf_contract::{Exec, LogQuery};

    use super::*;
    pub use crate::bindings::wopf::plugin::pods::Output;

    pub fn exec(command: &str, stdin: Option<&[u8]>) -> Result<Output, Error> {
        replayed("exec", &[command], || {
            let exec: Exec = parse(command);
            answer(|world| {
                check(world, Some(&exec.request()))?;
                if exec.command.is_empty() {
                    return Err(CallError::bad_call("a command needs at least the name of a program"));
                }
                let missing = unscripted(&format!("reply to the command {:?}", exec.command));
                let stdin = stdin.map(<[u8]>::to_vec);
                world.script.executed.push(Executed { container: exec.container, command: exec.command, stdin });
                let crate::Output { exit_code, stdout, stderr, truncated } =
                    world.script.outputs.pop_front().ok_or(missing)??;
                Ok(Output { exit_code, stdout, stderr, truncated })
            })
        })
    }

    pub fn logs(query: &str) -> Result<Vec<u8>, Error> {
        replayed("logs", &[query], || {
            let query: LogQuery = parse(query);
            answer(|world| {
                check(world, Some(&query.request()))?;
                let pod = &query.container.pod;
                let missing = || CallError::new(CallError::NOT_FOUND, format!("the test gave no log of the Pod {pod}"));
                let log = world.script.logs.get(pod).ok_or_else(missing)?;
                let lines: Vec<_> = log.split_inclusive(|byte| *byte == b'\n').collect();
                let mut tail = lines[lines.len().saturating_sub(query.lines() as usize)..].concat();
                tail.truncate(query.bytes() as usize);
                Ok(tail)
            })
        })
    }
}

pub mod identity {
    use super::*;

    pub fn token(audience: &str) -> Result<String, Error> {
        replayed("token", &[audience], || {
            answer(|world| {
                check(world, None)?;
                let refusal =
                    || CallError::new(CallError::NOT_ALLOWED, format!("the test gave no token for {audience:?}"));
                world.script.tokens.get(audience).cloned().ok_or_else(refusal)
            })
        })
    }
}
