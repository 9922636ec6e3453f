use wopf::testing::{Test, TestHost};

use crate::*;

#[wopf::reconcile(condition = "Ready")]
fn report(site: Site, cx: &Context) -> Result<()> {
    cx.set_status(&Value::from_iter(site.spec.names.iter().map(|name| (name, true))))?;
    match site.spec.names[0].as_str() {
        "waits" => cx.not_ready("Waiting", "not yet"),
        "fails" => Err(Error::msg("it broke")).with_reason("Broken"),
        "decides" => cx.set_condition(Condition::new("Ready", None, "Unsure", "")),
        _ => Ok(()),
    }
}

wopf::plugin! { handlers: [report], crds: [Site] }

#[test]
fn the_result_becomes_the_condition() {
    let host = TestHost::new(WopfPlugin);
    for (name, status, reason) in [
        ("waits", "False", "Waiting"),
        ("fails", "False", "Broken"),
        ("decides", "Unknown", "Unsure"),
        ("works", "True", "Succeeded"),
    ] {
        let run = host.given(site(&[name])).run::<report>("Site/a");
        assert_eq!([&run.condition("Ready")["status"], &run.condition("Ready")["reason"]], [status, reason]);
        assert_eq!(run.status[name], true);
    }
    let site: Site = wopf::serde_json::from_value(host.get("Site/a")).unwrap();
    let conditions = &site.status.as_ref().unwrap().conditions;
    assert!(conditions.holds("Ready", &site) && !conditions.is_false("Ready") && !conditions.is_true("Other"));
}

#[test]
fn the_status_is_written_once_and_loses_only_the_handlers_own_keys() {
    let host = TestHost::new(WopfPlugin);
    assert_eq!(host.given(site(&["x", "y"])).run::<report>("Site/a").writes.len(), 1);
    assert!(host.run::<report>("Site/a").writes.is_empty());
    host.patch("Site/a", json!({"spec": {"names": ["x"]}, "status": {"theirs": true}}));
    let run = host.run::<report>("Site/a");
    assert_eq!(Vec::from_iter(run.status.as_object().unwrap().keys()), ["conditions", "theirs", "x"]);
    assert_eq!(run.condition("Ready")["observedGeneration"], 2);
}

#[test]
fn a_failed_status_write_fails_the_run() {
    let host = TestHost::new(WopfPlugin);
    let run = host.given(site(&["x"])).fail_write(CallError::FORBIDDEN).run::<report>("Site/a");
    assert!(run.result.unwrap_err().is(CallError::FORBIDDEN) && run.status.is_null());
}

#[test]
fn a_plain_test_shows_the_fields_at_once() {
    let test = Test::of(site(&[]));
    report(site(&["x"]), &test.cx()).and(report(site(&["y"]), &test.cx())).unwrap();
    assert_eq!(test.status(), json!({"y": true}));
}
