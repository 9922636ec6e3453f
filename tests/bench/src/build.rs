//! Builds the programs that are measured, into `target/release`.

use std::process::Command;

use wopf_test_kit::{repository, target_directory, without_cargo_variables};

pub fn host() {
    cargo(&["--features", "bench"]);
}

pub fn link_as_in_the_image() {
    for script in ["tests/layout.py", "deploy/build-host"] {
        run(Command::new(repository().join(script)));
    }
}

pub fn kube_rs_peers() {
    cargo(&["--package", "kube-rs-peer"]);
}

pub fn controller_runtime_peer() {
    let mut go = Command::new("go");
    go.args(["build", "-o"]).arg(target_directory().join("release/controller-runtime-peer"));
    go.env("CGO_ENABLED", "0").current_dir(repository().join("tests/peers/controller-runtime"));
    run(go);
}

fn cargo(arguments: &[&str]) {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(["build", "--release"]).args(arguments).current_dir(repository());
    run(cargo);
}

fn run(command: Command) {
    let mut command = without_cargo_variables(command);
    let status = command.status().unwrap_or_else(|error| panic!("cannot run {:?}: {error}", command.get_program()));
    assert!(status.success(), "{:?} failed", command.get_program());
}
