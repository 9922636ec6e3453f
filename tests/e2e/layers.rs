//! The crates depend one way, and each large library stays behind one of them.

use std::process::Command;

use crate::*;

/// Each may use only those before it.
const ORDER: [&str; 7] =
    ["wopf-contract", "wopf-decisions", "wopf-sandbox", "wopf-cluster", "wopf-runtime", "wopf-control-plane", "wopf"];

#[test]
fn no_layer_reaches_upward_or_past_its_neighbour() {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(["metadata", "--no-deps", "--format-version=1"]).current_dir(repository());
    let metadata: Value = printed(&mut cargo).parse().unwrap();
    for (position, name) in ORDER.into_iter().enumerate() {
        let package = metadata["packages"].as_array().unwrap().iter().find(|package| package["name"] == name).unwrap();
        for dependency in package["dependencies"].as_array().unwrap().iter().filter(|entry| entry["kind"].is_null()) {
            let used = text(&dependency["name"]);
            let allowed = match used.split('-').next().unwrap() {
                "wopf" => ORDER[..position].contains(&used.as_str()),
                "wasmtime" => name == "wopf-sandbox",
                "kube" | "k8s" => name == "wopf-cluster",
                "tokio" | "hyper" | "tracing" => position > 1,
                _ => true,
            };
            assert!(allowed, "{name} may not use {used}");
        }
    }
}
