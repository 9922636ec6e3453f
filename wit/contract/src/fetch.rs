use serde::{Deserialize, Serialize};

use crate::{Millis, TlsOptions};

/// An HTTP request for `fetch`, without its body. Redirects are not followed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Fetch {
    /// `GET`.
    pub method: String,
    /// It starts with `http://` or `https://`.
    pub url: String,
    /// Names and values. The host sets `Host` and those that frame the message itself.
    #[serde(default)]
    pub headers: Vec<(String, String)>,
    /// A time limit for the whole exchange, below the host's.
    #[serde(default)]
    pub timeout: Option<Millis>,
    /// For this request alone.
    #[serde(default)]
    pub tls: Option<TlsOptions>,
}
