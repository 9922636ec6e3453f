//! Text from objects and plugins stays text. The text log, metrics and `wopf top` have their tests beside them.

use std::fs;

use crate::{memory::play, *};

/// Each would be something else, or end its string, in careless YAML, JSON, a URL or a terminal.
const TRICKY: [&str; 24] = [
    "yes",
    "No",
    "on",
    "y",
    "~",
    "null",
    "0644",
    "0o7",
    "0x1f",
    "1e3",
    "1_000",
    "1:30",
    ".inf",
    "2026-01-01",
    "",
    "<<",
    " padded ",
    "a: b # c",
    "*alias",
    "x\n---\nkind: ClusterRoleBinding\n",
    "\ttab\r\n",
    "\"}\\&a=b?c#d%2e",
    "\u{1b}[2J\u{7f}",
    "\u{85}\u{2028}\u{feff}ü",
];

#[test]
fn kubectl_reads_back_from_generated_yaml_what_the_config_held() {
    let directory = scratch();
    let scripts: Value = TRICKY.iter().map(|text| (*text, json!([{"fail": text}]))).collect();
    let config = json!({"enable": ["reconcile"], "scripts": scripts});
    // YAML has no other way to hold these.
    let escaped = |c: char| if c > '~' { format!("\\u{:04x}", c as u32) } else { c.to_string() };
    fs::write(directory.path().join("config"), config.to_string().chars().map(escaped).collect::<String>()).unwrap();
    let mut command = wopf();
    command.arg("manifests").arg(plugin("probe")).args(["--module=oci://example.com/p:v1", "--config"]);
    fs::write(directory.path().join("all.yaml"), printed(command.arg(directory.path().join("config")))).unwrap();

    let mut command = kubectl();
    command.args(["label", "--local", "-o=json", "a=b", "-f"]).arg(directory.path().join("all.yaml"));
    let read = printed(&mut command);
    let read: Vec<Value> = serde_json::Deserializer::from_str(&read).into_iter().map(Result::unwrap).collect();
    let kinds: Vec<_> = read.iter().map(|object| text(&object["kind"])).collect();
    assert_eq!(kinds, ["ServiceAccount", "ClusterRole", "ClusterRoleBinding", "WasmOperator"]);
    assert_eq!(read[3]["spec"]["config"], config);
}

#[test]
fn events_children_the_json_log_and_urls_carry_any_text_as_it_is() {
    let (scene, proxy, message) = (Scene::default(), Server::proxy(), TRICKY.concat());
    let host = scene.wopf().probe(&["requests"]).through(&proxy).start();
    let get = json!({"api": ["get", CONFIG_MAP, "a?watch=true#\n", null]});
    let list = json!({"try": {"api": ["list", CONFIG_MAP, "a=b&watch=true", null]}});
    let said = play(&scene, &host, "requests", "a", json!([get, list, {"emit": ["Told", message]}]));
    assert_eq!((&said[0], &said[1]["code"]), (&Value::Null, &json!(400)));
    assert!(proxy.requests("configmaps watch=true").is_empty());
    assert_eq!(scene.await_event("Told", "")["message"], message);

    scene.create(
        THING,
        "b",
        scripted(
            "requests",
            json!([{"api": ["apply", CONFIG_MAP, "m", child("c", &message)]}, {"failForGood": message}]),
        ),
    );
    scene.await_field(CONFIG_MAP, "c", "/data/key", &*message);
    assert_contains(&text(&scene.await_event("HandlerFailed", "")["message"]), &message);
    let lines: Vec<Value> = host.log().lines().map(|line| line.parse().unwrap()).collect();
    assert!(lines.iter().any(|line| line["message"] == format!("failed for good: {message}")));
}
