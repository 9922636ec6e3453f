//! Credentials that end: those of an exec plugin, and OIDC tokens.

use std::{
    fs,
    io::{BufRead, BufReader, Read, Write},
    net::{TcpListener, TcpStream},
    sync::Arc,
};

use base64::prelude::*;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject};

use crate::{kubeconfigs::Setup, *};

/// Starts the probe with an exec plugin whose tokens last this long. The file that is returned has a line for each run.
fn host_with_exec(scene: &Scene, proxy: &Server, seconds: u32) -> (Host, std::path::PathBuf, Setup) {
    let setup = Setup::new();
    let status = format!(
        r#"{{"token": "{}", "expirationTimestamp": "$(date -u -d '+{seconds} seconds' +%FT%TZ)"}}"#,
        plane().client.token
    );
    let runs = setup.file("runs", "");
    let script = format!("echo >> {}\ncat <<END\n{{\"status\": {status}}}\nEND\n", runs.display());
    let exec = json!({"apiVersion": "client.authentication.k8s.io/v1beta1", "command": "sh", "args": ["-c", script]});
    let setup = setup.user(json!({"exec": exec})).cluster(json!({"server": proxy.url("")}));
    let (mut command, directory) = scene.wopf().probe(&["create"]).command();
    setup.apply_to(&mut command);
    let host = Host::spawn(command, directory);
    host.await_ready();
    (host, runs, setup)
}

#[test]
fn an_exec_plugin_runs_once_for_a_token_even_in_its_last_minute_and_after_failed_connections() {
    let (scene, proxy) = (Scene::default(), Server::proxy());
    let (host, runs, _setup) = host_with_exec(&scene, &proxy, 59);
    let refusal = proxy.next(3, "/things", Fault::Refuse);
    proxy.cut_watches();
    refusal.await_hits(3);
    (0..3).for_each(|_| assert_handles(&scene, &host));
    assert_eq!(fs::read_to_string(runs).unwrap(), "\n");
}

#[test]
fn an_exec_plugin_runs_again_when_its_token_has_expired() {
    let (scene, proxy) = (Scene::default(), Server::proxy());
    let (host, runs, _setup) = host_with_exec(&scene, &proxy, 2);
    eventually("a third token", || {
        assert_handles(&scene, &host);
        (fs::read_to_string(&runs).unwrap().len() >= 3).then_some(())
    });
}

/// An OIDC issuer that answers every refresh with this token. Returns its URL and its CA.
fn start_issuer(token: &str) -> (String, String) {
    let [authority, certificate, key] = private_certificate_for("127.0.0.1");
    let chain = vec![CertificateDer::from_pem_slice(certificate.as_bytes()).unwrap()];
    #[allow(deprecated)]
    let tls = rustls::ServerConfig::builder().with_no_client_auth();
    let tls = Arc::new(tls.with_single_cert(chain, PrivateKeyDer::from_pem_slice(key.as_bytes()).unwrap()).unwrap());
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("https://{}", listener.local_addr().unwrap());
    // One document serves as the discovery and as the token's reply.
    let body =
        json!({"token_endpoint": format!("{url}/token"), "access_token": "unused", "id_token": token}).to_string();
    let answer = move |socket: TcpStream| {
        let connection = rustls::ServerConnection::new(tls.clone()).unwrap();
        let mut stream = BufReader::new(rustls::StreamOwned::new(connection, socket));
        let head = stream.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty());
        let length = head.filter_map(|line| line.to_lowercase().strip_prefix("content-length: ")?.parse().ok()).max();
        stream.read_exact(&mut vec![0; length.unwrap_or(0)])?;
        let head = format!("content-type: application/json\r\ncontent-length: {}\r\nconnection: close", body.len());
        write!(stream.get_mut(), "HTTP/1.1 200 OK\r\n{head}\r\n\r\n{body}")
    };
    std::thread::spawn(move || listener.incoming().flatten().for_each(|socket| drop(answer(socket))));
    (url, authority)
}

#[test]
fn an_expired_oidc_token_is_refreshed() {
    // A ServiceAccount's token is a JWT that the server accepts, as an issuer's would be.
    let scene = Scene::default();
    scene.create("v1/ServiceAccount", "person", json!({}));
    let account = format!("--serviceaccount={}:person", scene.namespace);
    scene.kubectl(&["create", "clusterrolebinding", &scene.namespace, "--clusterrole=cluster-admin", &account]);
    let (issuer, authority) = start_issuer(scene.kubectl(&["create", "token", "person"]).trim());
    let expired = format!("e30.{}.e30", BASE64_URL_SAFE_NO_PAD.encode(r#"{"exp": 1000}"#));
    let config = json!({"client-id": "cli", "idp-issuer-url": issuer, "id-token": expired, "refresh-token": "refresh"});
    let setup = Setup::new().user(json!({"auth-provider": {"name": "oidc", "config": config}}));
    let roots = setup.file("roots.pem", &authority);
    setup.variable("SSL_CERT_FILE", roots.display()).works();
}
