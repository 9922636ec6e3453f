use wopf::testing::{Cluster, Test};

use super::*;

fn stack() -> Test {
    let spec = json!({"url": "https://example.com", "prune": true});
    Test::of(json!({"apiVersion": "examples.wopf.dev/v1", "kind": "Stack", "metadata": {"name": "s"}, "spec": spec}))
}

#[test]
fn a_file_applies_the_same_however_it_was_saved_and_an_unchanged_one_is_not_applied_again() {
    let (test, shop) = (stack(), include_str!("../samples/site/shop.yaml"));
    let saved_on_windows = format!("\u{feff}---\n# The shop\n{shop}---\n").replace('\n', "\r\n");
    for content in [shop, shop, &saved_on_windows] {
        sync(test.object(), &test.http_reply(200, content).cx()).unwrap();
    }
    assert!(test.applied().len() == 4 && test.applied()[..2] == test.applied()[2..] && test.pruned());
}

#[test]
fn an_object_that_fails_holds_back_no_other_but_keeps_all_from_pruning() {
    let test = stack();
    test.http_reply(200, include_str!("../samples/site/shop.yaml")).fail_write(CallError::INVALID);
    assert!(sync(test.object(), &test.cx()).is_err());
    assert_eq!((test.applied().len(), test.pruned(), test.status()["revision"].take()), (1, false, Value::Null));
}

#[test]
fn the_sample_says_that_its_host_must_be_allowed() {
    // Its host is not allowed here, so nothing is sent.
    let cluster = Cluster::start();
    cluster.kubectl(&["apply", "-f", "samples"]);
    let stack = cluster.wait_for("stack/shop", |stack| stack["status"]["conditions"][0]["reason"] == "DownloadFailed");
    assert!(stack["status"].to_string().contains("--allow-host"));
}
