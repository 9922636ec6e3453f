//! Joins the decisions, the sandbox and the cluster into running plugins.
//!
//! There are four lifetimes, and each has a module that uses only those above it:
//!
//! | Module | Lives | Holds |
//! |---|---|---|
//! | `plugin` | While the plugin is deployed, on a standby too | Its code, config, API access, egress and account |
//! | `call` | For one call into the guest | The answer to each `HostCall`, with one file for each capability |
//! | `review` | While this replica serves the plugin's webhooks | The reserves for them |
//! | `reconciler` | While this replica handles the plugin's objects | The scheduler, the watches and the jobs |
//!
//! A [`Runtime`] makes a [`Plugin`] from a [`Loaded`] module, and starts a [`Reconciler`] and a [`Reviewer`] for it.
//!
//! [`Sharding`] decides with the other replicas which objects each reconciler handles.
//!
//! Three modules let people see what calls do: `findings` for a plan, `recording` and `trace`.

mod account;
mod call;
mod clock;
mod debug;
mod egress;
mod findings;
mod health;
pub mod host_writes;
mod load;
mod metrics;
mod migrate;
mod plugin;
mod reconciler;
mod recording;
mod registry;
mod release;
mod review;
mod runtime;
mod settings;
mod sharding;
mod trace;
mod transcript;

pub use wopf_decisions::{Counts, Handover, ShardCount, coordination::Wish, plan::KopfPrefix};

pub use self::{
    account::Balance,
    debug::{Explanation, PluginReport},
    egress::{AllowedHost, Protocol},
    findings::{Finding, Findings, Found, Topic},
    health::{Health, Problem, Readiness},
    load::{Described, LoadError, Loaded},
    metrics::HostGauge,
    migrate::Migration,
    plugin::{Deployment, Plugin, TokenGrant},
    reconciler::{RUNS, Reconciler},
    recording::{Basis, Ending, Recordings, Step, Summary, replay},
    release::{Released, release},
    review::{Exchange, Failure, Reviewer},
    runtime::Runtime,
    settings::Settings,
    sharding::{Grant, Peer, Seat, Sharding, Spread, Tally, Trouble},
    trace::start_tracing,
};
