//! A running `wopf`, seen through its log and its endpoints.

use std::{
    fs,
    process::{Command, ExitStatus},
    sync::Mutex,
};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use tempfile::TempDir;
use wopf_control_plane::Guarded;

use crate::{NAMESPACE, Scene, eventually, text};

/// Dropping it is `kill -9`.
pub struct Host {
    process: Mutex<Guarded>,
    directory: TempDir,
    pub address: String,
}

/// What a process can leak beside memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Resources {
    pub descriptors: u64,
    /// Those of `/proc/self/pagemap`. The host and wasmtime each open one when they first need it, and keep it.
    pub pagemaps: u64,
    pub sockets: u64,
    pub threads: u64,
    pub children: u64,
    pub mappings: u64,
}

/// What one of the probe's handlers was told.
#[derive(Clone, Debug)]
pub struct Run {
    pub handler: String,
    pub name: String,
    pub object: Value,
    pub reason: String,
    pub attempt: u64,
    pub change: Value,
    /// Unix milliseconds.
    pub at: i64,
}

impl Host {
    #[track_caller]
    pub fn spawn(command: Command, directory: TempDir) -> Self {
        let process = Mutex::new(Guarded::spawn(command, &directory.path().join("wopf.log")).unwrap());
        let mut host = Self { process, directory, address: String::new() };
        let line = host.await_log("address");
        let address = line.split_once("127.0.0.1:").unwrap().1.split(|c: char| !c.is_ascii_digit()).next().unwrap();
        host.address = format!("127.0.0.1:{address}");
        host
    }

    pub fn id(&self) -> u32 {
        self.process.lock().unwrap().id()
    }

    pub fn send(&self, signal: Signal) {
        kill_process(Pid::from_raw(self.id() as i32).unwrap(), signal).unwrap();
    }

    pub fn signal(&self, signal: Signal) -> ExitStatus {
        self.send(signal);
        self.await_exit()
    }

    pub fn await_exit(&self) -> ExitStatus {
        eventually("the host to exit", || self.process.lock().unwrap().exit_status())
    }

    pub fn terminate(&self) {
        assert!(self.signal(Signal::TERM).success());
    }

    /// Like [`eventually`], but gives up at once if the host has died.
    #[track_caller]
    fn until<T>(&self, what: &str, mut check: impl FnMut() -> Option<T>) -> T {
        eventually(what, || {
            let ended = self.process.lock().unwrap().check();
            check().or_else(|| ended.map(|()| None).unwrap())
        })
    }

    /// Whole lines only.
    pub fn log(&self) -> String {
        let mut bytes = fs::read(self.directory.path().join("wopf.log")).unwrap();
        bytes.truncate(bytes.iter().rposition(|byte| *byte == b'\n').map_or(0, |end| end + 1));
        String::from_utf8(bytes).unwrap()
    }

    pub fn lines_with(&self, part: &str) -> Vec<String> {
        self.log().lines().filter(|line| line.contains(part)).map(str::to_owned).collect()
    }

    #[track_caller]
    pub fn await_log(&self, part: &str) -> String {
        self.until(&format!("a log line with {part:?}"), || self.lines_with(part).into_iter().next())
    }

    /// The probe's lines with this key, each beside the fields that the host added.
    fn reports(&self, key: &str) -> Vec<(Value, Value)> {
        let read = |line: &str| {
            let line: Value = serde_json::from_str(line).ok()?;
            let report = serde_json::from_str::<Value>(line["message"].as_str()?).ok()?.get(key)?.clone();
            Some((line, report))
        };
        self.log().lines().filter_map(read).collect()
    }

    pub fn all_runs(&self) -> Vec<Run> {
        let run = |(line, mut report): (Value, Value)| Run {
            handler: text(&line["handler"]),
            name: line["object"].as_str().and_then(|object| object.rsplit('/').next()).unwrap_or_default().to_owned(),
            object: report["object"].take(),
            reason: text(&report["reason"]),
            attempt: report["attempt"].as_u64().unwrap(),
            change: report["change"].take(),
            at: report["at"].as_i64().unwrap(),
        };
        self.reports("run").into_iter().map(run).collect()
    }

    /// The handler of each run so far, once the host has settled.
    pub fn sequence(&self) -> Vec<String> {
        self.settle();
        self.all_runs().into_iter().map(|run| run.handler).collect()
    }

    pub fn runs(&self, handler: &str) -> Vec<Run> {
        self.all_runs().into_iter().filter(|run| run.handler == handler).collect()
    }

    /// Waits until at least this many have started.
    #[track_caller]
    pub fn await_runs(&self, handler: &str, count: usize) -> Vec<Run> {
        self.until(&format!("{count} runs of {handler}"), || {
            Some(self.runs(handler)).filter(|runs| runs.len() >= count)
        })
    }

    #[track_caller]
    pub fn settled_runs(&self, handler: &str) -> Vec<Run> {
        self.settle();
        self.runs(handler)
    }

    /// Waits until the probe's scripts have given at least this many results.
    #[track_caller]
    pub fn await_said(&self, count: usize) -> Vec<Value> {
        let said = || self.reports("said").into_iter().map(|(_, said)| said).collect::<Vec<_>>();
        self.until(&format!("{count} results"), || Some(said()).filter(|said| said.len() >= count))
    }

    pub fn get(&self, path: &str) -> (u16, String) {
        let request = ureq::get(format!("http://{}{path}", self.address));
        let mut response = request.config().proxy(None).http_status_as_error(false).build().call().unwrap();
        (response.status().as_u16(), response.body_mut().read_to_string().unwrap())
    }

    /// `/debug/memory`.
    pub fn memory(&self) -> Value {
        self.get("/debug/memory").1.parse().unwrap()
    }

    /// As Linux counts them. The shell that guards the process is its child, and is left out.
    pub fn resources(&self) -> Resources {
        let process = std::path::PathBuf::from(format!("/proc/{}", self.id()));
        let entries = |name| fs::read_dir(process.join(name)).unwrap().flatten();
        let targets: Vec<_> = entries("fd").filter_map(|entry| fs::read_link(entry.path()).ok()).collect();
        Resources {
            descriptors: targets.len() as u64,
            pagemaps: targets.iter().filter(|target| target.ends_with("pagemap")).count() as u64,
            sockets: targets.iter().filter(|target| target.to_string_lossy().starts_with("socket:")).count() as u64,
            threads: entries("task").count() as u64,
            children: self.children().len().saturating_sub(1) as u64,
            mappings: fs::read_to_string(process.join("maps")).unwrap().lines().count() as u64,
        }
    }

    /// The bytes that the host and its children have resident now, or the host's own peak if that is more.
    pub fn resident_or_peak(&self) -> u64 {
        let bytes = |process: &str, field: &str| {
            let status = fs::read_to_string(format!("/proc/{process}/status")).unwrap_or_default();
            let value =
                status.lines().find_map(|line| line.strip_prefix(field)?.split_whitespace().next()?.parse().ok());
            value.unwrap_or(0_u64) << 10
        };
        let own = self.id().to_string();
        let now: u64 = self.children().iter().chain([&own]).map(|process| bytes(process, "VmRSS:")).sum();
        now.max(bytes(&own, "VmHWM:"))
    }

    /// A child process that has this among its arguments.
    pub fn child_with(&self, argument: &str) -> Option<Pid> {
        let has_it =
            |id: &String| fs::read_to_string(format!("/proc/{id}/cmdline")).is_ok_and(|line| line.contains(argument));
        Pid::from_raw(self.children().into_iter().find(has_it)?.parse().ok()?)
    }

    fn children(&self) -> Vec<String> {
        let tasks = fs::read_dir(format!("/proc/{}/task", self.id())).unwrap().flatten();
        let ids: String = tasks.filter_map(|task| fs::read_to_string(task.path().join("children")).ok()).collect();
        ids.split_whitespace().map(str::to_owned).collect()
    }

    /// Waits until a gauge or a counter is at least this.
    #[track_caller]
    pub fn await_at_least(&self, query: &str, least: u64) {
        self.until(&format!("{query} to reach {least}"), || (self.metric(query) >= least).then_some(()));
    }

    #[track_caller]
    pub fn await_ready(&self) {
        self.until("the host to be ready", || (self.get("/readyz").0 == 200).then_some(()));
    }

    /// The sum of the series that a query such as `wopf_timers plugin=audit` picks.
    pub fn metric(&self, query: &str) -> u64 {
        sum(&self.get("/metrics").1, query)
    }

    /// Like [`Host::metric`], and zero while there is no such series, as on a replica that holds no shard.
    pub fn gauge(&self, query: &str) -> u64 {
        series(&self.get("/metrics").1, query).iter().map(|(_, value)| value).sum()
    }

    #[track_caller]
    pub fn await_metric(&self, query: &str, value: u64) {
        self.until(&format!("{query} to be {value}"), || (self.metric(query) == value).then_some(()));
    }

    /// Fails only if the metric stops rising, so it suits long runs.
    #[track_caller]
    pub fn await_count(&self, query: &str, least: u64) {
        let mut reached = self.metric(query);
        while reached < least {
            let step = (reached + (least / 50).max(1)).min(least);
            reached =
                self.until(&format!("{query} to reach {step}"), || Some(self.metric(query)).filter(|now| *now >= step));
        }
    }

    /// The writes that the plugins have sent, Events apart.
    pub fn writes(&self) -> u64 {
        let metrics = self.get("/metrics").1;
        let verbs = ["create", "update", "patch", "delete"];
        verbs.iter().map(|verb| sum(&metrics, &format!("wopf_api_requests_total verb={verb}"))).sum()
    }

    /// Waits until the host has seen every present object in its latest version, and has nothing more to do about
    /// it. Timers and live daemons may remain. After this, "it did not run" can be asserted without a sleep.
    #[track_caller]
    pub fn settle(&self) {
        self.until("the host to settle", || {
            let (before, taken_in) = self.positions();
            let metrics = self.get("/metrics").1;
            let busy = ["wopf_workers", "wopf_queued_objects", "wopf_queued_daemons"].map(|name| sum(&metrics, name));
            (taken_in && busy == [0; 3] && self.positions().0 == before).then_some(())
        });
    }

    /// The newest version of each watched kind, and whether the host has them all.
    fn positions(&self) -> (Vec<u64>, bool) {
        let (mut newest, mut taken_in) = (Vec::new(), true);
        for (series, value) in series(&self.get("/metrics").1, "wopf_watch_version") {
            let label = |name| series.split_once(&format!("{name}=\"")).unwrap().1.split('"').next().unwrap();
            let scene = Scene { namespace: label("namespace").to_owned() };
            // Other tests' namespaces come all the time.
            let objects = scene.list(label("kind")).into_iter().filter(|object| {
                label("kind") != NAMESPACE || text(&object["metadata"]["name"]).starts_with(&scene.namespace)
            });
            let versions = objects.map(|object| text(&object["metadata"]["resourceVersion"]).parse().unwrap());
            newest.push(versions.max().unwrap_or(0));
            taken_in &= label("kind") == NAMESPACE && value == 0 || Some(&value) >= newest.last();
        }
        (newest, taken_in)
    }
}

fn series<'a>(metrics: &'a str, query: &str) -> Vec<(&'a str, u64)> {
    let mut words = query.split(' ');
    let name = words.next().unwrap();
    let labels: Vec<_> = words.map(|label| label.replacen('=', "=\"", 1) + "\"").collect();
    let samples = metrics.lines().filter_map(|line| line.rsplit_once(' '));
    samples
        .filter(|(series, _)| {
            series.split('{').next() == Some(name) && labels.iter().all(|label| series.contains(label))
        })
        .map(|(series, value)| (series, value.parse::<f64>().unwrap() as u64))
        .collect()
}

fn sum(metrics: &str, query: &str) -> u64 {
    let name = query.split(' ').next().unwrap();
    // A misspelt gauge would read as zero. A counter may have no series yet.
    assert!(name.ends_with("_total") || !series(metrics, name).is_empty(), "there is no metric {name}");
    series(metrics, query).iter().map(|(_, value)| value).sum()
}

impl Drop for Host {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let log = self.log();
            let lines: Vec<_> = log.lines().collect();
            lines[lines.len().saturating_sub(15)..].iter().for_each(|line| eprintln!("| {line:.700}"));
        }
    }
}
