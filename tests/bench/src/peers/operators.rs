//! The Workflow operators, and how each is started.

use std::path::PathBuf;

use wopf_control_plane::Guarded;
use wopf_test_kit::*;

use crate::operator::Operator;

pub const WOPF: &str = "wopf";
pub const PYTHON: &str = "wopf-python";
pub const KUBE_RS: &str = "kube-rs";
pub const ONE_THREAD: &str = "kube-rs-one-thread";
pub const CONTROLLER_RUNTIME: &str = "controller-runtime";
pub const KOPF: &str = "Kopf";
pub const ALL: [&str; 6] = [WOPF, PYTHON, KUBE_RS, ONE_THREAD, CONTROLLER_RUNTIME, KOPF];

/// The plugin, or the native program.
pub fn program(who: &str) -> PathBuf {
    match who {
        WOPF => plugin("workflow"),
        PYTHON => plugin("python-workflow"),
        CONTROLLER_RUNTIME => target_directory().join("release/controller-runtime-peer"),
        _ => target_directory().join("release/kube-rs-peer"),
    }
}

pub fn start(who: &str) -> Operator {
    match who {
        WOPF | PYTHON => Operator::host(&[program(who)], "warn"),
        KUBE_RS => Operator::native(&program(who), &[]),
        ONE_THREAD => Operator::native(&program(who), &["--one-thread"]),
        CONTROLLER_RUNTIME => Operator::native(&program(who), &["--tuned", "workflow"]),
        _ => {
            let source = repository().join("tests/kopf");
            let mut command = Guarded::command(python_tool(&source, "kopf"));
            command.args(["run", "--standalone", "--quiet", "--all-namespaces"]).arg(source.join("workflow.py"));
            Operator::spawn(command)
        }
    }
}
