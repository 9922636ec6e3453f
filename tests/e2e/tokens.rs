//! Tokens for workload identity.

use std::{
    io::{BufRead, BufReader, Read, Write},
    net::TcpListener,
    thread,
};

use crate::{http::attempt, *};

const AUDIENCE: &str = "sts.example.com";

/// Whose token it is, if the API server finds it valid for these audiences. With none, that is the server's own.
fn owner(token: &str, audiences: &[&str]) -> Option<String> {
    let review = json!({"metadata": {"name": null}, "spec": {"token": token, "audiences": audiences}});
    let path = "/apis/authentication.k8s.io/v1/tokenreviews";
    let (_, reply) = plane().client.send("POST", path, Some(("application/json", review.to_string()))).unwrap();
    reply["status"]["user"]["username"].as_str().map(str::to_owned)
}

/// Exchanges the tokens of one ServiceAccount for the access token `granted`, and refuses all others.
fn token_service(trusted: String) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let (mut reader, mut form) = (BufReader::new(&stream), String::new());
            let headers: Vec<_> =
                reader.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
            let length = headers.iter().find_map(|header| header.strip_prefix("content-length: ")?.parse().ok());
            reader.take(length.unwrap()).read_to_string(&mut form).unwrap();
            let token = form.split('&').find_map(|field| field.strip_prefix("subject_token=")).unwrap();
            let (status, body) = match owner(token, &[AUDIENCE]) {
                Some(owner) if owner == trusted => ("200 OK", json!({"access_token": "granted", "expires_in": 3600})),
                _ => ("400 Bad Request", json!({"error": "invalid_grant"})),
            };
            write!(stream, "HTTP/1.1 {status}\r\nconnection: close\r\n\r\n{body}").unwrap();
        }
    });
    address
}

#[test]
fn the_example_trades_its_token_at_a_token_service() {
    const BUCKET: &str = "examples.wopf.dev/v1/Bucket";
    let (scene, storage) = (Scene::default(), Server::web());
    let installation = Installation::beside(&scene);
    let account = format!("system:serviceaccount:{}:wopf-buckets", installation.system.namespace);
    let service = token_service(account.clone());
    let config =
        json!({"audience": AUDIENCE, "tokenUrl": format!("http://{service}/token"), "storageUrl": storage.url("")});
    let flags = format!(
        "--watch-namespace={} --allow-host={service} --allow-host={} --token-audience={AUDIENCE}",
        scene.namespace, storage.address
    );
    installation.add("buckets", "buckets", config, &flags.split(' ').collect::<Vec<_>>());
    let _host = installation.serve();
    eventually("the CRD", || scene.try_create(BUCKET, "a", json!({"spec": {"region": "north"}})).ok());
    scene.await_field(BUCKET, "a", "/status/conditions/0/status", "True");
    assert_eq!(storage.requests("PUT /buckets/")[0].headers["authorization"], "Bearer granted");

    let may_mint = |user: &str, of: &str| {
        let place = ["-n", &installation.system.namespace, "--subresource=token", "--as", user];
        let asked = kubectl().args(["auth", "can-i", "create", &format!("serviceaccounts/{of}")]).args(place).output();
        asked.unwrap().status.success()
    };
    let hosts = account.replace("wopf-buckets", "wopf");
    assert!(may_mint(&hosts, "wopf-buckets") && !may_mint(&hosts, "wopf") && !may_mint(&account, "wopf-buckets"));

    installation.change("buckets", json!({"tokenAudiences": null}));
    scene.await_field(BUCKET, "a", "/status/conditions/0/reason", "NotAllowed");
}

#[test]
fn only_listed_audiences_are_served_and_never_the_api_servers() {
    let scene = Scene::default();
    scene.create("v1/ServiceAccount", "cloud", json!({}));
    let listed = [AUDIENCE, "https://localhost", ""].map(|audience| format!("--token-audience=probe={audience}"));
    let account = format!("--token-account=probe={}/cloud", scene.namespace);
    let host = scene.wopf().probe(&["reconcile"]).arguments(&[&listed[0], &listed[1], &listed[2], &account]).start();
    let token = |audience: &str| attempt(&scene, &host, json!({"token": audience}));
    let first = text(&token(AUDIENCE));
    assert_eq!(owner(&first, &[AUDIENCE]), Some(format!("system:serviceaccount:{}:cloud", scene.namespace)));
    assert_eq!(owner(&first, &[]), None);
    assert_contains(&token("other")["error"], "--token-audience");
    assert_contains(&token("")["error"], "not allowed");
    assert_contains(&token("https://localhost")["error"], "the API server's own");
    assert_eq!(token(AUDIENCE), first);

    scene.create(THING, "b", scripted("reconcile", json!([{"failWithToken": AUDIENCE}])));
    host.await_log("it was [redacted].");
}
