//! The log lines of one plugin: its own, and those in which the host reports its failures. One rate bounds them all.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use wopf_contract::ObjectRef;
use wopf_object::{Rate, RateLimit, lock, text};
use wopf_sandbox::Level;

use crate::{clock, metrics::Stats};

const MAX_LINE: usize = 8 * 1024;
const LINES_PER_SECOND: u64 = 200;
const GUEST_RATE: Rate = Rate { burst: 2000, interval: Duration::from_millis(1000 / LINES_PER_SECOND) };
/// The larger burst lets the host say why it has ended a guest that floods the log.
const REPORT_RATE: Rate = Rate { burst: GUEST_RATE.burst + 500, ..GUEST_RATE };

pub struct Log {
    plugin: String,
    stats: Arc<Stats>,
    used: Mutex<RateLimit>,
}

impl Log {
    pub fn new(plugin: &str, stats: Arc<Stats>) -> Self {
        Self { plugin: plugin.to_owned(), stats, used: Mutex::default() }
    }

    /// Writes a guest's line, with the plugin, handler, object and trace beside it.
    pub fn write(&self, handler: &str, object: Option<&ObjectRef>, trace_id: Option<&str>, level: Level, line: &str) {
        // tracing needs each level as a constant.
        macro_rules! emit {
            ($level:ident) => {
                if tracing::enabled!(tracing::Level::$level) && self.may_log(GUEST_RATE) {
                    let (object, line) = (object.map(ToString::to_string), text::shorten(line, MAX_LINE));
                    tracing::event!(tracing::Level::$level, plugin = self.plugin, handler, object, trace_id, "{line}");
                }
            };
        }
        match level {
            Level::Trace => emit!(TRACE),
            Level::Debug => emit!(DEBUG),
            Level::Info => emit!(INFO),
            Level::Warn => emit!(WARN),
            Level::Error => emit!(ERROR),
        }
    }

    /// Whether the host may write another line about a failure or a problem of this plugin.
    pub fn may_report(&self) -> bool {
        self.may_log(REPORT_RATE)
    }

    fn may_log(&self, rate: Rate) -> bool {
        let (mut used, now) = (lock(&self.used), clock::now());
        let delay = used.delay(rate, now);
        if delay.duration.is_zero() {
            used.spend(rate, now);
            return true;
        }
        self.stats.log_lines_dropped.inc();
        if delay.is_first {
            tracing::warn!(plugin = self.plugin, "dropping log lines past the limit of {LINES_PER_SECOND} a second");
        }
        false
    }
}
