//! A server on loopback that records requests and misbehaves by rule: a fault proxy in front of the real API server,
//! or a web server that answers 200.

use std::{
    sync::{
        Arc, Mutex, OnceLock,
        atomic::{AtomicUsize, Ordering::SeqCst},
    },
    time::{Duration, Instant},
};

use bytes::Bytes;
use http_body_util::{BodyExt, Full, combinators::BoxBody};
use hyper::{Response, body::Incoming, server::conn::http1, service::service_fn};
use hyper_rustls::{HttpsConnector, HttpsConnectorBuilder};
use hyper_util::{
    client::legacy::{Client, connect::HttpConnector},
    rt::{TokioExecutor, TokioIo},
};
use rustls::pki_types::{CertificateDer, pem::PemObject};
use serde_json::Value;
use tokio::sync::watch;

use crate::{
    eventually, plane,
    relay::{Error, Relay, Watches},
};

type Upstream = Client<HttpsConnector<HttpConnector>, Full<Bytes>>;

#[derive(Clone, Debug)]
pub struct Request {
    pub method: String,
    /// With the query.
    pub path: String,
    pub headers: hyper::HeaderMap,
    pub body: Bytes,
    pub at: Instant,
    /// The API server's status code, once it has answered; 0 if it was not reached.
    code: Arc<OnceLock<u16>>,
}

impl Request {
    pub fn json(&self) -> Value {
        serde_json::from_slice(&self.body).unwrap()
    }

    #[track_caller]
    pub fn await_code(&self) -> u16 {
        eventually("the API server's answer", || self.code.get().copied())
    }

    /// Whether each word of the pattern is the method, or is in the path or the body. `WRITE` leaves Events out, and
    /// a word that ends in `$` must end the path.
    fn matches(&self, pattern: &str) -> bool {
        let body = String::from_utf8_lossy(&self.body);
        let writes = self.method != "GET" && !self.path.contains("/events/");
        pattern.split_whitespace().all(|word| {
            if let Some(end) = word.strip_suffix('$') {
                return self.path.ends_with(end);
            }
            (word == "WRITE" && writes) || self.method == word || self.path.contains(word) || body.contains(word)
        })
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
    /// The request is passed on after this time.
    Delay(Duration),
    /// A 429 with these seconds in Retry-After.
    Throttle(u32),
}

impl Fault {
    /// How the server answers a watch from a version that it no longer has.
    pub fn expire() -> Self {
        let status = serde_json::json!({"kind": "Status", "code": 410, "reason": "Expired"});
        Self::Answer(200, serde_json::json!({"type": "ERROR", "object": status}).to_string())
    }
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
    pub fn hits(&self) -> usize {
        self.0.hits.load(SeqCst)
    }

    #[track_caller]
    pub fn await_hits(&self, count: usize) {
        eventually(&format!("{count} of {}", self.0.pattern), || (self.hits() >= count).then_some(()));
    }
}

impl Drop for Rule {
    fn drop(&mut self) {
        self.0.lifted.send_replace(true);
    }
}

#[derive(Default)]
struct Shared {
    upstream: Mutex<Option<(Upstream, wopf_control_plane::Client)>>,
    requests: Mutex<Vec<Request>>,
    traps: Mutex<Vec<Arc<Trap>>>,
    watches: watch::Sender<Watches>,
    silence: watch::Sender<()>,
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
                let (shared, mut silence) = (serving.clone(), serving.silence.subscribe());
                let service = service_fn(move |request| shared.clone().answer(request));
                let mut connection = http1::Builder::new().serve_connection(TokioIo::new(stream), service);
                tokio::spawn(async move {
                    tokio::select! {
                        biased;
                        _ = silence.changed() => std::future::pending().await,
                        _ = &mut connection => {}
                    }
                });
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
        let mut traps = self.shared.traps.lock().unwrap();
        traps.retain(|trap| !*trap.lifted.borrow());
        traps.push(trap.clone());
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

    /// Every open connection stays open and carries nothing more, as when a NAT forgets it. New ones work.
    pub fn go_silent(&self) {
        self.shared.silence.send_replace(());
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
        let (method, path, code) = (parts.method.to_string(), parts.uri.to_string(), Arc::<OnceLock<u16>>::default());
        let request = Request {
            method,
            path,
            headers: parts.headers.clone(),
            body: body.clone(),
            at: Instant::now(),
            code: code.clone(),
        };
        self.requests.lock().unwrap().push(request.clone());
        let springs = |trap: &&Arc<Trap>| {
            !*trap.lifted.borrow() && request.matches(&trap.pattern) && trap.hits.fetch_add(1, SeqCst) < trap.most
        };
        let trap = self.traps.lock().unwrap().iter().rev().find(springs).cloned();
        let whole =
            |code, text: String| Response::builder().status(code).body(Full::from(text).map_err(Error::from).boxed());
        let fault = trap.as_ref().map(|trap| (&trap.fault, trap.lifted.subscribe()));
        if matches!(fault, Some((Fault::Answer(..) | Fault::Refuse | Fault::Throttle(_), _))) {
            _ = code.set(0);
        }
        match fault {
            Some((Fault::Delay(time), _)) if !time.is_zero() => tokio::time::sleep(*time).await,
            Some((Fault::Throttle(seconds), _)) => {
                let mut response = whole(429, "too many requests".to_owned())?;
                response.headers_mut().insert("retry-after", (*seconds).into());
                return Ok(response);
            }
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
        let sent = upstream.request(hyper::Request::from_parts(parts, Full::new(body)));
        // It goes on if the client dies meanwhile.
        let sent = tokio::spawn(async move { sent.await.inspect(|reply| _ = code.set(reply.status().as_u16())) });
        let response = sent.await??;
        if trap.is_some_and(|trap| matches!(trap.fault, Fault::DropReply)) {
            return Err("the reply is dropped".into());
        }
        Ok(response.map(|body| match request.path.contains("watch=true") {
            true => Relay::start(body, self.watches.subscribe(), cuts).boxed(),
            false => body.map_err(Error::from).boxed(),
        }))
    }
}
