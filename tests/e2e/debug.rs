//! `/debug`, `wopf top` and `wopf explain`.

use std::io::Read;

use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::*;

#[test]
fn memory_is_shown_by_plugin_owner_and_object_and_no_content_is() {
    let scene = Scene::default();
    let host = scene.wopf().probe(&["reconcile", "daemon", "by_key"]).plugin("audit").start();
    scene.create(CONFIG_MAP, "indexed", json!({"data": {"private": "private"}}));
    scene.create(THING, "big", scripted("daemon", json!([{"leak": 4}, {"sleep": u64::MAX}])));
    let script = json!([{"fill": ["object", "private", 30_000]}, {"after": 20_000}]);
    scene.create(THING, "middle", merged([scripted("reconcile", script), json!({"spec": {"text": "private"}})]));
    host.settle();
    let report = eventually("the daemon to wait", || {
        Some(host.memory())
            .filter(|report| report["plugins"][0]["largest"][0]["bytes"]["instances"].as_u64() > Some(4 << 20))
    });
    let (probe, audit) = (&report["plugins"][0], &report["plugins"][1]);
    for owner in ["records", "bodies", "memo", "indexes", "timers", "instances"] {
        assert!(
            probe["bytes"][owner].as_u64() > Some(0) && (owner == "records" || audit["bytes"][owner] == 0),
            "{owner}"
        );
    }
    assert!(
        text(&probe["largest"][0]["object"]).ends_with("/big")
            && text(&probe["largest"][1]["object"]).ends_with("/middle")
    );
    assert!(report["process"]["heap"].as_u64() > report["unaccounted"]["heap"].as_u64());
    assert!(!report.to_string().contains("private"));
}

#[test]
fn top_shows_what_is_failing_or_stuck_in_deletion_and_why() {
    let scene = Scene::default();
    let host = scene.wopf().probe(&["reconcile", "delete"]).start();
    scene.create(THING, "failing", scripted("reconcile", json!([{"failForGood": "no\n\u{1b}[2Jquota"}])));
    scene.create(THING, "stuck", scripted("delete", json!([{"fail": "the bucket is not empty"}])));
    host.settle();
    scene.delete(THING, "stuck");
    host.await_metric("wopf_stuck_deletions", 1);
    assert_eq!(host.metric("wopf_failing_objects"), 2);
    let screen = printed(wopf().args(["top", "--once", &host.address]));
    for part in [
        "resident ",
        "RUNS/S",
        "stuck is stuck in deletion: delete: the bucket is not empty",
        r"failing is failing: reconcile: no\n\u{1b}[2Jquota",
    ] {
        assert_contains(&screen, part);
    }
    scene.patch(THING, "failing", scripted("reconcile", json!([])));
    scene.patch(THING, "stuck", scripted("delete", json!([])));
    host.await_metric("wopf_failing_objects", 0);
    assert_eq!(host.metric("wopf_stuck_deletions"), 0);
}

#[test]
fn explain_says_which_handlers_match_how_they_ended_and_when_they_run() {
    let scene = Scene::default();
    let host = scene.wopf().probe(&["reconcile", "limited", "filtered", "chosen", "delete", "slim"]).start();
    let scripts =
        [scripted("reconcile", json!([{"after": 7_200_000}])), scripted("limited", json!([{"failForGood": "no"}]))];
    scene.create(THING, "a", merged([merged(scripts), sized(1), labelled(json!({"tier": "private"}))]));
    host.settle();
    let explain = |object: &str| {
        let mut command = wopf();
        command.args(["explain", object, "-n", &scene.namespace, "--address", &host.address]);
        command
    };
    let said = printed(&mut explain("things/a"));
    for part in [
        "reconcile (reconcile) matches\n    last run: asked to run again\n    next run: in ",
        "last run: failed for good: no\n    next run: when the object, the module or the config changes",
        "filtered (reconcile) does not match: its labels do not match `tier in (a, b), !skip`",
        "chosen (reconcile) does not match: its `when` function said no",
        "delete (delete) matches\n    next run: when the object is deleted",
        "slim (reconcile) does not match: it is not for this kind",
    ] {
        assert_contains(&said, part);
    }
    assert!(!said.contains("private"));
    assert_contains(&printed(&mut explain(&format!("Thing/{}/a", scene.namespace))), "in the plugin probe");
    refused(&mut explain("cm/missing"), &["\"missing\" not found"]);
    refused(&mut explain("pod/a"), &["no plugin of this host watches pod"]);
    refused(&mut explain("a"), &["KIND/NAME"]);
}

#[test]
#[cfg(target_os = "linux")]
fn debug_answers_other_addresses_only_on_request() {
    let ask_from_elsewhere = |host: &Host, path: &str| {
        tokio::runtime::Runtime::new().unwrap().block_on(async {
            let socket = tokio::net::TcpSocket::new_v4().unwrap();
            socket.bind("127.0.0.6:0".parse().unwrap()).unwrap();
            let (mut stream, mut reply) = (socket.connect(host.address.parse().unwrap()).await.unwrap(), String::new());
            stream.write_all(format!("GET {path} HTTP/1.0\r\n\r\n").as_bytes()).await.unwrap();
            stream.read_to_string(&mut reply).await.unwrap();
            reply[9..12].to_owned()
        })
    };
    let launch = Scene::default().wopf().probe(&["reconcile"]);
    let host = launch.start();
    assert_eq!(
        ["/debug/memory", "/debug/explain", "/metrics"].map(|path| ask_from_elsewhere(&host, path)),
        ["403", "403", "200"]
    );
    assert_eq!(ask_from_elsewhere(&launch.arguments(&["--debug-from-anywhere"]).start(), "/debug/memory"), "200");
}

#[test]
fn a_heap_profile_is_served_behind_its_flag_and_names_the_holder() {
    let scene = Scene::default();
    scene.create(THING, "a", scripted("reconcile", json!([{"fill": ["plugin", "k", 3 << 20]}])));
    let launch = scene.wopf().probe(&["reconcile"]);
    assert_eq!(launch.start().get("/debug/pprof/heap"), (404, "start the host with --heap-profile\n".to_owned()));
    let host = launch.arguments(&["--heap-profile"]).start();
    host.settle();
    let response = ureq::get(format!("http://{}/debug/pprof/heap", host.address)).config().proxy(None).build().call();
    let mut profile = Vec::new();
    flate2::read::GzDecoder::new(response.unwrap().into_body().into_reader()).read_to_end(&mut profile).unwrap();
    ["inuse_space", "wasmtime"].iter().for_each(|part| assert_contains(&String::from_utf8_lossy(&profile), part));
}

#[test]
fn a_daemon_that_keeps_growing_is_reported_and_at_its_limit_restarted() {
    let (scene, web) = (Scene::default(), Server::web());
    let host = scene.wopf().probe(&["daemon"]).allow("probe", &web).start();
    let gate = web.always("", Fault::Hold);
    scene.create(THING, "steady", scripted("daemon", json!([{"leak": 20}, {"repeat": [1_000_000, [{"sleep": 20}]]}])));
    let leaks = |times| json!({"repeat": [times, [{"leak": 1}, {"sleep": 10}]]});
    scene.create(THING, "leaky", scripted("daemon", json!([leaks(12), {"get": web.url("/")}, leaks(100)])));
    assert_eq!(scene.await_event("DaemonGrowing", "keeps growing")["involvedObject"]["name"], "leaky");
    assert_eq!(host.metric("wopf_growing_daemons"), 1);
    drop(gate);
    scene.await_event("HandlerError", "the memory limit");
    host.await_runs("daemon", 3);
    scene.delete(THING, "leaky");
    host.await_metric("wopf_growing_daemons", 0);
}
