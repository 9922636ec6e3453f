use bytes::Bytes;
use http_body_util::Full;
use hyper::{
    Response, StatusCode,
    header::{CONTENT_TYPE, HeaderValue},
};

pub type Reply = Response<Full<Bytes>>;

pub fn ok(content_type: &'static str, body: impl Into<Bytes>) -> Reply {
    let mut reply = Response::new(Full::new(body.into()));
    reply.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
    reply
}

pub fn plain(status: StatusCode, text: impl Into<String>) -> Reply {
    let mut reply = ok("text/plain; charset=utf-8", text.into() + "\n");
    *reply.status_mut() = status;
    reply
}

pub fn json(value: &impl serde::Serialize) -> Reply {
    ok("application/json", format!("{:#}\n", serde_json::json!(value)))
}
