//! A plugin's requests to the API server: a bounded number at once, and endless rewrites slowed down.

use std::{
    collections::BTreeSet,
    sync::{Arc, Mutex},
    time::Duration,
};

use tokio::sync::{Notify, Semaphore};
use wopf_contract::{CallError, ObjectRef, Path, Request, Verb};
use wopf_decisions::{Digest, Object, writes::WriteLimiter};

use crate::{
    clock,
    plugin::{Plugin, lock},
};

/// Each takes a connection.
const REQUESTS_AT_ONCE: usize = 32;
const SWEEP: Duration = Duration::from_secs(5);
const MAX_REPORTED_FIELDS: usize = 256;

pub struct Api {
    requests: Semaphore,
    limiter: Mutex<WriteLimiter>,
    wrote: Notify,
    reported_fields: Mutex<BTreeSet<Digest>>,
}

impl Default for Api {
    fn default() -> Self {
        Self {
            requests: Semaphore::new(REQUESTS_AT_ONCE),
            limiter: Mutex::default(),
            wrote: Notify::new(),
            reported_fields: Mutex::default(),
        }
    }
}

impl Plugin {
    /// Holds one of the plugin's connections while a request runs.
    pub async fn send<T>(
        &self,
        request: &Request,
        answer: impl Future<Output = Result<T, CallError>>,
    ) -> Result<T, CallError> {
        let _connection = self.api.requests.acquire().await;
        self.stats.count_request(request.verb);
        let answer = Box::pin(answer).await.inspect_err(|error| self.stats.count_error(request.verb, error));
        self.note_answer(request, answer.as_ref().err());
        answer
    }

    /// For requests whose reply is the object.
    pub async fn object(&self, request: &Request, body: Option<String>) -> Result<Object, CallError> {
        let send = self.send(request, self.cluster.object(request, body));
        let Some(name) = request.name.as_deref().filter(|_| !request.verb.reads() && !request.dry_run) else {
            return send.await;
        };
        let target = Digest::of([
            request.kind.group(),
            &request.kind.kind,
            request.namespace.as_deref().unwrap_or_default(),
            name,
        ]);
        let turn = lock(&self.api.limiter).before_write(target, clock::now());
        if turn.wait_millis > 0 {
            self.stats.writes_slowed.inc();
            tokio::time::sleep(Duration::from_millis(turn.wait_millis)).await;
        }
        let object = send.await?;
        lock(&self.api.limiter).after_write(target, object.version(), clock::now());
        self.api.wrote.notify_one();
        if turn.report {
            let message =
                "it is rewritten without end, so writes to it are slowed; another controller may be undoing them";
            self.notice(object.reference(&request.kind), "WritesSlowed", message);
        }
        Ok(object)
    }

    /// `None` if it is gone, or the name now belongs to a successor.
    pub async fn read(&self, object: &ObjectRef, whole: bool) -> Result<Option<Object>, CallError> {
        let mut request = Request::about(Verb::Get, object);
        request.metadata_only = !whole;
        match self.object(&request, None).await {
            Err(error) if error.is(CallError::NOT_FOUND) || error.is(CallError::UNKNOWN_KIND) => Ok(None),
            found => Ok(Some(found?).filter(|found| found.meta.uid == object.uid)),
        }
    }

    /// Says once for each kind and field that the server does not store it.
    pub fn report_dropped(&self, object: &ObjectRef, mut fields: Vec<Path>) {
        let mut reported = lock(&self.api.reported_fields);
        fields.retain(|field| {
            reported.len() < MAX_REPORTED_FIELDS && reported.insert(Digest::of([&object.kind, &field.to_string()]))
        });
        if !fields.is_empty() {
            let fields = fields.iter().map(Path::to_string).collect::<Vec<_>>().join(", ");
            self.notice(
                object.clone(),
                "FieldsDropped",
                &format!("the server did not store {fields}; the schema of {} must allow it", object.kind),
            );
        }
    }

    /// Gives the limiter's memory back after writes, and sleeps for good when there are none.
    pub async fn sweep_limiter(self: Arc<Self>) {
        loop {
            self.api.wrote.notified().await;
            tokio::time::sleep(SWEEP).await;
            if lock(&self.api.limiter).sweep(clock::now()) {
                self.api.wrote.notify_one();
            }
        }
    }
}
