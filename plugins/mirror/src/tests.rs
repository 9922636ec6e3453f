use wopf::testing::{Cluster, Test};

use super::{wishes::ACCEPT, *};

#[test]
fn only_listed_namespaces_that_consent_get_a_copy() {
    let metadata = json!({"name": "m", "annotations": {MIRROR_TO: " yes,,no, missing,default"}});
    let test = Test::of(json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"a": "1"}}));
    for (name, consent) in [("yes", "true"), ("no", "false"), ("unlisted", "true"), ("default", "true")] {
        test.given(json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, "namespace": "", "labels": {ACCEPT: consent}}}));
    }
    assert_eq!(mirror(test.object(), &test.cx()).unwrap(), Next::Done);
    let [write] = &test.writes()[..] else { panic!("{:?}", test.writes()) };
    assert_eq!((write.request.namespace.as_deref(), &write.body["data"]), (Some("yes"), &json!({"a": "1"})));
}

fn listing(text: &str) -> Listing {
    Listing::of(&Object(json!({"metadata": {"annotations": {MIRROR_TO: text}}})))
}

#[test]
fn a_list_reads_the_same_however_it_is_typed() {
    for text in
        ["a,b", " a , B,", "a b", "a; b", "a\nb\n", "a,\r\nb", "- a\n- b", "[a, b]", r#"["a","b"]"#, "'a b'", "\"a,b\""]
    {
        let Listing { names, globs, fault } = listing(text);
        assert_eq!((Vec::from_iter(names), globs.len(), fault), (vec!["a".into(), "b".into()], 0, None), "{text:?}");
    }
}

#[test]
fn an_entry_that_cannot_be_read_is_named_and_the_others_still_count() {
    for entry in ["Not Valid", "team-.*", "team_a", "team-", "!b", "a/b", "team-[ab]", "tëam"] {
        let listing = listing(&format!("a, {entry}"));
        assert!(listing.has("a") && listing.fault.unwrap().contains(entry), "{entry}");
    }
}

#[test]
fn the_sample_works_on_a_real_api_server() {
    let cluster = Cluster::start();
    cluster.kubectl(&["apply", "-f", "samples"]);
    cluster.wait_for("configmap/greeting -n team-a", |copy| copy["data"]["text"] == "hello");
}
