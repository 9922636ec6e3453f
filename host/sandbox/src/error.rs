use semver::Version;

use crate::version::INTERFACE;

/// Why a compiler failed, in its own words.
pub type CompileError = Box<dyn std::error::Error + Send + Sync>;

/// Why a module is refused. Each message goes on from "cannot load the plugin:".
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
    Compile(CompileError),
    #[error("the module cache cannot be used: {0}")]
    Cache(String),
    #[error("the WebAssembly engine cannot start: {0}")]
    Engine(String),
}
