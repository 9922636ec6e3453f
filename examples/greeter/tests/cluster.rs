//! The built plugin, on a real API server.

use wopf::testing::Cluster;

#[test]
fn the_config_map_is_written_and_restored() {
    let cluster = Cluster::start();
    cluster.kubectl(&["apply", "-f", "samples"]);
    cluster.wait_for("configmap/hello", |map| map["data"]["text"] == "Hello, world!");
    cluster.kubectl(&["delete", "configmap/hello", "--wait=false"]);
    cluster.wait_for("configmap/hello", |map| !map.is_null());
}
