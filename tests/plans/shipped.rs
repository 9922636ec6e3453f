//! A plan of each shipped plugin changes nothing, and a real run then makes the changes that it named.

use crate::{outcome::Before, *};

/// Plans, runs the plugin until it has settled, and compares. Returns the plan.
#[track_caller]
fn plan_and_run(launch: &Launch, scenes: &[&Scene], kinds: &[&str], varying: &[&str]) -> Value {
    let (before, plan) = (Before::of(scenes, kinds), plan(launch));
    launch.start().settle();
    before.assert_changed_as(&plan, varying);
    plan
}

#[test]
fn workflow() {
    let (_alone, scene) = (alone(), Scene::for_plugin("workflow"));
    let job = json!({"template": {"spec": {"containers": [{"name": "main", "image": "example"}]}}});
    scene.create(WORKFLOW, "empty", json!({"spec": {"steps": []}}));
    scene.create(WORKFLOW, "parked", json!({"spec": {"steps": [{"name": "x", "sleep": "1h"}]}}));
    let launch = scene.wopf().plugin("workflow");
    let planned = plan_and_run(&launch, &[&scene], &[WORKFLOW, JOB], &["At", "Until"]);
    assert_eq!(changes(&planned), ["update Workflow empty", "update Workflow parked"]);

    scene.create(WORKFLOW, "working", json!({"spec": {"steps": [{"name": "x", "job": job}]}}));
    let planned = plan_and_run(&launch, &[&scene], &[WORKFLOW, JOB], &["At", "uid"]);
    assert_eq!(planned["totals"]["create"], 1);
}

#[test]
fn audit() {
    let (_alone, scene, web) = (alone(), Scene::default(), Server::web());
    scene.create(CONFIG_MAP, "a", json!({"metadata": {"labels": {"examples.wopf.dev/audit": "true"}}}));
    let launch = scene.wopf().plugin_as("audit", "audit", json!({"url": web.url("/hook")})).allow("audit", &web);
    assert_contains(&plan(&launch)["incomplete"][0]["message"], "it would send a POST request to");
    assert!(web.requests("").is_empty());
    plan_and_run(&launch, &[&scene], &[CONFIG_MAP], &[]);
    assert_eq!(web.requests("POST").len(), 1);
    assert_eq!(plan(&launch)["result"], "unchanged");
}

#[test]
fn mirror() {
    let (_alone, source) = (alone(), Scene::default());
    let [a, b] = ["a", "b"].map(|suffix| source.sibling(suffix));
    [&a, &b].iter().for_each(|target| _ = target.open(json!({"examples.wopf.dev/accept-mirrors": "true"})));
    let mirrored = |to: &Scene, value: &str| {
        let annotations = json!({"examples.wopf.dev/mirror-to": to.namespace});
        json!({"metadata": {"labels": {"examples.wopf.dev/mirror": "true"}, "annotations": annotations}, "data": {"key": value}})
    };
    source.create(SECRET, "m", mirrored(&a, "aHVudGVyMg=="));
    source.create(CONFIG_MAP, "m", mirrored(&a, "one"));
    let launch = source.wopf().plugin("mirror").arguments(&["-n", &a.namespace, "-n", &b.namespace]);
    let run = || plan_and_run(&launch, &[&source, &a, &b], &[SECRET, CONFIG_MAP], &[]);
    let first = run();
    assert_eq!(changes(&first), ["create ConfigMap m", "create Secret m", "update ConfigMap m", "update Secret m"]);
    assert_contains(&first, "metadata.finalizers");
    assert!(!first.to_string().contains("aHVudGVyMg"));

    source.patch(SECRET, "m", mirrored(&b, "aHVudGVyMg=="));
    source.patch(CONFIG_MAP, "m", mirrored(&a, "two"));
    assert_eq!(changes(&run()), ["create Secret m", "delete Secret m", "update ConfigMap m"]);
}

#[test]
fn ttl() {
    let (_alone, scene) = (alone(), Scene::default());
    for (name, ttl) in [("expired", "-1h"), ("lasting", "1w")] {
        scene.create(CONFIG_MAP, name, json!({"metadata": {"annotations": {"k8s-ttl-controller.twin.sh/ttl": ttl}}}));
    }
    let planned = plan_and_run(&scene.wopf().plugin("ttl"), &[&scene], &[CONFIG_MAP], &[]);
    assert_eq!(changes(&planned), ["delete ConfigMap expired"]);
}

#[test]
fn certs() {
    let (_alone, scene) = (alone(), Scene::for_plugin("certs"));
    scene.create(CERTIFICATE, "c", json!({"spec": {"secretName": "tls", "dnsNames": ["a.example.com"]}}));
    let launch = scene.wopf().plugin("certs");
    let planned = plan_and_run(&launch, &[&scene], &[CERTIFICATE, SECRET], &["Time", "notAfter", "message"]);
    assert_eq!(changes(&planned), ["create Secret tls", "update Certificate c"]);
    assert!(!planned.to_string().contains("LS0tLS1"), "{planned}");
    assert_eq!(plan(&launch)["result"], "unchanged");
}

#[test]
fn sync() {
    let (_alone, scene, web) = (alone(), Scene::for_plugin("sync"), Server::web());
    scene.create(STACK, "s", json!({"spec": {"url": web.url("/"), "interval": "1h", "prune": true}}));
    let launch = scene.wopf().plugin("sync").allow("sync", &web);
    let run_with = |maps: [(&str, &str); 2]| {
        let manifests = maps.map(|(name, value)| {
            json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": {"key": value}})
                .to_string()
        });
        let _served = web.always("", Fault::Answer(200, manifests.join("\n---\n")));
        changes(&plan_and_run(&launch, &[&scene], &[STACK, CONFIG_MAP], &["Time"]))
    };
    assert_eq!(run_with([("a", "1"), ("b", "1")]), ["create ConfigMap a", "create ConfigMap b", "update Stack s"]);
    assert_eq!(
        run_with([("b", "2"), ("c", "1")]),
        ["create ConfigMap c", "delete ConfigMap a", "update ConfigMap b", "update Stack s"]
    );
    assert!(web.requests("").iter().all(|request| request.method == "GET"));
}

#[cfg(feature = "outside-tests")]
#[test]
fn postgres() {
    let (_alone, scene, server) = (alone(), Scene::for_plugin("postgres"), Postgres::start());
    scene.create(SECRET, "main", server.secret());
    scene.create(DATABASE, "a", json!({"spec": {"server": "main", "name": "shop", "secretName": "login"}}));
    let launch = scene.wopf().plugin("postgres").arguments(&[&server.allowance()]);
    server.sql("ALTER SYSTEM SET log_connections = on");
    server.sql("SELECT pg_reload_conf()");
    eventually("connections to be logged", || (server.sql("SHOW log_connections") == "on").then_some(()));
    let connections = || server.log().matches("connection received").count();
    let (before, planned) = (connections(), plan(&launch));
    assert_contains(&planned["incomplete"][0]["message"], "it would open a TCP connection to localhost");
    assert_eq!((connections(), changes(&planned)), (before, Vec::new()));
    assert!(!planned.to_string().contains(Postgres::PASSWORD));

    let _host = launch.start();
    scene.await_field(DATABASE, "a", "/status/conditions/0/status", "True");
    assert!(connections() > before);
}

#[test]
fn the_example_webapp() {
    let (_alone, scene, proxy) = (alone(), Scene::for_plugin("webapp"), Server::proxy());
    scene.create(CONFIG_MAP, "settings", json!({"data": {"colour": "blue"}}));
    scene.create(WEB_APP, "a", web_app("shop:1"));
    let (launch, kinds) = (scene.wopf().plugin("webapp"), [WEB_APP, CONFIG_MAP, DEPLOYMENT, "v1/Service"]);
    assert_eq!(plan_and_run(&launch, &[&scene], &kinds, &["Time"])["totals"]["create"], 3);
    scene.patch(WEB_APP, "a", web_app("shop:2"));
    plan(&launch.clone().through(&proxy));
    let writes = proxy.requests("").into_iter().filter(|request| request.method != "GET");
    let paths: Vec<_> = writes.map(|request| request.path).collect();
    assert!(paths.len() >= 2 && paths.iter().all(|path| path.contains("dryRun=All")), "{paths:?}");
    assert_eq!(plan_and_run(&launch, &[&scene], &kinds, &["Time"])["totals"]["podsRestarted"], 3);
    assert_eq!(plan(&launch)["result"], "unchanged");
}
