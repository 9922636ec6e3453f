//! Children that cannot have an owner reference: in another namespace, or in none.

use crate::*;

const ROLE: &str = "rbac.authorization.k8s.io/v1/ClusterRole";

struct Sites {
    home: Scene,
    away: Scene,
    launch: Launch,
}

impl Sites {
    fn new() -> Self {
        let home = Scene::default();
        let away = home.sibling("away");
        away.open(json!({}));
        let kinds = json!([{"apiVersion": "v1", "kind": "ConfigMap"}, {"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole"}]);
        let launch =
            usual(&home, json!({"owns": [], "ownsAnywhere": kinds})).arguments(&["--namespace", &away.namespace]);
        Self { home, away, launch }
    }

    fn abroad(&self, name: &str) -> Value {
        json!({"ensureAnywhere": merged([child(name, "1"), json!({"metadata": {"namespace": self.away.namespace}})])})
    }
}

#[test]
fn they_are_mended_pruned_and_deleted_with_their_owner_even_while_the_host_is_down() {
    let sites = Sites::new();
    let Sites { home, away, launch } = &sites;
    let role = json!({"ensureAnywhere": manifest(ROLE, &home.namespace, json!({}))});
    let near = json!({"ensureAnywhere": child("near", "1")});
    let host = launch.start();
    home.create(THING, "a", scripted("usual", json!([role, near, sites.abroad("x"), sites.abroad("y"), "prune"])));
    away.await_present(CONFIG_MAP, "y");
    assert_eq!(finalizers(&home.get(THING, "a")), ["wopf.dev/usual"]);
    assert_eq!(home.get(CONFIG_MAP, "near")["metadata"]["ownerReferences"][0]["name"], "a");
    away.patch(CONFIG_MAP, "x", json!({"data": {"key": "theirs"}}));
    away.await_field(CONFIG_MAP, "x", "/data/key", "1");
    home.patch(THING, "a", scripted("usual", json!([role, near, sites.abroad("x"), "prune"])));
    away.await_gone(CONFIG_MAP, "y");
    home.await_event("Pruned", "/y");
    assert!(home.get(ROLE, &home.namespace).is_object());
    host.terminate();

    away.create(CONFIG_MAP, "copy", exported(away.get(CONFIG_MAP, "x")));
    away.patch(CONFIG_MAP, "x", labelled(Value::Null));
    home.delete(THING, "a");
    let _host = launch.start();
    home.await_gone(THING, "a");
    assert_eq!((away.names(CONFIG_MAP), home.get(ROLE, &home.namespace)), (vec!["copy".to_owned()], Value::Null));
}

#[test]
fn they_stay_when_their_owner_is_deleted_with_orphan() {
    let sites = Sites::new();
    let host = sites.launch.start();
    sites.home.create(THING, "a", scripted("usual", json!([sites.abroad("x")])));
    sites.away.await_present(CONFIG_MAP, "x");
    sites.home.kubectl(&["delete", "things.probe.wopf.dev", "a", "--cascade=orphan", "--wait=false"]);
    sites.home.await_gone(THING, "a");
    host.terminate();
    assert_eq!(sites.away.names(CONFIG_MAP), ["x"]);
}

#[test]
fn one_is_refused_in_an_unwatched_namespace_and_under_a_name_that_another_owner_has() {
    let sites = Sites::new();
    let host = sites.launch.start();
    sites.home.create(THING, "first", scripted("usual", json!([sites.abroad("x")])));
    sites.away.await_present(CONFIG_MAP, "x");
    let unwatched = json!({"ensureAnywhere": merged([child("x", "1"), json!({"metadata": {"namespace": "default"}})])});
    sites.home.create(THING, "second", scripted("usual", json!([{"try": unwatched}, {"try": sites.abroad("x")}])));
    let said = host.await_said(2);
    assert_contains(&said[0], "outside the namespaces");
    assert_contains(&said[1], "/first");
    sites.home.delete(THING, "second");
    sites.home.await_gone(THING, "second");
    assert_eq!(sites.away.names(CONFIG_MAP), ["x"]);
}
