//! What people do to the six plugins' objects, and what they may expect in the end.

use std::{thread, time::Duration};

use wopf_test_kit::*;

const NAMES: usize = 8;
const AUDIT: &str = "examples.wopf.dev/audit";
const MIRROR: &str = "examples.wopf.dev/mirror";
const MIRROR_TO: &str = "examples.wopf.dev/mirror-to";

pub struct Users<'a> {
    home: Scene,
    targets: [Scene; 2],
    web: &'a Server,
    _manifests: Vec<Rule>,
}

impl<'a> Users<'a> {
    pub fn new(web: &'a Server) -> Self {
        let [home, ..] = ["workflow", "certs", "sync"].map(Scene::for_plugin);
        let targets = ["a", "b"].map(|suffix| home.sibling(suffix));
        targets.iter().for_each(|target| _ = target.open(json!({"examples.wopf.dev/accept-mirrors": "true"})));
        let serve = |name: String| {
            let manifest = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}});
            web.always(&format!("GET /{name}"), Fault::Answer(200, manifest.to_string()))
        };
        let manifests = (0..NAMES).flat_map(|n| (0..3).map(move |revision| format!("stack{n}-{revision}"))).map(serve);
        Self { home, targets, web, _manifests: manifests.collect() }
    }

    pub fn launch(&self) -> Launch {
        let launch = ["workflow", "mirror", "certs", "sync"].into_iter().fold(self.home.wopf(), Launch::plugin);
        let launch = launch.plugin_as("audit", "audit", json!({"url": self.web.url("/hook")}));
        let launch = launch.plugin_as("ttl", "ttl", json!({"resources": ["configmaps", "secrets"]}));
        let launch = self.targets.iter().fold(launch, |launch, target| launch.arguments(&["-n", &target.namespace]));
        launch.allow("audit", self.web).allow("sync", self.web)
    }

    /// Edits, creates or deletes one object. The server may refuse, as when the object is just going.
    pub fn edit(&self) {
        thread::sleep(Duration::from_millis(60));
        let (n, value) = (fastrand::usize(..NAMES), random_text(10).to_lowercase());
        let pod = json!({"template": {"spec": {"containers": [{"name": "main", "image": "example"}]}}});
        let listed = self.targets.iter().filter(|_| fastrand::bool()).map(|target| target.namespace.as_str());
        let (kind, name, object) = match fastrand::u8(..10) {
            0 => (
                WORKFLOW,
                "w",
                json!({"spec": {"steps": [{"name": "x", "sleep": "300ms"}, {"name": "y", "job": pod}]}}),
            ),
            1 => (
                CERTIFICATE,
                "c",
                json!({"spec": {"secretName": format!("tls{n}"), "dnsNames": [format!("{value}.example.com")]}}),
            ),
            2 => {
                let url = self.web.url(&format!("/stack{n}-{}", fastrand::u8(..3)));
                (
                    STACK,
                    "stack",
                    json!({"spec": {"url": url, "interval": "3s", "prune": true, "continueResyncOnCommitMatch": true}}),
                )
            }
            3 | 4 => {
                let labels = json!({MIRROR: (fastrand::u8(..8) > 0).then_some("true")});
                let metadata =
                    json!({"labels": labels, "annotations": {MIRROR_TO: listed.collect::<Vec<_>>().join(",")}});
                (CONFIG_MAP, "mirrored", json!({"metadata": metadata, "data": {"key": value}}))
            }
            5 | 6 => (CONFIG_MAP, "audited", json!({"metadata": {"labels": {AUDIT: "true"}}, "data": {"key": value}})),
            7 => (SECRET, "expiring", json!({"metadata": {"annotations": {"k8s-ttl-controller.twin.sh/ttl": "2s"}}})),
            8 => return self.end_jobs(),
            _ => {
                let children = [
                    (&self.home, SECRET, format!("tls{n}")),
                    (&self.home, CONFIG_MAP, format!("stack{n}-{}", fastrand::u8(..3))),
                    (&self.targets[n % 2], CONFIG_MAP, format!("mirrored{n}")),
                ];
                let (scene, kind, name) = fastrand::choice(children).unwrap();
                send("DELETE", format!("{}/{name}", scene.path(kind)), None);
                return;
            }
        };
        let name = format!("{name}{n}");
        let path = format!("{}/{name}", self.home.path(kind));
        if fastrand::u8(..if kind == WORKFLOW { 2 } else { 6 }) == 0 {
            send("DELETE", path, None);
        } else if send("PATCH", path, Some(&object)) == 404 {
            self.home.create(kind, &name, object);
        }
    }

    fn end_jobs(&self) {
        let time = "2026-01-01T00:00:00Z";
        let conditions = ["SuccessCriteriaMet", "Complete"].map(|name| json!({"type": name, "status": "True"}));
        let status = json!({"status": {"startTime": time, "completionTime": time, "conditions": conditions}});
        for job in self.home.list(JOB).iter().filter(|job| job["status"]["completionTime"].is_null()) {
            send("PATCH", format!("{}/{}/status", self.home.path(JOB), name(job)), Some(&status));
        }
    }

    /// The first thing that is not as it should be.
    pub fn unconverged(&self) -> Option<String> {
        self.end_jobs();
        let [workflows, certificates, stacks, maps, secrets, jobs] =
            [WORKFLOW, CERTIFICATE, STACK, CONFIG_MAP, SECRET, JOB].map(|kind| self.home.list(kind));
        let is_ready = |object: &Value| {
            let ready = &object["status"]["conditions"][0];
            ready["status"] == "True" && ready["observedGeneration"] == object["metadata"]["generation"]
        };
        let children = |all: &[Value], owner: &Value| -> Vec<String> {
            let own =
                all.iter().filter(|child| child["metadata"]["ownerReferences"][0]["uid"] == owner["metadata"]["uid"]);
            own.map(name).collect()
        };
        let posts: Vec<_> = self.web.requests("POST /hook").iter().map(Request::json).collect();
        let is_reported = |map: &Value| {
            let last = posts.iter().rfind(|post| post["object"]["uid"] == map["metadata"]["uid"]);
            last.is_some_and(|post| post["changes"].to_string().contains(&text(&map["data"]["key"])))
        };
        let all = [&workflows, &certificates, &stacks, &maps, &secrets].into_iter().flatten();
        let wrong = all.into_iter().find(|object| match text(&object["kind"]).as_str() {
            _ if object["metadata"]["deletionTimestamp"].is_string() || name(object).starts_with("expiring") => true,
            "Workflow" => object["status"]["phase"] != "Succeeded" || children(&jobs, object).len() != 1,
            "Certificate" => !is_ready(object) || children(&secrets, object) != [text(&object["spec"]["secretName"])],
            "Stack" => {
                !is_ready(object)
                    || children(&maps, object) != [text(&object["spec"]["url"]).rsplit('/').next().unwrap()]
            }
            _ => name(object).starts_with("audited") && !is_reported(object),
        });
        let content = |map: &Value| (name(map), map["data"].clone());
        let has_its_copies = |target: &&Scene| {
            let is_listed = |map: &&Value| {
                map["metadata"]["labels"][MIRROR] == "true"
                    && text(&map["metadata"]["annotations"][MIRROR_TO]).contains(&target.namespace)
            };
            target.list(CONFIG_MAP).iter().map(content).eq(maps.iter().filter(is_listed).map(content))
        };
        let copies = |target: &Scene| {
            format!("{} has {}\nfor {}", target.namespace, json!(target.list(CONFIG_MAP)), json!(maps))
        };
        wrong.map(Value::to_string).or_else(|| self.targets.iter().find(|target| !has_its_copies(target)).map(copies))
    }
}

fn name(object: &Value) -> String {
    text(&object["metadata"]["name"])
}

fn send(method: &str, path: String, patch: Option<&Value>) -> u16 {
    plane()
        .client
        .send(method, &path, patch.map(|patch| ("application/merge-patch+json", patch.to_string())))
        .unwrap()
        .0
}
