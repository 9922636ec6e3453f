//! From a file's bytes to a module that is linked and ready to instantiate.

use std::{
    hash::{DefaultHasher, Hash, Hasher},
    path::{Path, PathBuf},
    sync::Arc,
};

use semver::Version;
use sha2::{Digest, Sha256};
use wasmtime::component::Component;

use crate::{Compiler, LoadError, Module, cache::Cache, code::Code, module::Engines, version::INTERFACE};

pub struct Sandbox {
    cache: Cache,
    engines: Arc<Engines>,
}

impl Sandbox {
    pub fn new(cache_directory: PathBuf, compiler: impl Compiler + 'static) -> Result<Self, LoadError> {
        let engines = Engines::start().map_err(|error| LoadError::Engine(format!("{error:#}")))?;
        Ok(Self { cache: Cache::open(cache_directory, Box::new(compiler))?, engines: Arc::new(engines) })
    }

    /// Compiles the component unless the cache has it, and checks that it is a plugin which this host can run.
    pub async fn load(&self, bytes: &[u8]) -> Result<Module, LoadError> {
        match bytes {
            [0, b'a', b's', b'm', _, _, 1, 0, ..] => {}
            [0, b'a', b's', b'm', 1, 0, 0, 0, ..] => return Err(LoadError::CoreModule),
            _ => return Err(LoadError::NotWasm),
        }
        let linker = &self.engines.on_demand;
        let digest = hex::encode(Sha256::digest(bytes));
        let mut settings = DefaultHasher::new();
        linker.engine().precompile_compatibility_hash().hash(&mut settings);
        let open = |path: &Path| {
            let code = Code(std::fs::File::open(path)?);
            Ok((code.map(linker)?, code))
        };
        let (component, code) =
            self.cache.get(&format!("{digest}-{:016x}.cwasm", settings.finish()), bytes, open).await?;
        check_interface(&component)?;
        Module::link(self.engines.clone(), format!("sha256:{digest}"), code, component)
            .map_err(|error| LoadError::Link(format!("{error:#}")))
    }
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
