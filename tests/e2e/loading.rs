//! Compiling and loading one plugin disturbs no other, and a damaged cache harms none.

use std::{fs, path::Path};

use crate::{serve::install, *};

fn entries(cache: &Path) -> Vec<std::path::PathBuf> {
    fs::read_dir(cache.join("modules")).unwrap().map(|entry| entry.unwrap().path()).collect()
}

#[test]
fn a_damaged_entry_of_the_cache_is_compiled_again() {
    let (scene, cache) = (Scene::default(), scratch());
    scene.create(THING, "a", sized(0));
    let launch = scene.wopf().plugin("snapshot").caching_in(cache.path());
    launch.start().await_log("written");
    let [entry] = &entries(cache.path())[..] else { unreachable!() };
    let whole = fs::read(entry).unwrap();
    let half = &whole[..whole.len() / 2];
    for damaged in [[half, &vec![0; whole.len() - half.len()]].concat(), half.to_vec(), Vec::new()] {
        fs::write(entry, damaged).unwrap();
        launch.start().await_log("written");
        assert_eq!(fs::read(entry).unwrap().len(), whole.len());
    }
}

#[test]
fn a_running_host_does_not_need_its_cache() {
    let (scene, cache) = (Scene::default(), scratch());
    let host = scene.wopf().plugin("snapshot").caching_in(cache.path()).start();
    entries(cache.path()).iter().for_each(|entry| fs::write(entry, "cut short").unwrap());
    fs::remove_dir_all(cache.path()).unwrap();
    scene.create(THING, "a", sized(0));
    host.await_log("written");
}

#[test]
fn a_compile_that_does_not_fit_the_memory_limit_fails_and_says_so() {
    let cache = scratch();
    let mut command = wopf();
    command.env("WOPF_CACHE_DIR", cache.path()).env("KUBECONFIG", plane().kubeconfig());
    command.args(["run", "--listen=127.0.0.1:0", "--namespace=none", "--memory-limit=64Mi"]).arg(plugin("probe"));
    refused(&mut command, &["under the memory limit of 64 MiB"]);
}

#[test]
fn a_module_that_is_cached_starts_while_another_compiles() {
    let scene = Scene::default();
    let installation = install(&scene, "slow", "probe", json!({"enable": ["reconcile"]}));
    installation.add("cached", "snapshot", json!({}), &["--no-crds", "--watch-namespace", &scene.namespace]);
    installation.change("cached", json!({"suspend": true}));
    let section = [&[0, 9, 8], random_text(8).as_bytes()].concat();
    fs::write(installation.modules().join("slow.wasm"), [fs::read(plugin("probe")).unwrap(), section].concat())
        .unwrap();
    let host = installation.serve();
    // The compiler is stopped, so that it takes for as long as the test needs.
    let compiler = eventually("the compiler to start", || host.child_with("compile-module"));
    rustix::process::kill_process(compiler, rustix::process::Signal::STOP).unwrap();
    installation.change("cached", json!({"suspend": false}));
    installation.await_reason("cached", "Running");
    rustix::process::kill_process(compiler, rustix::process::Signal::KILL).unwrap();
    assert_contains(&installation.await_reason("slow", "InvalidModule"), "its process ended");
}

#[test]
fn a_plugin_that_comes_later_does_not_make_another_list_again() {
    let (scene, proxy) = (Scene::default(), Server::proxy());
    let installation = install(&scene, "first", "probe", json!({"enable": ["reconcile"]}));
    installation.add(
        "second",
        "probe",
        json!({"enable": ["reconcile"]}),
        &["--no-crds", "--watch-namespace", &scene.namespace],
    );
    installation.change("second", json!({"serviceAccountName": installation.system.get(OPERATOR, "first")["spec"]["serviceAccountName"], "suspend": true}));
    let host = installation.spawn(Some(&proxy));
    installation.await_reason("first", "Running");
    // While the newcomer's list is held, a plugin that shared it would hear nothing.
    let list = proxy.always("things? limit=", Fault::Hold);
    installation.change("second", json!({"suspend": false}));
    list.await_hits(1);
    scene.create(THING, "a", json!({}));
    host.await_metric("wopf_handler_runs_total plugin=first outcome=done", 1);
}

#[test]
fn a_plugin_gets_none_of_the_groups_that_the_kubeconfig_impersonates() {
    let scene = Scene::default();
    let mut installation = install(&scene, "probe", "probe", json!({"enable": ["requests"]}));
    installation.user = json!({"token": plane().client.token, "as": "boss", "as-groups": ["system:masters"]});
    let elsewhere = Scene::default();
    installation.change("probe", json!({"namespaces": [elsewhere.namespace]}));
    let _host = installation.serve();
    assert_contains(&installation.await_reason("probe", "MissingRights"), "things");
}
