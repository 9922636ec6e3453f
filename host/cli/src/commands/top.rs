//! `/debug/memory`, live in the terminal.

use std::{
    collections::{BTreeMap, VecDeque},
    io::{IsTerminal, stdout},
    time::{Duration, Instant},
};

use anyhow::Result;
use wopf_object::text;
use wopf_runtime::PluginReport;
use wopf_server::{
    Signals,
    endpoints::{DEFAULT_ADDRESS, MemoryReport},
};

use super::output;
use crate::remote;

const PERIOD: Duration = Duration::from_secs(1);
/// The samples in a trend.
const HISTORY: usize = 30;

#[derive(clap::Args)]
pub struct Arguments {
    /// Where the host listens
    #[arg(value_name = "ADDR", default_value = DEFAULT_ADDRESS)]
    address: String,
    /// Print once, plainly, after sampling for a second. This is the default outside a terminal
    #[arg(long)]
    once: bool,
}

type Samples = VecDeque<(Instant, MemoryReport)>;

#[derive(Default)]
struct Replicas {
    /// Of the host at the address.
    own: Samples,
    /// Of the others that take part in sharding, by name. An error says why the last sample is missing.
    others: BTreeMap<String, Result<Samples>>,
}

impl Replicas {
    /// With several replicas, a summary of all comes first.
    fn screen(&self, trends: bool) -> Vec<String> {
        if self.others.is_empty() {
            return screen(&self.own, trends);
        }
        let others = self.others.iter().map(|(name, samples)| (name.as_str(), samples.as_ref()));
        let all: Vec<_> = [("this replica", Ok(&self.own))].into_iter().chain(others).collect();
        let mut rows = Vec::new();
        for (name, samples) in all.iter().filter_map(|(name, samples)| Some((name, samples.ok()?))) {
            for plugin in samples.back().iter().flat_map(|(_, report)| &report.plugins) {
                let counts =
                    [plugin.objects, plugin.queued, plugin.instances, plugin.failing].map(|count| count.to_string());
                let runs = rate(samples, plugin, &["done", "again", "retry", "failed"]);
                rows.push(
                    [plugin.name.clone(), (*name).to_owned()]
                        .into_iter()
                        .chain(counts)
                        .chain([runs])
                        .collect::<Vec<_>>(),
                );
            }
        }
        rows.sort();
        let mut lines = table("PLUGIN REPLICA OBJECTS QUEUED INSTANCES FAILING RUNS/S", rows.into_iter());
        for (name, samples) in all {
            lines.extend([String::new(), format!("On {name}:")]);
            lines.extend(samples.map_or_else(|error| vec![format!("{error:#}")], |samples| screen(samples, trends)));
        }
        lines
    }
}

fn with_sample(mut samples: Samples, report: MemoryReport) -> Samples {
    samples.drain(..(samples.len() + 1).saturating_sub(HISTORY));
    samples.push_back((Instant::now(), report));
    samples
}

impl Arguments {
    pub async fn run(self) -> Result<()> {
        let mut samples = Replicas::default();
        self.sample(&mut samples).await?;
        if self.once || !stdout().is_terminal() {
            tokio::time::sleep(PERIOD).await;
            self.sample(&mut samples).await?;
            return output::print_lines(&samples.screen(false));
        }
        let mut signals = Signals::new()?;
        // The alternate screen, without a cursor.
        output::print("\x1b[?1049h\x1b[?25l")?;
        let ended = tokio::select! { () = signals.next() => Ok(()), failed = self.follow(samples) => failed };
        output::print("\x1b[?25h\x1b[?1049l").and(ended)
    }

    async fn sample(&self, replicas: &mut Replicas) -> Result<()> {
        let address = self.address.clone();
        let ask = move || {
            anyhow::Ok((remote::get(&address, "/debug/memory", &[])?, remote::get_from_others(&address, "memory", &[])))
        };
        let (own, others) = tokio::task::spawn_blocking(ask).await??;
        replicas.own = with_sample(std::mem::take(&mut replicas.own), own);
        let mut before = std::mem::take(&mut replicas.others);
        for (name, report) in others {
            let earlier = before.remove(&name).and_then(Result::ok).unwrap_or_default();
            replicas.others.insert(name, report.map(|report| with_sample(earlier, report)));
        }
        Ok(())
    }

    async fn follow(&self, mut samples: Replicas) -> Result<()> {
        let mut heading = Ok(());
        loop {
            let heading_line =
                heading.map_or_else(|error| format!("{error:#}"), |()| format!("{}; Ctrl-C ends", self.address));
            let size = rustix::termios::tcgetwinsize(stdout()).ok().filter(|size| size.ws_row > 0);
            let (rows, columns) = size.map_or((24, 120), |size| (size.ws_row.into(), usize::from(size.ws_col)));
            let lines = [heading_line].into_iter().chain(samples.screen(true)).take(rows);
            let lines: Vec<_> = lines.map(|line| format!("{:.columns$}", text::one_line(&line))).collect();
            output::print(&format!("\x1b[H\x1b[J{}", lines.join("\n")))?;
            tokio::time::sleep(PERIOD).await;
            heading = self.sample(&mut samples).await;
        }
    }
}

fn screen(samples: &Samples, trends: bool) -> Vec<String> {
    let Some((_, MemoryReport { process, unaccounted, plugins })) = samples.back() else { return Vec::new() };
    let trend = |value: &dyn Fn(&MemoryReport) -> usize| match trends {
        true => sparkline(&samples.iter().map(|(_, report)| value(report)).collect::<Vec<_>>()),
        false => String::new(),
    };
    let mut lines = vec![
        format!(
            "resident {} (peak {}, code {}, unaccounted {}) {}",
            size(process.resident),
            size(process.peak_resident),
            size(process.mapped_files),
            size(unaccounted.resident),
            trend(&|report| report.process.resident)
        ),
        format!(
            "heap {} (allocator {}, unaccounted {}) {}",
            size(process.heap),
            size(process.allocator_resident),
            size(unaccounted.heap),
            trend(&|report| report.process.heap)
        ),
        format!("{} threads, {} descriptors, {} mappings", process.threads, process.descriptors, process.mappings),
    ];
    let work = plugins.iter().map(|plugin| {
        let counts =
            [plugin.objects, plugin.timers, plugin.queued, plugin.instances, plugin.growing_daemons, plugin.failing];
        let rates =
            [&["done", "again", "retry", "failed"][..], &["retry", "failed"]].map(|of| rate(samples, plugin, of));
        [plugin.name.clone()].into_iter().chain(counts.map(|count| count.to_string())).chain(rates).collect()
    });
    lines.extend(table("PLUGIN OBJECTS TIMERS QUEUED INSTANCES GROWING FAILING RUNS/S ERRORS/S", work));
    let memory = plugins.iter().map(|plugin| {
        let bytes = plugin.survey.bytes;
        let total = |report: &MemoryReport| same(report, plugin).map_or(0, |plugin| plugin.survey.bytes.total());
        let sizes = bytes.named().map(|(_, bytes)| bytes).into_iter().chain([bytes.total()]).map(size);
        [plugin.name.clone()].into_iter().chain(sizes).chain([trend(&total)]).collect()
    });
    lines.extend(table("MEMORY RECORDS BODIES MEMO INDEXES TIMERS QUEUE INSTANCES TOTAL ", memory));
    let accounts = plugins.iter().map(|plugin| account(samples, plugin));
    lines.extend(table(
        "ACCOUNT MEMORY BODIES KEPT WORKERS DAEMONS CONNECTIONS SOCKETS WATCHES BUSY WAITS-FOR",
        accounts,
    ));
    lines.extend(troubles(plugins).into_iter().chain(largest(plugins)));
    lines.iter().map(|line| line.trim_end().to_owned()).collect()
}

/// Each resource as what the plugin holds, and the most that it could hold now.
fn account(samples: &Samples, plugin: &PluginReport) -> Vec<String> {
    let cell = |resource: &str, show: fn(usize) -> String| {
        let balance = plugin.account.iter().find(|balance| balance.resource == resource);
        balance.map_or_else(String::new, |of| format!("{}/{}", show(of.used), show(of.used + of.available)))
    };
    let sizes = ["memory", "bodies", "kept"].map(|resource| cell(resource, size));
    let counts = ["workers", "daemons", "connections", "sockets", "watches"]
        .map(|resource| cell(resource, |count| count.to_string()));
    let busy = per_second(samples, plugin, |plugin| plugin.busy_seconds);
    let awaited: Vec<_> =
        plugin.account.iter().filter(|balance| balance.waiting > 0).map(|balance| &*balance.resource).collect();
    let awaited = if awaited.is_empty() { "-".to_owned() } else { awaited.join(",") };
    [plugin.name.clone()]
        .into_iter()
        .chain(sizes)
        .chain(counts)
        .chain([format!("{:.0}%", busy * 100.0), awaited])
        .collect()
}

fn troubles(plugins: &[PluginReport]) -> Vec<String> {
    let mut lines = Vec::new();
    for plugin in plugins.iter().filter(|plugin| plugin.failing > 0) {
        let shown = &plugin.survey.troubles;
        lines
            .extend([String::new(), format!("In trouble in {} ({} of {}):", plugin.name, shown.len(), plugin.failing)]);
        lines.extend(shown.iter().map(|trouble| {
            let state = if trouble.stuck_in_deletion { "is stuck in deletion" } else { "is failing" };
            format!("  {} {state}: {}", trouble.object, trouble.why)
        }));
    }
    lines
}

fn largest(plugins: &[PluginReport]) -> Vec<String> {
    let mut all: Vec<_> =
        plugins.iter().flat_map(|plugin| plugin.survey.largest.iter().map(move |held| (plugin, held))).collect();
    all.sort_by_key(|(_, held)| std::cmp::Reverse(held.bytes.total()));
    let rows = all.into_iter().take(10).map(|(plugin, held)| {
        let mostly = held.bytes.named().into_iter().max_by_key(|(_, bytes)| *bytes).unwrap_or_default().0;
        vec![format!("{:.80}", held.object), plugin.name.clone(), size(held.bytes.total()), mostly.to_owned()]
    });
    table("LARGEST PLUGIN SIZE MOSTLY", rows)
}

fn same<'a>(report: &'a MemoryReport, plugin: &PluginReport) -> Option<&'a PluginReport> {
    report.plugins.iter().find(|other| other.name == plugin.name)
}

fn rate(samples: &Samples, plugin: &PluginReport, outcomes: &[&str]) -> String {
    let count = |plugin: &PluginReport| outcomes.iter().filter_map(|outcome| plugin.runs.get(*outcome)).sum::<u64>();
    format!("{:.1}", per_second(samples, plugin, |plugin| count(plugin) as f64))
}

/// How fast a counter has risen over the last few samples.
fn per_second(samples: &Samples, plugin: &PluginReport, counter: impl Fn(&PluginReport) -> f64) -> f64 {
    let (Some((then, earlier)), Some((now, _))) = (samples.get(samples.len().saturating_sub(6)), samples.back()) else {
        return 0.0;
    };
    let rise = counter(plugin) - same(earlier, plugin).map_or(0.0, &counter);
    rise.max(0.0) / now.duration_since(*then).max(PERIOD).as_secs_f64()
}

/// The first column is flush left, and the others flush right. Without rows there is no table.
fn table(heading: &str, rows: impl Iterator<Item = Vec<String>>) -> Vec<String> {
    let rows: Vec<Vec<String>> = [heading.split(' ').map(str::to_owned).collect()].into_iter().chain(rows).collect();
    let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0);
    let cell = |(column, cell): (usize, &String)| match column {
        0 => format!("{cell:<0$}", width(0)),
        _ => format!("  {cell:>0$}", width(column)),
    };
    let lines = rows.iter().map(|row| row.iter().enumerate().map(cell).collect());
    [String::new()].into_iter().chain(lines).filter(|_| rows.len() > 1).collect()
}

fn size(bytes: usize) -> String {
    match bytes {
        ..1024 => bytes.to_string(),
        1024..1_048_576 => format!("{:.1}Ki", bytes as f64 / 1024.0),
        _ => format!("{:.1}Mi", bytes as f64 / 1_048_576.0),
    }
}

/// The scale spans at least a tenth of the largest value, so that noise does not look like a trend.
fn sparkline(values: &[usize]) -> String {
    const BARS: [char; 8] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
    let (least, most) = (values.iter().min().unwrap_or(&0), values.iter().max().unwrap_or(&0));
    values.iter().map(|value| BARS[(value - least) * 7 / (most - least).max(most / 10).max(1)]).collect()
}

#[test]
fn a_trend_shows_growth_and_hides_noise() {
    assert_eq!([sparkline(&[0, 40, 70]), sparkline(&[1000, 1005, 1001]), sparkline(&[0])], ["▁▅█", "▁▁▁", "▁"]);
}
