//! What users are told: conditions that stay, the server's warnings, and errors without the values of Secrets.

use crate::*;

#[test]
fn a_default_status_neither_wipes_the_conditions_nor_moves_their_times() {
    for empty in [json!([]), Value::Null] {
        let scene = Scene::default();
        let host = scene.wopf().probe(&["reconcile"]).start();
        let status = json!({"status": {"n": 1, "conditions": empty}});
        scene.create(THING, "a", scripted("reconcile", json!([{"ready": [true, "fine"]}, status])));
        host.settle();
        let first = scene.get(THING, "a")["status"].take();
        assert_eq!((&first["n"], &first["conditions"][0]["message"]), (&json!(1), &json!("fine")));
        let writes = host.writes();
        scene.patch(THING, "a", scripted("reconcile", json!([status, {"ready": [true, "fine"]}])));
        host.settle();
        assert_eq!((scene.get(THING, "a")["status"].take(), host.writes()), (first, writes));
    }
}

#[test]
fn the_servers_warnings_are_logged_once_each_and_shown_on_the_object_however_many_there_are() {
    let scene = Scene::default();
    let host = scene.wopf().probe(&["requests"]).start();
    let create =
        |name: &str, fields: Value| json!({"api": ["create", CONFIG_MAP, "", merged([child(name, "1"), fields])]});
    let many: Value = (0..110).map(|number| (format!("f{number}"), json!(1))).collect();
    let script = json!([create("a", json!({"dta": {}})), create("b", json!({"dta": {}})), create("c", many)]);
    scene.create(THING, "a", scripted("requests", script));
    host.await_said(3);
    assert_eq!(scene.await_event("ServerWarning", r#"unknown field "dta""#)["involvedObject"]["kind"], "Thing");
    let warned = |field: &str| host.lines_with(&format!(r#"v1/ConfigMap: unknown field \"{field}\""#)).len();
    assert_eq!([warned("dta"), warned("f0"), warned("f50")], [1, 1, 1]);
    assert_eq!(host.metric("wopf_handler_runs_total outcome=retry"), 0);
}

#[test]
fn the_values_of_a_secret_that_a_call_sent_or_read_are_in_none_of_its_errors() {
    let scene = Scene::default();
    scene.create(SECRET, "read", json!({"stringData": {"password": "correct-horse"}}));
    let pin = manifest(SECRET, "s", json!({"stringData": {"pin": 73914682}}));
    let scripts = [
        json!([{"apply": pin}]),
        json!([{"api": ["apply", SECRET, "manager", pin]}]),
        json!([{"api": ["list", SECRET, "", null]}, {"ready": [false, "refused: correct-horse"]}, {"fail": "refused: correct-horse"}]),
    ];
    for (number, script) in scripts.into_iter().enumerate() {
        let set = json!({"reconcile": {"owns": [{"apiVersion": "v1", "kind": "Secret"}]}});
        let host = scene
            .wopf()
            .probe_with(json!({"enable": ["reconcile"], "set": set, "scripts": {"reconcile": script}}))
            .start();
        let name = format!("t{number}");
        scene.create(THING, &name, json!({}));
        let is_about = |event: &Value| event["involvedObject"]["name"] == name;
        eventually("the error", || scene.events("HandlerError").into_iter().find(is_about));
        let shown = json!([host.log(), scene.list("v1/Event"), scene.get(THING, &name)]).to_string();
        for value in ["73914682", "7.3914682", "correct-horse"] {
            assert!(!shown.contains(value), "{value} is in {shown}");
        }
        scene.delete(THING, &name);
    }
    scene.await_event("HandlerError", "stringData.pin must be a string");
}
