//! Which version of one WasmOperator this host should run: that of its spec, or else the last good one.

use std::{
    pin::Pin,
    sync::Arc,
    time::{Duration, SystemTime},
};

use tokio::time::Instant;
use wopf_object::{Object, guard_is_off};
use wopf_runtime::{Plugin, Readiness};
use wopf_webhooks::Scope;

use super::prepare::{MODULE_UNAVAILABLE, Prepared, Preparer, Refusal, SERVER_UNAVAILABLE, refusal, spec_of};

/// The backoff after a refusal.
const FIRST_RETRY: Duration = Duration::from_secs(1);
const LONGEST_RETRY: Duration = Duration::from_secs(120);

/// When these differ from those of the last try, the operator is prepared again.
#[derive(Clone, Copy, PartialEq)]
struct Inputs {
    generation: Option<i64>,
    input_changes: u64,
    file_stamp: Option<(u64, SystemTime)>,
}

/// How far the latest inputs have come.
enum Preparation {
    /// They are prepared, or need not be.
    Done,
    /// `last_delay` is the backoff that led to this try, if it is not the first for these inputs.
    Running {
        outcome: Pin<Box<dyn Future<Output = Outcome> + Send>>,
        last_delay: Option<Duration>,
    },
    Refused {
        retry_at: Instant,
        delay: Duration,
    },
}

pub enum Outcome {
    Prepared(Prepared),
    /// The version before keeps running.
    Refused(Refusal),
    /// The version before has lost its ServiceAccount, and must stop.
    Revoked(Refusal),
    /// This host had no version before, and has prepared the last good one of the status.
    Restored(Prepared, Refusal),
    /// The last good version of the status, if it loads, for a newer one whose startup failed for this reason.
    FallBack(Option<Prepared>, String),
}

impl Outcome {
    /// Nothing was prepared, because the registry or the API server could not be reached.
    pub fn is_outage(&self) -> bool {
        let (Self::Refused(refusal) | Self::Revoked(refusal)) = self else { return false };
        [MODULE_UNAVAILABLE, SERVER_UNAVAILABLE].contains(&refusal.reason)
    }
}

pub struct Versions {
    preparer: Arc<Preparer>,
    serves_webhooks: bool,
    tried: Option<Inputs>,
    preparation: Preparation,
    refusal: Option<Refusal>,
    wanted: Option<Prepared>,
    last_good: Option<Prepared>,
    /// Whether the status's last good version was tried since the wanted one was prepared.
    has_tried_recorded: bool,
    /// While no version is wanted, the one that goes on converting.
    converting: Option<Prepared>,
}

impl Versions {
    pub fn new(preparer: Arc<Preparer>, serves_webhooks: bool) -> Self {
        Self {
            preparer,
            serves_webhooks,
            tried: None,
            preparation: Preparation::Done,
            refusal: None,
            wanted: None,
            last_good: None,
            has_tried_recorded: false,
            converting: None,
        }
    }

    /// The version to run.
    pub fn wanted(&self) -> Option<&Prepared> {
        self.wanted.as_ref()
    }

    /// Why the latest spec does not run.
    pub fn refusal(&self) -> Option<&Refusal> {
        self.refusal.as_ref()
    }

    /// The last version that became ready. It runs again if the startup handlers of a newer one fail.
    pub fn last_good(&self) -> Option<&Prepared> {
        self.last_good.as_ref()
    }

    /// The version that answers reviews, and which of them.
    pub fn for_webhooks(&self) -> Option<(&Arc<Plugin>, Scope)> {
        let wanted = self.wanted.as_ref().map(|version| (&version.plugin, Scope::All));
        wanted.or(self.converting.as_ref().map(|version| (&version.plugin, Scope::ConversionOnly)))
    }

    /// The latest inputs are being prepared for the first time.
    pub fn is_undecided(&self) -> bool {
        matches!(self.preparation, Preparation::Running { last_delay: None, .. })
    }

    pub fn retry_at(&self) -> Option<Instant> {
        match self.preparation {
            Preparation::Refused { retry_at, .. } => Some(retry_at),
            Preparation::Done | Preparation::Running { .. } => None,
        }
    }

    /// Begins to prepare if the inputs have changed, or if a refusal's backoff is over.
    pub fn prepare_if_needed(&mut self, operator: &Arc<Object>, input_changes: u64) {
        let inputs = Inputs {
            generation: operator.meta.generation,
            input_changes,
            file_stamp: self.preparer.file_stamp(operator),
        };
        let last_delay = match self.preparation {
            _ if self.tried != Some(inputs) => None,
            Preparation::Refused { retry_at, delay } if retry_at <= Instant::now() => Some(delay),
            _ => return,
        };
        self.tried = Some(inputs);
        if is_suspended(operator) {
            self.preparation = Preparation::Done;
            self.refusal = None;
            self.forget_versions();
            // Only the module can tell whether it converts.
            if !self.serves_webhooks {
                return;
            }
        }
        let current = self.wanted.clone().or_else(|| self.converting.clone());
        let outcome = Box::pin(prepare(self.preparer.clone(), operator.clone(), current));
        self.preparation = Preparation::Running { outcome, last_delay };
    }

    /// Never returns unless a preparation is running. The outcome must go to [`Versions::take_outcome`].
    pub async fn outcome(&mut self) -> Outcome {
        match &mut self.preparation {
            Preparation::Running { outcome, .. } => outcome.await,
            Preparation::Done | Preparation::Refused { .. } => std::future::pending().await,
        }
    }

    /// Returns a refusal that is news.
    pub fn take_outcome(&mut self, outcome: Outcome, operator: &Object) -> Option<Refusal> {
        let refusal = match outcome {
            Outcome::Prepared(prepared) => {
                self.preparation = Preparation::Done;
                self.refusal = None;
                self.converting = None;
                self.has_tried_recorded = false;
                self.wanted = Some(prepared);
                if is_suspended(operator) {
                    self.forget_versions();
                }
                return None;
            }
            Outcome::FallBack(recorded, why) => {
                self.preparation = Preparation::Done;
                self.wanted = Some(recorded.filter(|good| self.differs_from_wanted(good))?);
                return self.refuse(refusal("StartupFailed")(why));
            }
            Outcome::Restored(good, refusal) => {
                self.wanted = Some(good);
                refusal
            }
            Outcome::Refused(refusal) => refusal,
            Outcome::Revoked(refusal) => {
                self.forget_versions();
                refusal
            }
        };
        let delay = match self.preparation {
            Preparation::Running { last_delay: Some(last), .. } => (2 * last).min(LONGEST_RETRY),
            _ => FIRST_RETRY,
        };
        self.preparation = Preparation::Refused { retry_at: Instant::now() + delay, delay };
        if is_suspended(operator) { None } else { self.refuse(refusal) }
    }

    /// Notes that the wanted version is good once it is ready, and goes back to the last good one if it fails to start.
    /// Returns a refusal that is news.
    pub fn fall_back_if_needed(&mut self, running: &Arc<Plugin>, operator: &Arc<Object>) -> Option<Refusal> {
        self.wanted.as_ref().filter(|wanted| Arc::ptr_eq(&wanted.plugin, running))?;
        let has_other_good = self.last_good.as_ref().is_some_and(|good| self.differs_from_wanted(good));
        let readiness = running.health().borrow().readiness.clone();
        match readiness {
            Readiness::Ready => self.mark_wanted_good(),
            Readiness::StartFailed(why) if has_other_good => {
                self.wanted = self.last_good.take();
                return self.refuse(refusal("StartupFailed")(why));
            }
            Readiness::StartFailed(why)
                if !self.has_tried_recorded && matches!(self.preparation, Preparation::Done) =>
            {
                self.has_tried_recorded = true;
                let (preparer, operator) = (self.preparer.clone(), operator.clone());
                let outcome = Box::pin(async move { Outcome::FallBack(preparer.restore(&operator).await, why) });
                self.preparation = Preparation::Running { outcome, last_delay: None };
            }
            Readiness::StartFailed(_) | Readiness::Waiting(_) => {}
        }
        None
    }

    pub fn mark_wanted_good(&mut self) {
        self.last_good = self.wanted.clone();
    }

    fn differs_from_wanted(&self, version: &Prepared) -> bool {
        self.wanted.as_ref().is_none_or(|wanted| wanted.fingerprint != version.fingerprint)
    }

    fn forget_versions(&mut self) {
        if let Some(last) = self.wanted.take() {
            self.converting = Some(last).filter(|last| !last.plugin.plan.webhooks.converted_crds.is_empty());
        }
        self.last_good = None;
    }

    fn refuse(&mut self, refusal: Refusal) -> Option<Refusal> {
        self.refusal.replace(refusal.clone()).is_none_or(|before| before != refusal).then_some(refusal)
    }
}

async fn prepare(preparer: Arc<Preparer>, operator: Arc<Object>, current: Option<Prepared>) -> Outcome {
    let refusal = match preparer.prepare(&operator, current.as_ref()).await {
        Ok(prepared) => return Outcome::Prepared(prepared),
        Err(refusal) => refusal,
    };
    match current {
        Some(current) if preparer.has_lost_account(&current).await || guard_is_off("35") => Outcome::Revoked(refusal),
        None if !is_suspended(&operator) => match preparer.restore(&operator).await {
            Some(good) => Outcome::Restored(good, refusal),
            None => Outcome::Refused(refusal),
        },
        _ => Outcome::Refused(refusal),
    }
}

pub fn is_suspended(operator: &Object) -> bool {
    spec_of(operator).is_ok_and(|spec| spec.suspend)
}
