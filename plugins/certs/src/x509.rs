//! Making and checking a self-signed certificate with a P-256 key.

use std::{collections::BTreeSet, net::IpAddr, time::SystemTime};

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

/// DNS names and IP addresses, each in one spelling. Their order and case mean nothing.
pub fn names(given: &[String]) -> Result<BTreeSet<String>> {
    given.iter().map(|name| normalised(name)).collect()
}

fn normalised(name: &str) -> Result<String> {
    if let Ok(address) = name.parse::<IpAddr>() {
        return Ok(address.to_canonical().to_string());
    }
    let is_label = |label: &str| {
        (1..=63).contains(&label.len())
            && label.bytes().all(|b| b.is_ascii_alphanumeric() || b"-_".contains(&b))
            && label.trim_matches('-') == label
    };
    // Clients take a name that ends in a number for an address, and would match it with no DNS name.
    let ends_in_number = name.rsplit('.').next().is_some_and(|last| last.bytes().all(|b| b.is_ascii_digit()));
    if name.len() > 253 || ends_in_number || !name.strip_prefix("*.").unwrap_or(name).split('.').all(is_label) {
        return Err(Error::msg(format!("{name:?} is not a DNS name or an IP address")));
    }
    Ok(name.to_ascii_lowercase())
}

/// Clients look for an address among the IP addresses only.
fn alternative_name(name: &str) -> Result<GeneralName> {
    Ok(match name.parse::<IpAddr>() {
        Ok(address) => address.into(),
        Err(_) => GeneralName::DnsName(Ia5String::new(name)?),
    })
}

/// The reverse. An address that stands as a DNS name reads as no name of a spec does, so it is issued anew.
fn spelled(name: &GeneralName) -> String {
    let plain = match name {
        GeneralName::DnsName(name) => Some(name.to_string()).filter(|name| name.parse::<IpAddr>().is_err()),
        GeneralName::IpAddress(octets) => (<[u8; 4]>::try_from(octets.as_bytes()).map(IpAddr::from))
            .or(<[u8; 16]>::try_from(octets.as_bytes()).map(IpAddr::from))
            .ok()
            .map(|address| address.to_string()),
        _ => None,
    };
    plain.unwrap_or_else(|| format!("{name:?}"))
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
        let alternatives = names.iter().map(|name| alternative_name(name));
        builder.add_extension(&SubjectAltName(alternatives.collect::<Result<_>>()?))?;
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
        let [start, end] =
            [signed.validity().not_before, signed.validity().not_after].map(|time| time.to_system_time());
        Ok(Self {
            names: alternatives.iter().map(spelled).collect(),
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
