//! The login that `docker login` has left on this machine.

use std::{env, fs, path::PathBuf};

use anyhow::{Context, Result, anyhow};
use docker_credential::{CredentialRetrievalError as Failure, DockerCredential};
use oci_client::Reference;
use serde_json::{Map, Value};
use wopf_contract::yaml;

use super::Login;

/// Azure's registry takes the identity token of `az acr login` as the password of this user.
pub(super) const TOKEN_USER: &str = "00000000-0000-0000-0000-000000000000";

/// From Docker's config file or its credential helpers. `None` if the user has not logged in there.
pub fn of_docker(reference: &Reference) -> Result<Option<Login>> {
    let folder = env::var_os("DOCKER_CONFIG").filter(|folder| !folder.is_empty()).map(PathBuf::from);
    let Some(file) = folder.or_else(|| Some(env::home_dir()?.join(".docker"))).map(|folder| folder.join("config.json"))
    else {
        return Ok(None);
    };
    let Some(bytes) = fs::read(&file).ok().filter(|bytes| !bytes.trim_ascii().is_empty()) else { return Ok(None) };
    let mut config = parse(&bytes).with_context(|| format!("cannot use {}", file.display()))?;
    // With a store, docker ignores the logins in the file. The library would prefer them.
    match config.get("credsStore").and_then(Value::as_str) {
        None | Some("") => config.remove("credsStore"),
        Some(_) => config.remove("auths"),
    };
    let server = if reference.registry() == "docker.io" { "https://index.docker.io/v1/" } else { reference.registry() };
    match docker_credential::get_credential_from_reader(&serde_json::to_vec(&config)?[..], server) {
        Ok(DockerCredential::UsernamePassword(user, password)) => Ok(Some((user, password))),
        Ok(DockerCredential::IdentityToken(token)) => Ok(Some((TOKEN_USER.to_owned(), token))),
        Err(Failure::NoCredentialConfigured) => Ok(None),
        Err(Failure::HelperFailure { stdout, .. }) if stdout.contains("not found") => Ok(None),
        Err(error) => Err(anyhow!("cannot get Docker's credentials as {} says: {error}", file.display())),
    }
}

/// The parser's own message could quote a password.
pub(super) fn parse(config: &[u8]) -> Result<Map<String, Value>> {
    yaml::text(config).ok().and_then(|text| serde_json::from_str(&text).ok()).context("it is not a JSON object")
}
