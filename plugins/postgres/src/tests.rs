use wopf::{k8s_openapi::ByteString, testing::TestHost};

use super::*;

fn host_with(url: &str, ca: &str) -> TestHost {
    let data = json!({"url": ByteString(url.into()), "ca.crt": ByteString(ca.into())});
    let spec = json!({"server": "main", "name": "shop", "secretName": "login"});
    let host = TestHost::new(WopfPlugin);
    host.given(json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "main"}, "data": data}));
    host.given(
        json!({"apiVersion": "examples.wopf.dev/v1", "kind": "Database", "metadata": {"name": "a"}, "spec": spec}),
    );
    host
}

fn error_of(host: &TestHost) -> String {
    host.run::<provide>("Database/a").result.unwrap_err().to_string()
}

#[test]
fn a_url_that_cannot_be_read_is_explained_without_its_password() {
    for (url, why) in [
        ("host=db user=admin password=hunter2", "must look like"),
        ("postgres://admin:hun@ter2@db/postgres", "%40"),
        ("postgres://admin:hunter2@one,two/postgres", "exactly one host"),
        ("postgres://admin:hunter2@db:port", "port"),
        ("postgres://admin:hunter2@db?sslmode=always", "sslmode"),
        ("postgres://admin:hunter2@db?sslMode=require", "unknown option `sslMode`"),
    ] {
        let error = error_of(&host_with(url, ""));
        assert!(error.contains(why) && !error.contains("ter2"), "{url}: {error}");
    }
}

#[test]
fn a_url_is_read_as_people_save_it() {
    for url in ["\u{feff}postgres://a:b?c@db:6432\r\n", "postgresql://a:b@db:6432/x?sslmode=disable&sslrootcert=/ca&"] {
        let host = host_with(url, "");
        assert!(error_of(host.tcp_replies([""])).contains("cannot log in"));
        assert_eq!((host.connections()[0].host.as_str(), host.connections()[0].port), ("db", 6432));
    }
}

#[test]
fn with_a_ca_nothing_is_sent_in_plain_text_but_the_request_for_tls() {
    let host = host_with("postgres://admin:hunter2@db", "PEM");
    assert!(error_of(host.tcp_replies(["N"])).contains("does not offer TLS"));
    assert!(error_of(host.tcp_replies(["S"]).fail_handshake()).contains(CallError::TLS_FAILED));
    let [refused, failed] = &host.connections()[..] else { panic!("there must be two connections") };
    assert_eq!((refused.sent.len(), failed.sent.len()), (8, 8));
    assert_eq!(failed.tls.as_ref().unwrap().ca.as_deref(), Some("PEM"));
}

#[test]
fn every_way_of_asking_for_tls_gets_it() {
    for query in ["sslmode=require", "sslmode=verify-full", "ssl=true", "sslrootcert=system", "channel_binding=require"]
    {
        let host = host_with(&format!("postgres://admin:hunter2@db?gssencmode=disable&{query}"), "");
        assert!(error_of(host.tcp_replies(["N"])).contains("does not offer TLS"), "{query}");
    }
}

#[test]
fn only_a_database_of_the_same_namespace_and_name_can_be_adopted() {
    let mark = Mark { object: "a/shop".into(), uid: "new".into(), adopts: Some("old".into()) };
    assert_eq!(mark.comment(), "wopf-postgres a/shop new");
    assert!(mark.claims("wopf-postgres a/shop old") && mark.claims(&mark.comment()));
    for comment in ["", "wopf-postgres b/shop old", "wopf-postgres a/shop2 old", "wopf-postgres a/shop other"] {
        assert!(!mark.claims(comment), "{comment}");
    }
}
