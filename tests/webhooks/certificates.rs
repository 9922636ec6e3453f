//! The CA's Secret, and a certificate that someone else keeps.

use base64::prelude::*;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};

use crate::{availability::without_a_failed_request, *};

const FAST: &str = "--webhook-rotation-pause=4s";

/// The data of a Secret as cert-manager makes it, from a new CA, and that CA.
fn issued_for(host: &str) -> (Value, String) {
    let mut authority = CertificateParams::default();
    authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    authority.distinguished_name.push(DnType::CommonName, random_text(8));
    let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate().unwrap()).unwrap();
    let key = KeyPair::generate().unwrap();
    let leaf = CertificateParams::new([host.to_owned()]).unwrap().signed_by(&key, &authority).unwrap();
    let [crt, key, ca] = [leaf.pem(), key.serialize_pem(), authority.pem()].map(|pem| BASE64_STANDARD.encode(pem));
    (json!({"data": {"tls.crt": crt, "tls.key": key, "ca.crt": ca}}), authority.pem())
}

#[test]
fn a_brought_certificate_is_followed_to_another_ca_and_never_written() {
    let mut site = Site::with_cron_jobs();
    let system = site.installation.system.clone();
    let host = format!("wopf-webhooks.{}.svc", system.namespace);
    system.create(SECRET, "brought", issued_for(&host).0);
    let replica = site.start_alone(&[FAST, "--webhook-secret=brought"]);

    let (data, authority) = issued_for(&host);
    without_a_failed_request(&site.scene, |_| {
        let version = system.patch(SECRET, "brought", data)["metadata"]["resourceVersion"].take();
        eventually("only the new CA to be trusted", || (site.bundles() == [authority.as_str(); 2]).then_some(()));
        assert_eq!(system.version(SECRET, "brought"), version);

        system.patch(SECRET, "brought", issued_for("another.example.com").0);
        assert_contains(&site.installation.await_reason("cronjob", "WebhooksFailing"), "not valid for name");
    });
    assert!(system.get(SECRET, "wopf-webhook-ca").is_null() && replica.get("/readyz").0 == 200);
}

#[test]
fn a_lost_secret_or_bundle_is_put_back_and_no_plugin_gets_the_key() {
    let mut site = Site::with_cron_jobs();
    let _replica = site.start_alone(&[FAST]);
    let (system, bundles) = (&site.installation.system, site.bundles());
    let data = system.get(SECRET, "wopf-webhook-ca")["data"].take();
    system.delete(SECRET, "wopf-webhook-ca");
    assert_eq!(system.await_present(SECRET, "wopf-webhook-ca")["data"], data);

    let mut configuration = site.scene.get(VALIDATING, &site.configuration());
    configuration["webhooks"][0]["clientConfig"]["caBundle"].take();
    site.scene.replace(VALIDATING, &site.configuration(), configuration);
    eventually("the bundle to be back", || (site.bundles() == bundles).then_some(()));

    let from = json!([{"path": "key", "secretKeyRef": {"name": "wopf-webhook-ca", "key": "ca.key"}}]);
    site.installation.change("cronjob", json!({"configFrom": from}));
    assert_contains(&site.installation.await_reason("cronjob", "InvalidConfig"), "which no plugin is given");
}
