//! What a scheduler may keep in the host's memory.

use std::sync::Arc;

use crate::{Pool, Share, UNLIMITED};

/// One plugin's shares of the two pools that its scheduler draws on.
#[derive(Debug)]
pub struct Budget {
    /// Bytes of object bodies.
    pub bodies: Share,
    /// Bytes of memos and indexes.
    pub kept: Share,
}

impl Budget {
    /// For a plugin that has a host to itself, with this many bytes for bodies.
    pub fn alone(bodies: usize) -> Arc<Self> {
        Arc::new(Self { bodies: Pool::new(bodies).join(), kept: Pool::new(UNLIMITED).join() })
    }
}
