//! plugins/certs.

use std::sync::Arc;

use base64::prelude::*;
use jiff::Timestamp;
use rustls::{
    client::{WebPkiServerVerifier, danger::ServerCertVerifier},
    pki_types::{CertificateDer, PrivateKeyDer, UnixTime, pem::PemObject},
};

use crate::*;

pub fn certificate(more: Value) -> Value {
    json!({"spec": merged([json!({"secretName": "tls", "dnsNames": ["a.example.com", "*.b.example.com"]}), more])})
}

fn start() -> (Scene, Launch, Host) {
    let scene = Scene::for_plugin("certs");
    let launch = scene.wopf().plugin("certs");
    let host = launch.start();
    (scene, launch, host)
}

/// Whether rustls takes the Secret as a server's key and certificate for this name.
fn serves(secret: &Value, name: &str) -> bool {
    let pem = |key: &str| BASE64_STANDARD.decode(text(&secret["data"][key])).unwrap();
    let certificate = CertificateDer::from_pem_slice(&pem("tls.crt")).unwrap();
    let provider = rustls::crypto::CryptoProvider::get_default().unwrap();
    let key = PrivateKeyDer::from_pem_slice(&pem("tls.key")).unwrap();
    rustls::sign::CertifiedKey::from_der(vec![certificate.clone()], key, provider).unwrap();
    let mut roots = rustls::RootCertStore::empty();
    roots.add(certificate.clone()).unwrap();
    let verifier = WebPkiServerVerifier::builder_with_provider(Arc::new(roots), provider.clone()).build().unwrap();
    verifier.verify_server_cert(&certificate, &[], &name.try_into().unwrap(), &[], UnixTime::now()).is_ok()
}

fn seconds(time: &Value) -> i64 {
    text(time).parse::<Timestamp>().unwrap().as_second()
}

#[test]
fn it_issues_a_certificate_that_tls_accepts_and_nothing_short_of_new_names_reissues_it() {
    let (scene, launch, host) = start();
    scene.create(CERTIFICATE, "c", certificate(json!({})));
    let status = scene.await_field(CERTIFICATE, "c", "/status/conditions/0/status", "True")["status"].clone();
    assert_eq!(seconds(&status["notAfter"]) - seconds(&status["renewalTime"]), 2920 * 3600);
    assert_eq!((seconds(&status["notAfter"]) - now_millis() / 1000 + 1800) / 3600, 8760);
    let secret = scene.get(SECRET, "tls");
    assert!(secret["type"] == "kubernetes.io/tls" && secret["metadata"]["ownerReferences"][0]["name"] == "c");
    assert_eq!(
        ["a.example.com", "x.b.example.com", "c.example.com"].map(|name| serves(&secret, name)),
        [true, true, false]
    );

    scene.patch(
        CERTIFICATE,
        "c",
        json!({"spec": {"dnsNames": ["*.b.example.com", "A.example.com"], "duration": "90000h"}}),
    );
    scene.patch(CERTIFICATE, "c/status", json!({"status": null}));
    host.settle();
    drop(host);
    let host = launch.start();
    host.settle();
    assert_eq!((scene.get(SECRET, "tls"), host.metric("wopf_timers")), (secret, 1));

    scene.patch(CERTIFICATE, "c", json!({"spec": {"dnsNames": ["c.example.com"]}}));
    host.settle();
    assert!(serves(&scene.get(SECRET, "tls"), "c.example.com"));
    scene.patch(CERTIFICATE, "c", json!({"spec": {"secretName": "other"}}));
    host.settle();
    assert_eq!(scene.names(SECRET), ["other"]);
}

#[test]
fn a_secret_that_is_deleted_or_damaged_is_reissued() {
    let (scene, _, host) = start();
    scene.create(CERTIFICATE, "c", certificate(json!({})));
    let first = scene.await_present(SECRET, "tls")["data"].clone();
    host.settle();
    scene.delete(SECRET, "tls");
    assert_ne!(scene.await_present(SECRET, "tls")["data"], first);
    for damage in [json!({"tls.crt": "eA=="}), json!({"tls.key": ""}), json!({"tls.key": first["tls.key"]})] {
        host.settle();
        scene.patch(SECRET, "tls", json!({"data": damage}));
        host.settle();
        assert!(serves(&scene.get(SECRET, "tls"), "a.example.com"));
    }
}

#[test]
fn it_renews_at_the_renewal_time_and_not_before() {
    let (scene, _, _host) = start();
    scene.create(CERTIFICATE, "c", certificate(json!({"duration": "1h", "renewBefore": "59m57s"})));
    let first = scene.await_field(CERTIFICATE, "c", "/status/conditions/0/status", "True")["status"].clone();
    let renewed =
        || Some(scene.get(CERTIFICATE, "c")["status"]["notAfter"].clone()).filter(|end| *end != first["notAfter"]);
    assert!(seconds(&eventually("the renewal", renewed)) - 3600 >= seconds(&first["renewalTime"]));
}

#[test]
fn a_secret_that_is_not_its_own_is_left_alone_until_it_goes() {
    let (scene, _, host) = start();
    let theirs = scene.create(SECRET, "tls", json!({"stringData": {"key": "theirs"}}));
    scene.create(CERTIFICATE, "c", certificate(json!({})));
    scene.await_field(CERTIFICATE, "c", "/status/conditions/0/reason", "SecretNotOwned");
    host.settle();
    assert_eq!(scene.get(SECRET, "tls"), theirs);
    scene.delete(SECRET, "tls");
    scene.await_field(CERTIFICATE, "c", "/status/conditions/0/status", "True");
}

#[test]
fn an_invalid_spec_shows_in_the_condition() {
    let (scene, _, _host) = start();
    for (name, spec, why) in [
        ("a", json!({"duration": "a year"}), "spec.duration"),
        ("b", json!({"duration": "1h", "renewBefore": "1h"}), "longer than"),
        ("c", json!({"dnsNames": ["a,O=evil"]}), "not a DNS name"),
    ] {
        scene.create(CERTIFICATE, name, certificate(spec));
        let object = scene.await_field(CERTIFICATE, name, "/status/conditions/0/reason", "InvalidSpec");
        assert_contains(&object["status"]["conditions"][0]["message"], why);
    }
    assert!(scene.names(SECRET).is_empty());
}

#[test]
fn an_address_among_the_names_is_one_that_tls_accepts() {
    let (scene, _, host) = start();
    scene.create(CERTIFICATE, "c", certificate(json!({"dnsNames": ["192.0.2.10", "2001:DB8::0:1", "a.example.com"]})));
    scene.await_field(CERTIFICATE, "c", "/status/conditions/0/status", "True");
    let secret = scene.get(SECRET, "tls");
    let names = ["192.0.2.10", "2001:db8::1", "a.example.com", "192.0.2.11"];
    assert_eq!(names.map(|name| serves(&secret, name)), [true, true, true, false]);
    scene.patch(CERTIFICATE, "c", labelled(json!({"touched": ""})));
    host.settle();
    assert_eq!(scene.get(SECRET, "tls"), secret);

    for (number, name) in ["192.0.2.010", "*.0.2.10", "192.0.2.10:443", "-a.example.com"].into_iter().enumerate() {
        scene.create(CERTIFICATE, &format!("c{number}"), certificate(json!({"dnsNames": [name]})));
        scene.await_field(CERTIFICATE, &format!("c{number}"), "/status/conditions/0/reason", "InvalidSpec");
    }
}

#[test]
fn a_restored_certificate_takes_its_restored_secret_back_and_keeps_the_key() {
    let (scene, launch, host) = start();
    scene.create(CERTIFICATE, "c", certificate(json!({})));
    let backup = backed_up(scene.await_present(SECRET, "tls"));
    drop(host);
    scene.delete(CERTIFICATE, "c");
    scene.delete_all(SECRET);
    scene.create(SECRET, "tls", backup.clone());
    scene.create(CERTIFICATE, "c", certificate(json!({})));
    let _host = launch.start();
    scene.await_field(CERTIFICATE, "c", "/status/conditions/0/status", "True");
    assert_eq!(scene.get(SECRET, "tls")["data"], backup["data"]);
}
