use wopf_contract::TlsOptions;

use crate::{
    Result,
    host::{self, checked},
};

/// How the host secures a connection or an HTTPS request. The host always checks the server's certificate.
///
/// ```
/// # use wopf::{k8s_openapi::api::core::v1::Secret, prelude::*};
/// fn tls_of(secret: Secret) -> Result<wopf::Tls> {
///     let data = secret.data.unwrap_or_default();
///     let pem = |key: &str| data.get(key).map(|value| &value.0).context(format!("the Secret has no {key}"));
///     Ok(wopf::Tls::new().ca(pem("ca.crt")?).identity(pem("tls.crt")?, pem("tls.key")?))
/// }
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Tls(TlsOptions);

impl Tls {
    /// Trusts the CA that the deployer has given for the host, or else the system's roots.
    pub fn new() -> Self {
        Self::default()
    }

    /// Trusts only these PEM certificates.
    pub fn ca(mut self, pem: impl AsRef<[u8]>) -> Self {
        self.0.ca = Some(text(pem));
        self
    }

    /// Shows the server a client certificate. Both are PEM, and intermediates follow the certificate.
    pub fn identity(mut self, certificate: impl AsRef<[u8]>, key: impl AsRef<[u8]>) -> Self {
        self.0.certificate = Some(text(certificate));
        self.0.key = Some(text(key));
        self
    }

    /// Expects this name in the server's certificate, in place of the name or address that is connected to.
    pub fn server_name(mut self, name: &str) -> Self {
        self.0.server_name = Some(name.to_owned());
        self
    }

    pub(crate) fn to_json(&self) -> Result<String> {
        Ok(serde_json::to_string(&self.0)?)
    }

    /// Sets it for the connections that `open` makes, and for no later one.
    pub(crate) fn around<T>(&self, server: &str, open: impl FnOnce() -> Result<T>) -> Result<T> {
        checked(host::connections::set_tls(server, Some(&self.to_json()?)))?;
        let opened = open();
        checked(host::connections::set_tls(server, None))?;
        opened
    }
}

fn text(pem: impl AsRef<[u8]>) -> String {
    String::from_utf8_lossy(pem.as_ref()).into_owned()
}
