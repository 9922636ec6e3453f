//! The two sources of certificates, behind one face.

use std::{sync::Arc, time::Duration};

use anyhow::Result;
use rustls::sign::CertifiedKey;
use wopf_cluster::Cluster;
use wopf_decisions::webhooks::Destination;

use super::{brought::Brought, own::Own};
use crate::CertificateSource;

pub enum Certificates {
    Own(Own),
    Brought(Brought),
}

/// What a rotation must know of this replica.
#[derive(Clone, Copy)]
pub struct Progress {
    pub is_active: bool,
    /// How long the present bundle has been wherever it belongs.
    pub published_for: Duration,
    /// The time from one step to the next.
    pub pause: Duration,
}

impl Certificates {
    pub fn new(source: CertificateSource, destination: &Destination) -> Self {
        let host = match destination {
            Destination::Service { namespace, name } => format!("{name}.{namespace}.svc"),
            Destination::Url(url) => {
                let url = url.parse::<hyper::Uri>().unwrap_or_default();
                url.host().unwrap_or_default().trim_matches(['[', ']']).to_owned()
            }
        };
        match source {
            CertificateSource::Memory => Self::Own(Own::new(None, host)),
            CertificateSource::Own(secret) => Self::Own(Own::new(Some(secret), host)),
            CertificateSource::Brought(secret) => Self::Brought(Brought::new(secret, host)),
        }
    }

    /// Follows the Secret, and takes the next step of a rotation if one is due. After an error, all stays as it was.
    pub async fn refresh(&mut self, cluster: &Cluster, progress: Progress) -> Result<()> {
        let Progress { is_active, published_for, pause } = progress;
        match self {
            Self::Own(own) => own.refresh(cluster, is_active, published_for, pause).await,
            Self::Brought(brought) => brought.refresh(cluster, pause).await,
        }
    }

    /// The certificate that this replica shows, with its key.
    pub fn leaf(&self) -> Option<Arc<CertifiedKey>> {
        match self {
            Self::Own(own) => own.leaf(),
            Self::Brought(brought) => brought.leaf(),
        }
    }

    /// The CAs that the API server must trust, as PEM. `None` if the host does not know them.
    pub fn bundle(&self) -> Option<String> {
        match self {
            Self::Own(own) => own.bundle(),
            Self::Brought(brought) => brought.bundle(),
        }
    }
}
