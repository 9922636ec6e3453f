//! One whole HTTP exchange, from JSON and back.

use std::time::Duration;

use http::{HeaderName, Request, Uri, header};
use http_body_util::{BodyExt, Full};
use wopf_contract::{CallError, Fetch};
use wopf_sandbox::{Fetched, HostResult, HttpBody, HttpError};

use super::{
    caller::{Caller, parse},
    connections::Connections,
};
use crate::{account::Part, egress::Tls};

/// The same as for `wasi:http`.
const MAX_HEADERS: usize = 32 * 1024;
/// They frame the message or steer the connection, so a guest does not choose them.
const OF_THE_HOST: [HeaderName; 7] = [
    header::CONNECTION,
    header::CONTENT_LENGTH,
    header::HOST,
    header::PROXY_AUTHORIZATION,
    header::TE,
    header::TRANSFER_ENCODING,
    header::UPGRADE,
];

pub async fn fetch(
    caller: &Caller,
    connections: &mut Connections,
    asked: String,
    body: Vec<u8>,
) -> HostResult<Fetched> {
    let mut asked: Fetch = parse("request", &asked)?;
    let tls = asked.tls.take().map(Tls::new).transpose()?;
    let request = request_of(&asked, body)?;
    if tls.is_some() && request.uri().scheme_str() != Some("https") {
        return Err(CallError::bad_call("a request with TLS options needs a URL that starts with https://"));
    }
    caller.access.check_http(request.method())?;
    // An error names the server and not the URL, which may hold a token.
    let server = request.uri().authority().map(ToString::to_string).unwrap_or_default();
    let failed = |error: HttpError| failure(&server, &error);

    let sent = connections.send_with(caller, request, asked.timeout.map(Duration::from), tls);
    let (parts, mut rest) = sent.await.map_err(failed)?.into_parts();
    let mut body = Vec::new();
    while let Some(frame) = rest.frame().await {
        let piece = frame.map_err(failed)?.into_data().unwrap_or_default();
        // A vector that grows may have twice the room that it uses.
        caller.tab.add(Part::Reply, 2 * piece.len()).await?;
        body.extend(piece);
    }
    let headers = parts.headers.iter().filter(|(name, _)| **name != header::TRANSFER_ENCODING);
    let headers =
        headers.map(|(name, value)| (name.to_string(), String::from_utf8_lossy(value.as_bytes()).into_owned()));
    Ok(Fetched { status: parts.status.as_u16(), headers: headers.collect(), body })
}

fn request_of(asked: &Fetch, body: Vec<u8>) -> HostResult<Request<HttpBody>> {
    let invalid = || CallError::bad_call("the URL, the method or a header is not valid");
    let url: Uri = asked.url.parse().map_err(|_| invalid())?;
    let server = match (url.scheme_str(), url.authority().map(ToString::to_string)) {
        (_, Some(server)) if server.contains('@') => Err("credentials go in a header, not in the URL"),
        (Some("http" | "https"), Some(server)) => Ok(server),
        _ => Err("a URL starts with http:// or https://"),
    };
    if asked.headers.iter().map(|(name, value)| name.len() + value.len() + 4).sum::<usize>() > MAX_HEADERS {
        return Err(CallError::new(CallError::QUOTA, format!("the headers pass the limit of {MAX_HEADERS} bytes")));
    }
    let mut request =
        Request::builder().method(&*asked.method).header(header::HOST, server.map_err(CallError::bad_call)?);
    for (name, value) in &asked.headers {
        if !OF_THE_HOST.iter().any(|own| name.eq_ignore_ascii_case(own.as_str())) {
            request = request.header(name, value);
        }
    }
    if !body.is_empty() || ["POST", "PUT", "PATCH"].contains(&&*asked.method) {
        request = request.header(header::CONTENT_LENGTH, body.len());
    }
    request.uri(url).body(Full::from(body).map_err(|never| match never {}).boxed_unsync()).map_err(|_| invalid())
}

fn failure(server: &str, error: &HttpError) -> CallError {
    let (reason, why) = match error {
        HttpError::Denied => {
            (CallError::NOT_ALLOWED, "the host is not allowed; the deployer allows it with --allow-host".to_owned())
        }
        HttpError::Timeout => (CallError::UNREACHABLE, "it passed its time limit".to_owned()),
        HttpError::RequestTooLarge(_) | HttpError::ResponseTooLarge(_) => (CallError::QUOTA, error.to_string()),
        HttpError::Failed(why) => (CallError::UNREACHABLE, why.clone()),
    };
    CallError::new(reason, format!("the request to {server} failed: {why}"))
}
