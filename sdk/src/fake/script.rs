//! What a unit test has scripted for connections, commands, logs and tokens, and what the handler did with them.

use std::collections::{BTreeMap, VecDeque};

use wopf_contract::{CallError, TlsOptions};

use super::recorded::{Connection, Executed};
use crate::Output;

#[derive(Default)]
pub struct Script {
    /// For the next connections.
    pub peers: VecDeque<Result<Peer, CallError>>,
    pub connections: Vec<(Connection, Peer)>,
    pub handshakes: VecDeque<CallError>,
    /// By `HOST:PORT`.
    pub tls: BTreeMap<String, TlsOptions>,
    pub outputs: VecDeque<Result<Output, CallError>>,
    pub executed: Vec<Executed>,
    /// By the Pod's name.
    pub logs: BTreeMap<String, Vec<u8>>,
    /// By audience.
    pub tokens: BTreeMap<String, String>,
}

/// The other end of one connection.
pub struct Peer {
    replies: VecDeque<Vec<u8>>,
    /// It has sent a whole reply, and has not been written to since.
    has_spoken: bool,
}

impl Peer {
    pub fn new(replies: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Self {
        let replies = replies.into_iter().map(|reply| reply.as_ref().to_vec()).filter(|reply| !reply.is_empty());
        Self { replies: replies.collect(), has_spoken: false }
    }

    /// One read never goes past the end of a reply. After the last, the peer has closed the connection.
    pub fn read(&mut self, into: &mut [u8]) -> usize {
        let Some(reply) = self.replies.front_mut() else { return 0 };
        let length = into.len().min(reply.len());
        into[..length].copy_from_slice(reply.drain(..length).as_slice());
        if reply.is_empty() {
            self.replies.pop_front();
            self.has_spoken = true;
        }
        length
    }

    pub fn hear(&mut self) {
        self.has_spoken = false;
    }

    #[cfg(feature = "tokio")]
    pub fn has_spoken(&self) -> bool {
        self.has_spoken
    }
}
