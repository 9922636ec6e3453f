//! From a file's bytes to a module that is linked and ready to instantiate.

use std::{
    hash::{DefaultHasher, Hash, Hasher},
    path::{Path, PathBuf},
    sync::Arc,
};

use semver::Version;
use sha2::{Digest, Sha256};
use wasmtime::{
    Engine,
    component::{Component, HasSelf, Linker},
};

use crate::{
    Compiler,
    bindings::Plugin,
    cache::Cache,
    code::{Code, Linked},
    engine,
    host::Guest,
    pool::Pooling,
    ticker::Ticker,
};

pub const MAX_MODULE_BYTES: u64 = 128 * 1024 * 1024;
/// The version of the WIT package.
const INTERFACE: Version = Version::new(1, 1, 0);

#[derive(Debug, thiserror::Error)]
pub enum LoadError {
    #[error("it is not a WebAssembly component; `wopf build DIR` makes one")]
    NotWasm,
    #[error("it is a core WebAssembly module, not a component; build it for wasm32-wasip2, as `wopf build DIR` does")]
    CoreModule,
    #[error("it was built for plugin interface {0}, and this wopf has {INTERFACE}: upgrade wopf")]
    NewerInterface(Version),
    #[error("it is a component, but not a wopf plugin: it does not export wopf:plugin/handlers@{}", INTERFACE.major)]
    NotPlugin,
    #[error("it does not fit the plugin interface: {0}")]
    Link(String),
    #[error("it cannot be compiled: {0}")]
    Compile(String),
    #[error("the module cache cannot be used: {0}")]
    Cache(String),
    #[error("the WebAssembly engine cannot start: {0}")]
    Engine(String),
}

pub struct Sandbox {
    cache: Cache,
    shared: Arc<Shared>,
}

pub(crate) struct Shared {
    pub on_demand: Linker<Guest>,
    pub ticker: Ticker,
    pub pooling: Arc<Pooling>,
}

pub struct Module {
    /// `sha256:` and the digest of the component.
    pub digest: String,
    pub(crate) code: Code,
    pub(crate) on_demand: Linked,
    pub(crate) shared: Arc<Shared>,
    /// Its preempted instances take this in turn, so that a thousand that spin delay other plugins as one does.
    pub(crate) turn: Arc<tokio::sync::Mutex<()>>,
}

impl Sandbox {
    pub fn new(cache_directory: PathBuf, compiler: Compiler) -> Result<Self, LoadError> {
        let on_demand = engine::on_demand().and_then(link).map_err(|error| LoadError::Engine(format!("{error:#}")))?;
        let pooling = Pooling::new();
        let (engine, pool) = (on_demand.engine().clone(), pooling.clone());
        let ticker = Ticker::start(move || {
            engine.increment_epoch();
            pool.increment_epoch();
        });
        let shared =
            Shared { ticker: ticker.map_err(|error| LoadError::Engine(error.to_string()))?, pooling, on_demand };
        Ok(Self { cache: Cache::open(cache_directory, compiler)?, shared: Arc::new(shared) })
    }

    pub async fn load(&self, bytes: &[u8]) -> Result<Module, LoadError> {
        match bytes {
            [0, b'a', b's', b'm', _, _, 1, 0, ..] => {}
            [0, b'a', b's', b'm', 1, 0, 0, 0, ..] => return Err(LoadError::CoreModule),
            _ => return Err(LoadError::NotWasm),
        }
        let (digest, linker) = (hex::encode(Sha256::digest(bytes)), &self.shared.on_demand);
        let mut settings = DefaultHasher::new();
        linker.engine().precompile_compatibility_hash().hash(&mut settings);
        let open = |path: &Path| {
            let code = Code(std::fs::File::open(path)?);
            Ok((code.map(linker)?, code))
        };
        let (component, code) =
            self.cache.get(&format!("{digest}-{:016x}.cwasm", settings.finish()), bytes, open).await?;
        check_interface(&component)?;
        let on_demand = Linked::default();
        on_demand.get(linker, || Ok(component)).map_err(|error| LoadError::Link(format!("{error:#}")))?;
        Ok(Module {
            digest: format!("sha256:{digest}"),
            code,
            on_demand,
            shared: self.shared.clone(),
            turn: Arc::default(),
        })
    }
}

impl Module {
    /// Until the next call, so that only what runs from then on is resident, and not what described the plugin.
    pub fn unload(&mut self) {
        self.on_demand = Linked::default();
    }
}

impl Drop for Module {
    fn drop(&mut self) {
        self.shared.pooling.forget(&self.digest);
    }
}

pub(crate) fn link(engine: Engine) -> wasmtime::Result<Linker<Guest>> {
    let mut linker = Linker::new(&engine);
    wasmtime_wasi::p2::add_to_linker_async(&mut linker)?;
    wasmtime_wasi_http::p2::add_only_http_to_linker_async(&mut linker)?;
    Plugin::add_to_linker::<_, HasSelf<_>>(&mut linker, |guest| guest)?;
    Ok(linker)
}

fn check_interface(component: &Component) -> Result<(), LoadError> {
    let (r#type, engine) = (component.component_type(), component.engine());
    let exports: Vec<_> = r#type.exports(engine).map(|(name, _)| name).collect();
    let names = r#type.imports(engine).map(|(name, _)| name).chain(exports.iter().copied());
    let versions = names.filter_map(|name| Version::parse(name.strip_prefix("wopf:plugin/")?.split_once('@')?.1).ok());
    match versions.max() {
        Some(newest) if newest > INTERFACE => Err(LoadError::NewerInterface(newest)),
        _ if exports.iter().any(|name| name.starts_with("wopf:plugin/handlers@")) => Ok(()),
        _ => Err(LoadError::NotPlugin),
    }
}

#[test]
fn the_interface_version_is_that_of_the_wit() {
    assert!(include_str!("../wit/plugin.wit").contains(&format!("package wopf:plugin@{INTERFACE};")));
}
