use wopf::testing::{Cluster, Test};

use super::*;

fn seconds(ttl: &str, refreshed_at: Option<&str>) -> Result<i64, String> {
    let annotations = refreshed_at.map_or(json!({TTL: ttl}), |time| json!({TTL: ttl, REFRESHED_AT: time}));
    let object = json!({"metadata": {"creationTimestamp": "1970-01-01T00:00:00Z", "annotations": annotations}});
    Life::of(&Object(object)).map(|life| life.expiry.as_second())
}

#[test]
fn the_grammar_is_that_of_the_original() {
    for (ttl, expected) in [
        ("30m", 1800),
        ("1w2d3h", 788_400),
        ("1.5h", 5400),
        ("+.5m", 30),
        ("0", 0),
        ("0s", 0),
        ("-1h", -3600),
        ("500ms500000us1000000µs1000000μs1000000000ns", 4),
        ("106751d", 9_223_286_400),
    ] {
        assert_eq!(seconds(ttl, None), Ok(expected), "{ttl}");
    }
    for ttl in ["60", "1H", "1y", "1h 30m", "forever", "", "-", "--1h", "1h-1m", " 1h", "h", ".h", "106752d"] {
        assert!(seconds(ttl, None).unwrap_err().contains(&format!("{ttl:?}")), "{ttl}");
    }
}

#[test]
fn a_refresh_must_be_rfc_3339() {
    assert_eq!(seconds("1s", Some("1970-01-01T01:01:00.25+01:00")), Ok(61));
    for time in ["", "now", "1970-01-02", "1970-01-01T00:00:00", "19700101T000000Z", "1970-13-01T00:00:00Z"] {
        assert!(seconds("1s", Some(time)).is_err(), "{time}");
    }
}

#[test]
fn it_waits_for_the_expiry_and_then_deletes_that_very_version() {
    let test =
        Test::of(json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "p", "annotations": {TTL: "1h"}}}));
    let end = test.now() + Duration::from_secs(3600);
    assert_eq!(expire(test.object(), &test.cx()).unwrap(), Next::At(end - GRACE));
    expire(test.object(), &test.advance(Duration::from_secs(3600) - GRACE).cx()).unwrap();
    test.advance(GRACE - Duration::from_millis(1));
    assert_eq!((expire(test.object(), &test.cx()).unwrap(), test.writes().len()), (Next::At(end), 0));
    expire(test.object(), &test.advance(Duration::from_millis(1)).cx()).unwrap();
    let request = &test.writes()[0].request;
    assert_eq!((request.if_uid.as_deref(), request.if_version.as_deref()), (Some("uid-p"), Some("1")));
}

#[test]
fn an_object_that_is_expired_at_first_sight_gets_its_grace_anew_with_each_change() {
    let pod =
        |ttl: &str| json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "p", "annotations": {TTL: ttl}}});
    let test = Test::of(pod("1h"));
    test.advance(Duration::from_secs(86_400));
    for ttl in ["1h", "2h"] {
        let next = expire(test.given(pod(ttl)).object(), &test.cx()).unwrap();
        assert_eq!((next, test.writes().len()), (Next::At(test.now() + GRACE), 0));
        test.advance(GRACE);
    }
    expire(test.object(), &test.cx()).unwrap();
    assert_eq!(test.events()[0].reason, "DeletedExpiredTTL");
}

#[test]
fn the_sample_works_on_a_real_api_server() {
    let cluster = Cluster::start();
    cluster.kubectl(&["apply", "-f", "samples"]);
    cluster.kubectl(&["annotate", "--overwrite", "configmap/short-lived", &format!("{TTL}=0s")]);
    cluster.wait_for("configmap/short-lived", Value::is_null);
}
