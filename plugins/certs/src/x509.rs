//! Making and checking a self-signed certificate with a P-256 key.

use std::{collections::BTreeSet, time::SystemTime};

use p256::{
    ecdsa::{DerSignature, SigningKey, signature::Verifier},
    elliptic_curve::Generate,
    pkcs8::{DecodePrivateKey, EncodePrivateKey, LineEnding},
};
use wopf::prelude::*;
use x509_cert::{
    Certificate, TbsCertificate,
    builder::{self, Builder, CertificateBuilder, profile::BuilderProfile},
    der::{DecodePem, Encode, EncodePem, asn1::Ia5String, oid::db::rfc5280::ID_KP_SERVER_AUTH},
    ext::{
        Extension,
        pkix::{BasicConstraints, ExtendedKeyUsage, KeyUsage, KeyUsages, SubjectAltName, name::GeneralName},
    },
    name::Name,
    serial_number::SerialNumber,
    spki::{SubjectPublicKeyInfo, SubjectPublicKeyInfoRef},
    time::Validity,
};

/// A certificate and its key, in PEM, that belong together.
pub struct Bundle {
    pub certificate: Vec<u8>,
    pub key: Vec<u8>,
    pub names: BTreeSet<String>,
    pub not_after: Timestamp,
    pub lifetime: Duration,
}

/// The order and the case of DNS names mean nothing.
pub fn names(given: &[String]) -> Result<BTreeSet<String>> {
    let is_label = |label: &str| {
        (1..=63).contains(&label.len()) && label.bytes().all(|b| b.is_ascii_alphanumeric() || b"-_".contains(&b))
    };
    let check =
        |name: &String| match name.len() <= 253 && name.strip_prefix("*.").unwrap_or(name).split('.').all(is_label) {
            true => Ok(name.to_ascii_lowercase()),
            false => Err(Error::msg(format!("{name:?} is not a DNS name"))),
        };
    given.iter().map(check).collect()
}

impl Bundle {
    pub fn issue(names: &BTreeSet<String>, now: Timestamp, lifetime: Duration) -> Result<Self> {
        let key = SigningKey::try_generate()?;
        let start = SystemTime::from(Timestamp::from_second(now.as_second())?);
        let validity = Validity::new(start.try_into()?, (start + Duration::from_secs(lifetime.as_secs())).try_into()?);
        // A common name holds at most 64 characters. Clients read only the alternative names.
        let common = names.iter().find(|name| name.len() <= 64).map_or("self-signed", String::as_str);
        let serial = SerialNumber::new(&<[u8; 16]>::try_generate()?)?;
        let public = SubjectPublicKeyInfo::from_key(key.verifying_key())?;
        let mut builder =
            CertificateBuilder::new(SelfSigned(format!("CN={common}").parse()?), serial, validity, public)?;
        let alternatives = names.iter().map(|name| Ia5String::new(name).map(GeneralName::DnsName));
        builder.add_extension(&SubjectAltName(alternatives.collect::<Result<_, _>>()?))?;
        builder.add_extension(&BasicConstraints { ca: false, path_len_constraint: None })?;
        builder.add_extension(&KeyUsage(KeyUsages::DigitalSignature.into()))?;
        builder.add_extension(&ExtendedKeyUsage(vec![ID_KP_SERVER_AUTH]))?;
        let certificate = builder.build::<_, DerSignature>(&key)?.to_pem(LineEnding::LF)?;
        Self::read(certificate.into(), key.to_pkcs8_pem(LineEnding::LF)?.as_bytes().into())
    }

    /// Fails unless the key is the certificate's, and has signed it.
    pub fn read(certificate: Vec<u8>, key: Vec<u8>) -> Result<Self> {
        let parsed = Certificate::from_pem(&certificate)?;
        let (signed, signer) = (parsed.tbs_certificate(), SigningKey::from_pkcs8_pem(str::from_utf8(&key)?)?);
        let signature = DerSignature::from_bytes(parsed.signature().raw_bytes())?;
        signer.verifying_key().verify(&signed.to_der()?, &signature)?;
        if *signed.subject_public_key_info() != SubjectPublicKeyInfo::from_key(signer.verifying_key())? {
            return Err(Error::msg("the key is another certificate's"));
        }
        let (_, SubjectAltName(alternatives)) = signed.get_extension()?.context("it has no names")?;
        let names = alternatives.iter().map(|name| match name {
            GeneralName::DnsName(name) => name.to_string(),
            other => format!("{other:?}"),
        });
        let [start, end] =
            [signed.validity().not_before, signed.validity().not_after].map(|time| time.to_system_time());
        Ok(Self {
            names: names.collect(),
            not_after: end.try_into()?,
            lifetime: end.duration_since(start)?,
            certificate,
            key,
        })
    }
}

struct SelfSigned(Name);

impl BuilderProfile for SelfSigned {
    fn get_issuer(&self, subject: &Name) -> Name {
        subject.clone()
    }

    fn get_subject(&self) -> Name {
        self.0.clone()
    }

    fn build_extensions(
        &self,
        _: SubjectPublicKeyInfoRef<'_>,
        _: SubjectPublicKeyInfoRef<'_>,
        _: &TbsCertificate,
    ) -> builder::Result<Vec<Extension>> {
        Ok(Vec::new())
    }
}
