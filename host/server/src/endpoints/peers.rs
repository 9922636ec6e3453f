//! `/debug/replicas`, through which one replica answers for the others that hold shards.

use std::time::Duration;

use anyhow::{Context, Result};
use bytes::Bytes;
use http_body_util::{BodyExt, Empty, Full, Limited};
use hyper::{
    Request, Response, StatusCode,
    header::{AUTHORIZATION, HOST},
    http::request::Parts,
};
use hyper_util::rt::TokioIo;
use tokio::{net::TcpStream, time::timeout};
use wopf_runtime::{Peer, Sharding};

use super::reply::{Reply, json, plain};

const FORWARDED: [&str; 2] = ["memory", "explain"];
const TIMEOUT: Duration = Duration::from_secs(3);
const MAX_REPLY: usize = 16 * 1024 * 1024;

pub fn is_from_peer(sharding: Option<&Sharding>, head: &Parts) -> bool {
    let is_forwarded = head.uri.path().strip_prefix("/debug/").is_some_and(|route| FORWARDED.contains(&route));
    let token = head.headers.get(AUTHORIZATION).and_then(|value| value.as_bytes().strip_prefix(b"Bearer "));
    is_forwarded && sharding.zip(token).is_some_and(|(sharding, token)| sharding.is_own_token(token))
}

/// `path` is empty for the names of the others, or `/NAME/ROUTE` for the answer of one of them.
pub async fn answer(sharding: Option<&Sharding>, path: &str, query: Option<&str>) -> Reply {
    if path.is_empty() {
        return json(&sharding.map(Sharding::peers).unwrap_or_default());
    }
    let asked = path.trim_start_matches('/').split_once('/').filter(|(_, route)| FORWARDED.contains(route));
    let Some((peer, route)) = asked.and_then(|(name, route)| Some((sharding?.peer(name)?, route))) else {
        return plain(StatusCode::NOT_FOUND, "try /debug/replicas/NAME/memory, with a name from /debug/replicas");
    };
    let target = format!("/debug/{route}?{}", query.unwrap_or_default());
    match timeout(TIMEOUT, ask(&peer, &target)).await.context("it does not answer in time").flatten() {
        Ok(reply) => reply,
        Err(error) => plain(StatusCode::BAD_GATEWAY, format!("{error:#}")),
    }
}

async fn ask(Peer { address, token }: &Peer, target: &str) -> Result<Reply> {
    let address =
        address.as_deref().context("it listens on all addresses, and has no POD_IP to say which is its own")?;
    let stream = TcpStream::connect(address).await.with_context(|| format!("cannot reach {address}"))?;
    let (mut sender, connection) = hyper::client::conn::http1::handshake(TokioIo::new(stream)).await?;
    let request = Request::get(target).header(HOST, address).header(AUTHORIZATION, format!("Bearer {token}"));
    let exchange = async move {
        let (head, body) = sender.send_request(request.body(Empty::<Bytes>::new())?).await?.into_parts();
        let body = Limited::new(body, MAX_REPLY).collect().await.map_err(anyhow::Error::from_boxed)?;
        Ok(Response::from_parts(head, Full::new(body.to_bytes())))
    };
    tokio::join!(exchange, connection).0
}
