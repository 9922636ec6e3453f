//! Fresh keys and a token for one control plane.

use std::{fs, path::Path};

use anyhow::Result;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use serde_json::json;

use crate::Client;

pub(crate) struct Credentials {
    server: String,
    ca: String,
    token: String,
}

impl Credentials {
    pub fn write(directory: &Path, server: &str) -> Result<Self> {
        let mut authority = CertificateParams::default();
        authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        authority.distinguished_name.push(DnType::CommonName, "wopf local CA");
        authority.key_usages = vec![rcgen::KeyUsagePurpose::KeyCertSign];
        let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate()?)?;
        let (server_key, accounts_key) = (KeyPair::generate()?, KeyPair::generate()?);
        let mut certificate = CertificateParams::new(["127.0.0.1".to_owned(), "localhost".to_owned()])?;
        certificate.use_authority_key_identifier_extension = true;
        let certificate = certificate.signed_by(&server_key, &authority)?;
        let mut token = [0; 24];
        getrandom::fill(&mut token).map_err(anyhow::Error::msg)?;
        let token = hex::encode(token);
        let kubeconfig = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "wopf-local",
            "contexts": [{"name": "wopf-local", "context": {"cluster": "wopf-local", "user": "admin"}}],
            "clusters": [{"name": "wopf-local", "cluster": {"server": server, "certificate-authority": directory.join("ca.crt")}}],
            "users": [{"name": "admin", "user": {"token": token}}],
        });
        for (name, content) in [
            ("ca.crt", authority.pem()),
            ("server.crt", certificate.pem()),
            ("server.key", server_key.serialize_pem()),
            ("accounts.key", accounts_key.serialize_pem()),
            ("accounts.pub", accounts_key.public_key_pem()),
            ("tokens.csv", format!("{token},admin,admin,system:masters\n")),
            ("kubeconfig", format!("{kubeconfig:#}\n")),
        ] {
            fs::write(directory.join(name), content)?;
        }
        Ok(Self { server: server.to_owned(), ca: authority.pem(), token })
    }

    pub fn client(self) -> Result<Client> {
        Client::new(self.server, self.ca, self.token)
    }
}
