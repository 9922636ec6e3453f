//! The connections to the endpoints, and their bounds.

use std::{
    convert::Infallible,
    net::SocketAddr,
    sync::{
        Arc, OnceLock,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use hyper::{Request, body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use tokio::{
    net::TcpStream,
    sync::Semaphore,
    task::JoinHandle,
    time::{Instant, sleep, timeout},
};

use super::routes::Routes;

const MAX_CONNECTIONS: usize = 256;
/// A reply is held in memory until it is sent, and that of `/metrics` can be large.
const MAX_REPLIES: usize = 64;
const READ_BUFFER: usize = 64 * 1024;
/// For one request and its reply.
const TIMEOUT: Duration = Duration::from_secs(20);
/// For the head of a request while another connection waits for room, so that silent clients cannot hold up the probes.
const HEAD_TIMEOUT_WHEN_FULL: Duration = Duration::from_millis(250);
const PAUSE_WHEN_FULL: Duration = Duration::from_millis(10);

pub struct Connections {
    routes: Arc<Routes>,
    replies: Arc<Semaphore>,
    /// The oldest is first.
    open: Vec<Connection>,
}

struct Connection {
    since: Instant,
    has_request: Arc<AtomicBool>,
    task: JoinHandle<()>,
}

impl Connections {
    pub fn new(routes: Arc<Routes>) -> Self {
        Self { routes, replies: Arc::new(Semaphore::new(MAX_REPLIES)), open: Vec::new() }
    }

    /// Waits for room, and then answers the connection's one request in the background.
    pub async fn take(&mut self, stream: TcpStream, peer: SocketAddr) {
        while !self.make_room() {
            sleep(PAUSE_WHEN_FULL).await;
        }
        let has_request = Arc::new(AtomicBool::new(false));
        let served = serve(stream, peer, self.routes.clone(), self.replies.clone(), has_request.clone());
        self.open.push(Connection { since: Instant::now(), has_request, task: tokio::spawn(served) });
    }

    /// False if every connection has sent its request, or still has time to.
    fn make_room(&mut self) -> bool {
        self.open.retain(|connection| !connection.task.is_finished());
        if self.open.len() < MAX_CONNECTIONS {
            return true;
        }
        let Some(position) = self.open.iter().position(Connection::is_overdue) else { return false };
        self.open.remove(position).task.abort();
        true
    }
}

impl Connection {
    fn is_overdue(&self) -> bool {
        !self.has_request.load(Ordering::Relaxed) && self.since.elapsed() >= HEAD_TIMEOUT_WHEN_FULL
    }
}

async fn serve(
    stream: TcpStream,
    peer: SocketAddr,
    routes: Arc<Routes>,
    replies: Arc<Semaphore>,
    has_request: Arc<AtomicBool>,
) {
    // It is held until the reply has been sent.
    let permit = OnceLock::new();
    let service = service_fn(|request: Request<Incoming>| async {
        let (head, _) = request.into_parts();
        has_request.store(true, Ordering::Relaxed);
        _ = permit.set(replies.acquire().await);
        Ok::<_, Infallible>(routes.answer(&head, peer).await)
    });
    let mut http = http1::Builder::new();
    let connection = http.keep_alive(false).max_buf_size(READ_BUFFER).serve_connection(TokioIo::new(stream), service);
    _ = timeout(TIMEOUT, connection).await;
}
