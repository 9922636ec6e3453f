//! What guests log, with the plugin, handler and object beside it.

use std::sync::{Arc, Mutex};

use wopf_decisions::text;
use wopf_sandbox::{Level, Log};

use crate::{
    clock,
    plugin::{Plugin, lock},
};

const MAX_LINE: usize = 8 * 1024;
/// A plugin may log this many lines at once, and then one in each `INTERVAL` milliseconds.
const BURST: u64 = 2000;
const INTERVAL: u64 = 5;

#[derive(Default)]
pub struct LogRate(Mutex<Pace>);

#[derive(Default)]
struct Pace {
    /// When the plugin will have its whole burst back.
    rested: u64,
    reported: bool,
}

impl Plugin {
    pub fn guest_log(self: &Arc<Self>, spec: usize, object: Option<Arc<str>>) -> Log {
        let shared = self.clone();
        Arc::new(move |level, line| {
            let (plugin, handler) = (&shared.plan.name, &shared.plan.specs[spec].handler.id);
            let (object, line) = (object.as_deref(), text::shorten(line, MAX_LINE));
            macro_rules! emit {
                ($level:ident) => {
                    if tracing::enabled!(tracing::Level::$level) && shared.may_log() {
                        tracing::event!(tracing::Level::$level, plugin, handler, object, "{line}");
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
        })
    }

    fn may_log(&self) -> bool {
        let (mut pace, now) = (lock(&self.log_rate.0), clock::now().monotonic);
        pace.reported &= pace.rested > now;
        if pace.rested < now + BURST * INTERVAL {
            pace.rested = pace.rested.max(now) + INTERVAL;
            return true;
        }
        self.stats.log_lines_dropped.inc();
        if !std::mem::replace(&mut pace.reported, true) {
            tracing::warn!(
                plugin = self.plan.name,
                "dropping log lines past the limit of {} a second",
                1000 / INTERVAL
            );
        }
        false
    }
}
