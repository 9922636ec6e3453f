//! A certificate that someone else keeps in a Secret of the type `kubernetes.io/tls`, as cert-manager does.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::{Context, Result};
use rustls::{
    pki_types::{CertificateDer, PrivateKeyDer, ServerName, pem::PemObject},
    server::ParsedCertificate,
    sign::CertifiedKey,
};
use wopf_cluster::Cluster;

use super::secret::{self, Secret};
use crate::SecretName;

pub struct Brought {
    secret: SecretName,
    /// The name that the certificate must have.
    host: String,
    shown: Option<Version>,
    /// What the Secret has had since the given time, if its CA is another.
    coming: Option<(Version, Instant)>,
    /// The CA that was replaced at the given time.
    former: Option<(String, Instant)>,
}

struct Version {
    key: Arc<CertifiedKey>,
    /// Empty if the Secret has no `ca.crt`. Someone else then sets `caBundle`.
    authority: String,
}

impl Brought {
    pub fn new(secret: SecretName, host: String) -> Self {
        Self { secret, host, shown: None, coming: None, former: None }
    }

    pub fn bundle(&self) -> Option<String> {
        let coming = self.coming.as_ref().map(|(version, _)| &version.authority);
        let former = self.former.as_ref().map(|(authority, _)| authority);
        let all = former.into_iter().chain(self.shown.as_ref().map(|version| &version.authority)).chain(coming);
        Some(all.map(String::as_str).collect::<String>()).filter(|bundle| !bundle.is_empty())
    }

    pub fn leaf(&self) -> Option<Arc<CertifiedKey>> {
        self.shown.as_ref().map(|version| version.key.clone())
    }

    /// A certificate of another CA is shown only after a pause, in which the active replica publishes that CA.
    pub async fn refresh(&mut self, cluster: &Cluster, pause: Duration) -> Result<()> {
        let name = &self.secret;
        let found = secret::read(cluster, name).await?.with_context(|| format!("{name} does not exist"))?;
        let latest = self.version_in(&found).with_context(|| format!("{name} cannot be used"))?;
        self.former.take_if(|(_, since)| since.elapsed() >= pause);
        let coming = self.coming.take().filter(|(coming, _)| coming.authority == latest.authority);
        let since = coming.map_or_else(Instant::now, |(_, since)| since);
        match &self.shown {
            Some(shown) if shown.authority != latest.authority && since.elapsed() < pause => {
                self.coming = Some((latest, since));
            }
            Some(shown) if shown.authority != latest.authority => {
                self.former = self.shown.replace(latest).map(|former| (former.authority, Instant::now()));
            }
            _ => self.shown = Some(latest),
        }
        Ok(())
    }

    fn version_in(&self, Secret { data, .. }: &Secret) -> Result<Version> {
        let pem = |key: &str| data.get(key).map(String::as_bytes).with_context(|| format!("it has no key {key}"));
        let chain: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(pem("tls.crt")?).collect();
        let chain = chain.context("tls.crt is not PEM")?;
        let leaf = ParsedCertificate::try_from(chain.first().context("tls.crt holds no certificate")?)?;
        rustls::client::verify_server_name(&leaf, &ServerName::try_from(&*self.host)?)?;
        let key = PrivateKeyDer::from_pem_slice(pem("tls.key")?).context("tls.key holds no private key")?;
        let key = CertifiedKey::from_der(chain, key, &crate::crypto::provider()).context("tls.key does not fit")?;
        let authority = data.get("ca.crt").map(|pem| pem.trim()).filter(|pem| !pem.is_empty());
        Ok(Version { key: Arc::new(key), authority: authority.map(|pem| format!("{pem}\n")).unwrap_or_default() })
    }
}
