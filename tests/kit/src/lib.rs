//! What the end-to-end tests and the benchmark share: one real control plane for the process, a namespace for each
//! test, the built `wopf` as a child process, and servers on loopback that misbehave on request.
//!
//! Every function here fails the test, by panicking, when its step fails.

mod arena;
mod authority;
mod balancer;
mod host;
mod installation;
mod kopf;
mod kubelet;
mod launch;
pub mod misdeeds;
mod postgres;
mod programs;
mod recordings;
mod redis;
mod registry;
mod relay;
mod scene;
mod server;
mod tarpit;
mod tunnel;
mod wait;

pub use serde_json::{Value, json};

pub use self::{
    arena::{Arena, Scale},
    authority::Authority,
    balancer::{Balancer, free_address},
    host::{Host, Resources, Run},
    installation::{Installation, OPERATOR, kubectl, kubectl_apply},
    kopf::Kopf,
    kubelet::Kubelet,
    launch::Launch,
    postgres::Postgres,
    programs::{
        cache, conda_tool, plugin, prebuilt_wopf, printed, python_tool, refused, repository, scratch, target_directory,
        without_cargo_variables, wopf, wopf_binary,
    },
    recordings::{Recordings, replay},
    redis::Redis,
    registry::Registry,
    scene::{Scene, install_crd, plane, plane_without_controllers},
    server::{Fault, Request, Rule, Server},
    tarpit::Tarpit,
    tunnel::Tunnel,
    wait::{eventually, eventually_within, in_parallel, now_millis},
};

pub const CERTIFICATE: &str = "examples.wopf.dev/v1/Certificate";
pub const CONFIG_MAP: &str = "v1/ConfigMap";
pub const DATABASE: &str = "examples.wopf.dev/v1/Database";
pub const DEPLOYMENT: &str = "apps/v1/Deployment";
pub const JOB: &str = "batch/v1/Job";
pub const NAMESPACE: &str = "v1/Namespace";
pub const SECRET: &str = "v1/Secret";
pub const STACK: &str = "examples.wopf.dev/v1/Stack";
/// Holds any fields, and has a status subresource.
pub const THING: &str = "probe.wopf.dev/v1/Thing";
pub const WORKFLOW: &str = "examples.wopf.dev/v1/Workflow";

/// A value that is not a string is shown as JSON.
pub fn text(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

/// A Thing for which the probe's `handler` plays this script.
pub fn scripted(handler: &str, script: Value) -> Value {
    json!({"metadata": {"annotations": {format!("probe/{handler}"): script.to_string()}}})
}

#[track_caller]
pub fn assert_contains(haystack: &(impl ToString + ?Sized), needle: &str) {
    let haystack = haystack.to_string();
    assert!(haystack.contains(needle), "{needle:?} is not in {haystack}");
}

pub fn random_text(length: usize) -> String {
    std::iter::repeat_with(fastrand::alphanumeric).take(length).collect()
}
