use wopf::testing::{Cluster, Test};

use super::*;

#[test]
fn a_year_long_certificate_is_renewed_after_two_thirds_and_not_a_second_before() {
    let spec =
        Spec { secret_name: "tls".into(), dns_names: vec!["example.com".into()], duration: None, renew_before: None };
    let (test, second) = (Test::of(Certificate::new("c", spec)), Duration::from_secs(1));
    let run = || (rotate(test.object(), &test.cx()).unwrap(), test.applied().pop().unwrap());
    let (next, secret) = run();
    assert_eq!(next, Next::At(test.now() + 5840 * 3600 * second));
    test.given(&secret).advance((5840 * 3600 - 1) * second);
    assert_eq!(run(), (next, secret.clone()));
    test.advance(second);
    assert_ne!(run().1["data"]["tls.key"], secret["data"]["tls.key"]);
}

#[test]
fn the_sample_works_on_a_real_api_server() {
    let cluster = Cluster::start();
    cluster.kubectl(&["apply", "-f", "samples"]);
    cluster.wait_for("secret/web-tls", |secret| secret["type"] == "kubernetes.io/tls");
}
