//! Modules that the real cosign has signed, offline, in each of its formats.

use std::{fs, path::PathBuf, process::Command};

use crate::*;

#[derive(Clone, Copy)]
enum Format {
    SimpleSigning,
    Bundle,
}

struct Signer {
    format: Format,
    directory: tempfile::TempDir,
}

impl Signer {
    fn with_new_key(format: Format) -> Self {
        let signer = Self { format, directory: scratch() };
        printed(signer.cosign().arg("generate-key-pair"));
        // These name no service, so that cosign asks none.
        let sigstore = "application/vnd.dev.sigstore";
        let services =
            json!({"mediaType": format!("{sigstore}.signingconfig.v0.2+json"), "rekorTlogConfig": {}, "tsaConfig": {}});
        let root = json!({"mediaType": format!("{sigstore}.trustedroot+json;version=0.1")});
        fs::write(signer.directory.path().join("services.json"), services.to_string()).unwrap();
        fs::write(signer.directory.path().join("root.json"), root.to_string()).unwrap();
        signer
    }

    fn cosign(&self) -> Command {
        let mut command = conda_tool("cosign=3.0", "cosign");
        let folder = self.directory.path();
        command.current_dir(folder).env("HOME", folder).env("DOCKER_CONFIG", folder).env("COSIGN_PASSWORD", "");
        command
    }

    fn public_key(&self) -> PathBuf {
        self.directory.path().join("cosign.pub")
    }

    fn run(&self, action: &[&str], registry: &Registry, repository: &str, digest: &str) {
        let offline: &[&str] = match self.format {
            Format::Bundle => &["--signing-config=services.json", "--trusted-root=root.json"],
            Format::SimpleSigning => {
                &["--new-bundle-format=false", "--use-signing-config=false", "--tlog-upload=false"]
            }
        };
        let reference = format!("{}/{repository}@{digest}", registry.address);
        printed(self.cosign().args(action).args(["--yes", "--key=cosign.key"]).args(offline).arg(reference));
    }

    fn sign(&self, registry: &Registry, repository: &str, digest: &str) {
        self.run(&["sign"], registry, repository, digest);
    }

    /// The tag under which the signatures of a digest are found.
    fn tag_for(&self, digest: &str) -> String {
        digest.replace(':', "-") + if matches!(self.format, Format::SimpleSigning) { ".sig" } else { "" }
    }
}

fn trusting(scene: &Scene, registry: &Registry, signer: &Signer) -> Installation {
    let mut installation = install_probe(scene);
    installation.arguments = vec![format!("--trust-key={}/team={}", registry.address, signer.public_key().display())];
    installation
}

fn only_what_the_trusted_key_has_signed_runs(format: Format) {
    let (scene, registry) = (Scene::default(), Registry::open());
    let (ours, theirs) = (Signer::with_new_key(format), Signer::with_new_key(format));
    let installation = trusting(&scene, &registry, &ours);
    let ask_for = |name: &str| installation.change("probe", json!({"module": registry.module(name)}));
    let good = registry.push("probe", "team/probe:v1");
    theirs.sign(&registry, "team/probe", &good);
    ours.sign(&registry, "team/probe", &good);
    ask_for("team/probe:v1");
    let host = installation.serve();
    await_running(&installation, &good);
    let is_refused = |why: &str| {
        await_refusal(&installation, "SignatureRefused", why);
        assert_contains(&installation.await_reason("probe", "SignatureRefused"), "the last good version keeps running");
        assert_eq!(installation.system.get(OPERATOR, "probe")["status"]["digest"], good);
        assert_handles(&scene, &host);
    };

    // The tag moves to a module without a signature. An attestation by the trusted key is none.
    let bad = registry.push("ttl", "team/probe:v1");
    fs::write(ours.directory.path().join("report.json"), "{}").unwrap();
    ours.run(&["attest", "--predicate=report.json"], &registry, "team/probe", &bad);
    installation.change("probe", json!({"limits": {"daemons": 5}}));
    is_refused(&format!("{bad} has no signature"));

    theirs.sign(&registry, "team/probe", &bad);
    ask_for(&format!("team/probe@{bad}"));
    is_refused("by no key that --trust-key names");

    let copied = registry.get(&format!("team/probe/manifests/{}", ours.tag_for(&good)));
    let other = registry.push("mirror", "team/probe:v2");
    registry.put(&format!("team/probe/manifests/{}", ours.tag_for(&other)), &copied);
    ask_for("team/probe:v2");
    is_refused(&format!("made for another digest, {good}"));

    // The cache has this digest, and a good signature for it.
    ask_for(&format!("team-b/probe@{good}"));
    is_refused("has no --trust-key for");
    let compiled = fs::read_dir(installation.file("cache/modules")).unwrap().count();
    assert_eq!(compiled, 1, "a refused module was compiled");

    host.terminate();
    drop(registry);
    assert_handles(&scene, &installation.serve());
}

#[test]
fn only_what_the_trusted_key_has_signed_runs_with_bundles() {
    only_what_the_trusted_key_has_signed_runs(Format::Bundle);
}

#[test]
fn only_what_the_trusted_key_has_signed_runs_with_simple_signing() {
    only_what_the_trusted_key_has_signed_runs(Format::SimpleSigning);
}

#[test]
fn neither_the_cache_nor_the_status_gets_a_module_past_a_new_key() {
    let (scene, registry, signer) = (Scene::default(), Registry::open(), Signer::with_new_key(Format::Bundle));
    let mut installation = trusting(&scene, &registry, &signer);
    let trust = std::mem::take(&mut installation.arguments);
    let digest = registry.push("probe", "team/probe:v1");
    installation.change("probe", json!({"module": registry.module("team/probe:v1")}));
    let host = installation.serve();
    await_running(&installation, &digest);
    host.terminate();

    installation.arguments = trust;
    let host = installation.serve();
    assert!(!installation.await_reason("probe", "SignatureRefused").contains("keeps running"));
    // The spec stays with the digest that it first ran, and is retried until that is signed.
    registry.push("ttl", "team/probe:v1");
    signer.sign(&registry, "team/probe", &digest);
    await_running(&installation, &digest);
    host.terminate();

    fs::copy(Signer::with_new_key(Format::Bundle).public_key(), signer.public_key()).unwrap();
    let _host = installation.serve();
    assert!(!installation.await_reason("probe", "SignatureRefused").contains("keeps running"));
}

#[test]
fn a_key_that_cannot_be_used_stops_the_host_from_starting() {
    let signer = Signer::with_new_key(Format::Bundle);
    let edwards = rcgen::KeyPair::generate_for(&rcgen::PKCS_ED25519).unwrap();
    fs::write(signer.directory.path().join("ed25519.pub"), edwards.public_key_pem()).unwrap();
    for (flag, why) in [
        ("example.com=cosign.key", "BEGIN PUBLIC KEY"),
        ("example.com=missing.pub", "cannot read missing.pub"),
        ("example.com=ed25519.pub", "ECDSA P-256"),
        ("team=cosign.pub", "starts with a registry"),
        ("example.com/team/probe:v1=cosign.pub", "no tag"),
    ] {
        refused(
            wopf().args(["serve", "--listen=127.0.0.1:0", "--trust-key", flag]).current_dir(&signer.directory),
            &[why],
        );
    }
}
