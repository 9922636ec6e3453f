//! One instance, from its start to its end.

use std::{any::Any, future::poll_fn, pin::pin, sync::Arc, task::Poll, time::Duration};

use rustix::time::{ClockId, clock_gettime};
use tokio::sync::Mutex;
use wasmtime::{Store, UpdateDeadline};
use wopf_contract::Outcome;

use crate::{
    Fault, Host, Level, Module, Setting,
    bindings::PluginPre,
    host::Guest,
    limits::{MAX_HANDLES, MAX_TRANSFER},
};

/// Reading the clock is a system call. Most runs end within these, and each lasts at most one tick.
const FREE_POLLS: u32 = 8;

#[derive(Clone, Copy, Debug)]
pub enum Entry<'a> {
    Name,
    ConfigSchema,
    /// With the config.
    Manifest(&'a str),
    Handle(&'a str),
    Query(&'a str),
}

#[derive(Debug)]
pub enum Reply {
    Outcome(Outcome),
    Json(Result<String, String>),
}

impl Module {
    /// Makes a fresh instance, calls it once and destroys it. `interrupt` ends the call early.
    pub async fn call<H: Host>(
        &self,
        entry: Entry<'_>,
        host: H,
        setting: Setting,
        interrupt: impl Future<Output = Fault> + Send,
    ) -> Result<(Reply, Box<H>), (Fault, Option<Box<H>>)> {
        let (reply, host) = self.call_any(entry, Box::new(host), setting, pin!(interrupt)).await;
        match (reply, (host as Box<dyn Any + Send>).downcast().ok()) {
            (Ok(reply), Some(host)) => Ok((reply, host)),
            (reply, host) => Err((reply.err().unwrap_or(Fault::Crashed("its host was replaced".to_owned())), host)),
        }
    }

    /// Not generic, so that wasmtime's code is compiled in this crate alone.
    async fn call_any(
        &self,
        entry: Entry<'_>,
        host: Box<dyn Host>,
        setting: Setting,
        interrupt: std::pin::Pin<&mut (dyn Future<Output = Fault> + Send)>,
    ) -> (Result<Reply, Fault>, Box<dyn Host>) {
        let limits = setting.limits;
        let slot = self.shared.pooling.take_slot(self, limits.long_lived);
        let linker = &self.shared.on_demand;
        let on_demand = || self.on_demand.get(linker, || self.code.map(linker));
        let pre = &match slot.as_ref().map_or_else(on_demand, |slot| Ok(slot.pre.clone())) {
            Ok(pre) => pre,
            Err(error) => return (Err(Fault::Crashed(format!("its code cannot be loaded: {error:#}"))), host),
        };
        let guest = Guest::new(host, setting);
        let (meter, log) = (guest.meter.clone(), guest.log.clone());
        let mut store = new_store(pre, guest, self.turn.clone());
        let reply = {
            let mut call = Box::pin(enter(pre, &mut store, entry));
            // The guest yields on every epoch, so each poll is short, and its CPU time can be added up here.
            let mut polls = 0_u32;
            let metered = poll_fn(|context| {
                polls = polls.saturating_add(1);
                let before = (polls > FREE_POLLS).then(thread_cpu_time);
                let used = || before.map_or(Duration::ZERO, |before| thread_cpu_time() - before);
                match self.shared.ticker.while_running(|| call.as_mut().poll(context)) {
                    Poll::Ready(reply) => Poll::Ready(reply.map_err(|error| {
                        Fault::backtrace(&error).into_iter().for_each(|line| log(Level::Warn, &line));
                        Fault::of(&error)
                    })),
                    Poll::Pending if meter.add_cpu(used()) > limits.cpu => Poll::Ready(Err(Fault::Cpu(limits.cpu))),
                    Poll::Pending => Poll::Pending,
                }
            });
            let wall = limits.wall.unwrap_or_default();
            tokio::select! {
                biased;
                reply = metered => reply,
                fault = interrupt => Err(fault),
                () = async { tokio::time::sleep(wall).await }, if limits.wall.is_some() => Err(Fault::Wall(wall)),
            }
        };
        (reply, store.into_data().host)
    }
}

fn new_store(pre: &PluginPre<Guest>, guest: Guest, turn: Arc<Mutex<()>>) -> Store<Guest> {
    let mut store = Store::new(pre.engine(), guest);
    store.limiter(|guest| guest);
    store.set_hostcall_fuel(MAX_TRANSFER);
    store.set_max_component_handles(MAX_HANDLES);
    store.set_epoch_deadline(1);
    store.epoch_deadline_callback(move |_| {
        let turn = turn.clone();
        let pause = async move {
            let _turn = turn.lock().await;
            // tokio's own yield lets I/O and timers run before the guest goes on.
            tokio::task::yield_now().await;
        };
        Ok(UpdateDeadline::YieldCustom(1, Box::pin(pause)))
    });
    store
}

async fn enter(pre: &PluginPre<Guest>, store: &mut Store<Guest>, entry: Entry<'_>) -> wasmtime::Result<Reply> {
    let plugin = pre.instantiate_async(&mut *store).await?;
    let handlers = plugin.wopf_plugin_handlers();
    Ok(match entry {
        Entry::Name => Reply::Json(Ok(handlers.call_name(store).await?)),
        Entry::ConfigSchema => Reply::Json(Ok(handlers.call_config_schema(store).await?)),
        Entry::Manifest(config) => Reply::Json(handlers.call_manifest(store, &config.to_owned()).await?),
        Entry::Handle(handler) => Reply::Outcome(handlers.call_handle(store, handler).await?.into()),
        Entry::Query(function) => Reply::Json(handlers.call_query(store, function).await?),
    })
}

/// Unlike elapsed time, this does not blame a guest for a busy machine.
fn thread_cpu_time() -> Duration {
    clock_gettime(ClockId::ThreadCPUTime).try_into().unwrap_or_default()
}
