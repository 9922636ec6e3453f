//! One account for all that the host holds or does for a plugin.
//!
//! The host's resources lie in the [`Bank`]. Each plugin's [`Account`] has a reserve of each, and only the rest is
//! contended. Whatever does not fit waits.
//!
//! | File | Charges for |
//! |---|---|
//! | `memory`, `tab` | Instances, and the arguments and replies of their calls. `calls`, `estimate` and `shortage` help them. |
//! | `allowance` | What is counted in pieces: daemons, connections, sockets and watches |
//! | `permit` | Workers, and with them the start of a job |
//! | `cpu` | Time on the host's threads |
//! | `pace`, `lists` | The API server's attention |
//!
//! The scheduler charges bodies, memos and indexes itself, to the account's [`Budget`].

mod allowance;
mod balance;
mod calls;
mod cpu;
mod estimate;
mod lists;
mod memory;
mod pace;
mod permit;
mod shortage;
mod tab;
#[cfg(test)]
mod tests;

use std::sync::{Arc, Mutex, Weak};

use tokio::sync::Semaphore;
use wopf_decisions::{Budget, Lane, Pool, UNLIMITED};
use wopf_object::lock;

pub use self::{
    allowance::Piece,
    balance::Balance,
    estimate::Estimate,
    pace::LARGE_REPLY,
    permit::Permit,
    tab::{Hold, Part, Tab},
};
use self::{
    allowance::{Allowance, Stock},
    cpu::Cpu,
    lists::Lists,
    memory::Memory,
    pace::{Pace, Senders},
    permit::{HOST_WORKERS, Workers},
};
use crate::Settings;

/// Most plugins need few of these, so their reserves are small, and a plugin that needs many can have nearly all.
const RESERVED_DAEMONS: usize = 32;
const RESERVED_CONNECTIONS: usize = 8;
const RESERVED_SOCKETS: usize = 8;
const RESERVED_WATCHES: usize = 64;

/// What all plugins of a host share.
pub struct Bank {
    memory: Arc<Stock>,
    bodies: Arc<Pool>,
    kept: Arc<Pool>,
    daemons: Arc<Stock>,
    connections: Arc<Stock>,
    sockets: Arc<Stock>,
    watches: Arc<Stock>,
    workers: Arc<Semaphore>,
    senders: Arc<Senders>,
}

impl Bank {
    pub fn new(settings: &Settings) -> Self {
        Self {
            memory: Stock::new(settings.host_memory, UNLIMITED),
            bodies: Pool::new(settings.body_budget),
            kept: Pool::new(settings.kept_memory),
            daemons: Stock::new(settings.host_daemons, RESERVED_DAEMONS),
            connections: Stock::new(settings.connections, RESERVED_CONNECTIONS),
            sockets: Stock::new(settings.sockets, RESERVED_SOCKETS),
            watches: Stock::new(settings.watches, RESERVED_WATCHES),
            workers: Arc::new(Semaphore::new(HOST_WORKERS)),
            senders: Arc::default(),
        }
    }

    /// `settings` are the plugin's own, which may be stricter than the host's.
    pub fn open_account(&self, settings: &Settings) -> Arc<Account> {
        Arc::new(Account {
            memory: Memory::new(&self.memory, settings.plugin_memory),
            estimate: Estimate::default(),
            budget: Arc::new(Budget { bodies: self.bodies.join(), kept: self.kept.join() }),
            daemons: Allowance::new(&self.daemons, settings.plugin_daemons),
            connections: Allowance::new(&self.connections, UNLIMITED),
            sockets: Allowance::new(&self.sockets, UNLIMITED),
            watches: Allowance::new(&self.watches, UNLIMITED),
            workers: Workers::new(&self.workers),
            cpu: Cpu::default(),
            lists: Lists::default(),
            pace: Pace::new(&self.senders),
            for_webhooks: Mutex::default(),
        })
    }

    /// Memory, connections and workers that the plugin's other handlers cannot take.
    pub fn open_part_for_webhooks(&self, main: &Arc<Account>, settings: &Settings) -> Arc<Account> {
        let part = Arc::new(Account {
            memory: Memory::new(&self.memory, settings.plugin_memory),
            estimate: Estimate::default(),
            budget: main.budget.clone(),
            daemons: main.daemons.clone(),
            connections: Allowance::new(&self.connections, UNLIMITED),
            sockets: main.sockets.clone(),
            watches: main.watches.clone(),
            workers: Workers::new(&Arc::new(Semaphore::new(HOST_WORKERS))),
            cpu: Cpu::default(),
            lists: Lists::default(),
            pace: main.pace.sibling(),
            for_webhooks: Mutex::default(),
        });
        *lock(&main.for_webhooks) = Arc::downgrade(&part);
        part
    }

    pub fn body_bytes(&self) -> usize {
        self.bodies.used()
    }
}

/// One plugin's part of the bank.
pub struct Account {
    pub memory: Arc<Memory>,
    pub estimate: Estimate,
    pub budget: Arc<Budget>,
    daemons: Arc<Allowance>,
    /// One for each request that is under way, to the API server or elsewhere.
    pub connections: Arc<Allowance>,
    /// One for each TCP connection, and for each command in a container.
    pub sockets: Arc<Allowance>,
    pub watches: Arc<Allowance>,
    workers: Workers,
    pub cpu: Cpu,
    pub pace: Pace,
    pub lists: Lists,
    for_webhooks: Mutex<Weak<Account>>,
}

impl Account {
    /// Waits until a job may start. Its instance will probably write `expected` bytes.
    pub async fn admit(self: Arc<Self>, lane: Lane, expected: usize) -> Permit {
        let permit = self.workers.admit(lane, &self.daemons, &self.memory, expected).await;
        if let bytes @ 1.. = self.estimate.for_next_job() {
            Box::pin(permit.tab.set_aside(bytes)).await;
        }
        permit
    }

    /// Where it stands with each resource.
    pub fn statement(&self) -> Vec<Balance> {
        let mut balances = vec![
            self.memory.balance(),
            Balance::of("bodies", &self.budget.bodies),
            Balance::of("kept", &self.budget.kept),
            self.workers.balance(),
            self.daemons.balance("daemons"),
            self.connections.balance("connections"),
            self.sockets.balance("sockets"),
            self.watches.balance("watches"),
            self.pace.balance(),
        ];
        if let Some(part) = lock(&self.for_webhooks).upgrade() {
            for balance in [part.memory.balance(), part.workers.balance(), part.connections.balance("connections")] {
                balances.push(Balance { resource: format!("webhook_{}", balance.resource), ..balance });
            }
        }
        balances
    }
}
