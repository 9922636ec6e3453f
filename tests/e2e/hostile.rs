//! Each misdeed fails alone, with a message that names the limit, while a Workflow in the same host finishes.

use crate::*;

fn beside_a_workflow(handler: &str, action: Value, arguments: &[&str]) -> (Scene, Host) {
    let scene = Scene::for_plugin("workflow");
    let host = scene.wopf().probe(&[handler]).plugin("workflow").arguments(arguments).start();
    scene.create(THING, "a", scripted(handler, json!([action])));
    host.await_runs(handler, 1);
    scene.create(WORKFLOW, "a", json!({"spec": {"steps": [{"name": "x", "sleep": "100ms"}]}}));
    scene.await_field(WORKFLOW, "a", "/status/phase", "Succeeded");
    (scene, host)
}

#[track_caller]
fn fails_alone(action: Value, arguments: &[&str], message: &str) -> Host {
    let (scene, host) = beside_a_workflow("reconcile", action, arguments);
    scene.await_event("HandlerError", message);
    assert_contains(&host.await_log(message), "\"plugin\":\"probe\"");
    scene.create(THING, "innocent", json!({}));
    host.await_metric("wopf_handler_runs_total plugin=probe outcome=done", 1);
    scene.delete(THING, "a");
    host.await_metric("wopf_objects plugin=probe", 1);
    host.await_metric("wopf_instance_bytes", 0);
    host
}

#[test]
fn an_endless_loop() {
    fails_alone(json!({"commit": "spin"}), &["--cpu-limit=1s"], "the CPU limit of 1s");
}

#[test]
fn more_endless_loops_than_cores() {
    let (scene, host) = beside_a_workflow("reconcile", json!({"commit": "spin"}), &["--cpu-limit=1h"]);
    in_parallel(16, |n| {
        drop(scene.create(THING, &format!("t{n}"), scripted("reconcile", json!([{"commit": "spin"}]))))
    });
    host.await_runs("reconcile", 17);
    scene.create(WORKFLOW, "b", json!({"spec": {}}));
    scene.await_field(WORKFLOW, "b", "/status/phase", "Succeeded");
}

#[test]
fn a_memory_bomb() {
    fails_alone(json!({"commit": "memoryBomb"}), &[], "the memory limit of 64 MiB for one instance");
}

#[test]
fn a_memory_bomb_under_the_cap_of_its_plugin() {
    fails_alone(json!({"commit": "memoryBomb"}), &["--plugin-memory=16Mi"], "16 MiB for all instances of the plugin");
}

#[test]
fn a_stack_overflow() {
    fails_alone(json!({"commit": "recurse"}), &[], "stack limit");
}

#[test]
fn a_panic() {
    let host = fails_alone(json!({"commit": "panic"}), &[], "the probe gives up");
    assert_contains(&host.await_log("the probe gives up"), "probe/src/hostile.rs:");
}

#[test]
fn a_huge_return_value() {
    fails_alone(json!({"commit": "hugeReturn"}), &[], "the transfer limit of 4 MiB");
}

#[test]
fn a_log_flood() {
    for misdeed in ["logFlood", "printFlood"] {
        let host = fails_alone(json!({"commit": misdeed}), &[], "the log limit of 1 MiB");
        assert!(host.metric("wopf_log_lines_dropped_total plugin=probe") > 0);
        host.await_log("finished: all steps are complete");
    }
}

#[test]
fn a_call_that_never_returns() {
    fails_alone(json!({"commit": "hang"}), &["--wall-limit=3s"], "the wall time limit of 3s");
}

#[test]
fn an_undeclared_api_call() {
    fails_alone(json!({"api": ["get", SECRET, "any", null]}), &[], "declares no permission to get v1/Secret");
}

#[test]
fn a_daemon_that_ignores_stop() {
    let (scene, host) = beside_a_workflow("daemon", json!({"commit": "ignoreStop"}), &["--grace-period=1s"]);
    scene.delete(THING, "a");
    host.await_log("the grace period limit of 1s");
    host.await_metric("wopf_objects", 0);
    assert_eq!(host.metric("wopf_instances"), 0);
}

#[test]
fn a_guest_that_hangs_does_not_keep_the_host_from_exiting() {
    let (_scene, host) = beside_a_workflow("reconcile", json!({"commit": "hang"}), &["--grace-period=1s"]);
    host.terminate();
}

#[test]
fn files_sockets_and_the_environment_are_out_of_reach() {
    let (_scene, host) = beside_a_workflow("reconcile", json!({"commit": "reachOut"}), &[]);
    assert_eq!(host.await_said(1), [json!({"files": false, "sockets": false, "variables": 0})]);
}

#[test]
fn a_plugin_cannot_forge_a_line_of_the_text_log() {
    let scene = Scene::default();
    let host = scene.wopf().probe(&["reconcile"]).arguments(&["--log-format=text"]).start();
    scene.create(THING, "a", scripted("reconcile", json!([{"commit": "forgeLog"}])));
    let line = host.await_log("failed for good");
    assert_contains(&line, r"first\nERROR forged \u{1b}[2J");
    assert_contains(&line, &format!("object=Thing/{}/a", scene.namespace));
}

#[test]
fn an_undeclared_write_to_its_own_object() {
    let scene = Scene::default();
    scene.create(CONFIG_MAP, "a", json!({}));
    let script = json!([{"try": {"status": {"a": 1}}}, {"try": {"write": ["store", "k", 1]}}]);
    let said = scene.wopf().probe_with(json!({"enable": ["slim"], "scripts": {"slim": script}})).start().await_said(2);
    assert_contains(&said[0]["error"], "add uses(ConfigMap.status(patch))");
    assert_contains(&said[1]["error"], "add uses(ConfigMap(patch))");
}

#[test]
fn an_endless_loop_at_start() {
    let (mut command, files) = Launch::default().probe_with(json!({"enable": [], "spin": true})).command();
    command.arg("--cpu-limit=1s");
    let mut host = wopf_control_plane::Guarded::spawn(command, &files.path().join("log")).unwrap();
    assert_contains(
        &eventually("it to be stopped", || host.check().err()),
        "describe itself: it passed the CPU limit of 1s",
    );
}

#[test]
fn a_config_schema_that_takes_for_ever_to_apply() {
    let twice = |n: usize| json!({"allOf": vec![json!({"$ref": format!("#/$defs/{}", n + 1)}); 2]});
    let mut levels: Value = (0..60).map(|n| (n.to_string(), twice(n))).collect();
    levels["60"] = json!({"required": ["key"]});
    let schema = json!({"$ref": "#/$defs/0", "$defs": levels}).to_string();
    let text = |at: u32, length: usize| {
        format!(
            "(i32.store (i32.const 0) (i32.const {at})) (i32.store (i32.const 4) (i32.const {length})) (i32.const 0)"
        )
    };
    let lift =
        |name: &str| format!(r#"(canon lift (core func $i "{name}") (memory $m) (realloc (core func $i "realloc")))"#);
    let component = format!(
        r#"(component
          (core module $c (memory (export "memory") 1) (data (i32.const 8) "p") (data (i32.const 16) {schema:?})
            (func (export "realloc") (param i32 i32 i32 i32) (result i32) unreachable)
            (func (export "name") (result i32) {}) (func (export "schema") (result i32) {})
            (func (export "other") (param i32 i32) (result i32) unreachable))
          (core instance $i (instantiate $c)) (alias core export $i "memory" (core memory $m))
          (type $due (variant (case "after-milliseconds" u64) (case "at-unix-milliseconds" s64)))
          (type $again (record (field "due" (option $due)) (field "on-change" bool)))
          (type $retry (record (field "message" string) (field "after-milliseconds" (option u64))))
          (type $outcome (variant (case "done") (case "again" $again) (case "retry" $retry) (case "failed" string)))
          (func $name (result string) {}) (func $schema (result string) {})
          (func $manifest (param "config" string) (result (result string (error string))) {other})
          (func $query (param "function" string) (result (result string (error string))) {other})
          (func $handle (param "handler" string) (result $outcome) {other})
          (instance $handlers (export "due" (type $due)) (export "again" (type $again)) (export "retry" (type $retry))
            (export "outcome" (type $outcome)) (export "name" (func $name)) (export "config-schema" (func $schema))
            (export "manifest" (func $manifest)) (export "handle" (func $handle)) (export "query" (func $query)))
          (export "wopf:plugin/handlers@1.0.0" (instance $handlers)))"#,
        text(8, 1),
        text(16, schema.len()),
        lift("name"),
        lift("schema"),
        other = lift("other"),
    );
    let file = scratch();
    std::fs::write(file.path().join("p.wasm"), wat::parse_str(component).unwrap()).unwrap();
    refused(wopf().arg("inspect").arg(file.path().join("p.wasm")), &["its config schema cannot be used"]);
}
