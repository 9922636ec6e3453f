use wopf::{
    k8s_openapi::api::core::v1::{ConfigMap, Namespace},
    testing::TestHost,
};

use crate::*;

#[wopf::reconcile(reads(ConfigMap, Namespace))]
fn find(site: Site, cx: &Context) -> Result<()> {
    let (_, elsewhere) = cx.read_all((
        cx.cached::<Namespace>().required("team"),
        cx.cached::<ConfigMap>().namespace("team").optional("x"),
    ))?;
    let maps = cx.cached::<ConfigMap>().get_all(&site.spec.names)?;
    let found: Vec<_> = (0..maps.len()).filter(|position| maps[*position].is_some()).collect();
    cx.set_status(&json!({"found": found, "elsewhere": elsewhere.is_some()}))
}

#[wopf::index(id = "sizes", labels = "indexed")]
fn by_name(map: ConfigMap) -> Result<Vec<(String, usize)>> {
    Ok(vec![(map.name_any(), map.data.unwrap_or_default().len())])
}

/// Has no typed handle, and must still compile.
#[wopf::index]
fn opaque(_: ConfigMap) -> Result<Vec<(String, impl wopf::serde::Serialize)>> {
    Ok(vec![(String::new(), 1)])
}

#[wopf::timer(interval = "1h")]
fn count(cx: &Context) -> Result<()> {
    let keys: usize = by_name::index(cx).scan()?.iter().map(|entry| entry.value).sum();
    cx.gauge("keys", &[], keys as f64)
}

wopf::plugin! { handlers: [find, by_name, opaque, count], crds: [Site] }

#[test]
fn reads_keep_their_order_beyond_one_batch_and_a_required_one_names_what_is_missing() {
    let host = TestHost::new(WopfPlugin);
    let names: Vec<_> = (0..300).map(|number| format!("map-{number}")).collect();
    host.given(Site::new("a", Spec { names })).given(config_map("map-1")).given(config_map("map-299"));
    let error = host.run::<find>("Site/a").result.unwrap_err();
    assert!(error.is(CallError::NOT_FOUND));
    assert_eq!(error.to_string(), r#"Namespace "team" not found"#);

    host.given(json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "team"}})).given(config_map("x"));
    assert_eq!(host.run::<find>("Site/a").status, json!({"found": [1, 299], "elsewhere": false}));
}

#[test]
fn an_index_is_filled_by_its_handler_and_read_through_its_typed_handle() {
    let host = TestHost::new(WopfPlugin);
    host.given(config_map("x")).given(config_map("y"));
    host.patch("ConfigMap/x", json!({"metadata": {"labels": {"indexed": ""}}, "data": {"a": "", "b": ""}}));
    host.patch("ConfigMap/y", json!({"data": {"a": ""}}));
    host.run_for_plugin::<count>().result.unwrap();
    assert_eq!(host.metric("keys", &[]), Some(2.0));
    host.delete("ConfigMap/x").run_for_plugin::<count>().result.unwrap();
    assert_eq!(host.metric("keys", &[]), Some(0.0));
}
