use std::path::PathBuf;

use anyhow::{Context, Result};
use wopf_loader::registry::{self, Registries, TrustedKeys};

#[derive(clap::Args)]
pub struct RegistryFlags {
    /// Reach this registry by plain HTTP, as those on loopback are without --registry-ca; may be repeated
    #[arg(long, value_name = "HOST[:PORT]")]
    insecure_registry: Vec<String>,
    /// Trust the CAs in this file for registries, beside the system's; may be repeated
    #[arg(long, value_name = "PEM_FILE")]
    registry_ca: Vec<PathBuf>,
}

impl RegistryFlags {
    pub fn read(self) -> Result<Registries> {
        let authorities = self.registry_ca.iter().map(|file| registry::authorities_in(file));
        let authorities = authorities.collect::<Result<Vec<_>>>().context("cannot use --registry-ca")?.concat();
        let insecure = self.insecure_registry.iter().map(|given| host_and_port(given).to_owned()).collect();
        Ok(Registries { insecure, authorities })
    }
}

fn host_and_port(address: &str) -> &str {
    let address = address.split_once("://").map_or(address, |(_, rest)| rest);
    address.split_once('/').map_or(address, |(start, _)| start)
}

#[derive(clap::Args)]
pub struct TrustFlags {
    /// Run modules from under PREFIX, such as example.com/team, only if cosign has signed them with this key; may be
    /// repeated. With any key, modules from other places are refused
    #[arg(long, value_name = "PREFIX=PEM_FILE", value_parser = prefixed)]
    trust_key: Vec<(String, PathBuf)>,
}

fn prefixed(text: &str) -> Result<(String, PathBuf), &'static str> {
    let (prefix, file) =
        text.split_once('=').ok_or("it must start with a registry and =, as in example.com=cosign.pub")?;
    Ok((prefix.to_owned(), file.into()))
}

impl TrustFlags {
    pub fn read(&self) -> Result<TrustedKeys> {
        let mut keys = TrustedKeys::default();
        for (prefix, file) in &self.trust_key {
            keys.add(prefix, file).context("cannot use --trust-key")?;
        }
        Ok(keys)
    }
}

#[test]
fn an_insecure_registry_may_be_given_as_a_url() {
    for given in ["a.example:5000", "http://a.example:5000/", "oci://a.example:5000/team"] {
        assert_eq!(host_and_port(given), "a.example:5000");
    }
}
