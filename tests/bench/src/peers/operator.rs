//! One of the three operators as a process, and what the operating system says of it.

use std::{
    ffi::OsString,
    fs,
    path::{Path, PathBuf},
    process::Command,
    thread,
    time::{Duration, Instant},
};

use wopf_control_plane::Guarded;
use wopf_test_kit::*;

use crate::MIB;

pub struct Operator {
    process: Guarded,
    pub began: Instant,
    directory: tempfile::TempDir,
}

/// The plugin, or the native program.
pub fn program(who: &str) -> PathBuf {
    if who == "wopf" { plugin("workflow") } else { target_directory().join("release/kube-rs-peer") }
}

impl Operator {
    pub fn start(who: &str) -> Self {
        match who {
            "wopf" => Self::host(&[program(who)], "warn"),
            "kube-rs" => Self::native(&program(who), &[]),
            "one-thread" => Self::native(&program(who), &["--one-thread"]),
            _ => {
                let source = repository().join("tests/kopf");
                let mut command = Guarded::command(python_tool(&source, "kopf"));
                command.args(["run", "--standalone", "--quiet", "--all-namespaces"]).arg(source.join("workflow.py"));
                Self::spawn(command)
            }
        }
    }

    pub fn host(plugins: &[PathBuf], log_level: &str) -> Self {
        let mut command = Guarded::command(target_directory().join("release/wopf"));
        command.args(["run", "--listen=127.0.0.1:0", "--log-level", log_level]).env("WOPF_CACHE_DIR", cache());
        for (position, file) in plugins.iter().enumerate() {
            command.arg(OsString::from_iter([format!("p{position}=").as_ref(), file.as_os_str()]));
        }
        Self::spawn(command)
    }

    pub fn native(program: &Path, arguments: &[&str]) -> Self {
        let mut command = Guarded::command(program);
        command.args(arguments);
        Self::spawn(command)
    }

    fn spawn(mut command: Command) -> Self {
        let directory = scratch();
        command
            .env("KUBECONFIG", plane().kubeconfig())
            .env("NO_PROXY", "127.0.0.1")
            .env("PYTHONDONTWRITEBYTECODE", "1");
        let began = Instant::now();
        Self { process: Guarded::spawn(command, &directory.path().join("log")).unwrap(), began, directory }
    }

    pub fn await_ready(&mut self) -> Duration {
        while !fs::read_to_string(self.directory.path().join("log")).unwrap().contains("ready") {
            self.process.check().unwrap();
            assert!(self.began.elapsed() < Duration::from_secs(60), "it does not become ready");
            thread::sleep(Duration::from_millis(3));
        }
        self.began.elapsed()
    }

    fn file(&self, name: &str) -> PathBuf {
        Path::new("/proc").join(self.process.id().to_string()).join(name)
    }

    /// A field of `status` or `smaps_rollup`.
    pub fn mebibytes(&self, name: &str) -> f64 {
        let file = self.file(if name == "Pss" { "smaps_rollup" } else { "status" });
        field(&file, name) * 1024.0 / MIB
    }

    /// Seconds, with those of threads and children that have ended. It is counted in hundredths.
    pub fn cpu(&self) -> f64 {
        let stat = fs::read_to_string(self.file("stat")).unwrap();
        let times = stat.rsplit_once(") ").unwrap().1.split(' ').skip(11).take(4);
        times.map(|ticks| ticks.parse::<f64>().unwrap() / 100.0).sum()
    }

    /// The exact seconds of the threads that it has now, and how often the one that ticks epochs has woken.
    pub fn threads(&self) -> (f64, f64) {
        let (mut seconds, mut ticks) = (0.0, 0.0);
        for task in fs::read_dir(self.file("task")).unwrap().flatten() {
            let read = |name| fs::read_to_string(task.path().join(name)).unwrap_or_default();
            seconds += read("schedstat").split(' ').next().unwrap().parse().unwrap_or(0.0) / 1e9;
            if read("comm") == "epoch\n" {
                ticks += field(&task.path().join("status"), "voluntary_ctxt_switches");
            }
        }
        (seconds, ticks)
    }
}

fn field(file: &Path, name: &str) -> f64 {
    let text = fs::read_to_string(file).unwrap();
    let value = text.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':'));
    value.unwrap().split_whitespace().next().unwrap().parse().unwrap()
}
