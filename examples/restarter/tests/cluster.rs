//! The built plugin, on a real API server.

use wopf::testing::Cluster;

#[test]
fn a_changed_config_map_restarts_its_deployment() {
    let cluster = Cluster::start();
    cluster.kubectl(&["apply", "-f", "samples"]);
    let state = "state.wopf.dev/restarter.deployment";
    let web = cluster.wait_for("deployment/web", |web| web["metadata"]["annotations"][state].is_string());
    assert!(web["spec"]["template"]["metadata"]["annotations"].is_null(), "restarted at first sight");

    cluster.kubectl(&["patch", "configmap/settings", "-p", r#"{"data": {"COLOR": "red"}}"#]);
    cluster.wait_for("deployment/web", |web| {
        web["spec"]["template"]["metadata"]["annotations"]["restarter.example.com/change"].is_string()
    });
}
