//! plugins/mirror.

use crate::*;

const CONSENT: &str = "examples.wopf.dev/accept-mirrors";
const LABEL: &str = "examples.wopf.dev/mirror";
const LIST: &str = "examples.wopf.dev/mirror-to";
const FROM: &str = "examples.wopf.dev/mirrored-from";

struct Mirror {
    source: Scene,
    /// The first two exist and consent.
    targets: [Scene; 3],
    launch: Launch,
}

impl Mirror {
    fn new() -> Self {
        let source = Scene::default();
        let targets = ["a", "b", "c"].map(|suffix| source.sibling(suffix));
        targets[..2].iter().for_each(|target| _ = target.open(json!({CONSENT: "true"})));
        let watch = |launch: Launch, target: &Scene| launch.arguments(&["--namespace", &target.namespace]);
        Self { launch: targets.iter().fold(source.wopf().plugin("mirror"), watch), source, targets }
    }

    fn listing(&self, targets: &[usize]) -> Value {
        let names: Vec<_> = targets.iter().map(|target| self.targets[*target].namespace.as_str()).collect();
        let annotations = json!({"examples.wopf.dev/mirror-to": names.join(", ")});
        json!({"metadata": {"labels": {"examples.wopf.dev/mirror": "true"}, "annotations": annotations}})
    }

    /// The number of Secrets in the first two targets.
    fn copies(&self) -> [usize; 2] {
        [0, 1].map(|target| self.targets[target].names(SECRET).len())
    }

    fn create(&self, kind: &str, targets: &[usize]) {
        self.source.create(kind, "m", merged([self.listing(targets), json!({"data": {"key": "b25l"}})]));
    }
}

#[test]
fn copies_follow_edits_and_are_restored() {
    for kind in [CONFIG_MAP, SECRET] {
        let mirror = Mirror::new();
        let ([a, b, _], host) = (&mirror.targets, mirror.launch.start());
        mirror.create(kind, &[0, 1]);
        a.await_field(kind, "m", "/data/key", "b25l");
        mirror.source.patch(kind, "m", json!({"data": {"key": null, "new": "dHdv"}}));
        let content = json!({"new": "dHdv"});
        [a, b].iter().for_each(|target| drop(target.await_field(kind, "m", "/data", content.clone())));

        for damage in [
            json!({"data": {"extra": "eA=="}}),
            json!({"data": {"new": "eA=="}, "metadata": {"labels": null}}),
            json!({"data": {"new": "eA=="}, "immutable": true}),
        ] {
            host.settle();
            a.patch(kind, "m", damage);
            a.await_field(kind, "m", "/data", content.clone());
        }
        b.delete(kind, "m");
        b.await_field(kind, "m", "/data", content);
        host.settle();
        drop(host);

        let host = mirror.launch.start();
        host.settle();
        assert_eq!(host.writes(), 0);
    }
}

#[test]
fn copies_go_when_their_namespace_leaves_the_list_the_label_goes_or_the_source_is_deleted() {
    for host_is_down in [false, true] {
        let mirror = Mirror::new();
        let (source, [a, b, _]) = (&mirror.source, &mirror.targets);
        let mut host = Some(mirror.launch.start());
        let mut after = |change: &dyn Fn()| {
            host.take_if(|_| host_is_down);
            change();
            host.get_or_insert_with(|| mirror.launch.start()).settle();
            [a, b].map(|target| target.names(SECRET).len())
        };
        assert_eq!(after(&|| mirror.create(SECRET, &[0, 1])), [1, 1]);
        assert_eq!(after(&|| drop(source.patch(SECRET, "m", mirror.listing(&[1])))), [0, 1]);
        assert_eq!(after(&|| drop(source.patch(SECRET, "m", labelled(Value::Null)))), [0, 0]);
        assert!(finalizers(&source.get(SECRET, "m")).is_empty());
        assert_eq!(after(&|| drop(source.patch(SECRET, "m", mirror.listing(&[0, 1])))), [1, 1]);
        assert_eq!(after(&|| source.delete(SECRET, "m")), [0, 0]);
        assert!(source.names(SECRET).is_empty());
    }
}

#[test]
fn a_namespace_gets_its_copy_when_it_appears_or_consents_and_loses_it_with_its_consent() {
    let mirror = Mirror::new();
    let ([a, _, late], host) = (&mirror.targets, mirror.launch.start());
    let consent = |value: Value| a.patch(NAMESPACE, &a.namespace, labelled(json!({CONSENT: value})));
    consent("false".into());
    mirror.create(CONFIG_MAP, &[0, 2]);
    host.settle();
    assert!(a.names(CONFIG_MAP).is_empty());
    late.open(json!({CONSENT: "true"})).await_present(CONFIG_MAP, "m");
    consent("true".into());
    a.await_present(CONFIG_MAP, "m");
    consent(Value::Null);
    a.await_gone(CONFIG_MAP, "m");
}

#[test]
fn an_object_that_is_not_its_own_copy_is_never_overwritten_or_deleted() {
    let mirror = Mirror::new();
    let ([a, b, _], _host) = (&mirror.targets, mirror.launch.start());
    let theirs = a.create(CONFIG_MAP, "m", json!({"data": {"key": "theirs"}}));
    mirror.create(CONFIG_MAP, &[0, 1]);
    mirror.source.await_event("NameTaken", &a.namespace);
    b.await_present(CONFIG_MAP, "m");

    // Nor is the copy of another source of the same name.
    let copy = b.get(CONFIG_MAP, "m");
    let rival = mirror.targets[2].open(json!({}));
    rival.create(CONFIG_MAP, "m", mirror.listing(&[1]));
    rival.await_event("NameTaken", &b.namespace);
    rival.delete(CONFIG_MAP, "m");
    rival.await_gone(CONFIG_MAP, "m");
    assert_eq!(b.get(CONFIG_MAP, "m"), copy);

    mirror.source.delete(CONFIG_MAP, "m");
    mirror.source.await_gone(CONFIG_MAP, "m");
    assert_eq!(a.get(CONFIG_MAP, "m"), theirs);
}

#[test]
fn a_namespace_that_refuses_its_copy_holds_up_no_other() {
    let (mirror, proxy) = (Mirror::new(), Server::proxy());
    let [a, b, _] = &mirror.targets;
    let _quota = proxy.always(&format!("POST {}", a.namespace), Fault::Answer(403, "over quota".into()));
    let host = mirror.launch.clone().through(&proxy).start();
    mirror.create(SECRET, &[0, 1]);
    mirror.source.await_event("CopyFailed", "over quota");
    host.settle();
    b.delete(SECRET, "m");
    b.await_present(SECRET, "m");
    assert_eq!(host.metric("wopf_handler_runs_total outcome=retry"), 0);
}

#[test]
fn a_copy_that_someone_made_of_a_copy_is_never_deleted_or_overwritten() {
    let mirror = Mirror::new();
    let (source, [a, b, _], host) = (&mirror.source, &mirror.targets, mirror.launch.start());
    mirror.create(SECRET, &[0]);
    let theirs = b.create(SECRET, "m", exported(a.await_present(SECRET, "m")));
    host.settle();
    assert_eq!(b.get(SECRET, "m"), theirs);
    b.await_event("NotDeleted", "nothing shows that mirror made it");
    source.patch(SECRET, "m", merged([mirror.listing(&[0, 1]), json!({"data": {"key": "dHdv"}})]));
    source.await_event("NameTaken", &b.namespace);
    source.delete(SECRET, "m");
    source.await_gone(SECRET, "m");
    assert_eq!((a.get(SECRET, "m"), b.get(SECRET, "m")), (Value::Null, theirs));
    a.await_event("CopyDeleted", "because its source is being deleted");
    host.await_log("because its source is being deleted");
}

#[test]
fn copies_of_the_released_version_are_updated_and_deleted_and_copies_of_those_are_kept() {
    let mirror = Mirror::new();
    let (source, [a, b, c]) = (&mirror.source, &mirror.targets);
    let marks = json!({FROM: source.namespace});
    let released = json!({"metadata": {"labels": marks, "annotations": marks}, "data": {"key": "b2xk"}});
    let kept = a.create_as("wopf/mirror/mirror", SECRET, "m", released.clone());
    b.create_as("wopf/mirror/mirror", SECRET, "m", released);
    // This one even comes with mirror's managedFields.
    let managed = json!({"metadata": {"managedFields": kept["metadata"]["managedFields"]}});
    let theirs = c.open(json!({})).create(SECRET, "m", merged([exported(kept.clone()), managed]));
    mirror.create(SECRET, &[0]);
    mirror.launch.start().settle();
    let updated = a.get(SECRET, "m");
    assert_eq!((&updated["metadata"]["uid"], &updated["data"]["key"]), (&kept["metadata"]["uid"], &json!("b25l")));
    assert_eq!((b.get(SECRET, "m"), c.get(SECRET, "m")), (Value::Null, theirs));
}

#[test]
fn globs_and_lists_as_people_type_them_work_and_one_that_cannot_be_read_deletes_nothing() {
    let mirror = Mirror::new();
    let (source, [a, b, late], host) = (&mirror.source, &mirror.targets, mirror.launch.start());
    let (own, [a_name, b_name]) = (&source.namespace, [&a.namespace, &b.namespace]);
    mirror.create(SECRET, &[0, 1]);
    let uid = b.await_present(SECRET, "m")["metadata"]["uid"].take();
    for list in [
        format!("{a_name} {b_name}"),
        format!("[\"{a_name}\", \"{b_name}\"]"),
        format!("- {a_name}\n- {}\n", b_name.to_uppercase()),
        format!("{a_name}, {own}-.*"),
        format!("{a_name}, {own} b"),
        format!("x{own}-*"),
        format!("{own}-*"),
    ] {
        source.patch(SECRET, "m", annotated(json!({LIST: list})));
        host.settle();
        assert_eq!((mirror.copies(), &b.get(SECRET, "m")["metadata"]["uid"]), ([1, 1], &uid), "{list}");
    }
    source.await_event("InvalidList", "-.*\" in examples.wopf.dev/mirror-to is neither a namespace nor a glob");
    source.await_event("InvalidList", "matches no namespace");
    late.open(json!({CONSENT: "true"})).await_present(SECRET, "m");
    source.patch(SECRET, "m", annotated(json!({LIST: format!("{own}-a*")})));
    b.await_gone(SECRET, "m");
    source.patch(SECRET, "m", annotated(json!({LIST: ""})));
    a.await_gone(SECRET, "m");
}

#[test]
fn a_misspelt_label_or_annotation_deletes_nothing() {
    let mirror = Mirror::new();
    let (source, [a, ..], host) = (&mirror.source, &mirror.targets, mirror.launch.start());
    mirror.create(SECRET, &[0, 1]);
    host.settle();
    a.patch(NAMESPACE, &a.namespace, labelled(json!({CONSENT: "True"})));
    source.await_event("InvalidLabel", "is \"True\"");
    for (mistake, reason, why) in [
        (annotated(json!({LIST: null, "examples.wopf.dev/mirror_to": "x"})), "InvalidList", "mirror_to looks like"),
        (
            annotated(json!({"examples.wopf.dev/mirror_to": null, "mirror-to": "x"})),
            "InvalidList",
            "mirror-to looks like",
        ),
        (labelled(json!({LABEL: "ture"})), "InvalidLabel", "is \"ture\""),
        (labelled(json!({LABEL: null, "example.wopf.dev/mirror": "true"})), "InvalidLabel", "looks like a misspelling"),
    ] {
        source.patch(SECRET, "m", mistake);
        source.await_event(reason, why);
        host.settle();
        assert_eq!(mirror.copies(), [1, 1], "{why}");
    }
    source.delete(SECRET, "m");
    source.await_gone(SECRET, "m");
    assert_eq!(mirror.copies(), [0, 0]);
}

#[test]
fn copies_go_when_their_source_lost_its_label_and_its_finalizer_while_the_host_was_down() {
    for also_deleted in [false, true] {
        let mirror = Mirror::new();
        mirror.create(SECRET, &[0, 1]);
        mirror.launch.start().settle();
        assert_eq!(mirror.copies(), [1, 1]);
        mirror.source.replace(SECRET, "m", json!({"data": {"key": "b25l"}}));
        if also_deleted {
            mirror.source.delete(SECRET, "m");
        }
        mirror.launch.start().settle();
        assert_eq!(mirror.copies(), [0, 0]);
    }
}

#[test]
fn a_copy_that_is_restored_before_its_source_is_kept() {
    let mirror = Mirror::new();
    let (source, [a, ..], _host) = (&mirror.source, &mirror.targets, mirror.launch.start());
    mirror.create(SECRET, &[0]);
    let backup = backed_up(a.await_present(SECRET, "m"));
    source.delete(SECRET, "m");
    source.await_gone(SECRET, "m");
    let restored = a.create(SECRET, "m", backup);
    a.await_event("NotDeleted", "its source is gone");
    assert_eq!(a.get(SECRET, "m"), restored);
}

#[test]
fn a_copy_that_was_made_a_source_outlives_its_own_source() {
    let mirror = Mirror::new();
    let (source, [a, ..], host) = (&mirror.source, &mirror.targets, mirror.launch.start());
    mirror.create(SECRET, &[0]);
    host.settle();
    a.patch(SECRET, "m", labelled(json!({LABEL: "true"})));
    source.delete(SECRET, "m");
    source.await_gone(SECRET, "m");
    a.await_event("NotDeleted", "labelled it as a source");
    host.settle();
    assert!(a.await_present(SECRET, "m")["metadata"]["deletionTimestamp"].is_null());
}
