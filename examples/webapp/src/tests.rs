use wopf::testing::TestHost;

use super::*;

fn host_with_an_app() -> TestHost {
    let host = TestHost::new(WopfPlugin);
    host.given(WebApp::new("shop", Spec { image: "nginx".into(), replicas: 2, settings: "colors".into() }));
    host
}

#[test]
fn an_app_is_ready_when_its_replicas_are() {
    let host = host_with_an_app();
    host.given(
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "colors"}, "data": {"SKY": "blue"}}),
    );

    let run = host.run::<reconcile>("WebApp/shop");
    assert_eq!(run.condition("Ready")["reason"], "Progressing");
    assert_eq!(host.get("ConfigMap/shop")["data"]["SKY"], "blue");
    assert_eq!(host.get("Service/shop")["spec"]["selector"]["app"], "shop");
    assert_eq!(host.get("Deployment/shop")["spec"]["replicas"], 2);

    host.patch("Deployment/shop", json!({"status": {"readyReplicas": 2}}));
    let run = host.run::<reconcile>("WebApp/shop");
    assert_eq!(run.condition("Ready")["status"], "True");
    assert_eq!(run.status["readyReplicas"], 2);
    assert_eq!(run.writes.len(), 1, "only the status is written");
}

#[test]
fn an_app_without_its_settings_says_so() {
    let host = host_with_an_app();
    let run = host.run::<reconcile>("WebApp/shop");
    assert_eq!(run.condition("Ready")["reason"], "NotFound");
    assert!(host.get("Deployment/shop").is_null());
}
