//! The dashboard, the alert rules and the docs, against the metrics that a host serves.

use std::{collections::BTreeSet, fs};

use crate::*;

fn served() -> String {
    let scene = Scene::default();
    scene.create(THING, "a", json!({}));
    // It is asked only about Things with a label that none has.
    let webhook = json!({"set": {"complete": {"filter": {"labels": "never"}}}});
    let launch = scene.wopf().probe(&["create"]).plugin_as(&scene.namespace, "hooks", webhook);
    let host = launch.arguments(&["--webhook-url", &format!("https://{}", free_address())]).start();
    host.settle();
    // Only `wopf serve` has WasmOperators.
    let installation = serve::install(&Scene::default(), "probe", "probe", json!({"enable": ["create"]}));
    installation.change("probe", json!({"shards": 2}));
    let serving = installation.serve();
    installation.await_reason("probe", "Running");
    let of_operators = serving.get("/metrics").1;
    let of_operators =
        of_operators.lines().filter(|line| line.contains("wopf_operator_") || line.contains("wopf_shards_"));
    of_operators.flat_map(|line| [line, "\n"]).collect::<String>() + &host.get("/metrics").1
}

fn metric_names(text: &str) -> BTreeSet<&str> {
    let words = text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
    words.filter(|word| word.starts_with("wopf_") || word.starts_with("process_")).collect()
}

fn read(file: &str) -> String {
    fs::read_to_string(repository().join(file)).unwrap()
}

#[test]
fn every_metric_that_is_used_is_served_and_every_one_served_is_documented() {
    let served = served();
    let samples: String = served.lines().filter(|line| !line.starts_with('#')).flat_map(|line| [line, "\n"]).collect();
    for file in ["deploy/monitoring/dashboard.json", "deploy/monitoring/alerts.yaml"] {
        let text = read(file);
        assert!(metric_names(&text).len() > 5);
        assert_eq!(&metric_names(&text) - &metric_names(&samples), BTreeSet::new(), "{file}");
    }
    let docs = read("docs/monitoring.md");
    for family in served.lines().filter_map(|line| line.strip_prefix("# TYPE ")?.split(' ').next()) {
        assert_contains(&docs, family);
    }
}

#[test]
#[cfg(feature = "outside-tests")]
fn promtool_accepts_the_rules_and_every_query_of_the_dashboard() {
    let promtool =
        |arguments: &[&str]| printed(std::process::Command::new("promtool").args(arguments).current_dir(repository()));
    promtool(&["check", "rules", "deploy/monitoring/alerts.yaml"]);
    promtool(&["test", "rules", "deploy/monitoring/alerts.test.yaml"]);
    let dashboard: Value = read("deploy/monitoring/dashboard.json").parse().unwrap();
    let targets = dashboard["panels"].as_array().unwrap().iter().flat_map(|panel| panel["targets"].as_array().unwrap());
    let rule = |(n, target): (usize, &Value)| json!({"record": format!("r{n}"), "expr": text(&target["expr"]).replace("$__rate_interval", "5m")});
    let directory = scratch();
    let file = directory.path().join("queries.yaml");
    fs::write(
        &file,
        json!({"groups": [{"name": "g", "rules": targets.enumerate().map(rule).collect::<Vec<_>>()}]}).to_string(),
    )
    .unwrap();
    promtool(&["check", "rules", file.to_str().unwrap()]);
}

#[test]
fn objects_that_come_and_go_with_names_and_errors_of_their_own_add_no_series() {
    let scene = Scene::default();
    let host = scene.wopf().probe(&["reconcile"]).start();
    let round = |count: usize, total: u64| {
        in_parallel(count, |_| {
            let name = random_text(12).to_lowercase();
            scene.create(THING, &name, scripted("reconcile", json!([{"failForGood": name}])));
        });
        host.await_metric("wopf_handler_runs_total outcome=failed", total);
        scene.delete_all(THING);
        host.await_metric("wopf_objects", 0);
        host.get("/metrics").1.lines().count()
    };
    assert_eq!(round(1, 1), round(50, 51));
}
