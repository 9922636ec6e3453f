//! What a plugin's author meets: `wopf new`, `wopf dev`, logs, traps, and other ways to write a plugin.

use std::fs;

use crate::*;

#[test]
fn new_writes_a_project_that_needs_nothing_outside_itself_and_passes_its_unit_tests() {
    let directory = scratch();
    printed(wopf().args(["new", "my-operator"]).current_dir(&directory));
    let project = directory.path().join("my-operator");
    let mut cargo = std::process::Command::new(env!("CARGO"));
    let metadata: Value = printed(
        cargo.args(["metadata", "--format-version=1", "--filter-platform=wasm32-wasip2"]).current_dir(&project),
    )
    .parse()
    .unwrap();
    let local = metadata["packages"].as_array().unwrap().iter().filter(|package| package["source"].is_null());
    let local: Vec<_> = local
        .inspect(|package| assert_contains(&package["manifest_path"], "/my-operator/"))
        .map(|package| text(&package["name"]))
        .collect();
    assert_eq!(local, ["my-operator", "wopf-contract", "wopf-macros", "wopf-sdk"]);
    let source = fs::read_to_string(repository().join("examples/webapp/src/lib.rs")).unwrap();
    let written = |file: &str| fs::read_to_string(project.join(file)).unwrap();
    assert_eq!(written("src/lib.rs"), source.replace("examples.wopf.dev", "my-operator.example.com"));
    assert_contains(&written("samples/shop.yaml"), "apiVersion: my-operator.example.com/v1");
    assert_contains(&written("README.md"), "wopf build . -o my-operator.wasm");
    let mut cargo = without_cargo_variables(std::process::Command::new(env!("CARGO")));
    cargo.args(["test", "--lib", "--target-dir"]).arg(target_directory().join("new-project"));
    assert_contains(&printed(cargo.current_dir(&project)), "2 passed; 0 failed");

    for (name, why) in
        [("my-operator", "exists"), ("My_Operator", "a-z"), ("1st", "a letter"), ("wopf", "choose another")]
    {
        refused(wopf().args(["new", name]).current_dir(&directory), &[why]);
    }
}

#[test]
fn dev_reloads_on_save_keeps_the_old_version_on_an_error_and_uses_a_cluster_that_is_named() {
    // A crate with no dependencies of its own to build: it stands in the workspace's target folder, and shares them.
    let (scene, project) = (Scene::default(), repository().join("target/dev-test"));
    let source = |text: &str| {
        let handler = format!(
            "#[wopf::reconcile]\nfn run(_: wopf::k8s_openapi::api::core::v1::Secret) {{ wopf::info!({text}) }}"
        );
        fs::write(project.join("src/lib.rs"), format!("{handler}\nwopf::plugin! {{ handlers: [run] }}")).unwrap()
    };
    ["src", "samples"].iter().for_each(|folder| fs::create_dir_all(project.join(folder)).unwrap());
    let profile = fs::read_to_string(repository().join("Cargo.toml")).unwrap();
    let manifest = "[package]\nname = 'edited'\nedition = '2024'\n[lib]\ncrate-type = ['cdylib']\n[workspace]\n\
                    [dependencies]\nwopf-sdk.path = '../../sdk'\n";
    fs::write(project.join("Cargo.toml"), manifest.to_owned() + &profile[profile.find("[profile.release]").unwrap()..])
        .unwrap();
    fs::copy(repository().join("Cargo.lock"), project.join("Cargo.lock")).unwrap();
    let sample = |name: &str| {
        fs::write(
            project.join("samples/a.yaml"),
            format!("{{apiVersion: v1, kind: Secret, metadata: {{name: {name}}}}}"),
        )
        .unwrap()
    };
    sample("first");
    source("\"version one\"");
    plugin("workflow");
    printed(wopf().arg("build").arg(&project).env("CARGO_TARGET_DIR", target_directory()));

    let kubeconfig = plane().kubeconfig().display().to_string();
    let host = Launch::dev(&[project.to_str().unwrap(), "--kubeconfig", &kubeconfig, "-n", &scene.namespace]);
    host.await_log("version one");
    source("missing");
    host.await_log("the last good version keeps running");
    scene.create(SECRET, "second", json!({}));
    eventually("the old version to run", || (host.lines_with("version one").len() == 2).then_some(()));
    sample("third");
    source("\"version two\"");
    eventually("the new version to run", || (host.lines_with("version two").len() == 3).then_some(()));
    assert!(host.lines_with("KUBECONFIG").is_empty());
}

#[test]
fn help_has_examples_and_there_are_completions() {
    for command in ["new", "build", "dev", "run", "manifests", "push", "explain", "release", "completions"] {
        assert_contains(&printed(wopf().args([command, "--help"])), &format!("  wopf {command} "));
    }
    for shell in ["bash", "zsh", "fish"] {
        assert_contains(&printed(wopf().args(["completions", shell])), "allow-host");
    }
}

#[test]
fn log_tracing_and_println_reach_the_log_and_kinds_from_kube_and_kopium_work() {
    let scene = Scene::default();
    let host = scene.wopf().probe(&["derived", "generated"]).start();
    scene.create(THING, "a", sized(7));
    for line in ["log says 7", "tracing says so size=7", "println says 7", "kopium says Some(7)"] {
        assert_contains(&host.await_log(line), &format!("Thing/{}/a", scene.namespace));
    }
}

#[test]
fn a_trap_shows_a_backtrace_with_function_names() {
    let scene = Scene::default();
    let host = scene.wopf().probe(&["reconcile"]).start();
    for (name, function) in [("recurse", "probe::hostile::recurse"), ("panic", "probe::script::perform")] {
        scene.create(THING, name, scripted("reconcile", json!([{"commit": name}])));
        let is_its = |line: &String| line.contains(&format!("/{name}\""));
        assert_contains(&eventually("a backtrace", || host.lines_with("backtrace").into_iter().find(is_its)), function);
    }
}

#[test]
fn the_tutorial_shows_the_code_that_is_tested() {
    let read = |file: &str| fs::read_to_string(repository().join(file)).unwrap();
    let (tutorial, code) = (
        read("docs/tutorial.md"),
        ["src/lib.rs", "tests/cluster.rs"].map(|file| read(&format!("examples/restarter/{file}"))),
    );
    let blocks: Vec<_> = tutorial.split("```rust\n").skip(1).map(|block| block.split("```").next().unwrap()).collect();
    blocks.iter().for_each(|block| assert_contains(&code.concat(), block));
    let left_out: Vec<_> = code
        .iter()
        .flat_map(|file| file.lines())
        .filter(|line| !line.starts_with("//!") && !tutorial.contains(line))
        .collect();
    assert_eq!(left_out, [""; 0]);
}

#[test]
fn a_project_says_which_sdk_it_has_and_takes_a_newer_one_without_losing_the_old() {
    let directory = scratch();
    printed(wopf().args(["new", "mine"]).current_dir(&directory));
    let (project, version) = (directory.path().join("mine"), env!("CARGO_PKG_VERSION"));
    let sdk = |arguments: &[&str]| printed(wopf().arg("sdk").args(arguments).current_dir(&project));
    let manifest = project.join("vendor/wopf/Cargo.toml");
    let original = fs::read_to_string(&manifest).unwrap();
    let fresh = sdk(&[]);
    assert_contains(&fresh, &format!("SDK {version} ("));
    fs::write(&manifest, original.replace('\n', "\r\n")).unwrap();
    assert_eq!(sdk(&["--upgrade"]), fresh);

    fs::write(&manifest, original.replace(version, "999.0.0")).unwrap();
    refused(wopf().args(["sdk", "--upgrade"]).arg(&project), &["999.0.0", "upgrade wopf"]);
    refused(wopf().arg("sdk").arg(directory.path()), &["no vendor/wopf"]);

    fs::write(&manifest, original.replace(version, "0.0.1")).unwrap();
    fs::write(project.join("vendor/wopf/sdk/src/patched.rs"), "mine").unwrap();
    assert_contains(&sdk(&[]), "`wopf sdk --upgrade` takes that");
    let said = sdk(&["--upgrade"]);
    let old = said.split_once("is in ").unwrap().1.split_once(".\n").unwrap().0;
    assert_eq!(fs::read_to_string(project.join(old).join("sdk/src/patched.rs")).unwrap(), "mine");
    assert!(!project.join("vendor/wopf/sdk/src/patched.rs").exists());
    assert_eq!(sdk(&[]), fresh);
}
