//! End-to-end tests of `wopf plan`. They compare all of etcd before and after each plan. So they run one at a time, on a
//! control plane of their own that has no controllers.
#![allow(clippy::unwrap_used)]

mod outcome;
mod report;
mod shipped;

use std::{
    collections::BTreeMap,
    sync::{Mutex, MutexGuard, PoisonError},
};

use base64::prelude::*;
use wopf_test_kit::*;

const WEB_APP: &str = "examples.wopf.dev/v1/WebApp";

fn alone() -> MutexGuard<'static, ()> {
    static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());
    plane_without_controllers();
    ONE_AT_A_TIME.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The revision at which each key was last written. The API server renews its own Lease, so that is left out.
fn etcd() -> BTreeMap<String, String> {
    let everything = json!({"key": "AA==", "range_end": "AA==", "keys_only": true}).to_string();
    let agent: ureq::Agent = ureq::Agent::config_builder().proxy(None).build().into();
    let reply = agent.post(format!("{}/v3/kv/range", plane().etcd)).send(everything).unwrap();
    let reply: Value = reply.into_body().read_to_string().unwrap().parse().unwrap();
    let key = |entry: &Value| String::from_utf8(BASE64_STANDARD.decode(text(&entry["key"])).unwrap()).unwrap();
    let entries = reply["kvs"].as_array().unwrap().iter().map(|entry| (key(entry), text(&entry["mod_revision"])));
    let is_the_servers = |key: &str| key.starts_with("/registry/leases/kube-system/") || key == "compact_rev_key";
    entries.filter(|(key, _)| !is_the_servers(key)).collect()
}

/// The exit code and the output of a plan, which must leave etcd as it was.
#[track_caller]
fn plan_text(launch: &Launch) -> (i32, String) {
    let (mut command, _directory) = launch.plan_command();
    let before = etcd();
    let output = command.output().unwrap();
    let after = etcd();
    let changed: Vec<_> = before.keys().chain(after.keys()).filter(|key| before.get(*key) != after.get(*key)).collect();
    assert!(before.len() > 100 && changed.is_empty(), "{changed:?}");
    let code = output.status.code().unwrap();
    assert!([0, 3, 4].contains(&code), "{}", String::from_utf8_lossy(&output.stderr));
    (code, String::from_utf8(output.stdout).unwrap())
}

#[track_caller]
fn plan(launch: &Launch) -> Value {
    let (code, printed) = plan_text(&launch.clone().arguments(&["--json"]));
    let plan: Value = printed.parse().unwrap();
    assert_eq!(plan["result"], BTreeMap::from([(0, "unchanged"), (3, "changes"), (4, "incomplete")])[&code]);
    plan
}

/// Each change as `create ConfigMap a`, sorted.
fn changes(plan: &Value) -> Vec<String> {
    let describe = |change: &Value| ["action", "kind", "name"].map(|key| text(&change[key])).join(" ");
    let mut all: Vec<_> = plan["changes"].as_array().unwrap().iter().map(describe).collect();
    all.sort();
    all
}

/// Its settings are the ConfigMap `settings`.
fn web_app(image: &str) -> Value {
    json!({"spec": {"image": image, "replicas": 3, "settings": "settings"}})
}
