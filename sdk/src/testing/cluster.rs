use std::{
    env,
    io::{BufRead, BufReader, Write},
    path::PathBuf,
    process::{Child, Command, Stdio},
    sync::{Arc, Mutex},
    thread,
    time::{Duration, Instant},
};

use serde::Serialize;
use serde_json::Value;

/// Only a failing test waits this long.
const PATIENCE: Duration = Duration::from_secs(60);

/// This crate's plugin, built and running on a control plane of its own, with its CRDs installed.
///
/// It runs `wopf dev --test`, from `$WOPF`, the target folder or `PATH`, and takes a few seconds to start. There are no
/// nodes, so Pods never run. All of it goes when this is dropped, or the test is killed.
///
/// ```no_run
/// # use wopf::{prelude::*, testing::Cluster};
/// let cluster = Cluster::start();
/// cluster.kubectl(&["apply", "-f", "samples"]);
/// cluster.wait_for("configmap/hello", |map| map["data"]["text"] == "Hello, world!");
/// ```
pub struct Cluster {
    host: Child,
    /// Where kubectl and the kubeconfig are.
    access: Value,
    log: Arc<Mutex<String>>,
}

impl Cluster {
    /// Returns when the plugin has been started.
    pub fn start() -> Self {
        Self::start_with(&[])
    }

    /// With more arguments of `wopf dev`, such as `--config` and `--allow-host`.
    pub fn start_with(arguments: &[&str]) -> Self {
        let beside = env::current_exe().ok().and_then(|test| Some(test.parent()?.parent()?.join("wopf")));
        let program =
            env::var_os("WOPF").map(PathBuf::from).or(beside.filter(|path| path.is_file())).unwrap_or("wopf".into());
        let mut command = Command::new(program);
        command.args(["dev", ".", "--test", "--listen=127.0.0.1:0"]).args(arguments);
        let spawned = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn();
        let mut host = spawned.expect("cannot run wopf; put it on PATH, or name it in the variable WOPF");
        let (log, errors) = (Arc::<Mutex<String>>::default(), host.stderr.take().unwrap());
        let copy = log.clone();
        let reader = thread::spawn(move || {
            BufReader::new(errors)
                .lines()
                .map_while(Result::ok)
                .for_each(|line| *copy.lock().unwrap() += &(line + "\n"))
        });
        let line = BufReader::new(host.stdout.take().unwrap()).lines().next().and_then(|line| line.ok()?.parse().ok());
        let cluster = Self { host, access: line.unwrap_or_default(), log };
        if cluster.access.is_null() {
            _ = reader.join();
            panic!("the plugin did not start");
        }
        cluster
    }

    fn run(&self, arguments: &[&str], input: &str) -> String {
        let path = |name: &'static str| self.access[name].as_str().unwrap_or(name);
        let mut command = Command::new(path("kubectl"));
        command.env("KUBECONFIG", path("kubeconfig")).env("KUBECACHEDIR", format!("{}-cache", path("kubeconfig")));
        let spawned =
            command.args(arguments).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn();
        let mut child = spawned.expect("cannot run kubectl");
        _ = child.stdin.take().unwrap().write_all(input.as_bytes());
        let output = child.wait_with_output().unwrap();
        assert!(
            output.status.success(),
            "kubectl {}: {}",
            arguments.join(" "),
            String::from_utf8_lossy(&output.stderr)
        );
        String::from_utf8_lossy(&output.stdout).into_owned()
    }

    /// Runs kubectl in the crate's folder, and returns what it printed.
    pub fn kubectl(&self, arguments: &[&str]) -> String {
        self.run(arguments, "")
    }

    /// Creates or updates an object, typed or JSON.
    pub fn apply(&self, object: &impl Serialize) {
        self.run(&["apply", "-f", "-"], &serde_json::to_string(object).unwrap());
    }

    /// What `kubectl get` finds for words such as `configmap/a -n team` or `events`. Null if there is no such object.
    pub fn get(&self, what: &str) -> Value {
        let arguments: Vec<_> =
            ["get", "--output=json", "--ignore-not-found"].into_iter().chain(what.split_whitespace()).collect();
        self.kubectl(&arguments).parse().unwrap_or_default()
    }

    /// Waits until the condition holds of what [`Cluster::get`] finds, and returns that.
    #[track_caller]
    pub fn wait_for(&self, what: &str, condition: impl Fn(&Value) -> bool) -> Value {
        let began = Instant::now();
        loop {
            let found = self.get(what);
            if condition(&found) {
                return found;
            }
            assert!(began.elapsed() < PATIENCE, "gave up waiting for {what}, which is {found:#}");
            thread::sleep(Duration::from_millis(100));
        }
    }

    /// The host's log so far. A test that fails prints it.
    pub fn log(&self) -> String {
        self.log.lock().unwrap().clone()
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        // This closes its stdin, which ends it.
        _ = self.host.wait();
        if thread::panicking() {
            eprintln!("{}", self.log());
        }
    }
}
