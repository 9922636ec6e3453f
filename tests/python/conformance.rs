//! One suite for both SDKs: the plugins `conform` and `conform-python` go through the same scenarios.

use std::{cell::Cell, fs};

use crate::*;

const PLUGINS: [(&str, &str); 2] = [("rust", "conform"), ("python", "conform-python")];

/// Runs a command of wopf on a plugin, with its config.
fn describe(command: &[&str], folder: &str) -> String {
    let directory = scratch();
    fs::write(directory.path().join("config"), "greeting: hello").unwrap();
    printed(wopf().args(command).arg(plugin(folder)).arg("--config").arg(directory.path().join("config")))
}

/// A host with one of the two plugins.
pub struct Subject {
    pub scene: Scene,
    pub host: Host,
    /// The kind `Case`.
    kind: String,
    /// How much of what the plugin has said has been checked.
    heard: Cell<usize>,
}

impl Subject {
    /// Only one host at a time can serve a plugin's conversion.
    pub fn start(scene: Scene, language: &str, arguments: &[String]) -> Self {
        let folder = PLUGINS.iter().find(|(own, _)| *own == language).unwrap().1;
        kubectl_apply(&describe(&["crds"], folder));
        printed(kubectl().args(["wait", "--for=condition=Established", &format!("crd/cases.{language}.conform.dev")]));
        let arguments: Vec<_> = arguments.iter().map(|argument| argument.replace("NAME", language)).collect();
        let launch = scene.wopf().plugin_as(language, folder, json!({"greeting": "hello"}));
        let launch = launch.arguments(&["--webhook-url", &format!("https://{}", free_address())]);
        let host = launch.arguments(&arguments.iter().map(String::as_str).collect::<Vec<_>>()).start();
        Self { scene, host, kind: format!("{language}.conform.dev/v1/Case"), heard: Cell::new(0) }
    }

    /// The next things that the plugin says must be these.
    #[track_caller]
    pub fn says(&self, expected: Value) {
        let (from, expected) = (self.heard.get(), expected.as_array().unwrap());
        let said = self.host.await_said(from + expected.len());
        for (said, expected) in said[from..].iter().zip(expected) {
            assert_eq!(said, expected);
        }
        self.heard.set(from + expected.len());
    }

    fn create(&self, name: &str, label: &str, spec: Value) {
        self.scene.create(&self.kind, name, json!({"metadata": {"labels": {label: ""}}, "spec": spec}));
    }

    #[track_caller]
    fn plays(&self, script: Value) {
        let steps = script.as_array().unwrap();
        let actions: Vec<_> = steps.iter().map(|step| &step[0]).collect();
        self.scene.patch(&self.kind, "player", json!({"spec": {"script": json!(actions).to_string()}}));
        self.says(steps.iter().map(|step| json!(["player", step[0][0], step[1]])).collect());
    }
}

fn handlers_run_when_they_should(subject: &Subject) {
    let Subject { scene, kind, .. } = subject;
    subject.says(json!([["started", "hello", null], ["resumed", "old", null]]));
    subject.create("life", "life", json!({"size": 1}));
    subject.says(json!([["made", 1, "new", 1, 1], ["made", 1, "new", 2, 1]]));
    subject.host.settle();
    scene.patch(kind, "life", json!({"metadata": {"annotations": {"note": "a"}}, "spec": {"size": 2}}));
    let fields = json!([
        {"path": "metadata.annotations.note", "old": "absent", "new": {"known": "a"}},
        {"path": "spec.size", "old": {"known": 1}, "new": {"known": 2}},
    ]);
    subject.says(json!([["edited", "changed", fields]]));
    scene.delete(kind, "life");
    subject.says(json!([["removed", 2, "deleted"]]));

    subject.create("watched", "watched", json!({}));
    subject.says(json!([["seen", "new"]]));
    scene.delete(kind, "watched");
    subject.says(json!([["seen", "deleted"]]));

    subject.create("daemon", "daemon", json!({}));
    subject.says(json!([["followed", false]]));
    scene.patch(kind, "daemon", json!({"spec": {"size": 2}}));
    subject.says(json!([["followed", "to the end"]]));

    subject.create("small", "timed", json!({"size": 5}));
    subject.create("large", "timed", json!({"size": 6}));
    subject.says(json!([["ticked", "large", 1], ["ticked", "large", 2], ["ticked", "large", 3]]));

    subject.create("woken", "woken", json!({"source": "token"}));
    subject.says(json!([["woken", "woken"]]));
    scene.create(CONFIG_MAP, "mapped", json!({"metadata": {"labels": {"case": "woken"}}}));
    subject.says(json!([["woken", "woken"]]));
    scene.create(SECRET, "token", json!({}));
    subject.says(json!([["woken", "woken"]]));
}

fn capabilities_give_their_results(subject: &Subject, web: &Server) {
    let Subject { scene, kind, host, .. } = subject;
    let other = scene.sibling("other").namespace;
    subject.create("player", "play", json!({}));
    for script in [
        scripts::children(&other),
        scripts::pruning(&other),
        scripts::requests(),
        scripts::memory(),
        scripts::outside(web),
    ] {
        subject.plays(script);
    }
    let request = &web.requests("POST /fine?a=b")[0];
    assert_eq!((request.json(), &request.headers["x-of"]), (json!({"a": 1}), &"script".parse().unwrap()));
    assert_eq!(request.headers["content-type"], "application/json");
    assert_eq!(request.headers["host"], web.address);
    assert_eq!([host.metric("wopf_plugin_seen_total a=b"), host.metric("wopf_plugin_level")], [2, 7]);
    assert_eq!(scene.await_event("Scripted", "a warning")["type"], "Warning");

    subject.plays(json!([[["set status", {"note": "set"}], null]]));
    let status = scene.await_field(kind, "player", "/status/note", "set")["status"].take();
    let conditions: Vec<_> =
        status["conditions"].as_array().unwrap().iter().map(|one| [&one["type"], &one["status"]]).collect();
    assert_eq!(json!(conditions), json!([["Ready", "True"], ["Maybe", "Unknown"]]));
    for (end, reason, message) in [
        ("retry", "Busy", "later"),
        ("fail", "Failed", "never"),
        ("missing", "NotFound", r#"ConfigMap "none" not found"#),
        ("wait", "Waiting", "not yet"),
    ] {
        scene.patch(kind, "player", json!({"metadata": {"annotations": {"end": end}}}));
        let case = scene.await_field(kind, "player", "/status/conditions/0/reason", reason);
        assert_eq!(case["status"]["conditions"][0]["message"], message);
    }
    assert_eq!(host.metric("wopf_handler_runs_total handler=play outcome=failed"), 1);
}

fn webhooks_judge_and_convert(Subject { scene, kind, .. }: &Subject) {
    let case = |size: u32| json!({"metadata": {"labels": {"checked": ""}, "finalizers": ["a.test/b"]}, "spec": {"size": size, "source": "s"}});
    let mut attempt = 0..;
    let refusal =
        eventually("the webhooks", || scene.try_create(kind, &format!("c{}", attempt.next()?), case(51)).err());
    assert_contains(&refusal["message"], "too large");
    let admitted = scene.create(kind, "checked", case(4));
    assert_eq!(admitted["spec"], json!({"size": 8}));
    assert_eq!(
        [&admitted["metadata"]["annotations"], &admitted["metadata"]["finalizers"]],
        [&json!({"a/b": "set"}), &json!(["a.test/b"])]
    );
    let refusal = scene.try_patch(kind, "checked", json!({"spec": {"size": 7}})).unwrap_err();
    assert_contains(&refusal["message"], " cannot shrink it in an update");
    assert_eq!(refusal["details"]["causes"][0]["field"], "spec.size");

    let second = kind.replace("/v1/", "/v2/");
    assert_eq!(scene.get(&second, "checked")["spec"], json!({"amount": 8}));
    scene.apply_as("first", &second, "new", json!({"spec": {"amount": 3}}));
    scene.apply_as("second", kind, "new", json!({"metadata": {"labels": {"a": "b"}}}));
    assert_eq!(scene.get(kind, "new")["spec"], json!({"size": 3}));
}

fn conforms(language: &str, more: impl FnOnce(&Subject, &Server, &Recordings)) {
    let (scene, web, recordings) = (Scene::default(), Server::web(), Recordings::default());
    let _answers = [
        web.always("/fine", Fault::Answer(200, "fine".into())),
        web.always("/busy", Fault::Answer(503, String::new())),
    ];
    let (kubelet, other) = (Kubelet::start(&scene), scene.sibling("other"));
    kubelet.add_pod("one", &["main"]);
    other.open(json!({}));
    scene.create(CONFIG_MAP, "old", json!({"metadata": {"labels": {"old": ""}}, "data": {"a": "b"}}));
    scene.create(
        CONFIG_MAP,
        "indexed",
        json!({"metadata": {"labels": {"indexed": ""}}, "data": {"red": "1", "blue": "2"}}),
    );
    scene.create(CONFIG_MAP, "foreign", json!({}));
    let server = plane().client.server.trim_start_matches("https://");
    let arguments = [
        format!("--namespace={}", other.namespace),
        format!("--allow-host=NAME={}", web.address),
        format!("--allow-host=NAME={server},ca={}", plane().kubeconfig().with_file_name("ca.crt").display()),
        format!("--allow-host=NAME=tcp://{server}"),
        format!("--token-account=NAME={}/default", scene.namespace),
        "--token-audience=NAME=cloud".to_owned(),
        format!("--record={}", recordings.path().display()),
        "--record-secrets".to_owned(),
    ];
    let subject = Subject::start(scene, language, &arguments);
    handlers_run_when_they_should(&subject);
    capabilities_give_their_results(&subject, &web);
    webhooks_judge_and_convert(&subject);
    more(&subject, &web, &recordings);
    subject.host.terminate();
    assert_eq!(subject.host.await_said(1).last(), Some(&json!(["stopped"])));
}

#[test]
fn rust() {
    conforms("rust", |_, _, _| ());
}

/// The same host then shows what only Python has, since a second one could not serve the same CRD.
#[test]
fn python() {
    conforms("python", |subject, web, recordings| {
        sandbox::libraries_work(subject, web);
        sandbox::nothing_fails_silently(subject);
        assert_contains(&recordings.assert_fails_again("conform-python", "python_only"), "Traceback");
    });
}

#[test]
fn both_declare_the_same() {
    let [rust, python] = PLUGINS.map(|(language, folder)| {
        let mut manifest: Value = describe(&["inspect", "--json"], folder)
            .replace(&format!("{language}.conform"), "conform")
            .parse()
            .unwrap();
        manifest["handlers"].as_array_mut().unwrap().retain(|handler| handler["id"] != "python_only");
        ["name", "version", "handlers", "permissions", "takesOver"].map(|key| manifest[key].take())
    });
    for (rust, python) in rust.iter().zip(&python) {
        assert_eq!(rust, python);
    }
}
