//! One instance, from its start to its end.

use std::{
    future::poll_fn,
    pin::Pin,
    sync::{Arc, atomic::Ordering::Relaxed},
    task::Poll,
    time::Duration,
};

use rustix::time::{ClockId, clock_gettime};
use tokio::sync::{Mutex, SemaphorePermit};
use wasmtime::{
    Store, UpdateDeadline,
    component::{Lift, TypedFunc},
};
use wopf_contract::Outcome;

use crate::{
    Fault, Host, HostCall, Level, Limits,
    bindings::PluginPre,
    guest::Guest,
    limits::{MAX_HANDLES, MAX_TRANSFER},
    locate::Locating,
    meter::Meter,
    pages::{Pages, Typical},
    ticker::Ticker,
};

/// Reading the clock is a system call. Most runs end within these, and each lasts at most one tick.
const FREE_POLLS: u32 = 8;

/// Which of the plugin's exports to call.
#[derive(Clone, Copy, Debug)]
pub enum Entry<'a> {
    Name,
    ConfigSchema,
    /// With the config.
    Manifest(&'a str),
    /// With the handler's id.
    Handle(&'a str),
    /// With the name of an index, mapping or `when` function.
    Query(&'a str),
}

#[derive(Debug)]
pub enum Reply {
    /// From `Entry::Handle`.
    Outcome(Outcome),
    /// From any other entry: the text that it returned, or its error.
    Json(Result<String, String>),
}

impl Reply {
    /// For a caller that knows its entry.
    pub fn into_json(self) -> Result<Result<String, String>, Fault> {
        match self {
            Self::Json(json) => Ok(json),
            Self::Outcome(_) => Err(Fault::Crashed("it gave an outcome in place of JSON".to_owned())),
        }
    }

    pub fn into_outcome(self) -> Result<Outcome, Fault> {
        match self {
            Self::Outcome(outcome) => Ok(outcome),
            Self::Json(_) => Err(Fault::Crashed("it gave JSON in place of an outcome".to_owned())),
        }
    }
}

/// Ends a call early, with the reason.
pub type Interrupt<'a> = Pin<&'a mut (dyn Future<Output = Fault> + Send)>;

pub struct Instance<'a> {
    pub code: &'a PluginPre<Guest>,
    pub limits: Limits,
    pub ticker: &'a Ticker,
    /// A module's preempted instances take this in turn, so that a thousand that spin delay other plugins as one does.
    pub turn: Arc<Mutex<()>>,
    pub typical: Arc<Typical>,
}

impl Instance<'_> {
    /// Instantiates the code, calls it once and destroys it. `seat` is given up when the guest first waits, or has had its
    /// free polls.
    pub async fn run(
        self,
        entry: Entry<'_>,
        host: Box<dyn Host>,
        interrupt: Interrupt<'_>,
        seat: Option<SemaphorePermit<'_>>,
    ) -> (Result<Reply, Fault>, Box<dyn Host>) {
        let guest = Guest::new(host, self.limits, Pages::new(self.typical.clone()));
        let meter = guest.meter.clone();
        let mut store = self.new_store(guest);
        let wall = self.limits.wall.unwrap_or_default();
        let ended = tokio::select! {
            biased;
            ended = self.metered(Box::pin(enter(self.code, &mut store, entry)), &meter, seat) => ended,
            fault = interrupt => Err(fault.into()),
            () = async { tokio::time::sleep(wall).await }, if self.limits.wall.is_some() => Err(Fault::Wall(wall).into()),
        };
        let mut host = store.into_data().door.into_host();
        if let Some(line) = ended.as_ref().err().and_then(Fault::backtrace) {
            host.call(HostCall::Log { level: Level::Warn, line });
        }
        (ended.map_err(|error| Fault::of(&error)), host)
    }

    /// Holds the call to its CPU limit. The guest yields on every epoch, so each poll is short, and they can be added up.
    fn metered(
        &self,
        mut call: impl Future<Output = wasmtime::Result<Reply>> + Unpin,
        meter: &Meter,
        mut seat: Option<SemaphorePermit<'_>>,
    ) -> impl Future<Output = wasmtime::Result<Reply>> {
        let mut polls = 0_u32;
        poll_fn(move |context| {
            polls = polls.saturating_add(1);
            let before = (polls > FREE_POLLS).then(thread_cpu_time);
            let used = || before.map_or(Duration::ZERO, |before| thread_cpu_time() - before);
            let polled = self.ticker.while_running(|| Pin::new(&mut call).poll(context));
            seat.take_if(|_| polls > FREE_POLLS || !meter.is_preempted.load(Relaxed));
            match polled {
                Poll::Pending if meter.add_cpu(used()) > self.limits.cpu => {
                    Poll::Ready(Err(Fault::Cpu(self.limits.cpu).into()))
                }
                Poll::Pending if let Some(fault) = meter.passed.get() => Poll::Ready(Err(fault.clone().into())),
                polled => polled,
            }
        })
    }

    fn new_store(&self, guest: Guest) -> Store<Guest> {
        let mut store = Store::new(self.code.engine(), guest);
        store.limiter_async(|guest| guest);
        store.set_hostcall_fuel(MAX_TRANSFER);
        store.set_max_component_handles(MAX_HANDLES);
        store.set_epoch_deadline(1);
        let turn = self.turn.clone();
        store.epoch_deadline_callback(move |mut store| {
            store.data_mut().door.catch_up_fully();
            let (turn, meter) = (turn.clone(), store.data().meter.clone());
            meter.is_preempted.store(true, Relaxed);
            let pause = async move {
                let _turn = turn.lock().await;
                // tokio's own yield lets I/O and timers run before the guest goes on.
                tokio::task::yield_now().await;
                meter.is_preempted.store(false, Relaxed);
            };
            Ok(UpdateDeadline::YieldCustom(1, Box::pin(pause)))
        });
        store
    }
}

async fn enter(code: &PluginPre<Guest>, store: &mut Store<Guest>, entry: Entry<'_>) -> wasmtime::Result<Reply> {
    let plugin = code.instantiate_async(&mut *store).await?;
    let handlers = plugin.wopf_plugin_handlers();
    Ok(match entry {
        Entry::Name => Reply::Json(Ok(handlers.call_name(store).await?)),
        Entry::ConfigSchema => Reply::Json(Ok(handlers.call_config_schema(store).await?)),
        Entry::Manifest(config) => {
            let manifest = call(handlers.func_manifest(), store, config).await?;
            // This gives the module's first calls an estimate of what they will write.
            store.data_mut().door.catch_up_fully();
            Reply::Json(manifest)
        }
        Entry::Handle(handler) => Reply::Outcome(call(handlers.func_handle(), store, handler).await?.into()),
        Entry::Query(function) => Reply::Json(call(handlers.func_query(), store, function).await?),
    })
}

/// Calls an export that takes one string, and learns the instance's addresses on the way.
async fn call<Text, Output>(
    export: TypedFunc<(Text,), (Output,)>,
    store: &mut Store<Guest>,
    text: &str,
) -> wasmtime::Result<Output>
where
    Text: wasmtime::component::Lower,
    Output: Lift + 'static,
{
    let addresses = store.data().door.pages.addresses.clone();
    let export = export.func().typed::<(Locating,), (Output,)>(&*store)?;
    Ok(export.call_async(store, (Locating(text, &addresses),)).await?.0)
}

/// Unlike elapsed time, this does not blame a guest for a busy machine.
fn thread_cpu_time() -> Duration {
    clock_gettime(ClockId::ThreadCPUTime).try_into().unwrap_or_default()
}
