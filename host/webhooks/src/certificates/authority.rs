//! A CA, and the short-lived certificates that it signs.

use std::{
    sync::Arc,
    time::{Duration, SystemTime},
};

use anyhow::Result;
use rcgen::{
    BasicConstraints, CertificateParams, DistinguishedName, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair,
    KeyUsagePurpose, PublicKeyData,
};
use rustls::{pki_types::PrivateKeyDer, sign::CertifiedKey};
use wopf_object::Digest;

pub const DAY: Duration = Duration::from_secs(24 * 3600);
/// Far longer than a CA is used, so that a rotation which is held up harms nobody.
const AUTHORITY_LIFE: Duration = DAY.saturating_mul(3650);
pub const LEAF_LIFE: Duration = DAY.saturating_mul(7);
/// A certificate is valid from this long before it is made, for API servers whose clocks are behind.
const CLOCK_SKEW: Duration = DAY;

/// Both parts are PEM.
#[derive(Clone, PartialEq, Eq)]
pub struct Authority {
    pub certificate: String,
    pub key: String,
}

impl Authority {
    pub fn generate() -> Result<Self> {
        let key = KeyPair::generate()?;
        Ok(Self { certificate: description(&key).self_signed(&key)?.pem(), key: key.serialize_pem() })
    }

    /// A certificate for a DNS name or an IP address. Its key never leaves this process.
    pub fn issue(&self, host: &str) -> Result<Arc<CertifiedKey>> {
        let (own_key, key) = (KeyPair::from_pem(&self.key)?, KeyPair::generate()?);
        let mut leaf = valid_for(LEAF_LIFE, "wopf webhooks");
        leaf.subject_alt_names = CertificateParams::new([host.to_owned()])?.subject_alt_names;
        leaf.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        leaf.use_authority_key_identifier_extension = true;
        let certificate = leaf.signed_by(&key, &Issuer::new(description(&own_key), own_key))?;
        let key = PrivateKeyDer::Pkcs8(key.serialize_der().into());
        Ok(Arc::new(CertifiedKey::from_der(vec![certificate.into()], key, &crate::crypto::provider())?))
    }
}

/// All that a signature needs of a CA follows from its key, so its certificate is never parsed.
fn description(key: &KeyPair) -> CertificateParams {
    let mut authority = valid_for(AUTHORITY_LIFE, &format!("wopf webhook CA {}", Digest::of([key.der_bytes()])));
    authority.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
    authority.key_usages = vec![KeyUsagePurpose::KeyCertSign];
    authority
}

fn valid_for(life: Duration, name: &str) -> CertificateParams {
    let mut params = CertificateParams::default();
    params.not_before = (SystemTime::now() - CLOCK_SKEW).into();
    params.not_after = (SystemTime::now() + life).into();
    params.distinguished_name = DistinguishedName::new();
    params.distinguished_name.push(DnType::CommonName, name);
    params
}
