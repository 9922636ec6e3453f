//! Clients other than the API server, and the bounds on them.

use std::{
    io::{BufRead, BufReader, Read, Write},
    net::TcpStream,
    sync::Arc,
};

use rustls::{
    ClientConfig, ClientConnection, RootCertStore, StreamOwned,
    crypto::CryptoProvider,
    pki_types::{CertificateDer, pem::PemObject},
};

use crate::*;

type Connection = StreamOwned<ClientConnection, TcpStream>;

fn connect(scene: &Scene, hooks: &Hooks) -> Connection {
    let configuration = scene.get(VALIDATING, &format!("{}.wopf.dev", scene.namespace));
    connect_to(hooks.address, hooks.address.ip().to_string(), &bundle_in(&configuration["webhooks"][0]["clientConfig"]))
}

pub fn connect_to(address: SocketAddr, name: String, ca: &str) -> Connection {
    let mut roots = RootCertStore::empty();
    roots.add(CertificateDer::from_pem_slice(ca.as_bytes()).unwrap()).unwrap();
    // The control plane has installed it.
    let provider = CryptoProvider::get_default().unwrap().clone();
    let builder = ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions().unwrap();
    let config = builder.with_root_certificates(roots).with_no_client_auth();
    let tls = ClientConnection::new(Arc::new(config), name.try_into().unwrap()).unwrap();
    StreamOwned::new(tls, TcpStream::connect(address).unwrap())
}

pub fn head(path: &str, length: usize) -> String {
    format!("POST {path} HTTP/1.1\r\nhost: wopf\r\nconnection: close\r\ncontent-length: {length}\r\n\r\n")
}

/// All that comes until the host closes the connection.
pub fn reply(mut connection: impl Read) -> String {
    let mut reply = Vec::new();
    _ = connection.read_to_end(&mut reply);
    String::from_utf8(reply).unwrap()
}

#[test]
fn a_malformed_large_or_slow_request_gets_a_refusal_that_names_the_cause() {
    let scene = Scene::default();
    let hooks = Hooks::new(&scene, json!({"check": {}}));
    let host = hooks.start(&scene);
    let path = format!("/admit/{}/check", scene.namespace);
    let whole = |path: &str, body: &str| head(path, body.len()) + body;
    let review = |kind: &str, object: &str| {
        let request = json!({
            "uid": "u", "operation": "CREATE", "userInfo": {}, "object": "OBJECT",
            "kind": {"group": "", "version": "v1", "kind": kind},
            "resource": {"group": "", "version": "v1", "resource": "configmaps"},
        });
        let review = json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": request});
        review.to_string().replace("\"OBJECT\"", object)
    };
    let deep = format!(r#"{{"data":{}{}}}"#, "[".repeat(100_000), "]".repeat(100_000));
    let cases = [
        (whole(&path, &review("ConfigMap", "{}")), "200", r#""allowed":true"#),
        (whole(&path, "{"), "400", "the review is malformed"),
        (whole(&path, r#"{"apiVersion": "v1", "kind": "Pod"}"#), "400", "not of the kind AdmissionReview"),
        (whole(&path, &review("ConfigMap", "null")), "400", "it has no object"),
        (whole(&path, &review("Secret", "{}")), "400", "does not take v1/Secret"),
        (whole(&path, &review("ConfigMap", &deep)), "500", "recursion limit"),
        (whole("/admit/other/check", ""), "404", "serves none of its webhooks"),
        (whole(&format!("{path}ed"), ""), "404", "has no webhook checked"),
        (whole(&format!("/convert/{}", scene.namespace), ""), "404", "converts nothing"),
        (head(&path, 0).replace("POST", "GET"), "405", "with POST"),
        (head(&path, 9 << 20), "413", "at most 8 MiB"),
        (head(&path, 100) + "{", "408", "must arrive within"),
    ];
    let sent = |request: &str| {
        let mut connection = connect(&scene, &hooks);
        connection.write_all(request.as_bytes()).unwrap();
        connection
    };
    let (half_a_head, no_handshake) = (sent("POST /"), TcpStream::connect(hooks.address).unwrap());
    for (request, code, why) in cases {
        let reply = reply(sent(&request));
        assert!(reply.starts_with(&format!("HTTP/1.1 {code}")) && reply.contains(why), "{reply}");
    }
    assert_eq!([reply(half_a_head), reply(no_handshake)], ["", ""]);
    host.await_metric("wopf_account_used resource=webhook_memory", 0);
}

#[test]
fn connections_that_do_nothing_cannot_crowd_out_the_api_server() {
    let scene = Scene::default();
    let hooks = Hooks::new(&scene, json!({"check": {"failurePolicy": "Fail"}}));
    let host = hooks.start(&scene);
    // Like the connection that the API server keeps, it has been used, and is older than the crowd.
    let mut kept = connect(&scene, &hooks);
    assert_is_answered(&mut kept);

    let _idle: Vec<_> = (0..600).map(|_| TcpStream::connect(hooks.address).unwrap()).collect();
    // Connections are taken in order, so this one is answered after the host has taken the crowd.
    assert_is_answered(&mut connect(&scene, &hooks));
    eventually("the oldest to be closed", || (host.resources().sockets < 550).then_some(()));

    assert_is_answered(&mut kept);
    scene.create(CONFIG_MAP, "a", json!({}));
}

/// Sends a request whose reply has no body, and leaves the connection open.
fn assert_is_answered(connection: &mut Connection) {
    connection.write_all(b"HEAD / HTTP/1.1\r\nhost: wopf\r\n\r\n").unwrap();
    let lines = BufReader::new(connection).lines().map(Result::unwrap);
    let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
    assert!(head.first().is_some_and(|status| status.starts_with("HTTP/1.1 40")), "{head:?}");
}
