//! A plugin's manifest, checked and compiled into what the scheduler asks of it.
//!
//! A [`Plan`] has a [`HandlerPlan`] for each handler, whose [`Trigger`] says what makes it run. A [`KindPlan`] is the
//! part of the plan that applies to the objects of one kind.

mod cron;
mod error;
mod filter;
mod handler;
mod kind;
mod kopf;
mod options;
mod plugin;
mod rights;
mod scope;
mod stage;
mod trigger;
mod webhook;

pub(crate) use self::kopf::kopf_prefix_on;
pub use self::{
    error::PlanError,
    handler::{HandlerId, HandlerPlan},
    kind::{KindPlan, SlotId, covers, is_secret},
    kopf::{KopfPrefix, Takeover},
    plugin::Plan,
    rights::Resource,
    stage::Stage,
    webhook::{AdmissionPlan, CONVERSION_DEADLINE, Stance, WebhookPlan},
};
pub(crate) use self::{
    scope::Scope,
    trigger::{AfterSuccess, Baseline, CallKind, DeleteMode, Retries, Schedule, TimerPlan, Trigger},
};
