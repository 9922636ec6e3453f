//! End-to-end tests of the Python SDK. They have a control plane to themselves, since they serve conversions.
#![allow(clippy::unwrap_used)]

mod building;
mod conformance;
mod sandbox;
mod scripts;

use std::process::Command;

use wopf_test_kit::*;

fn pytest() -> Command {
    let mut command = Command::new(python_tool(&repository().join("sdk/python/tests"), "pytest"));
    command.args(["--quiet", "-p", "no:cacheprovider"]).env("PYTHONDONTWRITEBYTECODE", "1");
    command.env("WOPF", wopf_binary()).env("WOPF_CACHE_DIR", cache());
    command.env("KUBEBUILDER_ASSETS", plane().programs.api_server.parent().unwrap());
    command
}

#[track_caller]
fn passes(pytest: &mut Command) {
    let output = pytest.output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&[output.stdout, output.stderr].concat()));
}

#[test]
fn the_sdks_own_tests_pass() {
    passes(pytest().current_dir(repository().join("sdk/python")));
}

#[test]
fn the_workflow_example_passes_its_tests() {
    passes(pytest().current_dir(repository().join("examples/python-workflow")));
}

#[test]
fn the_published_schema_is_that_of_the_contract() {
    let (file, schema) = (repository().join("wit/contract.schema.json"), format!("{:#}\n", wopf_contract::schema()));
    if std::env::var_os("WOPF_WRITE_SCHEMA").is_some() {
        std::fs::write(&file, &schema).unwrap();
    }
    assert!(std::fs::read_to_string(file).unwrap() == schema, "run this test with WOPF_WRITE_SCHEMA=1");
}
