//! Where the API server finds the host, and which path leads to which handler.

use std::fmt;

use serde_json::{Value, json};

/// How the API server reaches the host's webhooks.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Destination {
    Service {
        namespace: String,
        name: String,
    },
    /// `https://HOST:PORT`, without a path.
    Url(String),
}

impl Destination {
    /// That of the Service, and by default of the host's own socket.
    pub const PORT: u16 = 9443;
    pub const DEFAULT_SERVICE: &str = "wopf-webhooks";

    pub fn client_config(&self, route: Route) -> Value {
        match self {
            Self::Service { namespace, name } => {
                json!({"service": {"namespace": namespace, "name": name, "port": Self::PORT, "path": route.path()}})
            }
            Self::Url(url) => json!({"url": format!("{url}{}", route.path())}),
        }
    }

    /// Whether a `clientConfig` leads here. A deployer may have given the Service another port.
    pub fn is_in(&self, client_config: &Value) -> bool {
        match self {
            Self::Service { namespace, name } => {
                client_config["service"]["namespace"] == **namespace && client_config["service"]["name"] == **name
            }
            Self::Url(url) => client_config["url"].as_str().is_some_and(|own| own.starts_with(&format!("{url}/"))),
        }
    }
}

impl fmt::Display for Destination {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Service { namespace, name } => write!(f, "the Service {namespace}/{name}"),
            Self::Url(url) => f.write_str(url),
        }
    }
}

/// What a path asks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Route<'a> {
    Admit { plugin: &'a str, label: &'a str },
    Convert { plugin: &'a str },
}

impl<'a> Route<'a> {
    pub fn parse(path: &'a str) -> Option<Self> {
        match path.split('/').collect::<Vec<_>>()[..] {
            ["", "admit", plugin, label] => Some(Self::Admit { plugin, label }),
            ["", "convert", plugin] => Some(Self::Convert { plugin }),
            _ => None,
        }
    }

    pub fn plugin(self) -> &'a str {
        match self {
            Self::Admit { plugin, .. } | Self::Convert { plugin } => plugin,
        }
    }

    pub fn path(self) -> String {
        match self {
            Self::Admit { plugin, label } => format!("/admit/{plugin}/{label}"),
            Self::Convert { plugin } => format!("/convert/{plugin}"),
        }
    }
}
