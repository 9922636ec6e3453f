//! A test fails where the host would refuse. These handlers ignore their errors, which must not hide that.

use wopf::{
    k8s_openapi::api::core::v1::{ConfigMap, Secret},
    testing::TestHost,
};

use crate::*;

#[wopf::reconcile(owns(ConfigMap), no_delete, on_generation, unless = "metadata.labels.paused")]
fn careless(site: Site, cx: &Context) {
    _ = match site.spec.names[0].as_str() {
        "read" => cx.get::<ConfigMap>("x").map(drop),
        "request" => cx.api::<Secret>().delete("x").map(drop),
        "list" => cx.owned::<Secret>().map(drop),
        "anywhere" => cx.ensure_anywhere(&config_map("x")).map(drop),
        _ => cx.prune_owned(),
    };
}

#[wopf::reconcile]
fn foreign(_: Secret, cx: &Context) {
    _ = cx.set_status(&json!({"seen": true}));
}

wopf::plugin! { handlers: [careless, foreign], crds: [Site] }

fn run(what: &str) {
    TestHost::new(WopfPlugin).given(site(&[what])).run::<careless>("Site/a");
}

#[test]
#[should_panic = "add reads(ConfigMap)"]
fn a_cached_read_needs_reads() {
    run("read");
}

#[test]
#[should_panic = "add uses(Secret(delete))"]
fn a_request_needs_uses() {
    run("request");
}

#[test]
#[should_panic = "add owns(Secret)"]
fn a_list_of_children_needs_owns() {
    run("list");
}

#[test]
#[should_panic = "add owns_anywhere(ConfigMap)"]
fn a_child_anywhere_needs_owns_anywhere() {
    run("anywhere");
}

#[test]
#[should_panic = "has no_delete"]
fn a_prune_needs_the_right_to_delete() {
    run("prune");
}

#[test]
#[should_panic = "add uses(Secret.status(patch))"]
fn the_status_of_a_foreign_kind_needs_uses() {
    let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "x"}});
    TestHost::new(WopfPlugin).given(secret).run::<foreign>("Secret/x");
}

#[test]
#[should_panic = "because of its `unless`"]
fn an_object_must_pass_the_filter() {
    let host = TestHost::new(WopfPlugin);
    host.given(site(&[])).patch("Site/a", json!({"metadata": {"labels": {"paused": ""}}})).run::<careless>("Site/a");
}

#[test]
fn flags_reach_the_manifest() {
    let mut manifest = wopf::manifest::Manifest::default();
    <careless as wopf::__private::Definition>::describe(&mut manifest);
    assert!(manifest.handlers[0].no_delete && manifest.handlers[0].on_generation);
}
