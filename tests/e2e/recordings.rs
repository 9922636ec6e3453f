//! `--record`, `spec.recordFailures` and `wopf replay`. tests/webhooks has the recordings of webhooks.

use std::{fs, os::unix::fs::PermissionsExt};

use base64::prelude::*;

use crate::{tcp::allowing, *};

const PASSWORD: &str = "correct-horse-battery";

fn whole(recordings: &Recordings, launch: Launch) -> Launch {
    recordings.made_by(launch).arguments(&["--record-secrets"])
}

/// What the probe's handlers logged in a replay, apart from what they were told.
fn said(printed: &str) -> Vec<Value> {
    let lines = printed.lines().filter_map(|line| line.strip_prefix("  info  ")?.parse::<Value>().ok());
    lines.filter_map(|line| line.get("said").cloned()).collect()
}

#[test]
fn a_call_of_every_type_of_handler_fails_again_as_recorded() {
    let (scene, recordings) = (Scene::default(), Recordings::default());
    let scripted =
        ["reconcile", "daemon", "timer", "create", "resume", "event", "delete", "whole", "whole_timer", "cleanup"];
    let script = |id: &str| json!([{"write": ["plugin", id, 1]}, {"read": ["plugin", id]}, {"failForGood": format!("{id} gave up")}]);
    let scripts: Value = scripted.iter().map(|id| (*id, script(id))).collect();
    let queries = ["chosen", "by_key", "mapped"];
    let enabled = [&scripted[..], &queries].concat();
    scene.create(THING, "a", json!({"spec": {"size": 2}}));
    let host = whole(&recordings, scene.wopf().probe_with(json!({"enable": enabled, "scripts": scripts}))).start();
    scene.create(THING, "b", json!({"spec": {"size": "large"}}));
    scene.create(CONFIG_MAP, "a", merged([labelled(json!({"maps": ""})), annotated(json!({"probe/unsound": "no"}))]));
    enabled.iter().filter(|id| !["delete", "cleanup"].contains(id)).for_each(|id| _ = recordings.await_of(id));
    scene.delete(THING, "a");
    recordings.await_of("delete");
    host.terminate();

    let config = json!({"enable": ["update", "startup"], "scripts": {"update": script("update"), "startup": [{"failUntilAttempt": 2}]}});
    let host = whole(&recordings, scene.wopf().plugin_as("other", "probe", config)).start();
    host.settle();
    scene.patch(THING, "b", sized(4));
    recordings.await_of("update");
    drop(host);
    for id in enabled.iter().chain(&["update", "startup"]) {
        recordings.assert_fails_again("probe", id);
    }
}

#[test]
fn a_replay_has_the_recorded_clock_and_replies_and_reaches_nothing() {
    let (scene, recordings, web) = (Scene::default(), Recordings::default(), Server::web());
    let (authority, _page) = (Authority::default(), web.always("", Fault::Answer(200, "seven b".to_owned())));
    let server = tls::serve(&authority, "go");
    let steps = json!([{"receive": 2}, {"startTls": tls::good(&authority)}, {"send": tls::REQUEST}, {"receive": tls::REPLY.len()}]);
    let script = json!([
        "stampStatus",
        {"apply": child("made", "1")},
        {"sleep": 10},
        {"waitForChange": 10},
        {"get": web.url("/")},
        {"post": [web.url("/"), 3]},
        {"tcp": [server, steps]},
        {"try": {"get": "http://127.0.0.1:1/"}},
        "latest",
        {"commit": "panic"},
    ]);
    let launch = allowing(scene.wopf().probe(&["daemon"]).allow("probe", &web), std::slice::from_ref(&server));
    let host = whole(&recordings, launch).start();
    scene.create(THING, "a", merged([sized(1), scripted("daemon", script)]));
    recordings.await_of("daemon");
    let (live, began_at) = (host.await_said(6), host.runs("daemon")[0].at);
    drop(host);

    let requests = web.requests("").len();
    let printed = recordings.assert_fails_again("probe", "daemon");
    assert_eq!(said(&printed), live[..6]);
    for part in
        [&format!("\"at\":{began_at}"), "  call  http GET", "the probe gives up", "backtrace:", "probe::script::play"]
    {
        assert_contains(&printed, part);
    }
    assert_eq!(web.requests("").len(), requests);
}

#[cfg(feature = "outside-tests")]
#[test]
fn a_replay_has_a_commands_output() {
    let ((scene, kubelet), recordings) = (pods::with_pod(), Recordings::default());
    let _host = whole(&recordings, scene.wopf().probe_with(pods::config("reconcile"))).start();
    let script = json!([{"exec": ["one", ["echo", "hello"], null, 60_000]}, {"failForGood": "no"}]);
    scene.create(THING, "a", scripted("reconcile", script));
    assert_eq!(said(&recordings.assert_fails_again("probe", "reconcile")), [json!([0, "hello", "", false])]);
    assert_eq!(kubelet.commands(), ["echo"]);
}

#[test]
fn a_mended_plugin_succeeds_although_it_calls_in_another_order() {
    let (scene, recordings) = (Scene::default(), Recordings::default());
    ["x", "y"].iter().for_each(|name| _ = scene.create(CONFIG_MAP, name, json!({"data": {"key": name}})));
    let get = |name: &str| json!({"api": ["get", CONFIG_MAP, name, null]});
    let config = |script: Value| json!({"enable": ["requests"], "scripts": {"requests": script}});
    let launch = scene.wopf().probe_with(config(json!([get("x"), get("y"), {"failForGood": "a bug"}])));
    let _host = recordings.made_by(launch).start();
    scene.create(THING, "a", json!({}));
    let (file, mended) = (recordings.await_of("requests"), recordings.path().join("config.yaml"));
    fs::write(&mended, config(json!([get("y"), get("x")])).to_string()).unwrap();
    let (code, printed) = replay("probe", &file, &["--config", mended.to_str().unwrap()]);
    assert_eq!(
        (code, said(&printed)),
        (0, ["y", "x"].map(|name| json!({"data": {"key": name}})).to_vec()),
        "{printed}"
    );
}

#[test]
fn by_default_a_recording_holds_nothing_secret() {
    let (scene, recordings, web) = (Scene::default(), Recordings::default(), Server::web());
    let _page = web.always("", Fault::Answer(200, PASSWORD.to_owned()));
    let encoded = BASE64_STANDARD.encode(PASSWORD);
    let script = json!([{"get": web.url("/")}, "latest", {"api": ["merge", SECRET, "a", labelled(json!({PASSWORD: "x"}))]}, "failWithContent"]);
    let launch = scene.wopf().probe_with(json!({"enable": ["renamed"], "scripts": {"renamed": script}}));
    let _host = recordings.made_by(launch.allow("probe", &web)).start();
    let copy = json!({"kubectl.kubernetes.io/last-applied-configuration": json!({"stringData": {"key": PASSWORD}}).to_string()});
    scene.create(SECRET, "a", merged([annotated(copy), json!({"data": {"key": encoded}})]));
    let file = recordings.await_of("renamed");
    let content = fs::read_to_string(&file).unwrap();
    let as_numbers = format!("{:?}", PASSWORD.as_bytes());
    assert!([PASSWORD, &encoded, &as_numbers].iter().all(|form| !content.contains(form)), "{content}");
    assert_eq!(fs::metadata(&file).unwrap().permissions().mode() & 0o777, 0o600);
    assert_contains(&replay("probe", &file, &[]).1, "The recording has no Secrets' values");
}

#[test]
fn the_same_build_that_no_longer_fails_is_no_success() {
    let (scene, recordings) = (Scene::default(), Recordings::default());
    let _host = recordings.made_by(scene.wopf().probe(&["reconcile"])).start();
    scene.create(THING, "a", scripted("reconcile", json!([{"failUntilAttempt": 2}])));
    let (recorded, changed) =
        (fs::read_to_string(recordings.await_of("reconcile")).unwrap(), recordings.path().join("changed.json"));
    fs::write(&changed, recorded.replace(r#"\"attempt\":1"#, r#"\"attempt\":2"#)).unwrap();
    let (code, printed) = replay("probe", &changed, &[]);
    assert!(code == 4 && printed.contains("although it is the same build"), "{printed}");
}

#[test]
fn a_long_call_is_cut_at_the_limit() {
    let (scene, recordings) = (Scene::default(), Recordings::default());
    scene.create(CONFIG_MAP, "large", json!({"data": {"key": "x".repeat(900_000)}}));
    let _host = recordings.made_by(scene.wopf().probe(&["requests"])).start();
    scene.create(THING, "a", scripted("requests", json!([{"repeat": [25, ["listAll"]]}, {"failForGood": "no"}])));
    let file = recordings.await_of("requests");
    assert!(fs::metadata(&file).unwrap().len() < 17 << 20);
    assert_contains(&replay("probe", &file, &[]).1, "The recording reached its limit");
}

#[test]
fn a_stored_recording_replays_and_a_damaged_one_is_refused_with_the_cause() {
    let stored = repository().join("tests/fixtures/recording-1/negative-replicas.recording.json");
    let (content, directory) = (fs::read_to_string(stored).unwrap(), scratch());
    let file = directory.path().join("a.json");
    for (content, part) in [
        (content.clone(), "It fails as recorded"),
        (format!("\u{feff}{}", content.replace('\n', "\r\n")), "It fails as recorded"),
        (content[..content.len() / 2].to_owned(), "is cut short"),
        (content.replace("\"format\": 1", "\"format\": 2"), "has the format 2"),
        (content.replace("\"calls\"", "\"cals\""), "missing field `calls`"),
        (content.replace("\"handler\": \"reconcile\"", "\"handler\": \"gone\""), "has no handler gone"),
        ("{}".to_owned(), "is no recording"),
    ] {
        fs::write(&file, content).unwrap();
        let (code, printed) = replay("webapp", &file, &[]);
        assert_contains(&printed, part);
        assert_eq!(code, 1);
    }
}

#[test]
fn a_wasm_operator_keeps_its_latest_failures_without_its_secret_config() {
    let (scene, copies) = (Scene::default(), Recordings::default());
    let mut installation = Installation::beside(&scene);
    installation.start_with_new_cache(&["probe"]);
    installation.add(
        "probe",
        "probe",
        json!({"enable": ["reconcile"]}),
        &["--no-crds", "--watch-namespace", &scene.namespace],
    );
    installation.system.create(SECRET, "config", json!({"stringData": {"key": PASSWORD}}));
    let secret = json!({"path": "set.unused.key", "secretKeyRef": {"name": "config", "key": "key"}});
    installation.change("probe", json!({"recordFailures": 2, "configFrom": [secret]}));
    let host = installation.serve();
    installation.await_reason("probe", "Running");
    for (count, name) in ["a", "b", "c"].into_iter().enumerate() {
        scene.create(THING, name, scripted("reconcile", json!([{"failForGood": "no"}])));
        eventually("a recording", || (host.lines_with("recorded the failed call").len() > count).then_some(()));
    }
    printed(wopf().args(["recordings", "probe", "--address", &host.address, "-o"]).arg(copies.path()));
    let [b, c] = &copies.all()[..] else { panic!("{:?}", copies.all()) };
    assert!(b.to_string_lossy().contains(".reconcile.b.") && !fs::read_to_string(c).unwrap().contains(PASSWORD));
    copies.assert_fails_again("probe", "reconcile");
}
