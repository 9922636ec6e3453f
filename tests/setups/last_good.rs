//! What a host does that starts while an operator's latest version cannot run.

use std::fs;

use crate::*;

#[test]
fn the_last_good_version_runs_again_after_a_restart() {
    let scene = Scene::default();
    let installation = install_probe(&scene);
    let mut host = installation.serve();
    installation.await_reason("probe", "Running");
    let good = installation.system.get(OPERATOR, "probe");
    let mut restart = |reason: &str| {
        installation.await_reason("probe", reason);
        host.terminate();
        host = installation.serve();
        host.await_log("\"ready\"");
        assert_handles(&scene, &host);
        await_refusal(&installation, reason, "the last good version keeps running");
        assert_eq!(installation.system.get(OPERATOR, "probe")["status"]["lastGood"], good["status"]["lastGood"]);
    };

    let panicking = json!({"enable": ["create", "startup"], "scripts": {"startup": [{"commit": "panic"}]}});
    installation.change("probe", json!({"config": panicking}));
    await_refusal(&installation, "StartupFailed", "the last good version keeps running");
    restart("StartupFailed");

    installation.change("probe", json!({"module": "file://missing.wasm"}));
    restart("ModuleUnavailable");

    // The good file itself is lost.
    fs::write(installation.modules().join("probe.wasm"), "broken").unwrap();
    installation.change("probe", json!({"module": good["spec"]["module"]}));
    restart("InvalidModule");
}

#[test]
fn an_operator_that_never_loaded_has_a_series_to_alert_on_until_it_is_deleted() {
    let installation = install_probe(&Scene::default());
    installation.change("probe", json!({"module": "file://missing.wasm"}));
    let active = installation.serve();
    installation.await_reason("probe", "ModuleUnavailable");
    let standby = installation.serve();
    assert_contains(&active.get("/metrics").1, r#"wopf_operator_ready{operator="probe",reason="ModuleUnavailable"} 0"#);
    assert_eq!([&active, &standby].map(|host| host.metric("wopf_active")), [1, 0]);
    assert!(!standby.get("/metrics").1.contains("wopf_operator_ready"));
    installation.system.delete(OPERATOR, "probe");
    eventually("the series to go", || (!active.get("/metrics").1.contains("wopf_operator_ready")).then_some(()));
}

#[test]
fn an_operator_that_runs_nowhere_does_not_hold_up_a_new_replica() {
    let scene = Scene::default();
    let installation = install_probe(&scene);
    installation.change("probe", json!({"module": "file://missing.wasm"}));
    let host = installation.spawn(None);
    installation.await_reason("probe", "ModuleUnavailable");
    let (_, why_unready) = host.get("/readyz");
    assert!(!why_unready.contains("loading"), "{why_unready}");
}
