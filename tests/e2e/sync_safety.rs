//! plugins/sync, where a mistake would delete something or hide behind Ready.

use std::{
    cell::RefCell,
    collections::BTreeMap,
    io::{BufRead, BufReader, Write},
    net::TcpListener,
};

use crate::{sync::manifests, *};

const CLAIM: &str = "v1/PersistentVolumeClaim";
const SERVICE: &str = "v1/Service";
const CLUSTER_ROLE: &str = "rbac.authorization.k8s.io/v1/ClusterRole";

/// Stacks in one namespace, each with the URL of its name. They download only when they are told to.
struct Stacks {
    scene: Scene,
    web: Server,
    proxy: Server,
    launch: Launch,
    contents: RefCell<BTreeMap<String, Rule>>,
}

impl Stacks {
    fn new() -> Self {
        let (scene, web, proxy) = (Scene::for_plugin("sync"), Server::web(), Server::proxy());
        let kinds = [CONFIG_MAP, SECRET, SERVICE, DEPLOYMENT, CLAIM, "v1/ServiceAccount", CLUSTER_ROLE];
        let launch =
            scene.wopf().plugin_as("sync", "sync", json!({"kinds": kinds})).allow("sync", &web).through(&proxy);
        Self { scene, web, proxy, launch, contents: RefCell::default() }
    }

    fn answer(&self, name: &str, code: u16, content: &str) {
        let rule = self.web.always(&format!("/{name}.yaml"), Fault::Answer(code, content.to_owned()));
        self.contents.borrow_mut().insert(name.to_owned(), rule);
    }

    /// These return the Ready condition after the Stack's next run.
    fn add(&self, host: &Host, name: &str, spec: Value, content: &str) -> Value {
        self.answer(name, 200, content);
        let base = json!({"url": self.web.url(&format!("/{name}.yaml")), "interval": "1h", "prune": true});
        self.scene.create(STACK, name, json!({"spec": merged([base, spec])}));
        self.ready(host, name)
    }

    fn release(&self, host: &Host, name: &str, content: &str) -> Value {
        self.answer(name, 200, content);
        self.poll(host, name)
    }

    fn poll(&self, host: &Host, name: &str) -> Value {
        self.scene.patch(STACK, name, annotated(json!({"poll": random_text(8)})));
        self.ready(host, name)
    }

    fn ready(&self, host: &Host, name: &str) -> Value {
        host.settle();
        self.scene.get(STACK, name)["status"]["conditions"][0].take()
    }

    fn uid(&self, kind: &str, name: &str) -> Value {
        self.scene.get(kind, name)["metadata"]["uid"].take()
    }

    /// Deletes a Stack, and returns once the garbage collector has caught up.
    fn delete(&self, name: &str, cascade: &str) {
        let owner =
            json!({"apiVersion": "examples.wopf.dev/v1", "kind": "Stack", "name": name, "uid": self.uid(STACK, name)});
        self.scene.create(SECRET, "canary", json!({"metadata": {"ownerReferences": [owner]}}));
        self.scene.kubectl(&["delete", "stack", name, cascade]);
        self.scene.await_gone(SECRET, "canary");
    }
}

fn documents(objects: &[Value]) -> String {
    objects.iter().map(|object| format!("---\n{object}\n")).collect()
}

fn claim() -> Value {
    manifest(
        CLAIM,
        "data",
        json!({"spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}}),
    )
}

/// A live claim with its UID. A deleted one lingers here, since no controller takes its finalizer off.
fn live_claim(scene: &Scene) -> (Value, Value) {
    let mut metadata = scene.get(CLAIM, "data")["metadata"].take();
    assert!(metadata["deletionTimestamp"].is_null(), "the claim was deleted");
    (metadata["uid"].take(), metadata["ownerReferences"][0]["name"].take())
}

#[test]
fn a_claim_that_moves_to_another_stack_keeps_its_uid_whichever_polls_first() {
    for heir_polls_first in [true, false] {
        let stacks = Stacks::new();
        let mut host = stacks.launch.start();
        stacks.add(&host, "a", json!({}), &documents(&[child("of-a", "1"), claim()]));
        stacks.add(&host, "b", json!({}), &manifests(&["of-b"]));
        let (uid, _) = live_claim(&stacks.scene);
        stacks.answer("b", 200, &documents(&[child("of-b", "1"), claim()]));
        if heir_polls_first {
            assert_contains(&stacks.poll(&host, "b")["message"], "controlled by Stack a");
            drop(host);
            host = stacks.launch.start();
        }
        assert_eq!(stacks.release(&host, "a", &manifests(&["of-a"]))["status"], "True");
        let ready = if heir_polls_first { stacks.ready(&host, "b") } else { stacks.poll(&host, "b") };
        assert_eq!((&ready["status"], live_claim(&stacks.scene)), (&json!("True"), (uid, json!("b"))));
        stacks.scene.await_event("HandedOver", "/data over to Stack/");
    }
}

#[test]
fn two_stacks_can_swap_objects_without_pruning() {
    let stacks = Stacks::new();
    let host = stacks.launch.start();
    for (name, object) in [("a", "x"), ("b", "y")] {
        stacks.add(&host, name, json!({"prune": false}), &manifests(&[object]));
    }
    let uids = ["x", "y"].map(|name| stacks.uid(CONFIG_MAP, name));
    stacks.release(&host, "a", &manifests(&["y"]));
    stacks.release(&host, "b", &manifests(&["x"]));
    assert_eq!([stacks.poll(&host, "a"), stacks.ready(&host, "b")].map(|ready| text(&ready["status"])), ["True"; 2]);
    assert_eq!(["x", "y"].map(|name| stacks.uid(CONFIG_MAP, name)), uids);
}

#[test]
fn a_claim_is_not_pruned_while_another_stacks_manifests_cannot_be_read() {
    let stacks = Stacks::new();
    let host = stacks.launch.start();
    stacks.add(&host, "a", json!({}), &documents(&[child("kept", "1"), child("old", "1"), claim()]));
    stacks.add(&host, "b", json!({}), &manifests(&["of-b"]));
    stacks.answer("b", 503, "");
    let ready = stacks.release(&host, "a", &manifests(&["kept"]));
    assert_eq!(ready["reason"], "PruneFailed");
    assert_contains(&ready["message"], "PersistentVolumeClaim/data is not pruned, since it may have moved to Stack b");
    assert_eq!(stacks.scene.names(CONFIG_MAP), ["kept", "of-b"]);
    live_claim(&stacks.scene);

    stacks.answer("b", 200, &manifests(&["of-b"]));
    assert_eq!(stacks.poll(&host, "a")["status"], "True");
    stacks.scene.await_event("Pruned", "/data, because");
}

#[test]
fn an_annotation_exempts_an_object_from_pruning_and_from_the_deletion_of_its_stack() {
    let stacks = Stacks::new();
    let host = stacks.launch.start();
    let marked = |name: &str, key: &str, value: &str| merged([child(name, "1"), annotated(json!({key: value}))]);
    let own = marked("own", "wopf.dev/prune", "disabled");
    let others = [
        marked("flux", "kustomize.toolkit.fluxcd.io/prune", "disabled"),
        marked("helm", "helm.sh/resource-policy", "keep"),
    ];
    let content = documents(&others) + &documents(&[own.clone(), child("live", "1"), child("plain", "1")]);
    stacks.add(&host, "s", json!({"continueResyncOnCommitMatch": true}), &content);
    stacks.scene.kubectl(&["annotate", "configmap", "live", "wopf.dev/prune=disabled"]);
    host.settle();
    stacks.poll(&host, "s");
    assert_eq!(stacks.release(&host, "s", &documents(&[own]))["status"], "True");
    assert_eq!(stacks.scene.names(CONFIG_MAP), ["flux", "helm", "live", "own"]);
    stacks.delete("s", "--cascade=foreground");
    assert_eq!(stacks.scene.names(CONFIG_MAP), ["flux", "helm", "live", "own"]);
}

#[test]
fn a_deletion_policy_keeps_the_objects_however_the_stack_is_deleted_and_a_new_stack_takes_them_back() {
    let stacks = Stacks::new();
    let host = stacks.launch.start();
    stacks.add(&host, "s", json!({"prune": false}), &manifests(&["left", "listed"]));
    stacks.release(&host, "s", &manifests(&["listed"]));
    stacks.scene.patch(STACK, "s", json!({"spec": {"deletionPolicy": "MirrorPrune"}}));
    host.settle();
    let uid = stacks.uid(CONFIG_MAP, "listed");
    stacks.delete("s", "--cascade=foreground");
    assert_eq!(stacks.scene.names(CONFIG_MAP), ["left", "listed"]);

    stacks.add(&host, "s", json!({"deletionPolicy": "Orphan"}), &manifests(&["listed", "pruned"]));
    let thief = stacks.add(&host, "thief", json!({"adopt": true}), &manifests(&["listed"]));
    assert_contains(&thief["message"], "it is retained by");
    stacks.release(&host, "s", &manifests(&["listed"]));
    drop(host);
    stacks.delete("s", "--cascade=background");
    assert_eq!(
        (stacks.scene.names(CONFIG_MAP), stacks.uid(CONFIG_MAP, "listed")),
        (vec!["left".into(), "listed".into()], uid)
    );

    let host = stacks.launch.start();
    assert_eq!(stacks.ready(&host, "thief")["status"], "True");
    stacks.delete("thief", "--cascade=background");
    stacks.scene.await_gone(CONFIG_MAP, "listed");
}

#[test]
fn nothing_is_pruned_on_a_download_that_is_not_known_to_be_whole() {
    let (first, all) = (manifests(&["a"]), manifests(&["a", "b", "c"]));
    let answers = [
        (format!("HTTP/1.1 206 Partial Content\r\ncontent-length: {}\r\n\r\n{first}", first.len()), "DownloadFailed"),
        (format!("HTTP/1.1 200 OK\r\ncontent-length: {}\r\n\r\n{first}", all.len()), "DownloadFailed"),
        (
            format!("HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n{:x}\r\n{first}\r\n", first.len()),
            "DownloadFailed",
        ),
        (format!("HTTP/1.0 200 OK\r\n\r\n{first}"), "DownloadUnverified"),
        (
            format!("HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n{:x}\r\n{all}\r\n0\r\n\r\n", all.len()),
            "Applied",
        ),
    ];
    let (stacks, listener) = (Stacks::new(), TcpListener::bind("127.0.0.1:0").unwrap());
    let address = listener.local_addr().unwrap();
    let replies = answers.clone();
    // The path is the number of the answer. The thread ends with the test's process.
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let head: Vec<_> =
                BufReader::new(&stream).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
            let number = head.first().and_then(|line| line.get(5..6)?.parse::<usize>().ok());
            _ = stream.write_all(replies[number.unwrap_or(0)].0.as_bytes());
        }
    });
    let host = stacks.launch.clone().arguments(&["--allow-host", &format!("sync={address}")]).start();
    stacks.add(&host, "s", json!({}), &all);
    for (number, (_, reason)) in answers.iter().enumerate() {
        stacks.scene.patch(STACK, "s", json!({"spec": {"url": format!("http://{address}/{number}")}}));
        let ready = stacks.ready(&host, "s");
        assert_eq!(stacks.scene.names(CONFIG_MAP), ["a", "b", "c"], "answer {number}");
        assert_eq!(ready["reason"], *reason, "answer {number}");
    }
}

#[test]
fn a_bad_release_that_was_cut_off_by_a_crash_and_then_reverted_is_put_right() {
    let stacks = Stacks::new();
    let release = |value: &str| documents(&["a", "b", "c"].map(|name| child(name, value)));
    let host = stacks.launch.start();
    stacks.add(&host, "s", json!({}), &release("good"));
    let held = stacks.proxy.always("PATCH /configmaps/c", Fault::Hold);
    stacks.answer("s", 200, &release("bad"));
    stacks.scene.patch(STACK, "s", annotated(json!({"poll": "now"})));
    held.await_hits(1);
    drop(host);
    stacks.answer("s", 200, &release("good"));
    drop(held);
    assert_eq!(stacks.ready(&stacks.launch.start(), "s")["status"], "True");
    assert!(stacks.scene.list(CONFIG_MAP).iter().all(|map| map["data"]["key"] == "good"));
}

#[test]
fn a_prune_that_fails_is_not_ready() {
    let stacks = Stacks::new();
    let host = stacks.launch.start();
    stacks.add(&host, "s", json!({}), &manifests(&["a", "b", "c"]));
    let _guard = stacks.proxy.always("DELETE /configmaps/b", Fault::Answer(403, "a policy forbids it".into()));
    let ready = stacks.release(&host, "s", &manifests(&["a"]));
    assert_eq!(
        (&ready["reason"], stacks.scene.names(CONFIG_MAP)),
        (&json!("PruneFailed"), vec!["a".into(), "b".into()])
    );
    assert_contains(&ready["message"], "a policy forbids it");
}

#[test]
fn mending_drift_removes_what_kubectl_added_and_leaves_what_controllers_added() {
    let stacks = Stacks::new();
    let (scene, host) = (&stacks.scene, stacks.launch.start());
    let content = documents(&[child("c", "1"), manifest(DEPLOYMENT, "d", deployment())]);
    stacks.add(&host, "s", json!({"continueResyncOnCommitMatch": true}), &content);
    scene.kubectl(&["rollout", "restart", "deployment/d"]);
    let template = scene.get(DEPLOYMENT, "d")["spec"]["template"].take();
    scene.patch(CONFIG_MAP, "c?fieldManager=some-controller", json!({"data": {"theirs": "1"}}));
    scene.kubectl(&[
        "patch",
        "configmap/c",
        "-p",
        r#"{"data":{"extra":"1","a.b":"2"},"metadata":{"finalizers":["a.io/b"]}}"#,
    ]);
    scene.kubectl(&["label", "configmap/c", "example.com/by=hand"]);
    scene.kubectl(&["set", "env", "deployment/d", "DEBUG=1"]);
    let sidecars = json!({"spec": {"template": {"spec": {"containers": [{"name": "x", "image": "x"}, {"name": "y", "image": "y"}]}}}});
    scene.kubectl(&["patch", "deployment/d", "-p", &sidecars.to_string()]);
    scene.kubectl(&["scale", "deployment/d", "--replicas=3"]);
    host.settle();
    assert_eq!(stacks.poll(&host, "s")["status"], "True");

    let (map, workload) = (scene.get(CONFIG_MAP, "c"), scene.get(DEPLOYMENT, "d"));
    assert_eq!((&map["data"], &map["metadata"]["labels"]), (&json!({"key": "1", "theirs": "1"}), &Value::Null));
    assert_eq!(finalizers(&map), ["a.io/b"]);
    assert_eq!((&workload["spec"]["template"], &workload["spec"]["replicas"]), (&template, &json!(3)));
    scene.await_event("DriftRemoved", "/data/extra");
}

#[test]
fn a_stack_that_is_restored_with_its_status_takes_its_objects_back_as_they_are() {
    let stacks = Stacks::new();
    let (scene, host) = (&stacks.scene, stacks.launch.start());
    stacks.add(&host, "s", json!({"continueResyncOnCommitMatch": true}), &manifests(&["c"]));
    scene.patch(CONFIG_MAP, "c?fieldManager=some-controller", json!({"data": {"generated": "1"}}));
    let (stack, map) = (scene.get(STACK, "s"), scene.get(CONFIG_MAP, "c"));
    drop(host);
    scene.delete(STACK, "s");
    scene.delete_all(CONFIG_MAP);
    scene.create_as("kubectl-create", CONFIG_MAP, "c", backed_up(map.clone()));
    let restored = scene.create(STACK, "s", backed_up(stack.clone()));
    scene.patch(STACK, "s/status", json!({"status": stack["status"]}));
    assert_eq!(stacks.ready(&stacks.launch.start(), "s")["status"], "True");
    let adopted = scene.get(CONFIG_MAP, "c");
    assert_eq!(
        (&adopted["metadata"]["ownerReferences"][0]["uid"], &adopted["data"]),
        (&restored["metadata"]["uid"], &map["data"])
    );
}

#[test]
fn a_renamed_service_with_a_fixed_port_says_what_to_run_and_then_converges() {
    let stacks = Stacks::new();
    let host = stacks.launch.start();
    // The server allocates the lowest node ports last, so no other test has this one.
    let fixed = json!({"spec": {"type": "NodePort", "ports": [{"port": 80, "nodePort": 30007}]}});
    let bystander = manifest(SERVICE, "bystander", json!({"spec": {"ports": [{"port": 80}]}}));
    stacks.add(&host, "s", json!({}), &documents(&[manifest(SERVICE, "old", fixed.clone()), bystander]));
    let message = text(&stacks.release(&host, "s", &documents(&[manifest(SERVICE, "new", fixed)]))["message"]);
    let command = format!("To go on, run: kubectl -n {} delete Service/old", stacks.scene.namespace);
    assert!(message.ends_with(&command), "{message}");
    stacks.scene.kubectl(&["delete", "Service/old"]);
    assert_eq!(stacks.poll(&host, "s")["status"], "True");
    assert_eq!(stacks.scene.names(SERVICE), ["new"]);
}

#[test]
fn a_download_with_an_object_that_no_stack_can_own_applies_nothing() {
    let stacks = Stacks::new();
    let host = stacks.launch.start();
    stacks.add(&host, "s", json!({}), &manifests(&["kept"]));
    for (object, why) in [
        (manifest(CLUSTER_ROLE, "reader", json!({})), "this kind is cluster-scoped"),
        (manifest("apps/v1beta1/Deployment", "d", deployment()), "does not serve apps/v1beta1/Deployment"),
        (manifest(SECRET, "s", json!({"stringData": {"pin": 73914682}})), "stringData.pin must be a string"),
    ] {
        let ready = stacks.release(&host, "s", &documents(&[child("new", "1"), object]));
        assert_eq!(stacks.scene.names(CONFIG_MAP), ["kept"], "{why}");
        assert_contains(&ready["message"], why);
        assert!(!ready.to_string().contains("73914682"));
    }
}

#[test]
fn lists_and_repeated_keys_read_as_in_kubectl_and_a_lost_separator_prunes_nothing() {
    let stacks = Stacks::new();
    let host = stacks.launch.start();
    let list = json!({"apiVersion": "v1", "kind": "ConfigMapList", "items": [{"metadata": {"name": "a"}}]});
    let map =
        |name: &str, data: &str| format!("apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: {name}\ndata:\n{data}");
    let repeating = map("b", "  key: first\n  key: last\n");
    assert_eq!(stacks.add(&host, "s", json!({}), &format!("{list}\n---\n{repeating}"))["status"], "True");
    assert_eq!(stacks.scene.get(CONFIG_MAP, "b")["data"]["key"], "last");
    for (content, cure) in [
        (map("a", "") + &repeating, "a `---` or a `- ` is missing"),
        (
            map("a", "  commit: 41e7093\n"),
            "line 6, column 11 reads as a number that JSON cannot hold; put it in quotes",
        ),
    ] {
        assert_contains(&stacks.release(&host, "s", &content)["message"], cure);
        assert_eq!(stacks.scene.names(CONFIG_MAP), ["a", "b"]);
    }
}

#[test]
fn the_output_of_helm_template_applies_without_its_test_and_delete_hooks_and_then_rests() {
    let stacks = Stacks::new();
    let host = stacks.launch.start();
    let spec = json!({"continueResyncOnCommitMatch": true});
    let ready = stacks.add(&host, "s", spec, include_str!("../fixtures/manifests/helm-template.yaml"));
    assert_eq!((&ready["status"], &ready["message"]), (&json!("True"), &json!("applied 6 objects")));
    let order: Vec<_> =
        stacks.proxy.requests("WRITE force=true").iter().map(|apply| text(&apply.json()["kind"])).collect();
    assert_eq!(order, ["ServiceAccount", "Secret", "ConfigMap", "PersistentVolumeClaim", "Service", "Deployment"]);
    let volume = &stacks.scene.get(DEPLOYMENT, "shop")["spec"]["template"]["spec"]["volumes"][0];
    assert_eq!(volume["configMap"]["defaultMode"], 0o440);

    assert_eq!(stacks.poll(&host, "s"), ready);
    assert!(stacks.proxy.requests("PATCH /secrets/").len() == 1);
}

#[test]
fn a_suspended_stack_changes_nothing() {
    let stacks = Stacks::new();
    let host = stacks.launch.start();
    stacks.add(&host, "s", json!({}), &manifests(&["a"]));
    stacks.scene.patch(STACK, "s", json!({"spec": {"suspend": true}}));
    host.settle();
    assert_eq!(stacks.release(&host, "s", &manifests(&["b"]))["reason"], "Suspended");
    assert_eq!(stacks.scene.names(CONFIG_MAP), ["a"]);
    stacks.scene.patch(STACK, "s", json!({"spec": {"suspend": false}}));
    stacks.scene.await_gone(CONFIG_MAP, "a");
}

#[test]
fn other_tools_marks_count_as_labels_and_on_the_live_object() {
    let stacks = Stacks::new();
    let host = stacks.launch.start();
    let flux = merged([child("flux", "1"), labelled(json!({"kustomize.toolkit.fluxcd.io/prune": "disabled"}))]);
    let content = documents(&[flux]) + &manifests(&["helm", "kept", "label", "plain"]);
    stacks.add(&host, "s", json!({"continueResyncOnCommitMatch": true}), &content);
    stacks.scene.kubectl(&["annotate", "configmap", "helm", "helm.sh/resource-policy=keep"]);
    stacks.scene.kubectl(&["label", "configmap", "label", "wopf.dev/prune=disabled"]);
    stacks.poll(&host, "s");
    stacks.release(&host, "s", &manifests(&["kept"]));
    assert_eq!(stacks.poll(&host, "s")["status"], "True");
    assert_eq!(stacks.scene.names(CONFIG_MAP), ["flux", "helm", "kept", "label"]);
}

#[test]
fn a_deletion_policy_counts_while_the_stack_is_suspended_or_its_manifests_are_lost() {
    for suspend in [true, false] {
        let stacks = Stacks::new();
        let host = stacks.launch.start();
        stacks.add(&host, "s", json!({}), &manifests(&["a"]));
        stacks.answer("s", 404, "");
        stacks.scene.patch(STACK, "s", json!({"spec": {"suspend": suspend, "deletionPolicy": "Orphan"}}));
        host.settle();
        stacks.delete("s", "--cascade=foreground");
        assert_eq!(stacks.scene.names(CONFIG_MAP), ["a"]);
    }
}

#[test]
fn a_move_that_is_reverted_before_the_heir_has_polled_leaves_the_object_with_its_stack() {
    let stacks = Stacks::new();
    let host = stacks.launch.start();
    let with_claim = documents(&[child("of-a", "1"), claim()]);
    stacks.add(&host, "a", json!({}), &with_claim);
    stacks.add(&host, "b", json!({}), &manifests(&["of-b"]));
    let before = live_claim(&stacks.scene);
    stacks.answer("b", 200, &documents(&[child("of-b", "1"), claim()]));
    stacks.release(&host, "a", &manifests(&["of-a"]));
    stacks.answer("b", 200, &manifests(&["of-b"]));
    assert_eq!(stacks.release(&host, "a", &with_claim)["status"], "True");
    assert_eq!(live_claim(&stacks.scene), before);
}
