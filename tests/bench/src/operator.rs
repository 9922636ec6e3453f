//! An operator as a process, and what the operating system says of it.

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

/// How much of its log a failed trial shows.
const LAST_LINES: usize = 15;

pub struct Operator {
    process: Guarded,
    pub began: Instant,
    directory: tempfile::TempDir,
}

impl Operator {
    pub fn host(plugins: &[PathBuf], log_level: &str) -> Self {
        Self::host_at("127.0.0.1:0", plugins, log_level)
    }

    pub fn host_at(address: &str, plugins: &[PathBuf], log_level: &str) -> Self {
        let mut command = Guarded::command(wopf_binary());
        command.args(["run", "--listen", address, "--log-level", log_level]).env("WOPF_CACHE_DIR", cache());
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

    /// The command must be from [`Guarded::command`].
    pub fn spawn(mut command: Command) -> Self {
        let directory = scratch();
        command
            .env("KUBECONFIG", plane().kubeconfig())
            .env("NO_PROXY", "127.0.0.1")
            .env("PYTHONDONTWRITEBYTECODE", "1");
        let began = Instant::now();
        Self { process: Guarded::spawn(command, &directory.path().join("log")).unwrap(), began, directory }
    }

    pub fn id(&self) -> u32 {
        self.process.id()
    }

    pub fn log(&self) -> String {
        fs::read_to_string(self.directory.path().join("log")).unwrap()
    }

    #[track_caller]
    pub fn assert_running(&mut self) {
        self.process.check().unwrap();
    }

    /// Waits for the log to say so.
    pub fn await_ready(&mut self) -> Duration {
        while !self.log().contains("ready") {
            self.assert_running();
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

    pub fn cpu(&self) -> f64 {
        cpu_seconds(self.id())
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

impl Drop for Operator {
    fn drop(&mut self) {
        if thread::panicking() {
            let log = self.log();
            let lines: Vec<_> = log.lines().collect();
            for line in &lines[lines.len().saturating_sub(LAST_LINES)..] {
                eprintln!("| {line:.700}");
            }
        }
    }
}

/// With those of threads and children that have ended. It is counted in hundredths.
pub fn cpu_seconds(process: u32) -> f64 {
    let stat = fs::read_to_string(format!("/proc/{process}/stat")).unwrap();
    let times = stat.rsplit_once(") ").unwrap().1.split(' ').skip(11).take(4);
    times.map(|ticks| ticks.parse::<f64>().unwrap() / 100.0).sum()
}

fn field(file: &Path, name: &str) -> f64 {
    let text = fs::read_to_string(file).unwrap();
    let value = text.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':'));
    value.unwrap().split_whitespace().next().unwrap().parse().unwrap()
}
