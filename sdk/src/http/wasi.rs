//! One exchange over wasi:http.

use wasip2::{
    http::{
        outgoing_handler,
        types::{ErrorCode, Fields, IncomingResponse, Method, OutgoingBody, OutgoingRequest, RequestOptions, Scheme},
    },
    io::streams::StreamError,
};

use super::parts::{Parts, invalid};
use crate::{Error, Result, response::Response};

/// The most that one blocking write may hold.
const WRITE: usize = 4096;
const READ: u64 = 64 * 1024;

pub fn send(mut given: Parts, uri: &::http::Uri, host: &str) -> Result<Response> {
    let scheme = if uri.scheme_str() == Some("http") { Scheme::Http } else { Scheme::Https };
    if !given.body.is_empty() {
        given.headers.push(("content-length".to_owned(), given.body.len().to_string()));
    }
    let headers: Vec<_> = given.headers.into_iter().map(|(name, value)| (name, value.into_bytes())).collect();
    let request = OutgoingRequest::new(Fields::from_list(&headers).map_err(|_| invalid())?);
    let path = format!("{}{}", uri.path(), uri.query().map(|query| format!("?{query}")).unwrap_or_default());
    let options = RequestOptions::new();
    (request.set_method(&Method::Other(given.method)))
        .and(request.set_scheme(Some(&scheme)))
        .and(request.set_authority(Some(host)))
        .and(request.set_path_with_query(Some(&path)))
        .and(
            options
                .set_first_byte_timeout(given.timeout.map(|timeout| timeout.as_nanos().try_into().unwrap_or(u64::MAX))),
        )
        .map_err(|()| invalid())?;
    exchange(request, options, &given.body)
        .map_err(|code| Error::msg(format_args!("the request to {host} failed: {}", explain(code))))
}

/// For a part of a request or a response that can be taken only once.
fn taken((): ()) -> ErrorCode {
    ErrorCode::InternalError(None)
}

fn exchange(request: OutgoingRequest, options: RequestOptions, content: &[u8]) -> Result<Response, ErrorCode> {
    let body = request.body().map_err(taken)?;
    let pending = outgoing_handler::handle(request, Some(options))?;
    let stream = body.write().map_err(taken)?;
    // A write fails once the request has, and the response then says why.
    let written = content.chunks(WRITE).try_for_each(|chunk| stream.blocking_write_and_flush(chunk));
    drop(stream);
    if written.is_ok() {
        _ = OutgoingBody::finish(body, None);
    } else {
        drop(body);
    }
    pending.subscribe().block();
    read(&pending.get().unwrap_or(Err(())).map_err(taken)??)
}

fn read(response: &IncomingResponse) -> Result<Response, ErrorCode> {
    let headers = response
        .headers()
        .entries()
        .into_iter()
        .map(|(name, value)| (name, String::from_utf8_lossy(&value).into_owned()));
    let mut whole = Response { status: response.status(), headers: headers.collect(), body: Vec::new() };
    let body = response.consume().map_err(taken)?;
    let stream = body.stream().map_err(taken)?;
    loop {
        match stream.blocking_read(READ) {
            Ok(chunk) => whole.body.extend(chunk),
            Err(StreamError::Closed) => return Ok(whole),
            // wasmtime gives no error code for a failed body, only this text.
            Err(StreamError::LastOperationFailed(error)) => {
                return Err(ErrorCode::InternalError(error.to_debug_string().lines().next().map(str::to_owned)));
            }
        }
    }
}

fn explain(code: ErrorCode) -> String {
    match code {
        ErrorCode::HttpRequestDenied => "the host is not allowed; the deployer allows it with --allow-host".to_owned(),
        ErrorCode::HttpResponseTimeout | ErrorCode::ConnectionReadTimeout => "it passed its time limit".to_owned(),
        ErrorCode::HttpRequestBodySize(Some(limit)) => format!("the request passes the size limit of {limit} bytes"),
        ErrorCode::InternalError(Some(message)) => message,
        other => other.to_string(),
    }
}
