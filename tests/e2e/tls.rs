//! TLS with a CA and a client certificate that the plugin supplies.

use std::{
    io::{self, BufRead, BufReader, Write},
    net::TcpListener,
    sync::Arc,
    thread,
};

use rustls::{
    RootCertStore, ServerConfig, ServerConnection, StreamOwned,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
    server::WebPkiClientVerifier,
};

use crate::{http::attempt, memory::play, tcp::allowing, *};

pub const REQUEST: &str = "GET / HTTP/1.1\r\n\r\n";
pub const REPLY: &str = "HTTP/1.1 204 No Content\r\n\r\n";

/// A server named `db.test` that insists on a client certificate. It sends `greeting` in plain text first.
#[allow(deprecated)]
pub fn serve(authority: &Authority, greeting: &'static str) -> String {
    let certificate = |pem: &str| CertificateDer::from_pem_slice(pem.as_bytes()).unwrap();
    let mut roots = RootCertStore::empty();
    roots.add(certificate(&authority.pem())).unwrap();
    let [own, key] = authority.issue("db.test");
    let config = ServerConfig::builder()
        .with_client_cert_verifier(WebPkiClientVerifier::builder(roots.into()).build().unwrap())
        .with_single_cert(vec![certificate(&own)], PrivateKeyDer::from_pem_slice(key.as_bytes()).unwrap());
    let (config, listener) = (Arc::new(config.unwrap()), TcpListener::bind("127.0.0.1:0").unwrap());
    let address = listener.local_addr().unwrap().to_string();
    thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let connection = ServerConnection::new(config.clone()).unwrap();
            thread::spawn(move || -> io::Result<()> {
                stream.write_all(greeting.as_bytes())?;
                let (mut stream, mut line) = (BufReader::new(StreamOwned::new(connection, stream)), String::new());
                while stream.read_line(&mut line)? > 0 {
                    if std::mem::take(&mut line) == "\r\n" {
                        stream.get_mut().write_all(REPLY.as_bytes())?;
                    }
                }
                Ok(())
            });
        }
    });
    address
}

pub fn good(authority: &Authority) -> Value {
    json!({"ca": authority.pem(), "identity": authority.issue("client"), "name": "db.test"})
}

#[test]
fn an_open_stream_is_upgraded_in_place() {
    let (scene, authority) = (Scene::default(), Authority::default());
    let server = serve(&authority, "go");
    let host = allowing(scene.wopf().probe(&["reconcile"]), std::slice::from_ref(&server)).start();
    let talk = |greeting: usize, change: Value| {
        let upgrade = json!({"startTls": merged([good(&authority), change])});
        let steps = json!([{"receive": greeting}, upgrade, {"send": REQUEST}, {"receive": REPLY.len()}]);
        attempt(&scene, &host, json!({"tcp": [server, steps]}))
    };
    assert_eq!(talk(2, json!({})), format!("go{REPLY}"));
    let as_saved_on_windows = format!("\u{feff}{}", authority.pem().replace("\r\n", "\n").replace('\n', "\r\n"));
    assert_eq!(talk(2, json!({"ca": as_saved_on_windows})), format!("go{REPLY}"));
    let ([certificate, _], [_, other_key]) = (authority.issue("one"), authority.issue("two"));
    for (change, why) in [
        (json!({"ca": Authority::default().pem()}), "not signed by a trusted CA"),
        (json!({"ca": null}), "not signed by a trusted CA"),
        (json!({"name": null}), "not valid for name"),
        (json!({"ca": "LS0tLS1CRUdJTg=="}), "holds no PEM certificate"),
        (json!({"identity": [certificate, other_key]}), "not that of its certificate"),
        (json!({"identity": [certificate, "none"]}), "not a PEM private key"),
    ] {
        assert_contains(&talk(2, change)["error"], why);
    }
    assert_contains(&talk(2, json!({"identity": null}))["error"], &format!("the connection to {server} failed: "));
    assert_contains(&talk(1, json!({}))["error"], "plain text that was not read");
}

#[test]
fn the_options_of_one_request_are_not_those_of_the_next() {
    let (scene, authority) = (Scene::default(), Authority::default());
    let server = serve(&authority, "");
    let host = scene.wopf().probe(&["reconcile"]).arguments(&[&format!("--allow-host=probe={server}")]).start();
    let url = format!("https://{server}/");
    let script = json!([
        {"getWithTls": [url, good(&authority)]},
        {"try": {"getWithTls": [url, merged([good(&authority), json!({"identity": null})])]}},
        {"getWithTls": [url, good(&authority)]},
        {"try": {"get": url}},
        {"try": {"getWithTls": [url.replace("https", "http"), good(&authority)]}},
    ]);
    let said = play(&scene, &host, "reconcile", "a", script);
    assert_eq!([&said[0], &said[2]], [204, 204]);
    assert!(said[1]["error"].is_string(), "{}", said[1]);
    assert_contains(&said[3]["error"], "not signed by a trusted CA");
    assert_contains(&said[4]["error"], "starts with https://");
}
