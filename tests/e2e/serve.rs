//! `wopf serve` on the RBAC of `deploy/`, with operators from `wopf manifests`.

use std::fs;

use crate::{audit::audited, *};

const ROLE: &str = "rbac.authorization.k8s.io/v1/Role";

pub fn install(scene: &Scene, name: &str, folder: &str, config: Value) -> Installation {
    let installation = Installation::beside(scene);
    add(&installation, scene, name, folder, config);
    installation
}

fn add(installation: &Installation, scene: &Scene, name: &str, folder: &str, config: Value) {
    installation.add(name, folder, config, &["--no-crds", "--watch-namespace", &scene.namespace]);
}

fn enable(handlers: &[&str]) -> Value {
    json!({"enable": handlers})
}

#[test]
fn the_generated_rights_are_those_of_the_manifest_and_no_wider() {
    let rules = |name: &str| {
        let yaml = printed(wopf().arg("manifests").arg(plugin(name)).args(["--module", "example.com/a:1"]));
        let documents: Vec<Value> = serde_saphyr::from_multiple(&yaml).unwrap();
        let role = documents.iter().find(|document| document["kind"] == "ClusterRole").unwrap();
        let words = |list: &Value| list.as_array().unwrap().iter().map(text).collect::<Vec<_>>().join(",");
        role["rules"]
            .as_array()
            .unwrap()
            .iter()
            .map(|rule| format!("{} {}", words(&rule["resources"]), words(&rule["verbs"])))
            .collect::<Vec<_>>()
    };
    let events = "events create,patch";
    assert_eq!(
        rules("workflow"),
        [
            events,
            "jobs create,delete,get,list,patch,watch",
            "workflows get,list,watch",
            "workflows/status patch",
            "workflows/finalizers update"
        ]
    );
    assert_eq!(rules("audit"), [events, "configmaps,secrets get,list,patch,watch", "deployments get,list,patch,watch"]);
    assert_eq!(rules("ttl"), [events, "* delete,get,list,watch", "customresourcedefinitions list,watch"]);
}

#[test]
fn an_operator_runs_as_its_account_reports_its_status_and_can_be_suspended_and_deleted() {
    let scene = Scene::default();
    scene.create(THING, "a", scripted("daemon", json!([{"sleep": u64::MAX}])));
    let installation = install(&scene, "probe", "probe", enable(&["daemon", "delete"]));
    let host = installation.serve();
    installation.await_reason("probe", "Running");
    let status = installation.system.await_field(OPERATOR, "probe", "/status/objects", 1)["status"].clone();
    assert!(text(&status["digest"]).starts_with("sha256:") && status["conditions"][0]["status"] == "True");
    assert_contains(
        &printed(kubectl().args(["get", "wop", "-n", &installation.system.namespace])),
        "True    Running   0.1.0",
    );
    host.await_runs("daemon", 1);

    installation.change("probe", json!({"suspend": true}));
    installation.await_reason("probe", "Suspended");
    assert!(!host.get("/metrics").1.contains("plugin=\"probe\""));
    installation.change("probe", json!({"suspend": false, "limits": {"instanceMemory": "8Mi"}}));
    installation.await_reason("probe", "Running");
    scene.create(THING, "b", scripted("daemon", json!([{"leak": 9}])));
    scene.await_event("HandlerError", "the memory limit of 8 MiB");

    installation.system.delete(OPERATOR, "probe");
    installation.system.await_event("FinalizersRemain", "wopf release probe");
    assert!(!host.get("/metrics").1.contains("plugin=\"probe\""));
    assert_eq!((host.metric("wopf_body_bytes"), finalizers(&scene.get(THING, "a"))), (0, vec![FINALIZER.to_owned()]));
}

#[test]
fn deleting_a_suspended_operator_also_says_what_remains() {
    let scene = Scene::default();
    let installation = install(&scene, "probe", "probe", enable(&["delete"]));
    installation.change("probe", json!({"suspend": true}));
    let _host = installation.serve();
    installation.await_reason("probe", "Suspended");
    installation.system.delete(OPERATOR, "probe");
    installation.system.await_event("FinalizersRemain", "wopf release probe");
}

#[test]
fn a_bad_spec_shows_in_that_operators_status_alone_and_the_last_good_version_keeps_running() {
    let (scene, registry) = (Scene::default(), Server::web());
    let _down = registry.always("", Fault::Refuse);
    let installation = install(&scene, "probe", "probe", enable(&["create"]));
    add(&installation, &scene, "other", "probe", enable(&["resume"]));
    let host = installation.serve();
    ["probe", "other"].iter().for_each(|name| drop(installation.await_reason(name, "Running")));
    let (good, other) = (installation.system.get(OPERATOR, "probe"), installation.system.get(OPERATOR, "other"));
    let file = |name: &str, bytes: &[u8]| {
        fs::write(installation.modules().join(name), bytes).unwrap();
        json!({"module": format!("file://{name}")})
    };
    let panicking = json!({"enable": ["create", "startup"], "scripts": {"startup": [{"commit": "panic"}]}});
    for (round, (spec, reason, why)) in [
        (json!({"module": "file://missing.wasm"}), "ModuleUnavailable", "no such file"),
        (json!({"module": "file://../token"}), "ModuleUnavailable", "no such file"),
        (
            json!({"module": format!("oci://{}/probe:v1", registry.address)}),
            "ModuleUnavailable",
            registry.address.as_str(),
        ),
        (json!({"module": "probe.wasm"}), "InvalidSpec", "oci://"),
        (file("cut.wasm", &fs::read(plugin("probe")).unwrap()[..9000]), "InvalidModule", "cannot be compiled"),
        (json!({"config": {"enabel": 1}}), "InvalidConfig", "enabel"),
        (
            json!({"configFrom": [{"path": "a", "secretKeyRef": {"name": "absent", "key": "k"}}]}),
            "InvalidConfig",
            "absent",
        ),
        (json!({"limits": {"memory": "lots"}}), "InvalidSpec", "spec.limits.memory"),
        (json!({"allowedHosts": [{"host": "a", "ca": "not PEM"}]}), "InvalidSpec", "PEM"),
        (json!({"serviceAccountName": "wopf"}), "ServiceAccountRefused", "the host's own"),
        (json!({"serviceAccountName": "absent"}), "ServiceAccountRefused", "does not exist"),
        (json!({"config": panicking}), "StartupFailed", "the probe gives up"),
    ]
    .into_iter()
    .enumerate()
    {
        let mut operator = installation.system.get(OPERATOR, "probe");
        (operator["spec"], operator["metadata"]["resourceVersion"]) =
            (merged([good["spec"].clone(), spec]), Value::Null);
        let replace = json!([{"op": "replace", "path": "/spec", "value": operator["spec"]}]).to_string();
        printed(kubectl().args([
            "patch",
            "wop",
            "probe",
            "--type=json",
            "-n",
            &installation.system.namespace,
            "-p",
            &replace,
        ]));
        let message = eventually(why, || {
            Some(installation.await_reason("probe", reason)).filter(|message| message.contains(why))
        });
        assert_contains(&message, "the last good version keeps running");
        scene.create(THING, &format!("t{round}"), json!({}));
        host.await_runs("create", round + 1);
    }
    assert_eq!(installation.system.get(OPERATOR, "probe")["status"]["digest"], good["status"]["digest"]);
    assert_eq!(installation.system.get(OPERATOR, "other")["status"]["conditions"], other["status"]["conditions"]);
    assert_eq!((host.get("/readyz").0, host.runs("resume").len()), (200, 0));
}

#[test]
fn a_module_that_does_not_have_its_digest_is_refused() {
    let (scene, registry) = (Scene::default(), Server::web());
    let (digest, installation) =
        (format!("sha256:{}", "0".repeat(64)), install(&scene, "probe", "probe", enable(&["create"])));
    let manifest = |size: u64| {
        let layer = json!({"mediaType": "application/wasm", "digest": digest, "size": size});
        Fault::Answer(200, json!({"schemaVersion": 2, "config": layer, "layers": [layer]}).to_string())
    };
    let _answers = [("", 2), ("huge", 1 << 40), ("short", 1)]
        .map(|(tag, size)| registry.always(&format!("/manifests/{tag}"), manifest(size)));
    installation.change("probe", json!({"suspend": true}));
    let _host = installation.serve();
    for (version, why) in [
        (&*format!("@{digest}"), "digest"),
        (":other", "lacks the digest"),
        (":huge", "128 MiB"),
        (":short", "larger than its manifest says"),
    ] {
        installation
            .change("probe", json!({"suspend": false, "module": format!("oci://{}/probe{version}", registry.address)}));
        assert_contains(&installation.await_reason("probe", "ModuleUnavailable").to_lowercase(), &why.to_lowercase());
    }
}

#[test]
fn a_config_secret_reloads_its_operator_and_is_not_shown() {
    let (scene, web) = (Scene::default(), Server::web());
    let installation = Installation::beside(&scene);
    installation.add(
        "audit",
        "audit",
        json!({}),
        &["--watch-namespace", &scene.namespace, "--allow-host", &web.address],
    );
    installation
        .change("audit", json!({"configFrom": [{"path": "url", "secretKeyRef": {"name": "hook", "key": "url"}}]}));
    let host = installation.serve();
    installation.await_reason("audit", "InvalidConfig");
    installation.system.create(SECRET, "hook", json!({"stringData": {"url": web.url("/first-private")}}));
    scene.create(CONFIG_MAP, "a", audited(json!({})));
    web.await_requests("/first-private created", 1);
    installation.system.patch(SECRET, "hook", json!({"stringData": {"url": web.url("/second-private")}}));
    eventually("a reload", || (host.lines_with("started the module").len() == 2).then_some(()));
    scene.patch(CONFIG_MAP, "a", json!({"data": {"key": "1"}}));
    web.await_requests("/second-private updated", 1);
    assert_eq!(web.requests("").len(), 2);
    assert!(
        !json!([host.log(), installation.system.list(OPERATOR), installation.system.list("v1/Event")])
            .to_string()
            .contains("private")
    );
}

#[test]
fn a_missing_right_is_named_and_when_it_is_granted_the_operator_recovers_alone() {
    let (scene, proxy) = (Scene::default(), Server::proxy());
    let installation = install(&scene, "probe", "probe", enable(&["create", "optional", "slim"]));
    let role = scene.list(ROLE).remove(0);
    let grant_all_but = |resource: &str, verb: &str| {
        let mut rules = role["rules"].clone();
        for rule in rules
            .as_array_mut()
            .unwrap()
            .iter_mut()
            .filter(|rule| rule["resources"].as_array().unwrap().contains(&resource.into()))
        {
            rule["verbs"].as_array_mut().unwrap().retain(|granted| granted != verb);
        }
        scene.patch(ROLE, &text(&role["metadata"]["name"]), json!({"rules": rules}));
    };
    grant_all_but("things", "patch");
    scene.create(THING, "a", json!({}));
    let host = installation.spawn(Some(&proxy));
    assert_contains(&installation.await_reason("probe", "MissingRights"), "cannot patch resource \"things\"");
    grant_all_but("", "");
    installation.await_reason("probe", "Running");

    // The cut stands for the renewal of each watch after a minute.
    grant_all_but("things", "list");
    eventually("the revocation to take hold", || {
        proxy.cut_watches();
        host.lines_with("cannot list resource").pop()
    });
    assert_contains(&installation.await_reason("probe", "MissingRights"), "cannot list resource \"things\"");
    scene.create(THING, "b", json!({}));
    scene.create(CONFIG_MAP, "other-kind", json!({}));
    host.await_runs("slim", 1);
    assert_eq!((host.runs("create").len(), host.runs("optional").len()), (1, 0));
    grant_all_but("", "");
    host.await_runs("create", 2);
    installation.await_reason("probe", "Running");

    installation.system.delete("v1/ServiceAccount", "wopf-probe");
    assert!(!installation.await_reason("probe", "ServiceAccountRefused").contains("keeps running"));
    assert!(!host.get("/metrics").1.contains("plugin=\"probe\""));
}

#[test]
fn a_plugin_without_rights_sees_nothing_of_what_its_neighbour_watches() {
    let scene = Scene::default();
    scene.create(CONFIG_MAP, "m", json!({"data": {"key": "private"}}));
    let scripts = json!({"whole": [{"lookUp": "key"}]});
    let config = json!({"enable": ["by_key", "slim", "whole"], "scripts": scripts});
    let installation = install(&scene, "trusted", "probe", config.clone());
    add(&installation, &scene, "other", "probe", config);
    installation.system.create("v1/ServiceAccount", "nobody", json!({}));
    installation.change("other", json!({"serviceAccountName": "nobody"}));
    let host = installation.serve();
    assert_eq!(host.await_said(1), [json!(["key=private"])]);
    assert_contains(&installation.await_reason("other", "MissingRights"), "cannot list resource \"configmaps\"");
    scene.patch(CONFIG_MAP, "m", json!({"data": {"key": "still private"}}));
    host.await_runs("slim", 2);
    let seen = ["wopf_objects", "wopf_index_bytes", "wopf_handler_runs_total"];
    assert_eq!(seen.map(|name| host.metric(&format!("{name} plugin=other"))), [0; 3]);
}

#[test]
fn a_new_token_and_a_new_ca_are_read_without_a_restart() {
    let scene = Scene::default();
    let installation = install(&scene, "probe", "probe", enable(&["create"]));
    let other_ca = fs::read_to_string(plane().kubeconfig().with_file_name("server.crt")).unwrap();
    fs::write(installation.file("ca.crt"), other_ca).unwrap();
    fs::write(installation.file("token"), "expired").unwrap();
    let host = installation.spawn(None);
    host.await_log("certificate");
    fs::write(installation.file("ca.crt"), &plane().client.ca).unwrap();
    host.await_log("Unauthorized");
    installation.renew_token();
    installation.await_reason("probe", "Running");
}

#[test]
fn upgrades_under_load_lose_nothing_even_for_handlers_that_store_nothing() {
    const UPGRADES: u64 = 12;
    let scene = Scene::default();
    let config = |round: u64| json!({"enable": ["create", "update", "stateless", "optional"], "scripts": {"round": [{"sleep": round}]}});
    let installation = install(&scene, "probe", "probe", config(0));
    let proxy = Server::proxy();
    let host = installation.spawn(Some(&proxy));
    scene.create(THING, "edited", sized(0));
    for round in 1..=UPGRADES {
        let name = format!("t{round}");
        scene.create(THING, &name, json!({}));
        installation.await_reason("probe", "Running");
        host.settle();
        // These come between the old version's last event and the new one's first list.
        let gap = proxy.always("things limit=500", Fault::Hold);
        installation.change("probe", json!({"config": config(round)}));
        gap.await_hits(1);
        scene.patch(THING, "edited", sized(round));
        scene.delete(THING, &name);
    }
    host.await_runs("optional", UPGRADES as usize);
    host.settle();
    let runs = ["create", "update", "stateless", "optional"].map(|handler| host.runs(handler).len() as u64);
    assert_eq!((runs, host.metric("wopf_objects")), ([UPGRADES + 1, UPGRADES, UPGRADES, UPGRADES], 1));
}
