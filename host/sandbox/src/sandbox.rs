//! From a file to a module that is linked and ready to instantiate.

use std::{
    hash::{DefaultHasher, Hash, Hasher},
    path::PathBuf,
    sync::Arc,
};

use semver::Version;
use wasmtime::component::Component;

use crate::{
    Compiler, ComponentFile, LoadError, Module, cache::Cache, code::Code, module::Engines, version::INTERFACE,
};

pub struct Sandbox {
    cache: Cache,
    engines: Arc<Engines>,
}

/// A component as native code. It takes no memory until it is linked.
pub struct Compiled {
    digest: String,
    code: Arc<Code>,
}

impl Sandbox {
    pub fn new(cache_directory: PathBuf, compiler: impl Compiler + 'static) -> Result<Self, LoadError> {
        let engines = Engines::start().map_err(|error| LoadError::Engine(format!("{error:#}")))?;
        Ok(Self { cache: Cache::open(cache_directory, Box::new(compiler))?, engines: Arc::new(engines) })
    }

    /// Compiles the component, unless the cache has it.
    pub async fn compile(&self, component: ComponentFile) -> Result<Compiled, LoadError> {
        component.check_header()?;
        let digest = component.digest().to_owned();
        let mut settings = DefaultHasher::new();
        self.engines.on_demand.engine().precompile_compatibility_hash().hash(&mut settings);
        let name = format!("{}-{:016x}.code", digest.trim_start_matches("sha256:"), settings.finish());
        Ok(Compiled { code: self.cache.get(&name, component).await?, digest })
    }

    /// Checks that it is a plugin which this host can run.
    pub fn link(&self, Compiled { digest, code }: Compiled) -> Result<Module, LoadError> {
        let component = code.map(&self.engines.on_demand).map_err(|error| LoadError::Cache(format!("{error:#}")))?;
        check_interface(&component)?;
        Module::link(self.engines.clone(), digest, code, component)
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
