//! Shares the host's threads between plugins.
//!
//! tokio takes turns between tasks, so a plugin with a thousand busy tasks would get a thousand turns to its neighbour's
//! one. Here a plugin's tasks have one slice of time together. When that is spent, they stand in line, and the first
//! lets all other tasks and the network have their turn.

use std::{
    future::poll_fn,
    pin::Pin,
    sync::Mutex,
    task::ready,
    time::{Duration, Instant},
};

use wopf_object::lock;

const SLICE: Duration = Duration::from_millis(2);
/// A plugin that is busy for less than one part in so many never spends its slice.
const FORGIVEN_ONE_IN: u32 = 32;

#[derive(Default)]
pub struct Cpu {
    pub jobs: Gate,
    /// It has a slice of its own, so that the scheduler and `/healthz` do not wait behind the plugin's jobs.
    pub driver: Gate,
    /// Held by the one task of the plugin that has a thread to itself.
    aside: tokio::sync::Mutex<()>,
}

impl Cpu {
    /// For work that cannot pause for much longer than a slice, such as parsing megabytes. While it is polled, the
    /// other tasks of its thread move to a new one.
    pub async fn run_aside<T>(&self, mut work: impl Future<Output = T> + Unpin) -> T {
        let mut turn = None;
        poll_fn(|context| {
            let _turn = ready!(turn.get_or_insert_with(|| Box::pin(self.aside.lock())).as_mut().poll(context));
            turn = None;
            tokio::task::block_in_place(|| Pin::new(&mut work).poll(context))
        })
        .await
    }

    /// How long the plugin's tasks have held a thread.
    pub fn busy(&self) -> Duration {
        lock(&self.jobs.time).total + lock(&self.driver.time).total
    }
}

#[derive(Default)]
pub struct Gate {
    time: Mutex<Time>,
    line: tokio::sync::Mutex<()>,
}

#[derive(Default)]
struct Time {
    total: Duration,
    of_slice: Duration,
    last_busy: Option<Instant>,
}

impl Gate {
    /// Runs the work, and holds it back between two polls while the slice is spent.
    pub fn run<T>(&self, mut work: impl Future<Output = T> + Unpin) -> impl Future<Output = T> {
        let mut turn = None;
        poll_fn(move |context| {
            if turn.is_none() && self.is_spent() {
                turn = Some(Box::pin(self.wait_for_turn()));
            }
            if let Some(waiting) = &mut turn {
                ready!(waiting.as_mut().poll(context));
                turn = None;
            }
            let began = Instant::now();
            let polled = Pin::new(&mut work).poll(context);
            self.count(began, Instant::now());
            polled
        })
    }

    fn is_spent(&self) -> bool {
        lock(&self.time).of_slice >= SLICE
    }

    async fn wait_for_turn(&self) {
        let _first = self.line.lock().await;
        if self.is_spent() {
            tokio::task::yield_now().await;
            lock(&self.time).of_slice = Duration::ZERO;
        }
    }

    fn count(&self, began: Instant, ended: Instant) {
        let mut time = lock(&self.time);
        let idle = time.last_busy.replace(ended).map(|last| began.saturating_duration_since(last)).unwrap_or_default();
        time.of_slice = time.of_slice.saturating_sub(idle / FORGIVEN_ONE_IN) + (ended - began);
        time.total += ended - began;
    }
}
