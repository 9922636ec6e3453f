use std::fmt;

use serde::{Deserialize, Serialize};

use crate::is_default;

/// How the host secures one connection. It always checks the server's certificate.
#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
#[non_exhaustive]
pub struct TlsOptions {
    /// PEM certificates to trust, in place of the deployer's or the system's.
    #[serde(skip_serializing_if = "is_default")]
    pub ca: Option<String>,
    /// A client certificate as PEM, followed by its intermediates.
    #[serde(skip_serializing_if = "is_default")]
    pub certificate: Option<String>,
    /// Its private key, as PEM.
    #[serde(skip_serializing_if = "is_default")]
    pub key: Option<String>,
    /// The name that the server's certificate must have. By default, the one that the plugin connected to.
    #[serde(skip_serializing_if = "is_default")]
    pub server_name: Option<String>,
}

/// It leaves out the key.
impl fmt::Debug for TlsOptions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TlsOptions")
            .field("ca", &self.ca)
            .field("certificate", &self.certificate)
            .field("server_name", &self.server_name)
            .finish_non_exhaustive()
    }
}
