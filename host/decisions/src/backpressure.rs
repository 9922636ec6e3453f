//! When a list should wait for the handlers.

use crate::{
    Budget,
    plan::Stage,
    queue::{Lane, Queue},
};

/// A list may pause while more objects than this are queued, and their bodies take more bytes than this.
const PAUSE_QUEUE_LEN: usize = 64;
const PAUSE_BODY_BYTES: usize = 512 * 1024;

/// `cached` is the cache's part of the bodies, which no pause would free.
pub(crate) fn should_pause_list(stage: Stage, queue: &Queue, budget: &Budget, cached: usize) -> bool {
    let queued = queue.len(Lane::Handlers) + queue.len(Lane::Daemons);
    stage == Stage::Run && queued > PAUSE_QUEUE_LEN && budget.bodies.used() > cached + PAUSE_BODY_BYTES
}
