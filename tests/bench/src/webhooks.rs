//! The latency of the webhook of examples/sidecar, in wopf and in controller-runtime.
//!
//! The reviews are sent straight to the webhook, since the API server's own time would hide the difference.

use std::{
    fs,
    process::{Command, ExitCode},
    thread,
    time::{Duration, Instant},
};

use base64::prelude::*;
use wopf_control_plane::{Client, Guarded};
use wopf_test_kit::*;

use crate::{
    build, check,
    operator::Operator,
    options::Options,
    table::{Runs, Table, Target::Times, number},
};

const WOPF: &str = "wopf";
const PEERS: [&str; 2] = ["controller-runtime", "controller-runtime-tuned"];
const INTERVAL: Duration = Duration::from_millis(10);
const WARM_UP: usize = 300;
const REVIEWS: usize = 1000;
const BACKLOG: usize = 5000;
const MOST_TIMES_THE_PEER: f64 = 1.5;
const ALLOWED_FOR_A_BACKLOG_MS: f64 = 5.0;

pub fn run(arguments: &[String]) -> bool {
    build::controller_runtime_peer();
    let operators = [WOPF, PEERS[0], PEERS[1]];
    let mut runs = Runs::new();
    for who in operators.repeat(Options::parse(arguments, &[], &["runs"]).number("runs", 3)) {
        let figures: Value = printed(crate::child().args(["webhooks-trial", who])).parse().unwrap();
        eprintln!("{who}: {figures}");
        runs.entry(who).or_default().push(figures);
    }
    let mut table = Table::new(&operators);
    table.work("100 reviews a second", runs.clone());
    table.row("p50, ms", "quiet p50", &[]);
    table.row("p99, ms", "quiet p99", &[Times(MOST_TIMES_THE_PEER, &PEERS)]);
    table.work("The same beside a backlog", runs.clone());
    table.row("p50, ms", "busy p50", &[]);
    table.row("p99, ms", "busy p99", &[]);

    let median =
        |who: &str, key: &str| percentile(runs[who].iter().map(|run| run[key].as_f64().unwrap()).collect(), 50);
    let best = median(PEERS[0], "quiet p99").min(median(PEERS[1], "quiet p99"));
    let (own, most) = (median(WOPF, "busy p99"), MOST_TIMES_THE_PEER * best + ALLOWED_FOR_A_BACKLOG_MS);
    check(own < most, format!("the p99 beside a backlog is {} ms, and must be under {}", number(own), number(most)))
        && !table.missed
}

/// The child's side. In wopf the backlog is another plugin's in the same host, and for a peer it is in another process.
pub fn trial(who: &str) -> ExitCode {
    start_a_control_plane_that_gives_way();
    let (scene, address, folder) = (Scene::for_plugin("workflow"), free_address(), scratch());
    let url = format!("https://{address}");
    let start = |with_backlog: bool| {
        let mut launch = Launch::default();
        if with_backlog {
            launch = launch.plugin("workflow");
        }
        if who == WOPF {
            launch = launch.plugin("sidecar").arguments(&["--webhook-url", &url]);
        }
        (who == WOPF || with_backlog).then(|| launch.arguments(&["--log-level", "info"]).spawn())
    };
    let mut peer = None;
    let mut authority = String::new();
    if who != WOPF {
        let made = rcgen::generate_simple_self_signed([address.ip().to_string()]).unwrap();
        authority = made.cert.pem();
        fs::write(folder.path().join("tls.crt"), &authority).unwrap();
        fs::write(folder.path().join("tls.key"), made.signing_key.serialize_pem()).unwrap();
        let mut command = Guarded::command(target_directory().join("release/controller-runtime-peer"));
        command.args((who == PEERS[1]).then_some("--tuned")).arg("sidecar").arg(address.to_string()).arg(folder.path());
        peer = Some(Operator::spawn(command));
    }
    let connect = || {
        eventually("the webhook to answer", || {
            let kind = "admissionregistration.k8s.io/v1/MutatingWebhookConfiguration";
            let published = scene.get(kind, "sidecar.wopf.dev")["webhooks"][0]["clientConfig"]["caBundle"].clone();
            let published =
                String::from_utf8(BASE64_STANDARD.decode(published.as_str().unwrap_or_default()).ok()?).ok()?;
            let client =
                Client::new(url.clone(), if who == WOPF { published } else { authority.clone() }, String::new())
                    .ok()?;
            client.send("GET", "/", None).is_ok().then_some(client)
        })
    };

    let mut figures = json!({});
    let mut record = |load: &str, times: Vec<f64>| {
        figures[format!("{load} p50")] = json!(percentile(times.clone(), 50));
        figures[format!("{load} p99")] = json!(percentile(times, 99));
    };
    let quiet = start(false);
    let client = connect();
    send_reviews(&client, |sent| sent < WARM_UP);
    record("quiet", send_reviews(&client, |sent| sent < REVIEWS));
    drop(quiet);

    let workflow = || json!({"spec": {"input": random_text(4096), "steps": []}});
    in_parallel(BACKLOG, |n| drop(scene.create(WORKFLOW, &format!("w{n}"), workflow())));
    let busy = start(true).unwrap();
    let client = connect();
    let is_working = || busy.metric("wopf_handler_runs_total plugin=workflow") < BACKLOG as u64;
    record("busy", send_reviews(&client, |sent| sent % 50 != 0 || is_working()));
    drop(peer);
    println!("{figures}");
    ExitCode::SUCCESS
}

/// In a cluster, the API server has cores of its own. Here a backlog keeps it busy on all of them, and the reviews and
/// their sender would mostly wait for it. So it runs only when nothing else wants to, which it inherits from its thread.
fn start_a_control_plane_that_gives_way() {
    let start = || {
        let thread = fs::read_link("/proc/thread-self").unwrap();
        printed(Command::new("chrt").args(["--idle", "--pid", "0"]).arg(thread.file_name().unwrap()));
        plane();
    };
    thread::spawn(start).join().unwrap();
}

/// The milliseconds of each, from the start of its request to the end of its reply, on one connection.
fn send_reviews(client: &Client, goes_on: impl Fn(usize) -> bool) -> Vec<f64> {
    let (review, mut times) = (review().to_string(), Vec::new());
    while goes_on(times.len()) {
        let (body, began) = (Some(("application/json", review.clone())), Instant::now());
        let (_, reply) = client.send("POST", "/admit/sidecar/inject", body).unwrap();
        times.push(began.elapsed().as_secs_f64() * 1000.0);
        assert!(reply["response"]["allowed"] == true && !reply["response"]["patch"].is_null(), "{reply}");
        thread::sleep(INTERVAL.saturating_sub(began.elapsed()));
    }
    times
}

/// That of a ReplicaSet's Pod of about 2 KB.
fn review() -> Value {
    let env: Vec<_> = (0..12).map(|n| json!({"name": format!("SETTING_{n}"), "value": random_text(24)})).collect();
    let container = json!({
        "name": "app", "image": "registry.example.com/shop:1.0", "env": env, "imagePullPolicy": "IfNotPresent",
        "ports": [{"containerPort": 8080, "protocol": "TCP"}],
        "resources": {"requests": {"cpu": "100m", "memory": "128Mi"}, "limits": {"memory": "256Mi"}},
        "readinessProbe": {"httpGet": {"path": "/ready", "port": 8080, "scheme": "HTTP"}, "periodSeconds": 10},
        "volumeMounts": [{"name": "settings", "mountPath": "/etc/shop", "readOnly": true}],
        "terminationMessagePath": "/dev/termination-log", "terminationMessagePolicy": "File",
    });
    let owner = json!({"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "shop-5d9c", "uid": random_text(36), "controller": true});
    let pod = json!({
        "apiVersion": "v1", "kind": "Pod",
        "metadata": {
            "generateName": "shop-5d9c-", "namespace": "default", "ownerReferences": [owner],
            "labels": {"app": "shop", "pod-template-hash": "5d9c", "examples.wopf.dev/sidecar": "true"},
        },
        "spec": {
            "containers": [container], "volumes": [{"name": "settings", "configMap": {"name": "shop", "defaultMode": 420}}],
            "restartPolicy": "Always", "dnsPolicy": "ClusterFirst", "serviceAccountName": "default",
            "terminationGracePeriodSeconds": 30, "schedulerName": "default-scheduler", "securityContext": {},
        },
        "status": {},
    });
    json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": {
        "uid": random_text(36), "operation": "CREATE", "namespace": "default", "object": pod, "dryRun": false,
        "kind": {"group": "", "version": "v1", "kind": "Pod"},
        "resource": {"group": "", "version": "v1", "resource": "pods"},
        "userInfo": {"username": "system:serviceaccount:kube-system:replicaset-controller", "groups": ["system:authenticated"]},
    }})
}

fn percentile(mut values: Vec<f64>, percent: usize) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() * percent / 100]
}
