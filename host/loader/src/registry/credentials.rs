use anyhow::{Context, Result, anyhow, bail};
use base64::prelude::*;
use docker_credential::{CredentialRetrievalError as Failure, DockerCredential};
use oci_client::Reference;
use serde_json::Value;

/// A user name and a password.
pub type Login = (String, String);

/// The name under which `docker login` files Docker Hub.
fn server(reference: &Reference) -> &str {
    if reference.registry() == "docker.io" { "https://index.docker.io/v1/" } else { reference.registry() }
}

/// From Docker's config file or its credential helpers. `None` if the user has not logged in there.
pub fn of_docker(reference: &Reference) -> Result<Option<Login>> {
    match docker_credential::get_credential(server(reference)) {
        Ok(DockerCredential::UsernamePassword(user, password)) => Ok(Some((user, password))),
        Ok(DockerCredential::IdentityToken(_)) => {
            bail!("identity tokens are not supported; log in with a password or an access token")
        }
        Err(Failure::ConfigNotFound | Failure::ConfigReadError | Failure::NoCredentialConfigured) => Ok(None),
        Err(Failure::HelperFailure { stdout, .. }) if stdout.contains("not found") => Ok(None),
        Err(error) => Err(anyhow!("cannot get Docker's credentials: {error}")),
    }
}

/// From a Secret's `.dockerconfigjson`. It is read here, since Docker's way would run the helpers that it names.
pub fn of_secret(config: &[u8], reference: &Reference) -> Result<Login> {
    let config: Value = serde_json::from_slice(config).ok().context("it is not JSON")?;
    let host = |server: &str| server.rsplit("://").next().and_then(|rest| rest.split('/').next()).map(str::to_owned);
    let mut entries = config["auths"].as_object().into_iter().flatten();
    let (_, entry) = entries
        .find(|(name, _)| [server(reference), reference.registry()].iter().any(|own| host(own) == host(name)))
        .with_context(|| format!("it has no login for {}", reference.registry()))?;
    let joined = entry["auth"].as_str().and_then(|auth| String::from_utf8(BASE64_STANDARD.decode(auth).ok()?).ok());
    let login = joined
        .as_deref()
        .and_then(|joined| joined.split_once(':'))
        .or(entry["username"].as_str().zip(entry["password"].as_str()));
    login
        .map(|(user, password)| (user.to_owned(), password.to_owned()))
        .context("its login has no user name and password")
}
