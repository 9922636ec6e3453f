//! The SDK as a plugin's author uses it: the macros, the calls and the test kit together.
#![allow(clippy::unwrap_used)]

mod children;
mod declarations;
mod deletion;
mod outside;
mod reads;
mod requests;
mod schemas;
mod status;

use wopf::prelude::*;

#[wopf::resource(group = "example.com", version = "v1", kind = "Site", namespaced, status = "Status")]
struct Spec {
    names: Vec<String>,
}

#[wopf::data]
struct Status {
    conditions: wopf::ConditionList,
}

fn site(names: &[&str]) -> Site {
    Site::new("a", Spec { names: names.iter().map(ToString::to_string).collect() })
}

fn config_map(name: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}})
}

fn names_of(objects: &[Object]) -> Vec<&str> {
    objects.iter().map(Object::name).collect()
}
