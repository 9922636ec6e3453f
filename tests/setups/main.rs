//! The kubeconfigs, clusters and registries that other people have. These tests break an aggregated API, which would slow
//! the others down, so they have a control plane of their own.
#![allow(clippy::unwrap_used)]

mod clusters;
mod kubeconfigs;
mod last_good;
mod logins;
mod registries;
mod signatures;

use wopf_test_kit::*;

/// The probe as the operator `probe`, with a create handler. It starts from a file, and from a cache with nothing pulled.
fn install_probe(scene: &Scene) -> Installation {
    let mut installation = Installation::beside(scene);
    let arguments = ["--no-crds", "--watch-namespace", &scene.namespace];
    installation.add("probe", "probe", json!({"enable": ["create"]}), &arguments);
    installation.start_with_new_cache(&["probe"]);
    installation
}

/// Waits for that reason with that part in its message.
#[track_caller]
fn await_refusal(installation: &Installation, reason: &str, part: &str) {
    eventually(part, || installation.await_reason("probe", reason).contains(part).then_some(()));
}

#[track_caller]
fn await_running(installation: &Installation, digest: &str) {
    installation.await_reason("probe", "Running");
    assert_eq!(installation.system.get(OPERATOR, "probe")["status"]["digest"], digest);
}

/// Waits until the probe's create handler has run for a new Thing.
#[track_caller]
fn assert_handles(scene: &Scene, host: &Host) {
    let name = random_text(8).to_lowercase();
    scene.create(THING, &name, json!({}));
    eventually("the create handler", || host.runs("create").into_iter().find(|run| run.name == name));
}

/// In PEM: a new CA's certificate, and the server's certificate and key.
fn private_certificate_for(address: &str) -> [String; 3] {
    let mut authority = rcgen::CertificateParams::default();
    authority.is_ca = rcgen::IsCa::Ca(rcgen::BasicConstraints::Unconstrained);
    authority.distinguished_name.push(rcgen::DnType::CommonName, "private CA");
    let authority = rcgen::CertifiedIssuer::self_signed(authority, rcgen::KeyPair::generate().unwrap()).unwrap();
    let key = rcgen::KeyPair::generate().unwrap();
    let certificate = rcgen::CertificateParams::new([address.to_owned()]).unwrap().signed_by(&key, &authority);
    [authority.pem(), certificate.unwrap().pem(), key.serialize_pem()]
}
