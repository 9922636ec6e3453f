//! Outbound HTTP.

use crate::{memory::play, *};

pub fn attempt(scene: &Scene, host: &Host, action: Value) -> Value {
    play(scene, host, "reconcile", "a", json!([{"try": action}])).remove(0)
}

#[test]
fn only_allowed_hosts_and_ports_are_reached_and_none_by_default() {
    let (scene, allowed, other) = (Scene::default(), Server::web(), Server::web());
    let host = scene.wopf().probe(&["reconcile"]).start();
    assert_contains(&attempt(&scene, &host, json!({"get": allowed.url("/")}))["error"], "--allow-host");
    assert!(allowed.requests("").is_empty());
    drop(host);

    let glob = format!("probe={}", other.address.replace("127.0.0.1", "*"));
    let host = scene.wopf().probe(&["reconcile"]).allow("probe", &allowed).arguments(&["--allow-host", &glob]).start();
    host.settle();
    assert_eq!(attempt(&scene, &host, json!({"post": [allowed.url("/a?b=c"), 100_000]})), 200);
    assert_eq!(allowed.requests("POST /a?b=c")[0].body.len(), 100_000);
    // A glob opens neither an address nor a name that leads back to the host's machine.
    assert_contains(&attempt(&scene, &host, json!({"get": other.url("/")}))["error"], "not allowed");
    let by_name = other.url("/").replace("127.0.0.1", "localhost");
    assert_contains(&attempt(&scene, &host, json!({"get": by_name}))["error"], "loopback");
    assert!(other.requests("").is_empty());
}

#[test]
fn time_and_size_are_limited() {
    let (scene, web) = (Scene::default(), Server::web());
    let host = scene.wopf().probe(&["reconcile"]).allow("probe", &web).start();
    let _rules = [web.always("/slow", Fault::Hold), web.always("/large", Fault::Answer(200, "x".repeat(17 << 20)))];
    for (action, why) in [
        (json!({"getWithin": [web.url("/slow"), 200]}), "time limit"),
        (json!({"get": web.url("/large")}), "size exceeds limit: 16777216 bytes"),
        (json!({"post": [web.url("/"), 9 << 20]}), "the request passes the size limit"),
    ] {
        assert_contains(&attempt(&scene, &host, action)["error"], why);
    }
}

#[test]
fn a_private_ca_is_trusted_only_where_it_is_named() {
    let (scene, server) = (Scene::default(), &plane().client.server);
    let entry = format!("--allow-host=probe={}", server.trim_start_matches("https://"));
    let get = json!({"get": format!("{server}/healthz")});
    let host = scene.wopf().probe(&["reconcile"]).arguments(&[&entry]).start();
    assert_contains(&attempt(&scene, &host, get)["error"], "certificate");
    drop(host);
    let trusting = format!("{entry},ca={}", plane().kubeconfig().with_file_name("ca.crt").display());
    assert_eq!(scene.wopf().probe(&["reconcile"]).arguments(&[&trusting]).start().await_said(1), ["ok".len()]);
}

#[test]
fn a_rate_spaces_the_requests() {
    let (scene, web) = (Scene::default(), Server::web());
    let host =
        scene.wopf().probe(&["reconcile"]).arguments(&[&format!("--allow-host=probe={},rate=10", web.address)]).start();
    let began = now_millis();
    assert_eq!(play(&scene, &host, "reconcile", "a", json!([{"repeat": [11, [{"get": web.url("/")}]]}])).len(), 11);
    assert!(now_millis() - began >= 1000);
}

#[test]
fn requests_go_through_the_hosts_proxy_and_name_their_agent() {
    let (scene, proxy) = (Scene::default(), Server::web());
    let launch = scene.wopf().probe(&["reconcile"]).arguments(&["--allow-host=probe=service.invalid"]);
    let (mut command, directory) = launch.command();
    command.env("HTTP_PROXY", format!("me:secret@{}", proxy.address));
    let host = Host::spawn(command, directory);
    host.await_ready();
    assert_contains(&attempt(&scene, &host, json!({"get": "http://other.invalid/"}))["error"], "not allowed");
    assert_eq!(attempt(&scene, &host, json!({"post": ["http://service.invalid/hook", 1]})), 200);
    let [request] = &proxy.requests("")[..] else { panic!("there must be one request") };
    assert_eq!(request.path, "http://service.invalid/hook");
    assert_eq!(request.headers["proxy-authorization"], "Basic bWU6c2VjcmV0");
    assert_contains(request.headers["user-agent"].to_str().unwrap(), "wopf/");
}
