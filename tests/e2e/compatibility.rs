//! What was written and compiled for a released host. The scheduler's tests read the stored states.

use std::{fs, path::PathBuf};

use crate::*;

fn fixture(name: &str) -> PathBuf {
    repository().join("tests/fixtures/interface-1.0.0").join(name)
}

fn behaves_as_at_its_release(file: PathBuf) {
    let (scene, web) = (Scene::default(), Server::web());
    let host = scene.wopf().file_as("released", file, json!({"url": web.url("/")})).allow("released", &web).start();
    scene.create(THING, "a", merged([sized(1), labelled(json!({"released": ""}))]));
    host.await_metric("wopf_plugin_creations_total", 1);
    host.settle();
    scene.patch(THING, "a", sized(2));
    let status = scene.await_field(THING, "a", "/status/conditions/0/reason", "Updated")["status"].take();
    let found = json!({"step": 1, "memo": "kept", "index": 1, "namespace": "Active", "http": "ok", "reason": "new"});
    assert_eq!(status["found"], found);
    assert_eq!(status["fields"], json!([{"path": "spec.size", "old": {"known": 1}, "new": {"known": 2}}]));
    scene.await_event("Grown", "size 2");
    eventually("the first child to be pruned", || (scene.names(CONFIG_MAP) == ["size-2"]).then_some(()));
    scene.delete(THING, "a");
    host.await_log("a is deleted");
    scene.await_gone(THING, "a");
}

#[test]
fn the_released_plugin_runs() {
    behaves_as_at_its_release(fixture("released.wasm"));
}

#[test]
fn its_source_still_compiles_and_runs() {
    behaves_as_at_its_release(plugin("released"));
}

/// So a host that it links with has the whole of that interface.
#[test]
fn it_names_every_function_of_the_released_interface() {
    let (wit, compiled) =
        (fs::read_to_string(fixture("plugin.wit")).unwrap(), fs::read(fixture("released.wasm")).unwrap());
    let functions: Vec<_> = wit.lines().filter_map(|line| Some(line.split_once(": func(")?.0.trim())).collect();
    assert_eq!(functions.len(), 26);
    for name in functions {
        let counted = [&[name.len() as u8], name.as_bytes()].concat();
        assert!(compiled.windows(counted.len()).any(|bytes| bytes == counted), "{name}");
    }
}
