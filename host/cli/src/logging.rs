use std::io::{IsTerminal, stderr};

use tracing::level_filters::LevelFilter;
use tracing_subscriber::{field::MakeExt, filter::Targets, fmt, prelude::*};
use wopf_object::text;

#[derive(clap::Args)]
#[command(next_help_heading = "Logging")]
#[group(id = "logging")]
pub struct Options {
    /// How log lines are written to stderr
    #[arg(long, global = true, env = "WOPF_LOG_FORMAT", default_value = "text")]
    log_format: Format,
    /// error, warn, info, debug or trace
    #[arg(long, global = true, env = "WOPF_LOG_LEVEL", default_value = "info")]
    log_level: LevelFilter,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Text,
    Json,
}

/// What a command logs at the default level.
#[derive(Clone, Copy)]
pub enum Detail {
    Usual,
    /// Also each run that went well.
    Runs,
    /// In a plan, the log would tell of deletions that do not happen.
    Nothing,
}

/// Someone at a terminal knows the date.
struct Clock {
    short: bool,
}

impl fmt::time::FormatTime for Clock {
    fn format_time(&self, writer: &mut fmt::format::Writer<'_>) -> std::fmt::Result {
        let now = format!("{:.3}", jiff::Timestamp::now());
        writer.write_str(if self.short { now.split_once('T').map_or(&now, |(_, time)| time) } else { &now })
    }
}

impl Options {
    pub fn install(&self, detail: Detail) {
        let (level, runs) = match (self.log_level, detail) {
            (LevelFilter::INFO, Detail::Runs) => (LevelFilter::INFO, LevelFilter::DEBUG),
            (LevelFilter::INFO, Detail::Nothing) => (LevelFilter::OFF, LevelFilter::OFF),
            (level, _) => (level, level),
        };
        // Libraries would repeat errors that the host reports with more context, and may log what guests send.
        let registry = tracing_subscriber::registry()
            .with(Targets::new().with_target("wopf", level).with_target(wopf_runtime::RUNS, runs));
        let layer = fmt::layer().with_writer(stderr).with_target(false).log_internal_errors(false);
        match self.log_format {
            Format::Json => registry.with(layer.json().flatten_event(true)).init(),
            Format::Text => {
                // Every value passes through here, so no text from an object or a plugin can forge a line.
                let fields = fmt::format::debug_fn(|writer, field, value| match field.name() {
                    "message" => writer.write_str(&text::one_line(&format!("{value:?}"))),
                    name => write!(writer, "{name}={}", text::one_line(&format!("{value:?}"))),
                });
                let colours = stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none();
                registry
                    .with(
                        layer.with_ansi(colours).with_timer(Clock { short: colours }).fmt_fields(fields.delimited(" ")),
                    )
                    .init();
            }
        }
    }
}
