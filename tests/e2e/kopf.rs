//! Taking over from the real Kopf.

use crate::*;

const DEFAULT_PREFIX: &str = "kopf.zalando.org";
const DEFAULT_FINALIZER: &str = "kopf.zalando.org/KopfFinalizerMarker";
const HANDLERS: [&str; 6] = ["create", "second_create", "update", "second_update", "delete", "unmatch"];

/// Every handler of the probe matches it.
fn thing(size: u64, stuck: &str) -> Value {
    merged([sized(size), labelled(json!({"stuck": stuck}))])
}

fn await_annotation(scene: &Scene, name: &str, annotation: &str, part: &str) {
    eventually(annotation, || {
        text(&scene.get(THING, name)["metadata"]["annotations"][annotation]).contains(part).then_some(())
    });
}

fn successor(scene: &Scene, prefix: Option<&str>) -> Launch {
    let config = json!({"enable": HANDLERS, "set": {"unmatch": {"filter": {}}}, "takesOver": [DEFAULT_FINALIZER]});
    let flag = format!("--take-over-kopf=probe{}", prefix.map(|prefix| format!("={prefix}")).unwrap_or_default());
    scene.wopf().probe_with(config).arguments(&[&flag])
}

fn runs_on(host: &Host, name: &str) -> Vec<String> {
    host.all_runs().into_iter().filter(|run| run.name == name).map(|run| run.handler).collect()
}

fn nothing_is_lost_and_no_create_runs_again(custom: Option<&str>) {
    let (scene, prefix) = (Scene::default(), custom.unwrap_or(DEFAULT_PREFIX));
    let kopf = Kopf::with_prefix(&scene, "replaced.py", custom);
    let updated = [("edited", ""), ("updating", "second_update"), ("undone", "second_update")];
    for (name, stuck) in [("settled", ""), ("deleting", "unmatch"), ("deleted", "")].into_iter().chain(updated) {
        scene.create(THING, name, thing(1, stuck));
        await_annotation(&scene, name, &format!("{prefix}/last-handled-configuration"), "size");
    }
    scene.create(THING, "creating", thing(1, "second_create"));
    scene.patch(THING, "updating", sized(2));
    scene.patch(THING, "undone", sized(2));
    await_annotation(&scene, "undone", &format!("{prefix}/second_update"), "stuck");
    scene.delete(THING, "deleting");
    for (name, stuck) in [("creating", "second_create"), ("updating", "second_update"), ("deleting", "unmatch")] {
        await_annotation(&scene, name, &format!("{prefix}/{stuck}"), "stuck");
    }
    drop(kopf);
    scene.patch(THING, "edited", sized(5));
    scene.patch(THING, "undone", sized(1));
    scene.delete(THING, "deleted");
    scene.create(THING, "unseen", thing(1, ""));

    let events = plane().client.watch(&scene.path(THING)).unwrap();
    let host = successor(&scene, custom).start();
    scene.await_gone(THING, "deleting");
    scene.await_gone(THING, "deleted");
    host.settle();
    assert_eq!(runs_on(&host, "settled"), [""; 0]);
    assert_eq!(runs_on(&host, "creating"), ["second_create"]);
    assert_eq!(runs_on(&host, "unseen"), ["create", "second_create"]);
    assert_eq!(runs_on(&host, "undone"), ["update", "second_update"]);
    assert_eq!(runs_on(&host, "deleting"), ["unmatch"]);
    assert_eq!(runs_on(&host, "deleted"), ["delete", "unmatch"]);
    for (name, change) in [("edited", "spec.size: 1 -> 5"), ("updating", "spec.size: 1 -> 2")] {
        assert_eq!(runs_on(&host, name), ["update", "second_update"]);
        assert!(host.all_runs().iter().filter(|run| run.name == name).all(|run| fields(run) == [change]));
    }
    assert!(scene.list(THING).iter().all(|thing| finalizers(thing) == [FINALIZER]));

    // A copy has Kopf's annotations, and an object that has lost its state still has them. Neither may reuse them.
    scene.create(THING, "copy", merged([exported(scene.get(THING, "settled")), json!({"metadata": {"name": "copy"}})]));
    scene.patch(THING, "edited", annotated(json!({STATE: null})));
    host.settle();
    assert_eq!(runs_on(&host, "copy"), ["create", "second_create"]);
    assert_eq!(runs_on(&host, "edited")[2..], ["create", "second_create"]);
    let versions = events.take_while(|event| event["object"]["metadata"]["name"] != "copy");
    for event in versions.filter(|event| event["type"] != "DELETED" && event["object"]["metadata"]["name"] != "unseen")
    {
        assert!(!finalizers(&event["object"]).is_empty(), "{event}");
    }
    assert!(scene.events("KopfStillRunning").is_empty());

    drop(host);
    let host = successor(&scene, custom).start();
    host.settle();
    assert!(host.all_runs().is_empty());
}

#[test]
fn with_its_default_storage() {
    nothing_is_lost_and_no_create_runs_again(None);
}

#[test]
fn with_a_prefix_of_its_own() {
    nothing_is_lost_and_no_create_runs_again(Some("shop.example.com"));
}

#[test]
fn a_kopf_that_still_runs_is_reported_and_creates_nothing_again() {
    let scene = Scene::default();
    let kopf = Kopf::start(&scene, "replaced.py");
    scene.create(THING, "a", thing(1, ""));
    await_annotation(&scene, "a", &format!("{DEFAULT_PREFIX}/last-handled-configuration"), "size");
    let host = scene.wopf().probe(&["create", "update"]).arguments(&["--take-over-kopf=probe"]).start();
    host.settle();
    scene.patch(THING, "a", sized(2));
    scene.await_event("KopfStillRunning", "has handled this object");
    host.await_log("Kopf seems to be still running");
    assert_eq!(kopf.log().matches("kopf ran create").count(), 1);
    assert_eq!(finalizers(&scene.get(THING, "a")), [DEFAULT_FINALIZER]);
}

#[test]
fn another_prefix_than_kopfs_is_pointed_out() {
    let scene = Scene::default();
    scene.create(THING, "a", merged([sized(1), annotated(json!({"a.test/last-handled-configuration": "{}"}))]));
    let _host = scene.wopf().probe(&["create"]).arguments(&["--take-over-kopf=probe"]).start();
    scene.await_event("KopfStateIgnored", "with the prefix a.test");
}

#[test]
fn a_wasm_operator_takes_over_and_a_manifest_with_kopfs_annotation_is_still_created() {
    let scene = Scene::default();
    let handled = annotated(json!({"a.test/last-handled-configuration": "{\"spec\":{\"size\":1}}\n"}));
    scene.create(THING, "before", merged([sized(2), handled.clone()]));
    let installation = Installation::beside(&scene);
    let flags = ["--no-crds", "--watch-namespace", &scene.namespace, "--take-over-kopf=a.test"];
    installation.add("probe", "probe", json!({"enable": ["create", "update"]}), &flags);
    let host = installation.serve();
    assert_eq!(fields(&host.await_runs("update", 1)[0]), ["spec.size: 1 -> 2"]);
    scene.create(THING, "after", merged([sized(1), handled]));
    assert_eq!(names(&host.settled_runs("create")), ["after"]);
    assert!(scene.events("KopfStillRunning").is_empty());
    installation.change("probe", json!({"takeOverKopf": {"prefix": "A/b"}}));
    assert_contains(&installation.await_reason("probe", "InvalidSpec"), "spec.takeOverKopf.prefix");
}
