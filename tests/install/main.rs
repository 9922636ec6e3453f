//! The whole way of a platform team, on a control plane of its own: `deploy/` as it is, a real registry, and the host
//! confined as its pod confines it.
#![allow(clippy::unwrap_used)]

use std::{fs, process::Command};

use base64::prelude::*;
use rustix::process::{Pid, Signal, kill_process};
use wopf_control_plane::Guarded;
use wopf_test_kit::*;

const PLUGINS: [&str; 6] = ["workflow", "audit", "mirror", "ttl", "certs", "sync"];

/// Only the port differs from the Deployment, since the tests share the machine's network.
fn start_pod(installation: &Installation) -> Host {
    let pod = installation.system.get(DEPLOYMENT, "wopf")["spec"]["template"]["spec"].clone();
    // OpenShift refuses a pod that names its user, and assigns one such as this.
    assert!(pod["securityContext"]["runAsUser"].is_null());
    let (container, user) = (&pod["containers"][0], "1000660000");
    let (root, account, cache) =
        (installation.file("root"), "var/run/secrets/kubernetes.io/serviceaccount", installation.file("cache"));
    printed(Command::new(repository().join("deploy/make-root")).arg(env!("CARGO_BIN_EXE_wopf")).arg(&root));
    let mount = text(&container["volumeMounts"][0]["mountPath"]);
    for folder in [account, "proc", "dev", &mount[1..]] {
        fs::create_dir_all(root.join(folder)).unwrap();
    }
    fs::create_dir_all(&cache).unwrap();
    fs::write(root.join(account).join("namespace"), "wopf-system").unwrap();
    ["token", "ca.crt"]
        .iter()
        .for_each(|name| _ = fs::copy(installation.file(name), root.join(account).join(name)).unwrap());

    let mut command = Guarded::command("bwrap");
    command.args([
        "--unshare-user",
        "--unshare-pid",
        "--as-pid-1",
        "--die-with-parent",
        "--clearenv",
        "--cap-drop",
        "ALL",
    ]);
    command.args(["--uid", user, "--gid", "0", "--ro-bind"]).arg(&root).args(["/", "--proc", "/proc", "--dev", "/dev"]);
    command.arg("--bind").arg(&cache).arg(&mount);
    let port = plane().client.server.rsplit(':').next().unwrap();
    command.args(["--setenv", "KUBERNETES_SERVICE_HOST", "127.0.0.1", "--setenv", "KUBERNETES_SERVICE_PORT", port]);
    for variable in container["env"].as_array().unwrap() {
        command.args(["--setenv", &text(&variable["name"]), &text(&variable["value"])]);
    }
    let arguments =
        container["args"].as_array().unwrap().iter().map(|argument| text(argument).replace(":9673", "127.0.0.1:0"));
    command.arg("/wopf").args(arguments).arg("--webhook-listen=127.0.0.1:0");
    Host::spawn(command, scratch())
}

fn children(id: &str) -> Vec<String> {
    let tasks = fs::read_dir(format!("/proc/{id}/task")).unwrap().flatten();
    let lists: Vec<_> =
        tasks.map(|task| fs::read_to_string(task.path().join("children")).unwrap_or_default()).collect();
    lists.iter().flat_map(|list| list.split_whitespace()).map(str::to_owned).collect()
}

#[test]
fn all_six_plugins_run_from_a_registry_on_their_generated_rights() {
    printed(kubectl().args(["apply", "--warnings-as-errors", "-k", "deploy"]));
    let mut installation = Installation::applied_in(Scene { namespace: "wopf-system".to_owned() });
    // The namespace enforces the restricted level, and refuses any pod that falls short of it.
    installation.system.create(
        "v1/Pod",
        "as-deployed",
        installation.system.get(DEPLOYMENT, "wopf")["spec"]["template"].clone(),
    );
    let (registry, web) = (Registry::private(), Server::web());
    let login = json!({"auths": {&registry.address: {"auth": BASE64_STANDARD.encode("user:secret")}}});
    let module = |name: &str| registry.module(&format!("plugins/{name}:v1"));
    let push = |name: &str| registry.pushing(name, &module(name));
    assert_eq!(push("ttl").output().unwrap().status.code(), Some(1));
    registry.log_in(&login);
    installation.system.create(
        SECRET,
        "login",
        json!({"type": "kubernetes.io/dockerconfigjson", "stringData": {".dockerconfigjson": login.to_string()}}),
    );

    // The confined host is left to compile the smallest plugin itself.
    installation.start_with_new_cache(&["workflow", "audit", "mirror", "certs", "sync"]);
    let host = start_pod(&installation);
    host.await_ready();
    for name in PLUGINS {
        let by_digest = printed(&mut push(name)).trim().to_owned();
        let module = if name == "ttl" { by_digest.clone() } else { module(name) };
        installation.add(
            name,
            name,
            json!({}),
            &["--module", &module, "--pull-secret=login", "--allow-host", &web.address],
        );
        installation.await_reason(name, "Running");
        assert!(by_digest.ends_with(&text(&installation.system.get(OPERATOR, name)["status"]["digest"])));
    }

    let scene = Scene::default();
    let target = scene.sibling("target");
    let manifest = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "synced"}});
    let _content = web.always("", Fault::Answer(200, manifest.to_string()));
    let labels = json!({"examples.wopf.dev/audit": "true", "examples.wopf.dev/mirror": "true"});
    let job = json!({"template": {"spec": {"containers": [{"name": "main", "image": "example"}]}}});
    target.open(json!({"examples.wopf.dev/accept-mirrors": "true"}));
    scene.create(WORKFLOW, "w", json!({"spec": {"steps": [{"name": "x", "sleep": "10ms"}]}}));
    scene.create(WORKFLOW, "j", json!({"spec": {"steps": [{"name": "x", "job": job}]}}));
    scene.create(CERTIFICATE, "c", json!({"spec": {"secretName": "tls", "dnsNames": ["example.com"]}}));
    scene.create(STACK, "s", json!({"spec": {"url": web.url("/")}}));
    scene.create(
        SECRET,
        "m",
        json!({"metadata": {"labels": labels, "annotations": {"examples.wopf.dev/mirror-to": target.namespace}}}),
    );
    scene.await_field(WORKFLOW, "w", "/status/phase", "Succeeded");
    eventually("a Job", || scene.names(JOB).pop());
    [(CERTIFICATE, "c"), (STACK, "s")]
        .iter()
        .for_each(|(kind, name)| drop(scene.await_field(kind, name, "/status/conditions/0/status", "True")));
    target.await_present(SECRET, "m");
    scene.await_event("Created", "");
    scene.patch(SECRET, "m", json!({"metadata": {"annotations": {"k8s-ttl-controller.twin.sh/ttl": "0"}}}));
    scene.await_gone(SECRET, "m");
    assert!(target.names(SECRET).is_empty() && host.lines_with("forbidden").is_empty());

    let is_pid_1 =
        |id: &String| fs::read_to_string(format!("/proc/{id}/status")).unwrap().contains(&format!("NSpid:\t{id}\t1\n"));
    let id = children(&host.id().to_string()).into_iter().find(is_pid_1).unwrap();
    assert!(fs::write(format!("/proc/{id}/root/file"), "").is_err());
    // It reaps its compilers and downloaders, and an orphan such as `kubectl exec` leaves.
    printed(Command::new("nsenter").args([
        "--target",
        &id,
        "--user",
        "--pid",
        "--preserve-credentials",
        "sh",
        "-c",
        "sleep 0.1 &",
    ]));
    eventually("every child to be reaped", || children(&id).is_empty().then_some(()));
    kill_process(Pid::from_raw(id.parse().unwrap()).unwrap(), Signal::TERM).unwrap();
    assert!(host.await_exit().success());

    // A restart finds the running digests in its cache, with the registry gone.
    drop(registry);
    let host = start_pod(&installation);
    PLUGINS.iter().for_each(|name| drop(host.await_log(&format!("\"ready\",\"plugin\":\"{name}\""))));
}
