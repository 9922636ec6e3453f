//! What the deployer decides about webhooks.

use std::{fmt, net::TcpListener, time::Duration};

use wopf_decisions::webhooks::Destination;

pub struct Options {
    pub socket: TcpListener,
    /// With a Service, the deployer applies the configurations and the host only sets their `caBundle`. With a URL, the
    /// host applies them itself.
    pub destination: Destination,
    pub certificates: CertificateSource,
    /// The namespace of the Lease. No webhook for a built-in kind is called there.
    pub host_namespace: Option<String>,
    /// The time from one step of a CA's rotation to the next.
    pub rotation_pause: Duration,
    /// How long a stopping replica goes on serving, while the API server learns to call the others.
    pub drain: Duration,
    /// The host deletes the configurations that it has applied when it stops.
    pub is_temporary: bool,
}

pub enum CertificateSource {
    /// A CA that lasts as long as the process, for a host without replicas.
    Memory,
    /// The host keeps its CA in this Secret.
    Own(SecretName),
    /// Someone else keeps a certificate in this Secret. The host only reads it.
    Brought(SecretName),
}

#[derive(Clone)]
pub struct SecretName {
    pub namespace: String,
    pub name: String,
}

impl SecretName {
    /// That of the CA of the replicas that share this Lease.
    pub fn of_authority(namespace: &str, lease: &str) -> Self {
        Self { namespace: namespace.to_owned(), name: format!("{lease}-webhook-ca") }
    }
}

impl fmt::Display for SecretName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the Secret {}/{}", self.namespace, self.name)
    }
}
