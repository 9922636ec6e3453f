//! A plugin's requests to the API server: a bounded number at once, with endless rewrites and loops of deletes slowed down.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use tokio::sync::{Notify, Semaphore};
use wopf_cluster::Cluster;
use wopf_contract::{CallError, ObjectRef, Path, Request, Verb};
use wopf_decisions::{
    Digest, Now, Object, Reported, Version,
    writes::{DeleteLimiter, Doomed, WriteLimiter},
};

use crate::{
    clock,
    plugin::{Plugin, lock},
};

/// Each takes a connection.
const REQUESTS_AT_ONCE: usize = 32;
const SWEEP: Duration = Duration::from_secs(5);

pub struct Api {
    requests: Semaphore,
    limiter: Mutex<WriteLimiter>,
    deletes: Mutex<DeleteLimiter>,
    wrote: Notify,
    reported: Mutex<Reported>,
    /// The kinds and namespaces of the owners whose deletion the plugin's account may not block.
    pub cannot_block: Mutex<Reported>,
}

impl Default for Api {
    fn default() -> Self {
        Self {
            requests: Semaphore::new(REQUESTS_AT_ONCE),
            limiter: Mutex::default(),
            deletes: Mutex::default(),
            wrote: Notify::new(),
            reported: Mutex::default(),
            cannot_block: Mutex::default(),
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
        self.object_through(&self.cluster, request, body).await
    }

    /// The same, through another client of the plugin's identity.
    pub async fn object_through(
        &self,
        cluster: &Cluster,
        request: &Request,
        body: Option<String>,
    ) -> Result<Object, CallError> {
        let send = self.send(request, cluster.object(request, body));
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

    /// Waits if deleting this object would go on with a loop.
    pub async fn pace_delete(&self, doomed: &Doomed, object: &ObjectRef, owner: Option<&ObjectRef>) {
        let pace = lock(&self.api.deletes).before_delete(doomed, clock::now());
        if pace.report {
            let message = format!(
                "objects such as {object} are made again as fast as they are deleted, so their deletion is slowed; \
                 change whatever makes them, such as a pod template"
            );
            self.notice(owner.unwrap_or(object).clone(), "DeletesSlowed", &message);
        }
        if pace.wait_millis > 0 {
            self.stats.writes_slowed.inc();
            tokio::time::sleep(Duration::from_millis(pace.wait_millis)).await;
        }
    }

    pub fn count_delete(&self, doomed: &Doomed, horizon: Version, sent: Now) {
        lock(&self.api.deletes).after_delete(doomed, horizon, sent);
        self.api.wrote.notify_one();
    }

    /// Whether users have not been told of this matter yet.
    pub fn is_news<const N: usize>(&self, matter: [&str; N]) -> bool {
        lock(&self.api.reported).is_new(Digest::of(matter))
    }

    /// `None` if it is gone, or the name now belongs to a successor.
    pub async fn read(&self, object: &ObjectRef, whole: bool) -> Result<Option<Object>, CallError> {
        let mut request = Request::about(Verb::Get, object);
        request.metadata_only = !whole;
        match self.object(&request, None).await {
            Err(error) if error.is(CallError::NOT_FOUND) => Ok(None),
            Err(error) if error.is(CallError::UNKNOWN_KIND) && self.cluster.is_gone(&request.kind).await => Ok(None),
            found => Ok(Some(found?).filter(|found| found.meta.uid == object.uid)),
        }
    }

    /// Says once for each kind and field that the server does not store it.
    pub fn report_dropped(&self, object: &ObjectRef, mut fields: Vec<Path>) {
        fields.retain(|field| self.is_news(["FieldsDropped", &object.kind, &field.to_string()]));
        if !fields.is_empty() {
            let fields = fields.iter().map(Path::to_string).collect::<Vec<_>>().join(", ");
            self.notice(
                object.clone(),
                "FieldsDropped",
                &format!("the server did not store {fields}; the schema of {} must allow it", object.kind),
            );
        }
    }

    /// Gives the limiters' memory back after writes, and sleeps for good when there are none.
    pub async fn sweep_limiter(self: Arc<Self>) {
        loop {
            self.api.wrote.notified().await;
            tokio::time::sleep(SWEEP).await;
            let tracks_writes = lock(&self.api.limiter).sweep(clock::now());
            let tracks_deletes = lock(&self.api.deletes).sweep(clock::now());
            if tracks_writes || tracks_deletes {
                self.api.wrote.notify_one();
            }
        }
    }
}
