use wopf::testing::{Cluster, Test};

use super::*;

#[test]
fn only_listed_namespaces_that_consent_get_a_copy() {
    let metadata = json!({"name": "m", "annotations": {MIRROR_TO: " yes,,no, missing,default,Not Valid"}});
    let test = Test::of(json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"a": "1"}}));
    for (name, consent) in [("yes", "true"), ("no", "false"), ("unlisted", "true"), ("default", "true")] {
        test.given(json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, "namespace": "", "labels": {ACCEPT: consent}}}));
    }
    assert_eq!(mirror(test.object(), &test.cx()).unwrap(), Next::Done);
    let [write] = &test.writes()[..] else { panic!("{:?}", test.writes()) };
    assert_eq!((write.request.namespace.as_deref(), &write.body["data"]), (Some("yes"), &json!({"a": "1"})));
}

#[test]
fn the_sample_works_on_a_real_api_server() {
    let cluster = Cluster::start();
    cluster.kubectl(&["apply", "-f", "samples"]);
    cluster.wait_for("configmap/greeting -n team-a", |copy| copy["data"]["text"] == "hello");
}
