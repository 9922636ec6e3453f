use wopf::testing::{Cluster, Test};

use super::*;

#[test]
fn a_refused_post_is_retried_and_holds_no_value_of_a_secret() {
    let test = Test::of(json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "s"}}));
    test.config(json!({"url": "https://example.com"})).changed("data.key", Value::Null, "private").http_reply(503, "");
    assert!(!updated(test.object(), &test.cx()).unwrap_err().is_permanent());
    updated(test.object(), &test.http_reply(204, "").cx()).unwrap();
    assert_eq!(test.http_requests()[1].json()["changes"], json!([{"path": "data.key", "old": null}]));
    assert_eq!(test.events()[0].message, "updated data.key");
}

#[test]
fn the_sample_works_on_a_real_api_server() {
    let cluster = Cluster::start();
    cluster.kubectl(&["apply", "-f", "samples"]);
    cluster
        .wait_for("events --field-selector reason=Created", |events| events["items"][0]["message"] == "created data");
}
