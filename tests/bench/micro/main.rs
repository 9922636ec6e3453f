//! The parts of `wopf-bench peers` that need no API server. It is a program of the host's package, so that it is built
//! as the host is. Each line that it prints is one run.
#![allow(clippy::unwrap_used)]

#[allow(dead_code)]
#[path = "../../../host/cli/src/allocator.rs"]
mod allocator;
mod dispatch;
mod scale;

use serde_json::{Value, json};

fn main() {
    match &std::env::args().skip(1).collect::<Vec<_>>()[..] {
        [file, handler, content] => dispatch::run(file, handler, &content.parse().unwrap()),
        other => scale::run(other[0].parse().unwrap()),
    }
}

/// As the server sends it.
fn object(n: usize, version: usize, content: &Value) -> String {
    let mut object = content.clone();
    object["metadata"] = json!({
        "name": format!("object-{n}"),
        "namespace": "default",
        "uid": format!("{:032x}", (n as u128 + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15_f39c_c060_5ced_c835))
            .char_indices()
            .flat_map(|(at, digit)| [8, 12, 16, 20].contains(&at).then_some('-').into_iter().chain([digit]))
            .collect::<String>(),
        "resourceVersion": version.to_string(),
        "creationTimestamp": "2026-01-01T00:00:00Z",
        "generation": 1,
    });
    object.to_string()
}
