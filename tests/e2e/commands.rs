//! The command line.

use std::{fs, net::TcpListener, path::Path, process::Command};

use rustix::process::Signal;

use crate::*;

#[test]
fn a_file_that_is_no_plugin_gets_one_line() {
    let directory = scratch();
    let newer = r#"(component (import "wopf:plugin/context@1.9.0" (instance (export "later" (func)))))"#;
    let whole = fs::read(plugin("workflow")).unwrap();
    for (content, why) in [
        (None, "No such file"),
        (Some(Vec::new()), "not a WebAssembly component"),
        (Some(b"apiVersion: v1\n".to_vec()), "not a WebAssembly component"),
        (Some(wat::parse_str("(module)").unwrap()), "a core WebAssembly module"),
        (Some(wat::parse_str("(component)").unwrap()), "not a wopf plugin"),
        (Some(wat::parse_str(newer).unwrap()), "interface 1.9.0, and this wopf has 1.1.0: upgrade wopf"),
        (Some(whole[..1000].to_vec()), "cannot be compiled"),
    ] {
        let file = directory.path().join("odd.wasm");
        content.into_iter().for_each(|content| fs::write(&file, content).unwrap());
        for command in ["run", "inspect", "crds"] {
            refused(wopf().arg(command).arg(&file), &["odd.wasm", why]);
        }
    }
}

#[test]
fn a_missing_kubeconfig_gets_one_line() {
    let home = scratch();
    refused(wopf().arg("run").arg(plugin("workflow")), &["kubeconfig", "/nonexistent/kubeconfig"]);
    let mut command = wopf();
    command.env_remove("KUBECONFIG").env_remove("KUBERNETES_SERVICE_HOST").env("HOME", home.path());
    refused(command.arg("run").arg(plugin("workflow")), &[".kube/config", "--kubeconfig"]);
}

#[test]
fn a_taken_port_gets_one_line() {
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = taken.local_addr().unwrap().to_string();
    refused(wopf().arg("run").arg(plugin("workflow")).args(["--listen", &address]), &[&address, "in use"]);
}

#[test]
fn a_folder_that_is_no_crate_gets_one_line() {
    refused(wopf().args(["build", "docs"]), &["docs", "Cargo.toml"]);
}

#[test]
fn a_config_is_checked_before_anything_starts() {
    let file = scratch();
    let file = file.path().join("config.yaml");
    for (config, why) in [
        (
            "\u{feff}# note\r\nkinds: []\r\nulr: x",
            "config.yaml:3: its config is not valid: ulr: there is no such key; did you mean url?",
        ),
        ("kinds:\n  - v1/Pod\n  - 3", "config.yaml:3: its config is not valid: kinds[1]: value is not of type"),
        ("kinds: [Pod]", "\"Pod\" is not a kind"),
        ("kinds: []", "names no kinds"),
        ("url: example.com", "http://"),
        ("url: [", "line 1"),
    ] {
        fs::write(&file, config).unwrap();
        let flag = format!("--config=audit={}", file.display());
        refused(wopf().arg("run").arg(plugin("audit")).arg(flag), &["config.yaml", why]);
    }
    refused(wopf().arg("run").arg(plugin("audit")).arg("--config=other=x"), &["other", "the plugins are: audit"]);
    refused(wopf().arg("run").args([plugin("audit"), plugin("audit")]), &["two plugins are named audit"]);
}

#[test]
fn long_and_non_ascii_names_are_refused_at_load() {
    let file = scratch();
    let file = file.path().join("config.yaml");
    for name in ["größe".to_owned(), "a".repeat(41)] {
        refused(wopf().arg("run").arg(format!("{name}={}", plugin("audit").display())), &[&name, "1 to 40"]);
        fs::write(&file, json!({"enable": ["create"], "set": {"create": {"id": name}}}).to_string()).unwrap();
        refused(wopf().arg("inspect").arg(plugin("probe")).arg("--config").arg(&file), &[&name]);
    }
}

#[test]
fn build_writes_a_file_that_inspect_describes() {
    let directory = scratch();
    let file = directory.path().join("copy.wasm");
    plugin("workflow");
    printed(wopf().args(["build", "plugins/workflow", "-o"]).arg(&file));
    let summary = printed(wopf().arg("inspect").arg(&file));
    for part in ["run: daemon of examples.wopf.dev/v1/Workflow", "batch/v1/Job: get", "workflows.examples.wopf.dev"] {
        assert_contains(&summary, part);
    }
    let json: Value = printed(wopf().args(["inspect", "--json"]).arg(&file)).parse().unwrap();
    assert_eq!((&json["name"], &json["handlers"][0]["type"]), (&json!("workflow"), &json!("daemon")));
}

#[test]
fn the_endpoints_answer() {
    let host = Scene::default().wopf().probe(&["reconcile"]).start();
    assert_eq!(["/healthz", "/readyz", "/metrics", "/other"].map(|path| host.get(path).0), [200, 200, 200, 404]);
    assert_contains(&host.get("/metrics").1, "wopf_instances{plugin=\"probe\"} 0");
}

/// The processes whose working directory lies in `directory`.
fn working_in(directory: &Path) -> usize {
    let processes = fs::read_dir("/proc").unwrap().flatten();
    processes
        .filter(|process| {
            fs::read_link(process.path().join("cwd"))
                .is_ok_and(|cwd| cwd.to_string_lossy().starts_with(&*directory.to_string_lossy()))
        })
        .count()
}

#[test]
fn dev_runs_the_samples_and_leaves_nothing_behind_even_when_killed() {
    for (signal, plugins) in [(Signal::KILL, &["workflow"][..]), (Signal::INT, &["workflow", "audit", "mirror"])] {
        plugins.iter().for_each(|name| drop(plugin(name)));
        let folders: Vec<_> = plugins.iter().map(|name| format!("plugins/{name}")).collect();
        let host = Launch::dev(&folders.iter().map(String::as_str).collect::<Vec<_>>());
        let line = host.await_log("export KUBECONFIG=");
        let kubeconfig = Path::new(line.split_once('=').unwrap().1);
        let suggested = host.await_log(" get workflow");
        eventually("both samples to finish", || {
            let table = printed(Command::new("sh").args(["-c", &suggested]).env("KUBECONFIG", kubeconfig));
            (table.matches("Succeeded").count() == 2).then_some(())
        });
        eventually("both to be shown", || (host.lines_with("\"phase\":\"Succeeded\"").len() == 2).then_some(()));
        if plugins.len() > 1 {
            host.await_metric("wopf_handler_runs_total handler=created outcome=done", 1);
            host.await_metric("wopf_api_requests_total plugin=mirror verb=create", 1);
        }

        let directory = kubeconfig.parent().unwrap();
        assert!(!cfg!(target_os = "linux") || working_in(directory) >= 2);
        assert_eq!(host.signal(signal).success(), signal == Signal::INT);
        eventually("the control plane to go", || {
            (!directory.exists() && (!cfg!(target_os = "linux") || working_in(directory) == 0)).then_some(())
        });
    }
}
