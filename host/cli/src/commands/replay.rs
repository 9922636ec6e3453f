//! Runs a recorded call again, and shows what it does.

use std::{
    path::PathBuf,
    process::ExitCode,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

use anyhow::{Context, Result, anyhow, ensure};
use wopf_contract::{
    Cause,
    recording::{REDACTED, Recording, Reply},
    shorten,
};
use wopf_loader::{Loader, files};
use wopf_runtime::{Basis, Ending, Settings, Step};

use super::output::print_lines;
use crate::remote::MAX_ANSWER;

/// As for a plan that is incomplete.
const CANNOT_TELL: u8 = 4;
const SHOWN: usize = 200;

#[derive(clap::Args)]
pub struct Arguments {
    /// The plugin, as `wopf build` made it: the build that failed, or a mended one
    file: PathBuf,
    /// A file from --record or `wopf recordings`
    recording: PathBuf,
    /// A config to use in place of the recorded one
    #[arg(long, value_name = "YAML_FILE")]
    config: Option<PathBuf>,
    /// Show each reply whole
    #[arg(short, long)]
    verbose: bool,
}

impl Arguments {
    pub async fn run(self) -> Result<ExitCode> {
        ensure!(
            self.recording.extension().is_none_or(|ending| ending != "wasm"),
            "name the plugin first, and then the recording"
        );
        let recording = Recording::parse(&files::text(&self.recording, MAX_ANSWER)?);
        let mut recording = recording.map_err(|why| anyhow!("{} {why}", self.recording.display()))?;
        if let Some(file) = &self.config {
            recording.config = files::config(Some(file))?.to_string();
        }
        let settings = Settings::default();
        let described = Loader::new(&settings)?.describe_file(&self.file, &settings).await?;
        let config = recording
            .config
            .parse()
            .with_context(|| format!("{} is damaged in its config", self.recording.display()))?;
        let loaded = described.configure(&recording.plugin, &config, &settings).await;
        let loaded = loaded.with_context(|| {
            let cause = if recording.config.contains(REDACTED) { ", whose secret values were left out" } else { "" };
            format!(
                "cannot load {} with the recorded config of {}{cause}; give another with --config",
                self.file.display(),
                recording.plugin
            )
        })?;
        let handler = &recording.handler;
        ensure!(
            loaded.plan.handler_named(handler).is_some(),
            "{} has no handler {handler}, which the recording is of",
            self.file.display()
        );

        print_lines(&introduction(&recording, recording.module == loaded.module.digest))?;
        let (recorded, shown) = (recording.failure.clone(), if self.verbose { usize::MAX } else { SHOWN });
        let is_unchanged = recording.module == loaded.module.digest && self.config.is_none();
        let has_assumed = Arc::new(AtomicBool::new(false));
        let note_assumed = has_assumed.clone();
        let show = move |step: Step| {
            note_assumed.fetch_or(matches!(step, Step::Call { basis: Basis::Assumed, .. }), Relaxed);
            _ = print_lines(&lines_of(step, shown));
        };
        let ending = wopf_runtime::replay(&loaded.module, loaded.plan.clone(), recording, show).await;
        let verdict = match &ending {
            Ending::Succeeded | Ending::Waits if is_unchanged => {
                "It does not fail here, although it is the same build. The cause is among what the recording lacks."
                    .to_owned()
            }
            Ending::Succeeded if has_assumed.load(Relaxed) => {
                "It succeeds now, if the calls that were assumed do. `wopf plan` asks the server about those."
                    .to_owned()
            }
            Ending::Succeeded => "It succeeds now.".to_owned(),
            Ending::Waits => "It succeeds now as far as the recording goes, and then waits.".to_owned(),
            Ending::Failed(message) if *message == recorded => format!("It fails as recorded: {message}"),
            Ending::Failed(message) => format!("It fails in another way: {message}"),
        };
        print_lines(&[String::new(), verdict])?;
        Ok(ExitCode::from(match ending {
            Ending::Failed(_) => 1,
            Ending::Succeeded | Ending::Waits if is_unchanged => CANNOT_TELL,
            Ending::Succeeded | Ending::Waits => 0,
        }))
    }
}

fn introduction(recording: &Recording, is_same_build: bool) -> Vec<String> {
    let cause: Cause = serde_json::from_str(&recording.cause).unwrap_or_default();
    let object = cause.object.map(|object| format!(" for {object}")).unwrap_or_default();
    let time = jiff::Timestamp::from_millisecond(recording.began_at).unwrap_or_default();
    let (name, build) =
        (recording.function.as_ref().unwrap_or(&recording.handler), if is_same_build { "the same" } else { "another" });
    let mut lines = vec![
        format!(
            "At {time:.0}, attempt {} of {}/{name}{object} failed: {}",
            cause.attempt, recording.plugin, recording.failure
        ),
        format!("This is {build} build."),
    ];
    for (holds, note) in [
        (
            !recording.has_secrets,
            "The recording has no Secrets' values, payloads or random bytes, so the call may go another way.",
        ),
        (recording.is_cut, "The recording reached its limit, and lacks the end of the call."),
        (
            recording.failed_afterwards,
            "The handler had returned, and the host failed afterwards. A replay cannot ask the server about other content.",
        ),
        (true, ""),
    ] {
        lines.extend(holds.then(|| note.to_owned()));
    }
    lines
}

fn lines_of(step: Step, shown: usize) -> Vec<String> {
    match step {
        Step::Log(level, text) => {
            let level = format!("{level:?}").to_lowercase();
            let frames = text
                .strip_prefix("backtrace: ")
                .map(|frames| format!("backtrace:\n  {}", frames.replace(" < ", "\n  ")));
            frames.as_deref().unwrap_or(text).lines().map(|line| format!("  {level:<5} {line}")).collect()
        }
        Step::Call { name, subject, reply, basis } => {
            let note = match basis {
                Basis::Recorded | Basis::Missing => "",
                Basis::Similar => " [recorded for other content]",
                Basis::Withheld => " [its payload was not recorded]",
                Basis::Assumed => " [not recorded, and assumed]",
            };
            let call = format!("{name} {subject}");
            vec![format!("  call  {}{note} -> {}", call.trim_end(), shorten(&describe(reply), shown))]
        }
    }
}

fn describe(reply: &Reply) -> String {
    match reply {
        Reply::Unanswered => "no answer came".to_owned(),
        Reply::Done => "ok".to_owned(),
        Reply::Absent => "absent".to_owned(),
        Reply::Flag(flag) => flag.to_string(),
        Reply::Text(text) => text.clone(),
        Reply::Texts(all) => format!("[{}]", all.join(", ")),
        Reply::Bytes(bytes) => String::from_utf8_lossy(&bytes.clone().unwrap_or_default().0).into_owned(),
        Reply::Error { reason, message, .. } => format!("{reason}: {message}"),
        Reply::Output { exit_code, .. } => format!("exit code {exit_code}"),
        Reply::Response { status, body, .. } => format!("{status} {}", describe(&Reply::Bytes(body.clone()))),
        Reply::Stream { .. } => "connected".to_owned(),
    }
}
