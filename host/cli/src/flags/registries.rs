use wopf_loader::registry::Registries;

#[derive(clap::Args)]
pub struct RegistryFlags {
    /// Reach this registry by plain HTTP, as those on loopback are; may be repeated
    #[arg(long, value_name = "HOST[:PORT]")]
    insecure_registry: Vec<String>,
}

impl From<RegistryFlags> for Registries {
    fn from(flags: RegistryFlags) -> Self {
        Self { insecure: flags.insecure_registry }
    }
}
