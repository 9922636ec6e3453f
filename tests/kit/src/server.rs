//! A server on loopback that records requests and misbehaves by rule: a fault proxy in front of the real API server,
//! or a web server that answers 200.

use std::{
    pin::Pin,
    sync::{
        Arc, Mutex,
        atomic::{AtomicUsize, Ordering::SeqCst},
    },
    task::{Context, Poll},
};

use bytes::Bytes;
use http_body_util::{BodyExt, Full, combinators::BoxBody};
use hyper::{
    Response,
    body::{Body, Frame, Incoming},
    server::conn::http1,
    service::service_fn,
};
use hyper_rustls::{HttpsConnector, HttpsConnectorBuilder};
use hyper_util::{
    client::legacy::{Client, connect::HttpConnector},
    rt::{TokioExecutor, TokioIo},
};
use rustls::pki_types::{CertificateDer, pem::PemObject};
use serde_json::Value;
use tokio::sync::{mpsc, watch};

use crate::{eventually, plane};

type Upstream = Client<HttpsConnector<HttpConnector>, Full<Bytes>>;
type Error = Box<dyn std::error::Error + Send + Sync>;

#[derive(Clone, Debug)]
pub struct Request {
    pub method: String,
    /// With the query.
    pub path: String,
    pub body: Bytes,
}

impl Request {
    pub fn json(&self) -> Value {
        serde_json::from_slice(&self.body).unwrap()
    }

    /// Whether each word of the pattern is the method, or is in the path or the body.
    fn matches(&self, pattern: &str) -> bool {
        let body = String::from_utf8_lossy(&self.body);
        pattern.split_whitespace().all(|word| self.method == word || self.path.contains(word) || body.contains(word))
    }
}

#[derive(Clone)]
pub enum Fault {
    /// The request waits until the rule is dropped.
    Hold,
    /// The request is not passed on.
    Answer(u16, String),
    /// The request is passed on, and the connection is closed in place of the reply.
    DropReply,
    /// The connection is closed, and the request is not passed on.
    Refuse,
}

struct Trap {
    pattern: String,
    fault: Fault,
    most: usize,
    hits: AtomicUsize,
    lifted: watch::Sender<bool>,
}

/// In force until it is dropped.
#[must_use]
pub struct Rule(Arc<Trap>);

impl Rule {
    #[track_caller]
    pub fn await_hits(&self, count: usize) {
        eventually(&format!("{count} of {}", self.0.pattern), || (self.0.hits.load(SeqCst) >= count).then_some(()));
    }
}

impl Drop for Rule {
    fn drop(&mut self) {
        self.0.lifted.send_replace(true);
    }
}

#[derive(Clone, Copy, Default)]
struct Watches {
    paused: bool,
    cuts: u32,
}

#[derive(Default)]
struct Shared {
    upstream: Mutex<Option<(Upstream, wopf_control_plane::Client)>>,
    requests: Mutex<Vec<Request>>,
    traps: Mutex<Vec<Arc<Trap>>>,
    watches: watch::Sender<Watches>,
}

pub struct Server {
    pub address: String,
    shared: Arc<Shared>,
    _runtime: tokio::runtime::Runtime,
}

impl Server {
    pub fn web() -> Self {
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
        let (address, shared) = (listener.local_addr().unwrap().to_string(), Arc::new(Shared::default()));
        let serving = shared.clone();
        runtime.spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                _ = stream.set_nodelay(true);
                let shared = serving.clone();
                let service = service_fn(move |request| shared.clone().answer(request));
                tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(stream), service));
            }
        });
        Self { address, shared, _runtime: runtime }
    }

    pub fn proxy() -> Self {
        let proxy = Self::web();
        proxy.switch_to(&plane().client);
        proxy
    }

    /// Passes requests on to this API server from now on.
    pub fn switch_to(&self, server: &wopf_control_plane::Client) {
        let mut roots = rustls::RootCertStore::empty();
        roots.add(CertificateDer::from_pem_slice(server.ca.as_bytes()).unwrap()).unwrap();
        #[allow(deprecated)]
        let tls = rustls::ClientConfig::builder().with_root_certificates(roots).with_no_client_auth();
        let connector = HttpsConnectorBuilder::new().with_tls_config(tls).https_only().enable_http1().build();
        let client = Client::builder(TokioExecutor::new()).build(connector);
        *self.shared.upstream.lock().unwrap() = Some((client, server.clone()));
        self.cut_watches();
    }

    pub fn url(&self, path: &str) -> String {
        format!("http://{}{path}", self.address)
    }

    /// For every request that has each word of the pattern as its method, or in its path or body. The newest rule goes first.
    pub fn always(&self, pattern: &str, fault: Fault) -> Rule {
        self.next(usize::MAX, pattern, fault)
    }

    pub fn next(&self, most: usize, pattern: &str, fault: Fault) -> Rule {
        let trap = Trap { pattern: pattern.to_owned(), fault, most, hits: 0.into(), lifted: watch::Sender::new(false) };
        let trap = Arc::new(trap);
        self.shared.traps.lock().unwrap().push(trap.clone());
        Rule(trap)
    }

    pub fn requests(&self, pattern: &str) -> Vec<Request> {
        self.shared.requests.lock().unwrap().iter().filter(|request| request.matches(pattern)).cloned().collect()
    }

    #[track_caller]
    pub fn await_requests(&self, pattern: &str, count: usize) -> Vec<Request> {
        eventually(&format!("{count} of {pattern}"), || Some(self.requests(pattern)).filter(|all| all.len() >= count))
    }

    /// Paused watches stay open, and deliver their events later.
    pub fn pause_watches(&self, paused: bool) {
        self.shared.watches.send_modify(|watches| watches.paused = paused);
    }

    /// Breaks every open watch. What was held back is lost.
    pub fn cut_watches(&self) {
        self.shared.watches.send_modify(|watches| *watches = Watches { paused: false, cuts: watches.cuts + 1 });
    }
}

impl Shared {
    async fn answer(
        self: Arc<Self>,
        incoming: hyper::Request<Incoming>,
    ) -> Result<Response<BoxBody<Bytes, Error>>, Error> {
        let cuts = self.watches.borrow().cuts;
        let (mut parts, body) = incoming.into_parts();
        let body = body.collect().await?.to_bytes();
        let request = Request { method: parts.method.to_string(), path: parts.uri.to_string(), body: body.clone() };
        self.requests.lock().unwrap().push(request.clone());
        let springs = |trap: &&Arc<Trap>| {
            !*trap.lifted.borrow() && request.matches(&trap.pattern) && trap.hits.fetch_add(1, SeqCst) < trap.most
        };
        let trap = self.traps.lock().unwrap().iter().rev().find(springs).cloned();
        let whole =
            |code, text: String| Response::builder().status(code).body(Full::from(text).map_err(Error::from).boxed());
        match trap.as_ref().map(|trap| (&trap.fault, trap.lifted.subscribe())) {
            Some((Fault::Hold, mut lifted)) => drop(lifted.wait_for(|lifted| *lifted).await),
            Some((Fault::Answer(code, text), _)) => return Ok(whole(*code, text.clone())?),
            Some((Fault::Refuse, _)) => return Err("refused".into()),
            _ => {}
        }
        let Some((upstream, server)) = self.upstream.lock().unwrap().clone() else {
            return Ok(whole(200, "ok".to_owned())?);
        };
        parts.uri = format!("{}{}", server.server, request.path).parse()?;
        parts.headers.entry("authorization").or_insert(format!("Bearer {}", server.token).parse()?);
        let response = upstream.request(hyper::Request::from_parts(parts, Full::new(body))).await?;
        if trap.is_some_and(|trap| matches!(trap.fault, Fault::DropReply)) {
            return Err("the reply is dropped".into());
        }
        Ok(response.map(|body| match request.path.contains("watch=true") {
            true => Relay::start(body, self.watches.subscribe(), cuts).boxed(),
            false => body.map_err(Error::from).boxed(),
        }))
    }
}

/// The body of a watch, which can be paused and cut.
struct Relay(mpsc::Receiver<Result<Frame<Bytes>, Error>>);

impl Relay {
    fn start(mut body: Incoming, mut watches: watch::Receiver<Watches>, cuts: u32) -> Self {
        let (sender, receiver) = mpsc::channel(1);
        tokio::spawn(async move {
            loop {
                let frame = tokio::select! {
                    frame = body.frame() => frame,
                    _ = watches.wait_for(|watches| watches.cuts != cuts) => None,
                };
                let open = watches.wait_for(|watches| !watches.paused).await.is_ok_and(|watches| watches.cuts == cuts);
                let frame = if open { frame.map(|frame| frame.map_err(Error::from)) } else { Some(Err("cut".into())) };
                let Some(frame) = frame else { return };
                if sender.send(frame).await.is_err() || !open {
                    return;
                }
            }
        });
        Self(receiver)
    }
}

impl Body for Relay {
    type Data = Bytes;
    type Error = Error;

    fn poll_frame(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Result<Frame<Bytes>, Error>>> {
        self.0.poll_recv(context)
    }
}
