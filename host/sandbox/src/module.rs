//! A plugin's code, ready to be called.

use std::{any::Any, pin::pin, sync::Arc};

use tokio::{runtime::Handle, sync::Semaphore};
use wasmtime::component::{Component, Linker, types::ComponentItem};

use crate::{
    Entry, Fault, Host, Limits, LoadError, Reply,
    bindings::PluginPre,
    code::{Code, Linked},
    engine,
    guest::Guest,
    instance::{Instance, Interrupt},
    linker::link,
    pages::Typical,
    pool::Pooling,
    ticker::Ticker,
};

/// A module counts as heavy if its instances write more than this.
const HEAVY: usize = 1024 * 1024;

/// The engines that all modules share, and the thread that preempts their guests.
pub(crate) struct Engines {
    /// For the engine that allocates each instance on demand.
    pub on_demand: Linker<Guest>,
    /// For light modules, and for heavy ones.
    pools: [Arc<Pooling>; 2],
    ticker: Ticker,
}

impl Engines {
    pub fn start() -> wasmtime::Result<Self> {
        let on_demand = link(engine::on_demand()?)?;
        let pools = [engine::FOR_LIGHT_MODULES, engine::FOR_HEAVY_MODULES].map(Pooling::new);
        let (engine, ticked) = (on_demand.engine().clone(), pools.clone());
        let ticker = Ticker::start(move || {
            engine.increment_epoch();
            for pool in &ticked {
                pool.increment_epoch();
            }
        })?;
        Ok(Self { on_demand, pools, ticker })
    }
}

pub struct Module {
    /// `sha256:` and the digest of the component.
    pub digest: String,
    /// It imports a function that returns a child, and so needs more of its children than their metadata.
    pub takes_children: bool,
    code: Arc<Code>,
    on_demand: Linked,
    engines: Arc<Engines>,
    turn: Arc<tokio::sync::Mutex<()>>,
    /// A heavy module's handlers begin only as many at once as there are threads. More would all hold their pages, and
    /// finish no sooner.
    seats: Semaphore,
    typical: Arc<Typical>,
}

/// The names of what a component imports and exports.
pub struct Interfaces {
    pub imports: Vec<String>,
    pub exports: Vec<String>,
}

/// A module's code stays loaded for as long as this is held.
pub struct KeptLoaded {
    _code: Arc<PluginPre<Guest>>,
}

impl Module {
    /// `component` is `code`, mapped already. Fails if it imports what the host lacks.
    pub(crate) fn link(
        engines: Arc<Engines>,
        digest: String,
        code: Arc<Code>,
        component: Component,
    ) -> wasmtime::Result<Self> {
        let takes_children = imports_any(&component, &["ensure-owned", "list-owned"]);
        let on_demand = Linked::default();
        on_demand.get(&engines.on_demand, || Ok(component))?;
        let seats = Semaphore::new(Handle::try_current().map_or(1, |runtime| runtime.metrics().num_workers()));
        Ok(Self {
            digest,
            takes_children,
            code,
            on_demand,
            engines,
            seats,
            turn: Arc::default(),
            typical: Arc::default(),
        })
    }

    pub fn interfaces(&self) -> Result<Interfaces, LoadError> {
        let engine = self.engines.on_demand.engine();
        let component =
            self.code.map(&self.engines.on_demand).map_err(|error| LoadError::Cache(format!("{error:#}")))?;
        let r#type = component.component_type();
        Ok(Interfaces {
            imports: r#type.imports(engine).map(|(name, _)| name.to_owned()).collect(),
            exports: r#type.exports(engine).map(|(name, _)| name.to_owned()).collect(),
        })
    }

    /// Makes a fresh instance, calls it once and destroys it. `interrupt` ends the call early. The host comes back
    /// however the call ends.
    pub async fn call<H: Host>(
        &self,
        entry: Entry<'_>,
        host: Box<H>,
        limits: Limits,
        interrupt: impl Future<Output = Fault> + Send,
    ) -> (Result<Reply, Fault>, Box<H>) {
        let (reply, host) = self.call_any(entry, host, limits, pin!(interrupt)).await;
        match (host as Box<dyn Any + Send>).downcast() {
            Ok(host) => (reply, host),
            Err(_) => unreachable!("an instance gives back the host that it was given"),
        }
    }

    /// Not generic, so that wasmtime's code is compiled in this crate alone.
    async fn call_any(
        &self,
        entry: Entry<'_>,
        host: Box<dyn Host>,
        limits: Limits,
        mut interrupt: Interrupt<'_>,
    ) -> (Result<Reply, Fault>, Box<dyn Host>) {
        let Engines { on_demand, pools, ticker } = &*self.engines;
        let is_heavy = self.typical.get() > HEAVY;
        let mut seat = None;
        if is_heavy && matches!(entry, Entry::Handle(_)) {
            tokio::select! {
                taken = self.seats.acquire() => seat = taken.ok(),
                fault = &mut interrupt => return (Err(fault), host),
            }
        }
        let slot = pools[usize::from(is_heavy)].take_slot(&self.digest, &self.code, limits.long_lived);
        let code = match &slot {
            Some(slot) => Ok(slot.pre.clone()),
            None => self.on_demand.get(on_demand, || self.code.map(on_demand)),
        };
        let code = match code {
            Ok(code) => code,
            Err(error) => return (Err(Fault::Crashed(format!("its code cannot be loaded: {error:#}"))), host),
        };
        Instance { code: &code, limits, ticker, turn: self.turn.clone(), typical: self.typical.clone() }
            .run(entry, host, interrupt, seat)
            .await
    }

    /// For calls that must not wait for the code to be loaded. `None` if it cannot be, which those calls then report.
    pub fn keep_loaded(&self) -> Option<KeptLoaded> {
        let linker = &self.engines.on_demand;
        self.on_demand.get(linker, || self.code.map(linker)).ok().map(|code| KeptLoaded { _code: code })
    }

    /// The bytes of initial memory and stack that its next instance will probably write.
    pub fn typical_written(&self) -> usize {
        self.typical.get()
    }

    /// Unloads the code until the next call, so that only what runs from then on is resident, and not what described
    /// the plugin.
    pub fn unload(&mut self) {
        self.on_demand = Linked::default();
    }
}

/// A component names only the functions of an interface that its code can reach.
fn imports_any(component: &Component, functions: &[&str]) -> bool {
    let (r#type, engine) = (component.component_type(), component.engine());
    let mut own = r#type.imports(engine).filter(|(name, _)| name.starts_with("wopf:plugin/"));
    own.any(|(_, import)| match import.ty {
        ComponentItem::ComponentInstance(interface) => {
            interface.exports(engine).any(|(name, _)| functions.contains(&name))
        }
        _ => false,
    })
}

impl Drop for Module {
    fn drop(&mut self) {
        for pool in &self.engines.pools {
            pool.forget(&self.digest);
        }
    }
}
