//! End-to-end tests of admission and conversion. They have a control plane to themselves, since a conversion that is
//! down stalls the garbage collector for everyone.
#![allow(clippy::unwrap_used)]

mod admission;
mod availability;
mod certificates;
mod deployed;
mod protocol;
mod recordings;
mod site;
mod versions;

use std::{io::Write, net::SocketAddr, process::Stdio};

use base64::prelude::*;
use wopf_test_kit::*;

use self::site::Site;

const MUTATING: &str = "admissionregistration.k8s.io/v1/MutatingWebhookConfiguration";
const VALIDATING: &str = "admissionregistration.k8s.io/v1/ValidatingWebhookConfiguration";
const CRD: &str = "apiextensions.k8s.io/v1/CustomResourceDefinition";
const CRON_JOBS: &str = "cronjobs.examples.wopf.dev";
const V1: &str = "examples.wopf.dev/v1/CronJob";
const V2: &str = "examples.wopf.dev/v2/CronJob";

/// `wopf run` with the plugin `hooks`, which has the name of the scene's namespace.
struct Hooks {
    launch: Launch,
    address: SocketAddr,
}

impl Hooks {
    /// `set` has the handlers to keep, each with the fields that replace those of its manifest entry.
    fn new(scene: &Scene, set: Value) -> Self {
        let address = free_address();
        let launch = scene.wopf().plugin_as(&scene.namespace, "hooks", json!({"set": set}));
        Self { launch: launch.arguments(&["--webhook-url", &format!("https://{address}")]), address }
    }

    /// Returns once the API server calls the handler `check` for a ConfigMap like `probe`.
    fn start_for(&self, scene: &Scene, probe: Value) -> Host {
        let host = self.launch.start();
        eventually("the webhook to be called", || {
            let probe = with_script(probe.clone(), json!([]));
            said(scene, &["create", "--dry-run=server", "-f", "-"], &manifest("probe", probe))
                .contains("asked")
                .then_some(())
        });
        host
    }

    fn start(&self, scene: &Scene) -> Host {
        self.start_for(scene, json!({}))
    }
}

/// A ConfigMap for which the handler `check` plays this script.
fn scripted(script: Value) -> Value {
    with_script(json!({}), script)
}

fn with_script(mut object: Value, script: Value) -> Value {
    object["metadata"]["annotations"]["hooks/check"] = script.to_string().into();
    object
}

/// That of a ConfigMap.
fn manifest(name: &str, mut object: Value) -> Value {
    object["apiVersion"] = "v1".into();
    object["kind"] = "ConfigMap".into();
    object["metadata"]["name"] = name.into();
    object
}

/// The warnings and errors of a kubectl command that is given an object.
fn said(scene: &Scene, arguments: &[&str], object: &Value) -> String {
    let mut command = kubectl();
    command.args(["--namespace", &scene.namespace]).args(arguments);
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
    child.stdin.take().unwrap().write_all(object.to_string().as_bytes()).unwrap();
    String::from_utf8(child.wait_with_output().unwrap().stderr).unwrap()
}

/// The PEM in a `clientConfig`. Empty if there is none.
fn bundle_in(client_config: &Value) -> String {
    String::from_utf8(BASE64_STANDARD.decode(client_config["caBundle"].as_str().unwrap_or_default()).unwrap()).unwrap()
}

/// It is never due.
fn cron_job(schedule: Value) -> Value {
    let pod = json!({"restartPolicy": "Never", "containers": [{"name": "c", "image": "i"}]});
    json!({"spec": {"schedule": schedule, "suspend": true, "jobTemplate": {"spec": {"template": {"spec": pod}}}}})
}
