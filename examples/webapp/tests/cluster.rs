//! The built plugin, on a real API server.

use wopf::testing::Cluster;

#[test]
fn an_app_follows_its_settings_and_its_deployment() {
    let cluster = Cluster::start();
    cluster.kubectl(&["apply", "-f", "samples"]);
    cluster.wait_for("webapp/shop", |app| app["status"]["conditions"][0]["reason"] == "Progressing");

    cluster.kubectl(&["patch", "configmap/shop-settings", "-p", r#"{"data": {"COLOR": "red"}}"#]);
    cluster.wait_for("configmap/shop", |map| map["data"]["COLOR"] == "red");

    cluster.kubectl(&["delete", "service/shop", "--wait=false"]);
    cluster.wait_for("service/shop", |service| service["spec"]["clusterIP"] == "None");

    // No Pods run here, so the test reports them as ready on the Deployment's ReplicaSet.
    let sets = cluster.wait_for("replicasets", |sets| sets["items"][0].is_object());
    let set = sets["items"][0]["metadata"]["name"].as_str().unwrap();
    let ready = r#"{"status": {"replicas": 2, "readyReplicas": 2}}"#;
    cluster.kubectl(&["patch", "replicaset", set, "--subresource=status", "-p", ready]);
    let app = cluster.wait_for("webapp/shop", |app| app["status"]["conditions"][0]["status"] == "True");
    assert_eq!(app["status"]["readyReplicas"], 2);
}
