use wopf::{k8s_openapi::api::core::v1::ConfigMap, testing::TestHost};

use crate::*;

#[wopf::reconcile(uses(ConfigMap(get, create, update, patch, delete)))]
fn edit(_: Site, cx: &Context) -> Result<()> {
    let maps = cx.api::<ConfigMap>();
    let first = maps.create(&config_map("x"))?;
    assert!(maps.create(&config_map("x")).unwrap_err().is(CallError::ALREADY_EXISTS));
    maps.merge_patch("x", &json!({"data": {"a": "1"}}))?;
    maps.json_patch("x", &json!([{"op": "add", "path": "/data/b", "value": "2"}]))?;
    assert!(maps.replace(&first).unwrap_err().is(CallError::CONFLICT));
    assert!(maps.clone().dry_run().delete("x")?);
    assert_eq!(maps.get("x")?.unwrap().data.unwrap().len(), 2);
    assert!(maps.delete("old")? && !maps.delete("old")?);
    Ok(())
}

#[wopf::reconcile]
fn remember(_: Site, cx: &Context) -> Result<()> {
    let runs = cx.memo().get("runs")?.unwrap_or(0) + 1;
    cx.memo().set("runs", &runs)?;
    cx.set_status(&json!({"runs": runs}))
}

wopf::plugin! { handlers: [edit, remember], crds: [Site] }

#[test]
fn a_handler_reads_what_it_wrote() {
    let host = TestHost::new(WopfPlugin);
    host.given(site(&[])).given(config_map("old")).run::<edit>("Site/a").result.unwrap();
    assert_eq!(names_of(&host.list("ConfigMap")), ["x"]);
    assert_eq!(host.get("ConfigMap/default/x")["data"], json!({"a": "1", "b": "2"}));
}

#[test]
fn each_object_has_its_own_memo() {
    let host = TestHost::new(WopfPlugin);
    host.given(site(&[])).given(Site::new("b", Spec { names: Vec::new() }));
    assert_eq!(["Site/a", "Site/b", "Site/a"].map(|site| host.run::<remember>(site).status["runs"].clone()), [1, 1, 2]);
}
