//! For a scenario of each plugin: kill the host after its first write, after its second, and so on, and restart it.

use std::time::Duration;

use crate::{
    audit::{audit, audited},
    certs::certificate,
    sync::manifests,
    workflow::{end_job, job_step},
    *,
};

/// What differs between any two runs.
const VOLATILE: [&str; 12] = [
    "creationTimestamp",
    "finishedAt",
    "lastTransitionTime",
    "managedFields",
    "notAfter",
    "previous",
    "renewalTime",
    "resourceVersion",
    "startedAt",
    "ca.crt",
    "tls.crt",
    "tls.key",
];

pub struct Trial {
    pub scene: Scene,
    proxy: Server,
    launch: Launch,
    host: Option<Host>,
    /// Until the crash: the writes that pass, and the refusal of all after them. A host that has asked for one more
    /// write has done all that it can do without it.
    doom: Option<[Rule; 2]>,
}

impl Trial {
    pub fn start(&mut self, launch: Launch) {
        self.launch = launch.through(&self.proxy);
        self.host = Some(self.launch.start());
    }

    /// Waits until the host is at rest and the condition holds, and crashes it on the way when its time has come.
    #[track_caller]
    pub fn until(&mut self, what: &str, holds: impl Fn(&Scene) -> bool) {
        let is_due = |trial: &Self| trial.doom.as_ref().is_some_and(|[refusal, _]| refusal.hits() > 0);
        eventually(what, || (is_due(self) || holds(&self.scene)).then_some(()));
        self.host.as_ref().unwrap().settle();
        if is_due(self) {
            self.host = None;
            self.proxy.requests("WRITE").iter().for_each(|request| _ = request.await_code());
            self.doom = None;
            self.host = Some(self.launch.start());
            self.until(what, holds);
        }
    }

    /// The objects, and how many the host created and deleted.
    fn outcome(&self, kinds: &[&str]) -> (Value, [usize; 2]) {
        let scenes = [self.scene.clone(), self.scene.sibling("a"), self.scene.sibling("b")];
        let objects: Vec<_> = scenes.iter().flat_map(|scene| kinds.iter().flat_map(|kind| scene.list(kind))).collect();
        let mut all = json!(objects).to_string().replace(&self.scene.namespace, "namespace");
        for uid in objects.iter().map(|object| text(&object["metadata"]["uid"])) {
            all = all.replace(&uid, "uid").replace(&uid[..8], "uid");
        }
        let writes = self.proxy.requests("WRITE");
        let created = writes.iter().filter(|write| write.await_code() == 201).count();
        let deleted = writes.iter().filter(|write| write.method == "DELETE" && write.await_code() == 200).count();
        (steady(all.parse().unwrap()), [created, deleted])
    }
}

fn steady(value: Value) -> Value {
    match value {
        Value::Object(fields) => {
            let kept = fields.into_iter().filter(|(name, _)| !VOLATILE.contains(&name.as_str()));
            // The digest of a child's content is salted with its owner's UID.
            let is_salted = |name: &str| name.starts_with("content.wopf.dev/");
            kept.map(|(name, value)| (name.clone(), if is_salted(&name) { Value::Null } else { steady(value) }))
                .collect()
        }
        Value::Array(items) => items.into_iter().map(steady).collect(),
        Value::String(state) if state.contains(r#""format":1"#) => steady(state.parse().unwrap()),
        Value::String(message) if message.starts_with("valid until") => Value::Null,
        other => other,
    }
}

/// `churn` is how many objects the scenario has the plugin create and delete.
pub fn sweep(new_scene: impl Fn() -> Scene, kinds: &[&str], churn: [usize; 2], scenario: impl Fn(&mut Trial)) {
    let run = |writes: usize| {
        let proxy = Server::proxy();
        let doom = [proxy.always("WRITE", Fault::Refuse), proxy.next(writes, "WRITE", Fault::Delay(Duration::ZERO))];
        let mut trial = Trial { scene: new_scene(), proxy, launch: Launch::default(), host: None, doom: Some(doom) };
        scenario(&mut trial);
        (trial.outcome(kinds), trial.doom.is_none())
    };
    let (clean, _) = run(usize::MAX);
    assert_eq!(clean.1, churn);
    for writes in 0.. {
        let (outcome, crashed) = run(writes);
        assert!(outcome == clean, "a crash after {writes} writes leaves\n{outcome:?}\nin place of\n{clean:?}");
        if !crashed {
            return assert!(writes >= 2, "the scenario has only {writes} writes");
        }
    }
}

#[test]
fn workflow() {
    sweep(
        || Scene::for_plugin("workflow"),
        &[WORKFLOW, JOB],
        [1, 0],
        |trial| {
            trial.start(trial.scene.wopf().plugin("workflow"));
            trial.scene.create(
                WORKFLOW,
                "a",
                json!({"spec": {"steps": [{"name": "x", "sleep": "20ms"}, job_step("y")]}}),
            );
            trial.until("a Job", |scene| scene.get(WORKFLOW, "a")["status"]["job"].is_string());
            end_job(&trial.scene, &trial.scene.names(JOB)[0], true);
            trial.until("success", |scene| scene.get(WORKFLOW, "a")["status"]["phase"] == "Succeeded");
        },
    );
}

#[test]
fn audit_posts() {
    sweep(Scene::default, &[CONFIG_MAP], [0, 0], |trial| {
        let web = Server::web();
        trial.start(audit(&trial.scene, &web));
        trial.scene.create(CONFIG_MAP, "a", audited(json!({"data": {"key": "one"}})));
        trial.until("a POST", |_| !web.requests("one").is_empty());
        for value in ["two", "three"] {
            trial.scene.patch(CONFIG_MAP, "a", json!({"data": {"key": value}}));
            trial.until("a POST", |_| !web.requests(value).is_empty());
        }
        // A POST may come twice, and then has the same id and changes.
        let mut posts: Vec<_> = web.requests("POST").iter().map(Request::json).collect();
        posts.dedup_by_key(|post| [post["id"].clone(), post["changes"].clone()]);
        assert_eq!(posts.len(), 3, "{posts:?}");
    });
}

#[test]
fn mirror() {
    sweep(Scene::default, &[CONFIG_MAP], [2, 2], |trial| {
        let [a, b] = ["a", "b"].map(|suffix| trial.scene.sibling(suffix));
        _ = [&a, &b].map(|target| target.open(json!({"examples.wopf.dev/accept-mirrors": "true"})));
        trial.start(trial.scene.wopf().plugin("mirror").arguments(&["-n", &a.namespace, "-n", &b.namespace]));
        let source = |to: &str, value: &str| {
            let listing = json!({"metadata": {"annotations": {"examples.wopf.dev/mirror-to": to}}});
            merged([listing, labelled(json!({"examples.wopf.dev/mirror": "true"})), json!({"data": {"key": value}})])
        };
        let copies = || [&a, &b].map(|target| text(&target.get(CONFIG_MAP, "m")["data"]["key"]));
        trial.scene.create(CONFIG_MAP, "m", source(&format!("{},{}", a.namespace, b.namespace), "one"));
        trial.until("two copies", |_| copies() == ["one", "one"]);
        trial.scene.patch(CONFIG_MAP, "m", source(&a.namespace, "two"));
        trial.until("one copy", |_| copies() == ["two", "null"]);
        trial.scene.delete(CONFIG_MAP, "m");
        trial.until("the source to go", |scene| scene.names(CONFIG_MAP).is_empty());
        assert_eq!(copies(), ["null", "null"]);
    });
}

#[test]
fn ttl() {
    sweep(Scene::default, &[CONFIG_MAP], [0, 2], |trial| {
        for (name, ttl) in [("a", "0"), ("b", "0"), ("kept", "1w"), ("odd", "soon")] {
            let annotations = json!({"k8s-ttl-controller.twin.sh/ttl": ttl});
            trial.scene.create(CONFIG_MAP, name, json!({"metadata": {"annotations": annotations}}));
        }
        trial.start(trial.scene.wopf().plugin_as("ttl", "ttl", json!({"resources": ["configmaps"]})));
        trial.until("two to go", |scene| scene.names(CONFIG_MAP) == ["kept", "odd"]);
    });
}

#[test]
fn certs() {
    sweep(
        || Scene::for_plugin("certs"),
        &[CERTIFICATE, SECRET],
        [1, 0],
        |trial| {
            let is_ready = |scene: &Scene| {
                let certificate = scene.get(CERTIFICATE, "c");
                let ready = &certificate["status"]["conditions"][0];
                ready["status"] == "True" && ready["observedGeneration"] == certificate["metadata"]["generation"]
            };
            trial.start(trial.scene.wopf().plugin("certs"));
            trial.scene.create(CERTIFICATE, "c", certificate(json!({})));
            trial.until("a certificate", is_ready);
            trial.scene.patch(CERTIFICATE, "c", json!({"spec": {"dnsNames": ["c.example.com"]}}));
            trial.until("another", is_ready);
            let issued =
                trial.proxy.requests("WRITE /secrets/").into_iter().filter(|write| write.await_code() / 100 == 2);
            let mut issued: Vec<_> = issued.map(|write| write.json()["data"].take()).collect();
            issued.dedup();
            assert_eq!(issued.len(), 2);
        },
    );
}

#[test]
fn sync() {
    let web = Server::web();
    let _content = [("/1", ["a", "b"]), ("/2", ["b", "c"])]
        .map(|(path, names)| web.always(path, Fault::Answer(200, manifests(&names))));
    sweep(
        || Scene::for_plugin("sync"),
        &[STACK, CONFIG_MAP],
        [3, 1],
        |trial| {
            let has = |names: [&'static str; 2]| {
                move |scene: &Scene| {
                    let stack = scene.get(STACK, "s");
                    stack["status"]["conditions"][0]["observedGeneration"] == stack["metadata"]["generation"]
                        && scene.names(CONFIG_MAP) == names
                }
            };
            trial.start(trial.scene.wopf().plugin("sync").allow("sync", &web));
            trial.scene.create(STACK, "s", json!({"spec": {"url": web.url("/1"), "prune": true}}));
            trial.until("the first revision", has(["a", "b"]));
            trial.scene.patch(STACK, "s", json!({"spec": {"url": web.url("/2")}}));
            trial.until("the second", has(["b", "c"]));
        },
    );
}
