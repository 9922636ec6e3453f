//! Scripts for connections, commands, logs and tokens. A [`Test`] and a [`TestHost`] have the same methods for them.

use wopf_contract::{CallError, MAX_EXEC_OUTPUT};

use super::{Test, TestHost};
use crate::{
    Output,
    fake::{Connection, Executed, Peer},
};

fn scripted(reason: &str) -> CallError {
    CallError::new(reason, format!("the test scripted {reason}"))
}

fn as_the_host_keeps(exit_code: i32, mut stdout: Vec<u8>, mut stderr: Vec<u8>) -> Output {
    let truncated = stdout.len().max(stderr.len()) > MAX_EXEC_OUTPUT;
    stdout.truncate(MAX_EXEC_OUTPUT);
    stderr.truncate(MAX_EXEC_OUTPUT);
    Output { exit_code, stdout, stderr, truncated }
}

macro_rules! scripts {
    ($type:ty) => {
        /// The world outside. Calls add up, and a connection or command that was not scripted fails.
        impl $type {
            /// The peer of the next [`Context::connect`](crate::Context::connect). It sends these replies, one for each
            /// read, and then closes the connection. An asynchronous client gets each further reply after it has written.
            pub fn tcp_replies(&self, replies: impl IntoIterator<Item = impl AsRef<[u8]>>) -> &Self {
                self.with(|world| world.script.peers.push_back(Ok(Peer::new(replies))))
            }

            /// The next connect fails for this reason, such as [`CallError::UNREACHABLE`].
            pub fn fail_connect(&self, reason: &str) -> &Self {
                self.with(|world| world.script.peers.push_back(Err(scripted(reason))))
            }

            /// The next `start_tls` fails with [`CallError::TLS_FAILED`].
            pub fn fail_handshake(&self) -> &Self {
                self.with(|world| world.script.handshakes.push_back(scripted(CallError::TLS_FAILED)))
            }

            /// How the next command in a Pod ends.
            pub fn exec_reply(&self, exit_code: i32, stdout: impl Into<Vec<u8>>, stderr: impl Into<Vec<u8>>) -> &Self {
                let output = as_the_host_keeps(exit_code, stdout.into(), stderr.into());
                self.with(|world| world.script.outputs.push_back(Ok(output)))
            }

            /// The next command gives no exit code, and fails for this reason.
            pub fn fail_exec(&self, reason: &str) -> &Self {
                self.with(|world| world.script.outputs.push_back(Err(scripted(reason))))
            }

            /// The whole log of the Pod with this name, for all its containers. A read takes its tail and its limit.
            pub fn pod_log(&self, pod: &str, log: impl Into<Vec<u8>>) -> &Self {
                self.with(|world| _ = world.script.logs.insert(pod.to_owned(), log.into()))
            }

            /// What [`Context::token`](crate::Context::token) gives for this audience. It refuses any other.
            pub fn token(&self, audience: &str, token: &str) -> &Self {
                self.with(|world| _ = world.script.tokens.insert(audience.to_owned(), token.to_owned()))
            }

            /// The connections that have been opened so far.
            pub fn connections(&self) -> Vec<Connection> {
                self.world(|world| world.script.connections.iter().map(|(connection, _)| connection.clone()).collect())
            }

            /// The commands that have been run so far.
            pub fn commands(&self) -> Vec<Executed> {
                self.world(|world| world.script.executed.clone())
            }
        }
    };
}

scripts!(Test);
scripts!(TestHost);
