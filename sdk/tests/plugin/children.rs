use wopf::{
    Verb,
    k8s_openapi::api::{core::v1::ConfigMap, rbac::v1::ClusterRole},
    testing::{Test, TestHost},
};

use crate::*;

#[wopf::reconcile(owns(ConfigMap))]
fn maps(site: Site, cx: &Context) -> Result<()> {
    cx.prune_owned()?;
    let children: Vec<_> = site.spec.names.iter().map(|name| config_map(name)).collect();
    let live = cx.ensure_all(&children)?;
    assert_eq!(Vec::from_iter(live.iter().map(|map| map["metadata"]["name"].as_str().unwrap())), site.spec.names);
    Ok(())
}

#[wopf::reconcile(owns(ConfigMap))]
fn labelled(site: Site, cx: &Context) -> Result<()> {
    let mut map = ConfigMap::default();
    map.metadata.name = Some("typed".into());
    map.labels_mut().extend(site.spec.names.into_iter().map(|name| (name, "set".into())));
    assert!(cx.ensure(&map)?.uid().is_some());
    Ok(())
}

#[wopf::timer(interval = "1h", owns(ConfigMap))]
fn generate(_: Site, cx: &Context) -> Result<()> {
    cx.create_owned(&json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"generateName": "run-"}}))?;
    cx.prune_owned()?;
    cx.gauge("children", &[], cx.owned::<ConfigMap>()?.len() as f64)
}

#[wopf::reconcile(owns_anywhere(ClusterRole))]
fn roles(site: Site, cx: &Context) -> Result<()> {
    for name in site.spec.names {
        let mut role = ClusterRole::default();
        role.metadata.name = Some(name);
        cx.ensure_anywhere(&role)?;
    }
    cx.prune_owned()
}

wopf::plugin! { handlers: [maps, labelled, generate, roles], crds: [Site] }

#[test]
fn an_unchanged_child_is_not_sent_and_one_that_is_left_out_is_pruned() {
    let host = TestHost::new(WopfPlugin);
    assert_eq!(host.given(site(&["x", "y"])).run::<maps>("Site/a").writes.len(), 2);
    assert_eq!(host.get("ConfigMap/x")["metadata"]["ownerReferences"][0]["uid"], host.get("Site/a")["metadata"]["uid"]);
    assert!(host.run::<maps>("Site/a").writes.is_empty());

    let run = host.given(site(&["y"])).run::<maps>("Site/a");
    assert_eq!(Vec::from_iter(run.writes.iter().map(|write| write.request.verb)), [Verb::Delete]);
    assert_eq!(names_of(&host.list("ConfigMap")), ["y"]);
}

#[test]
fn all_children_are_tried_even_beyond_one_batch_and_a_failed_run_prunes_nothing() {
    let host = TestHost::new(WopfPlugin);
    host.given(site(&["old"])).run::<maps>("Site/a").result.unwrap();
    let names: Vec<_> = (0..300).map(|number| format!("map-{number}")).collect();
    host.given(config_map("map-0")).patch("Site/a", json!({"spec": {"names": names}}));
    assert!(host.run::<maps>("Site/a").result.unwrap_err().is(CallError::NOT_OWNED));
    assert_eq!(host.list("ConfigMap").len(), 301);
}

#[test]
fn an_apply_mends_drift_and_removes_only_its_own_fields() {
    let host = TestHost::new(WopfPlugin);
    host.given(site(&["x", "y"])).run::<labelled>("Site/a").result.unwrap();
    host.patch("ConfigMap/typed", json!({"metadata": {"labels": {"x": "drifted", "theirs": "set"}}}));
    assert_eq!(host.run::<labelled>("Site/a").writes.len(), 1);
    host.given(site(&["x"])).run::<labelled>("Site/a").result.unwrap();
    assert_eq!(host.get("ConfigMap/typed")["metadata"]["labels"], json!({"x": "set", "theirs": "set"}));
}

#[test]
fn created_children_are_listed_and_never_pruned() {
    let host = TestHost::new(WopfPlugin);
    host.given(site(&[])).given(config_map("unrelated"));
    for _ in 0..3 {
        host.run::<generate>("Site/a").result.unwrap();
    }
    assert_eq!(host.metric("children", &[]), Some(3.0));
    assert!(host.list("ConfigMap")[0].name().starts_with("run-"));
}

#[test]
fn a_cluster_scoped_child_has_no_owner_reference_and_is_pruned() {
    let host = TestHost::new(WopfPlugin);
    host.given(site(&["x"])).run::<roles>("Site/a").result.unwrap();
    let metadata = &host.get("ClusterRole/x")["metadata"];
    assert!(metadata["name"] == "x" && metadata["namespace"].is_null() && metadata["ownerReferences"].is_null());
    host.given(site(&[])).run::<roles>("Site/a").result.unwrap();
    assert!(host.list("ClusterRole").is_empty());
}

#[test]
fn a_plain_test_records_an_ensure_and_answers_with_the_given_status() {
    let test = Test::of(site(&[]));
    let mut given = config_map("x");
    given["status"] = json!({"ready": true});
    assert_eq!(test.given(given).cx().ensure(&config_map("x")).unwrap()["status"]["ready"], true);
    assert_eq!(test.applied(), [Object(config_map("x"))]);
}
