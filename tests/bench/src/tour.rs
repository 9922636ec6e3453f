//! An ordinary life of a host, with every plugin of this repository. tests/layout.py records which code it needs.

use std::{process::ExitCode, thread, time::Duration};

use wopf_test_kit::*;

const PLUGINS: [&str; 7] = ["audit", "certs", "mirror", "sync", "ttl", "webapp", "workflow"];
const WEB_APP: &str = "examples.wopf.dev/v1/WebApp";
/// Over a page, and enough for a pool.
const BACKLOG: usize = 700;
/// Past the renewal of a watch, and the unloading of idle code.
const REST: Duration = Duration::from_secs(65);

pub fn run() -> ExitCode {
    let (scene, web) = (Scene::for_plugin("workflow"), Server::web());
    let installation = Installation::beside(&scene);
    let allowed = ["--allow-host", web.address.as_str()];
    for name in PLUGINS {
        installation.add(name, name, json!({}), if name == "sync" { &allowed } else { &[] });
    }
    let host = installation.serve();
    PLUGINS.iter().for_each(|name| drop(installation.await_reason(name, "Running")));
    work(&scene, &web, &host);
    thread::sleep(REST);
    drop(host);

    let input = || json!({"spec": {"input": random_text(4096)}});
    in_parallel(BACKLOG, |n| drop(scene.create(WORKFLOW, &format!("w{n}"), input())));
    let host = PLUGINS.into_iter().fold(scene.wopf(), Launch::plugin).allow("sync", &web).start();
    work(&scene, &web, &host);
    thread::sleep(REST / 4);
    ExitCode::SUCCESS
}

/// Each plugin gets an object, which is created, edited and deleted.
fn work(scene: &Scene, web: &Server, host: &Host) {
    let child = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "synced"}});
    let _content = web.always("", Fault::Answer(200, child.to_string()));
    let metadata = json!({
        "labels": {"examples.wopf.dev/audit": "true", "examples.wopf.dev/mirror": "true"},
        "annotations": {"k8s-ttl-controller.twin.sh/ttl": "1h", "examples.wopf.dev/mirror-to": "nowhere"},
    });
    let steps = json!([{"name": "live", "sleep": "1s"}, {"name": "parked", "sleep": "1h"}]);
    let objects = [
        (CONFIG_MAP, json!({"metadata": metadata, "data": {"key": "value"}})),
        (CERTIFICATE, json!({"spec": {"secretName": "tls", "dnsNames": ["example.com"]}})),
        (STACK, json!({"spec": {"url": web.url("/"), "interval": "1s", "prune": true}})),
        (WORKFLOW, json!({"spec": {"steps": steps}})),
    ];
    scene.create(CONFIG_MAP, "settings", json!({"data": {"key": "value"}}));
    scene.create(WEB_APP, "shop", json!({"spec": {"image": "shop", "replicas": 0, "settings": "settings"}}));
    scene.await_field(WEB_APP, "shop", "/status/conditions/0/status", "True");
    objects.iter().for_each(|(kind, object)| drop(scene.create(kind, "tour", object.clone())));
    scene.await_present(SECRET, "tls");
    scene.await_present(CONFIG_MAP, "synced");
    scene.await_field(WORKFLOW, "tour", "/status/completedSteps", 1);
    for (kind, _) in &objects {
        scene.patch(kind, "tour", json!({"metadata": {"labels": {"edited": "true"}}}));
    }
    thread::sleep(Duration::from_secs(2));
    for (kind, _) in &objects {
        scene.delete(kind, "tour");
        scene.await_gone(kind, "tour");
    }
    scene.delete(WEB_APP, "shop");
    scene.delete(CONFIG_MAP, "settings");
    for kind in [CONFIG_MAP, DEPLOYMENT, "v1/Service"] {
        scene.await_gone(kind, "shop");
    }
    ["/metrics", "/healthz", "/readyz"].iter().for_each(|path| assert_eq!(host.get(path).0, 200));
}
