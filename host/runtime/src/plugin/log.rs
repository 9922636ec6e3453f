//! What guests log, with the plugin, handler and object beside it.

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
const RATE: Rate = Rate { burst: 2000, interval: Duration::from_millis(1000 / LINES_PER_SECOND) };

pub struct GuestLog {
    plugin: String,
    stats: Arc<Stats>,
    used: Mutex<RateLimit>,
}

impl GuestLog {
    pub fn new(plugin: &str, stats: Arc<Stats>) -> Self {
        Self { plugin: plugin.to_owned(), stats, used: Mutex::default() }
    }

    pub fn write(&self, handler: &str, object: Option<&ObjectRef>, level: Level, line: &str) {
        // tracing needs each level as a constant.
        macro_rules! emit {
            ($level:ident) => {
                if tracing::enabled!(tracing::Level::$level) && self.may_log() {
                    let (object, line) = (object.map(ToString::to_string), text::shorten(line, MAX_LINE));
                    tracing::event!(tracing::Level::$level, plugin = self.plugin, handler, object, "{line}");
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

    fn may_log(&self) -> bool {
        let (mut used, now) = (lock(&self.used), clock::now());
        let delay = used.delay(RATE, now);
        if delay.duration.is_zero() {
            used.spend(RATE, now);
            return true;
        }
        self.stats.log_lines_dropped.inc();
        if delay.is_first {
            tracing::warn!(plugin = self.plugin, "dropping log lines past the limit of {LINES_PER_SECOND} a second");
        }
        false
    }
}
