//! A plugin's requests to the API server: a bounded number at once, with endless rewrites and loops of deletes slowed down.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use tokio::sync::{Notify, Semaphore};
use wopf_cluster::{Cluster, Exited};
use wopf_contract::{CallError, Exec, LogQuery, ObjectRef, Request, Verb};
use wopf_decisions::writes::{DeleteLimiter, Doomed, WriteLimiter};
use wopf_object::{Delay, Digest, Now, Object, Reported, Version, guard_is_off, lock};

use super::events::Events;
use crate::{
    account::{Account, LARGE_REPLY, Part, Tab},
    clock,
    health::HealthMonitor,
    metrics::Stats,
};

const REQUESTS_AT_ONCE: usize = 32;
const SWEEP_PERIOD: Duration = Duration::from_secs(5);

pub struct Api {
    /// With the plugin's identity. Discovery and watches use it directly.
    pub cluster: Cluster,
    account: Arc<Account>,
    events: Arc<Events>,
    stats: Arc<Stats>,
    health: HealthMonitor,
    seats: Semaphore,
    writes: Mutex<WriteLimiter>,
    deletes: Mutex<DeleteLimiter>,
    /// One of the two limiters holds entries.
    needs_sweep: Notify,
    /// The kinds and namespaces of the owners whose deletion the plugin's account may not block.
    unblockable: Mutex<Reported>,
}

impl Api {
    pub fn new(
        cluster: Cluster,
        account: Arc<Account>,
        events: Arc<Events>,
        stats: Arc<Stats>,
        health: HealthMonitor,
    ) -> Self {
        Self {
            cluster,
            account,
            events,
            stats,
            health,
            seats: Semaphore::new(REQUESTS_AT_ONCE),
            writes: Mutex::default(),
            deletes: Mutex::default(),
            needs_sweep: Notify::new(),
            unblockable: Mutex::default(),
        }
    }

    /// Runs a request when the account allows, and counts it. `ask` is given `cluster`, with its replies charged to the tab.
    pub async fn send<T, Answer: Future<Output = Result<T, CallError>>>(
        &self,
        tab: &Arc<Tab>,
        cluster: &Cluster,
        request: &Request,
        ask: impl FnOnce(Cluster) -> Answer,
    ) -> Result<T, CallError> {
        // A call may make many requests, and is done with each reply before the next.
        tab.release(Part::Reply);
        let _seat = self.seats.acquire().await;
        let answer = Box::pin(async {
            let _connection = self.account.connections.take().await;
            self.stats.count_request(request.verb);
            ask(cluster.metered(tab.clone())).await
        });
        let answer = self.account.pace.run(answer).await;
        self.health.note_answer(request, answer.as_ref().err());
        answer.inspect_err(|error| self.stats.count_error(request.verb, error))
    }

    /// One page of a list. It may have fewer objects than the request asks for.
    pub async fn page(&self, tab: &Arc<Tab>, cluster: &Cluster, request: &Request) -> Result<String, CallError> {
        let Account { lists, pace, .. } = &*self.account;
        loop {
            // The limit is chosen when the turn has come, so that it follows from the page before.
            let send = Box::pin(async {
                let (mut request, limit) = (request.clone(), lists.limit_for(request));
                request.limit = Some(limit);
                let request = &request;
                let ask = |cluster: Cluster| async move { cluster.page(request).await?.into_text().await };
                let answer = self.send(tab, cluster, request, ask).await;
                lists.learn(request, limit, tab.bytes_received());
                (answer, limit)
            });
            match if lists.may_be_large(request) { pace.one_at_a_time(tab, send).await } else { send.await } {
                // It was too large, and the next try asks for less.
                (Err(error), limit) if error.is(CallError::QUOTA) && lists.limit_for(request) < limit => {}
                (answer, _) => return answer,
            }
        }
    }

    /// For requests whose reply is the object.
    pub async fn object(&self, tab: &Arc<Tab>, request: &Request, body: Option<String>) -> Result<Object, CallError> {
        self.object_through(tab, &self.cluster, request, body).await
    }

    /// The same, through another client of the plugin's identity.
    pub async fn object_through(
        &self,
        tab: &Arc<Tab>,
        cluster: &Cluster,
        request: &Request,
        body: Option<String>,
    ) -> Result<Object, CallError> {
        let send = self.send(tab, cluster, request, |cluster| async move { cluster.object(request, body).await });
        if request.verb == Verb::Get && !request.metadata_only {
            return Box::pin(self.get_whole(tab, Box::pin(send))).await;
        }
        let Some(name) = request.name.as_deref().filter(|_| !request.verb.reads() && !request.dry_run) else {
            return send.await;
        };
        let target = Digest::of([
            request.kind.group(),
            &request.kind.kind,
            request.namespace.as_deref().unwrap_or_default(),
            name,
        ]);
        let delay = lock(&self.writes).before_write(target, clock::now());
        self.slow_down(delay).await;
        let object = send.await?;
        lock(&self.writes).after_write(target, object.version(), clock::now());
        self.needs_sweep.notify_one();
        if delay.is_first && !guard_is_off("17b") {
            let message =
                "it is rewritten without end, so writes to it are slowed; another controller may be undoing them";
            self.events.warn(object.reference(&request.kind), "WritesSlowed", message);
        }
        Ok(object)
    }

    /// Beside busy neighbours, a plugin whose objects are large reads one at a time.
    async fn get_whole<T>(&self, tab: &Tab, send: impl Future<Output = T> + Unpin) -> T {
        let Account { estimate, pace, .. } = &*self.account;
        let takes_turns = estimate.object_bytes() >= LARGE_REPLY && pace.is_crowded();
        let answer = if takes_turns { pace.one_at_a_time(tab, send).await } else { send.await };
        estimate.note_object(tab.bytes_received());
        answer
    }

    pub async fn exec(&self, tab: &Arc<Tab>, exec: &Exec, stdin: Option<&[u8]>) -> Result<Exited, CallError> {
        self.to_container(&exec.request(), self.cluster.metered(tab.clone()).exec(exec, stdin)).await
    }

    pub async fn logs(&self, tab: &Arc<Tab>, query: &LogQuery) -> Result<Vec<u8>, CallError> {
        self.to_container(&query.request(), self.cluster.metered(tab.clone()).logs(query)).await
    }

    /// These last as long as the container or its kubelet likes. So they take a socket, and no seat that requests need.
    async fn to_container<T>(
        &self,
        request: &Request,
        exchange: impl Future<Output = Result<T, CallError>>,
    ) -> Result<T, CallError> {
        let _socket = self.account.sockets.take().await;
        self.stats.count_request(request.verb);
        exchange.await.inspect_err(|error| self.stats.count_error(request.verb, error))
    }

    /// Reads an object. `None` if it is gone, or the name now belongs to a successor.
    pub async fn read(&self, tab: &Arc<Tab>, object: &ObjectRef, whole: bool) -> Result<Option<Object>, CallError> {
        let mut request = Request::about(Verb::Get, object);
        request.metadata_only = !whole;
        match self.object(tab, &request, None).await {
            Err(error) if error.is(CallError::NOT_FOUND) => Ok(None),
            Err(error) if error.is(CallError::UNKNOWN_KIND) && self.cluster.is_gone(&request.kind).await => Ok(None),
            found => Ok(Some(found?).filter(|found| found.meta.uid == object.uid)),
        }
    }

    /// Waits if deleting this object would go on with a loop.
    pub async fn pace_delete(&self, doomed: &Doomed, object: &ObjectRef, owner: Option<&ObjectRef>) {
        self.slow_down(self.delay_of_delete(doomed, object, owner)).await;
    }

    /// How long that wait would be.
    pub fn delay_of_delete(&self, doomed: &Doomed, object: &ObjectRef, owner: Option<&ObjectRef>) -> Delay {
        let delay = lock(&self.deletes).before_delete(doomed, clock::now());
        if delay.is_first {
            let message = format!(
                "objects such as {object} are made again as fast as they are deleted, so their deletion is slowed; \
                 change whatever makes them, such as a pod template or a handler that applies a child only in some runs"
            );
            self.events.warn(owner.unwrap_or(object).clone(), "DeletesSlowed", &message);
        }
        delay
    }

    /// Waits if run after run creates a child with a generated name. Each is a new object, so no other limiter sees that.
    pub async fn pace_generated(&self, owner: &ObjectRef, makers: Digest) {
        let delay = lock(&self.writes).before_write(makers, clock::now());
        if delay.is_first {
            let message =
                "run after run creates another child, so that is slowed; look in cx.owned before creating one";
            self.events.warn(owner.clone(), "CreatesSlowed", message);
        }
        self.slow_down(delay).await;
    }

    pub fn count_generated(&self, makers: Digest, child: Version) {
        lock(&self.writes).after_write(makers, child, clock::now());
        self.needs_sweep.notify_one();
    }

    /// `horizon` is the newest version of the kind that the watches had reported when the delete was `sent`.
    pub fn count_delete(&self, doomed: &Doomed, horizon: Version, sent: Now) {
        lock(&self.deletes).after_delete(doomed, horizon, sent);
        self.needs_sweep.notify_one();
    }

    /// False once the server has refused `blockOwnerDeletion` for an owner of this kind and namespace.
    pub fn may_block_deletion_of(&self, owner: &ObjectRef) -> bool {
        !lock(&self.unblockable).contains(kind_and_namespace(owner))
    }

    pub fn note_cannot_block_deletion_of(&self, owner: &ObjectRef) {
        lock(&self.unblockable).is_new(kind_and_namespace(owner));
    }

    /// Gives the limiters' memory back after writes, and sleeps while there are none.
    pub async fn sweep_for_ever(self: Arc<Self>) {
        loop {
            self.needs_sweep.notified().await;
            tokio::time::sleep(SWEEP_PERIOD).await;
            let tracks_writes = lock(&self.writes).sweep(clock::now());
            let tracks_deletes = lock(&self.deletes).sweep(clock::now());
            if tracks_writes || tracks_deletes {
                self.needs_sweep.notify_one();
            }
        }
    }

    async fn slow_down(&self, delay: Delay) {
        if !delay.duration.is_zero() {
            self.stats.writes_slowed.inc();
            tokio::time::sleep(delay.duration).await;
        }
    }
}

fn kind_and_namespace(object: &ObjectRef) -> Digest {
    Digest::of([&object.api_version, &object.kind, object.namespace.as_deref().unwrap_or_default()])
}
