//! plugins/sync.

use crate::*;

struct Site {
    scene: Scene,
    web: Server,
    host: Host,
    content: Option<Rule>,
}

pub fn manifests(names: &[&str]) -> String {
    names.iter().map(|name| format!("---\n{}\n", child(name, "1"))).collect()
}

impl Site {
    fn new(spec: Value, content: &str) -> Self {
        let (scene, web) = (Scene::for_plugin("sync"), Server::web());
        let host = scene.wopf().plugin("sync").allow("sync", &web).start();
        let content = Some(web.always("", Fault::Answer(200, content.to_owned())));
        scene.create(STACK, "s", json!({"spec": merged([json!({"url": web.url("/"), "interval": "100ms"}), spec])}));
        Self { scene, web, host, content }
    }

    /// Returns the Ready condition once the host has handled this answer.
    fn serve(&mut self, code: u16, content: &str) -> Value {
        let rule = self.web.always("", Fault::Answer(code, content.to_owned()));
        self.content.take();
        self.content.insert(rule).await_hits(2);
        self.scene.get(STACK, "s")["status"]["conditions"][0].clone()
    }
}

#[test]
fn it_applies_what_the_url_holds_and_prunes_only_on_request() {
    let mut site = Site::new(json!({}), &manifests(&["a", "b"]));
    let first = site.scene.await_field(STACK, "s", "/status/conditions/0/status", "True")["status"]["revision"].clone();
    assert!(text(&first).starts_with("sha256:"));
    site.serve(200, &manifests(&["b", "c"]));
    assert_eq!(site.scene.names(CONFIG_MAP), ["a", "b", "c"]);
    assert_ne!(site.scene.patch(STACK, "s", json!({"spec": {"prune": true}}))["status"]["revision"], first);
    site.scene.await_gone(CONFIG_MAP, "a");
    assert_eq!(site.scene.names(CONFIG_MAP), ["b", "c"]);
}

#[test]
fn drift_is_mended_only_on_request_and_a_resync_without_drift_writes_nothing() {
    let content = manifests(&["a"]);
    let mut site = Site::new(json!({}), &content);
    site.serve(200, &content);
    site.scene.patch(CONFIG_MAP, "a", json!({"data": {"key": "drifted"}}));
    site.serve(200, &content);
    assert_eq!(site.scene.get(CONFIG_MAP, "a")["data"]["key"], "drifted");
    site.scene.patch(STACK, "s", json!({"spec": {"continueResyncOnCommitMatch": true}}));
    site.scene.await_field(CONFIG_MAP, "a", "/data/key", "1");
    site.serve(200, &content);
    let writes = site.host.writes();
    site.serve(200, &content);
    assert_eq!(site.host.writes(), writes);
}

#[test]
fn a_bad_download_is_named_applies_nothing_and_prunes_nothing() {
    let good = manifests(&["kept"]);
    let mut site = Site::new(json!({"prune": true}), &good);
    let kept = site.scene.await_present(CONFIG_MAP, "kept");
    let after_a_good_one = |document: Value| format!("{}---\n{document}", manifests(&["new"]));
    for (code, content, why) in [
        (500, good.clone(), "status 500"),
        (200, String::new(), "holds no object"),
        (200, "# nothing\n---\n".to_owned(), "holds no object"),
        (200, manifests(&["new"]) + "---\na: [", "line"),
        (200, "<html>Sign in</html>".to_owned(), "needs apiVersion"),
        (200, manifests(&["new", "new"]), "stands twice"),
        (
            200,
            after_a_good_one(json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "s"}})),
            "does not allow v1/Secret",
        ),
        (
            200,
            after_a_good_one(merged([child("x", "1"), json!({"metadata": {"namespace": "default"}})])),
            "another namespace",
        ),
        (200, manifests(&["Not Valid"]), "ConfigMap Not Valid"),
    ] {
        let condition = site.serve(code, &content);
        assert_eq!(condition["status"], "False");
        assert_contains(&condition["message"], why);
        assert_eq!(site.scene.list(CONFIG_MAP), std::slice::from_ref(&kept), "{why}");
    }
    assert_eq!(site.serve(200, &good)["status"], "True");
}

#[test]
fn the_default_kinds_apply_from_yaml_as_people_save_it_and_a_foreign_object_is_spared() {
    let workload =
        merged([json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "d"}}), deployment()]);
    let content = format!(
        "\u{feff}# The shop\r\napiVersion: v1\r\nkind: Service\r\nmetadata:\r\n  name: s\r\n  labels: &app {{app: a}}\r\n\
         spec:\r\n  selector: *app\r\n  ports: [{{port: 80}}]\r\n---\r\n---\r\n{}\r\n",
        json!({"apiVersion": "v1", "kind": "List", "items": [workload]})
    );
    let mut site = Site::new(json!({"prune": true}), &content);
    site.scene.await_field("v1/Service", "s", "/spec/selector/app", "a");
    site.scene.await_present(DEPLOYMENT, "d");
    let theirs = site.scene.create(CONFIG_MAP, "theirs", json!({}));
    assert_contains(&site.serve(200, &manifests(&["theirs", "own"]))["message"], "has no controller");
    assert_eq!((site.scene.get(CONFIG_MAP, "theirs"), site.scene.names(CONFIG_MAP).len()), (theirs, 2));
    assert_eq!(site.scene.names(DEPLOYMENT), ["d"]);
}
