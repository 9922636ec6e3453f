use serde_json::Value;
use wopf_contract::Event;

use crate::{
    Next, Result,
    fake::{HttpRequest, Write},
};

/// What one run of a handler under a [`TestHost`](super::TestHost) did.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Run {
    /// What the handler returned, or else the error of the status write or the pruning that followed it.
    pub result: Result<Next>,
    /// The status of the handler's object afterwards. Null if there is none.
    pub status: Value,
    /// Every write that was sent, in order: children, the status, pruning and [`Context::api`](crate::Context::api).
    /// As on the host, nothing is sent for an unchanged child or status.
    pub writes: Vec<Write>,
    /// The Events that the handler emitted.
    pub events: Vec<Event>,
    /// The HTTP requests that it made.
    pub http_requests: Vec<HttpRequest>,
}

impl Run {
    /// The condition of this type in [`Run::status`]. Null if there is none.
    pub fn condition(&self, r#type: &str) -> &Value {
        let mut conditions = self.status["conditions"].as_array().into_iter().flatten();
        conditions.find(|condition| condition["type"] == r#type).unwrap_or(&Value::Null)
    }
}
