//! Reads one request within its bounds, and passes it to its plugin.

use std::time::Duration;

use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper::{
    Method, Request, Response, StatusCode,
    body::{Body, Incoming},
    header::{CONTENT_TYPE, HeaderValue},
};
use tokio::{
    sync::watch,
    time::{Instant, timeout_at},
};
use wopf_cluster::review;
use wopf_decisions::webhooks::Route;
use wopf_runtime::{Exchange, Failure, Reviewer};

use crate::{keeper::Order, served::Scope};

/// The API server takes objects of 3 MiB, and an update's review has two.
const MAX_ADMISSION: usize = 8 * 1024 * 1024;
/// A conversion's review may have a whole list.
const MAX_CONVERSION: usize = 128 * 1024 * 1024;
/// From the end of a request's head to the end of its body.
const BODY_TIMEOUT: Duration = Duration::from_secs(5);

struct Refusal(StatusCode, String);

pub async fn answer(orders: &watch::Receiver<Order>, request: Request<Incoming>) -> Response<Full<Bytes>> {
    let (status, body) = match review(orders, request).await {
        Ok(reply) => (StatusCode::OK, reply),
        Err(Refusal(status, message)) => (status, review::failure(status.as_u16(), &message).into()),
    };
    let mut response = Response::new(Full::new(body));
    *response.status_mut() = status;
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
    response
}

async fn review(orders: &watch::Receiver<Order>, request: Request<Incoming>) -> Result<Bytes, Refusal> {
    let (began, (head, body)) = (Instant::now(), request.into_parts());
    let route = Route::parse(head.uri.path());
    let route = route.ok_or_else(|| Refusal(StatusCode::NOT_FOUND, "no webhook of wopf's has this path".to_owned()))?;
    if head.method != Method::POST {
        return Err(Refusal(StatusCode::METHOD_NOT_ALLOWED, "a review is sent with POST".to_owned()));
    }
    let plugin = route.plugin();
    let entry = orders.borrow().served.get(plugin).cloned();
    let entry =
        entry.ok_or_else(|| refusal(plugin, Failure::Unknown("this replica serves none of its webhooks".into())))?;
    let reviewer = &entry.reviewer;
    let reply = match route {
        Route::Admit { .. } if entry.scope == Scope::ConversionOnly => {
            return Err(Refusal(StatusCode::SERVICE_UNAVAILABLE, format!("the wopf plugin {plugin} is suspended")));
        }
        Route::Admit { label, .. } => {
            reviewer.admit(label, receive(reviewer, body, MAX_ADMISSION, began).await?, began).await
        }
        Route::Convert { .. } => reviewer.convert(receive(reviewer, body, MAX_CONVERSION, began).await?, began).await,
    };
    reply.map_err(|failure| refusal(plugin, failure))
}

async fn receive(reviewer: &Reviewer, mut body: Incoming, limit: usize, began: Instant) -> Result<Exchange, Refusal> {
    let too_large =
        || Refusal(StatusCode::PAYLOAD_TOO_LARGE, format!("this review may have at most {} MiB", limit >> 20));
    if body.size_hint().lower() > limit as u64 {
        return Err(too_large());
    }
    let plugin = reviewer.deployed().name();
    let deadline = began + BODY_TIMEOUT;
    let no_room = |_| refusal(plugin, Failure::Failed("its webhooks have no memory left for this review".to_owned()));
    let too_slow = |_| Refusal(StatusCode::REQUEST_TIMEOUT, format!("a review must arrive within {BODY_TIMEOUT:?}"));
    let mut exchange = timeout_at(deadline, reviewer.begin()).await.map_err(no_room)?;
    while let Some(frame) = timeout_at(deadline, body.frame()).await.map_err(too_slow)? {
        let frame = frame.map_err(|error| refusal(plugin, Failure::Malformed(error.to_string())))?;
        let piece = frame.into_data().unwrap_or_default();
        if exchange.body().len() + piece.len() > limit {
            return Err(too_large());
        }
        let received = timeout_at(deadline, exchange.receive(&piece)).await.map_err(no_room)?;
        received.map_err(|failure| refusal(plugin, failure))?;
    }
    Ok(exchange)
}

fn refusal(plugin: &str, failure: Failure) -> Refusal {
    match failure {
        Failure::Unknown(why) => Refusal(
            StatusCode::NOT_FOUND,
            format!(
                "the wopf plugin {plugin}: {why}; unless it is still loading, deploy it again, or take this webhook out of \
                 the configuration or the CRD that names it"
            ),
        ),
        Failure::Malformed(why) => Refusal(StatusCode::BAD_REQUEST, format!("the review is malformed: {why}")),
        Failure::Failed(why) => Refusal(StatusCode::INTERNAL_SERVER_ERROR, format!("the wopf plugin {plugin}: {why}")),
    }
}
