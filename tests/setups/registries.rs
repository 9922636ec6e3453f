//! Pushes and pulls, as docker and the kubelet would make them.

use std::{fs, os::unix::fs::PermissionsExt};

use base64::prelude::*;

use crate::*;

fn login(user_and_password: &str) -> Value {
    json!({"auth": BASE64_STANDARD.encode(user_and_password)})
}

fn set_pull_secret(installation: &Installation, auths: Value) {
    let data = json!({".dockerconfigjson": BASE64_STANDARD.encode(json!({"auths": auths}).to_string())});
    let secret = json!({"type": "kubernetes.io/dockerconfigjson", "data": data});
    installation.system.apply_as("test", SECRET, "login", secret);
    installation.change("probe", json!({"pullSecret": "login"}));
}

#[test]
fn a_push_describes_the_component_and_an_index_leads_to_it() {
    let (registry, installation) = (Registry::open(), install_probe(&Scene::default()));
    let digest = registry.push("probe", "probe:v1");
    assert_eq!(registry.push("probe", "probe:again"), digest);
    let manifest = registry.get("probe/manifests/v1");
    let config = text(&manifest.parse::<Value>().unwrap()["config"]["digest"]);
    let config: Value = registry.get(&format!("probe/blobs/{config}")).parse().unwrap();
    assert!(config["created"].is_string());
    assert_contains(&config["component"]["exports"], "wopf:plugin/handlers@");
    assert_contains(&config["component"]["imports"], "wasi:");

    let other = registry.push("ttl", "probe:other");
    let entry = |digest: &str, os: &str, architecture: &str| {
        let size = registry.get(&format!("probe/manifests/{digest}")).len();
        let platform = json!({"os": os, "architecture": architecture});
        json!({"mediaType": "application/vnd.oci.image.manifest.v1+json", "digest": digest, "size": size, "platform": platform})
    };
    let index = |tag: &str, entries: &[Value]| {
        let index =
            json!({"schemaVersion": 2, "mediaType": "application/vnd.oci.image.index.v1+json", "manifests": entries});
        installation.change("probe", json!({"module": registry.module(&format!("probe:{tag}"))}));
        registry.put(&format!("probe/manifests/{tag}"), &index.to_string())
    };
    index("native", &[entry(&other, "linux", "amd64")]);
    let _host = installation.serve();
    await_refusal(&installation, "ModuleUnavailable", "only for [linux/amd64]");
    let both = index("both", &[entry(&other, "unknown", "unknown"), entry(&digest, "wasip2", "wasm")]);
    await_running(&installation, &both);
}

#[test]
fn each_matching_login_is_tried_and_the_cache_outlives_the_login_and_the_registry() {
    let (scene, registry) = (Scene::default(), Registry::private());
    let (installation, address) = (install_probe(&scene), &registry.address);
    registry.log_in(&json!({"auths": {address: login("user:secret")}}));
    let digest = registry.push("probe", "red/probe:v1");
    installation.change("probe", json!({"module": registry.module("red/probe:v1")}));
    set_pull_secret(&installation, json!({format!("{address}/blue"): login("user:secret")}));
    let host = installation.serve();
    await_refusal(&installation, "ModuleUnavailable", &format!("has no login for {address}/red/probe"));

    let glob = address.replace("127.0.0.1", "127.*.*.1");
    set_pull_secret(&installation, json!({format!("{address}/red"): login("user:stale"), glob: login("user:secret")}));
    await_running(&installation, &digest);
    host.terminate();

    installation.system.delete(SECRET, "login");
    drop(registry);
    let host = installation.serve();
    assert_handles(&scene, &host);
    await_running(&installation, &digest);
}

#[test]
fn a_credential_store_goes_before_a_stale_login_in_the_file() {
    let registry = Registry::private();
    let helper = registry.folder().join("docker-credential-ours");
    fs::write(&helper, "#!/bin/sh\ncat >/dev/null\necho '{\"Username\": \"user\", \"Secret\": \"secret\"}'\n").unwrap();
    fs::set_permissions(&helper, fs::Permissions::from_mode(0o755)).unwrap();
    registry.log_in(&json!({"credsStore": "ours", "auths": {&registry.address: login("user:stale")}}));
    let path = format!("{}:/usr/bin:/bin", registry.folder().display());
    printed(registry.pushing("ttl", &registry.module("ttl:v1")).env("PATH", path));
}

/// A registry that sends its clients to this token server.
fn registry_with_tokens_from(realm: &str) -> Registry {
    Registry::start(|config, folder| {
        let bundle = folder.join("issuer.pem");
        fs::write(&bundle, &private_certificate_for("127.0.0.1")[0]).unwrap();
        config["auth"] = json!({"token": {"realm": realm, "service": "s", "issuer": "i", "rootcertbundle": bundle}});
    })
}

#[test]
fn an_identity_token_is_sent_as_azure_takes_it_and_a_token_servers_failure_is_named() {
    let tokens = Server::web();
    let registry = registry_with_tokens_from(&tokens.url("/token"));
    let user = "00000000-0000-0000-0000-000000000000";
    let entry = json!({"auth": BASE64_STANDARD.encode(format!("{user}:")), "identitytoken": "refresh"});
    registry.log_in(&json!({"auths": {&registry.address: entry}}));
    let mut push = registry.pushing("ttl", &registry.module("ttl:v1"));

    let _expired = tokens.always("", Fault::Answer(401, "the login has expired".into()));
    refused(&mut push, &["token server", "the login has expired"]);
    let expected = format!("Basic {}", BASE64_STANDARD.encode(format!("{user}:refresh")));
    assert_eq!(tokens.requests("/token")[0].headers["authorization"], expected);
    let _down = tokens.always("", Fault::Refuse);
    refused(&mut push, &["cannot reach the registry's token server", &tokens.address]);
}

#[test]
fn a_location_that_starts_with_a_slash_is_followed() {
    let registry = Registry::start(|config, _| config["http"]["relativeurls"] = true.into());
    registry.push("ttl", "ttl:v1");
}

#[test]
fn a_private_ca_is_named_by_a_flag() {
    let [authority, certificate, key] = private_certificate_for("0.0.0.0");
    let registry = Registry::start(|config, folder| {
        fs::write(folder.join("tls.crt"), certificate).unwrap();
        fs::write(folder.join("tls.key"), key).unwrap();
        config["http"]["tls"] = json!({"certificate": folder.join("tls.crt"), "key": folder.join("tls.key")});
    });
    // As Notepad saves it.
    let file = registry.folder().join("ca.pem");
    fs::write(&file, format!("\u{feff}{}", authority.replace('\n', "\r\n"))).unwrap();
    // This also leads to the machine itself, and is not reached by plain HTTP as loopback is.
    let mut push = registry.pushing("ttl", &registry.module("ttl:v1").replace("127.0.0.1", "0.0.0.0"));
    push.env("NO_PROXY", "0.0.0.0");
    refused(&mut push, &["--registry-ca"]);
    printed(push.arg("--registry-ca").arg(file));
}
