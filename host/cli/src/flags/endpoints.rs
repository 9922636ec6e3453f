use anyhow::Result;
use wopf_server::endpoints::Listener;

use crate::allocator::{self, Jemalloc};

#[derive(clap::Args)]
#[command(next_help_heading = "Endpoints")]
#[group(id = "endpoints")]
pub struct Endpoints {
    /// Where to serve /healthz, /readyz, /metrics and /debug [default: 127.0.0.1:9673, or a free port if that is taken]
    #[arg(long, value_name = "ADDR")]
    listen: Option<String>,
    /// Answer /debug for any client, not only on loopback. It names objects and quotes errors
    #[arg(long)]
    debug_from_anywhere: bool,
    /// Sample the host's allocations, and serve them at /debug/pprof/heap
    #[arg(long)]
    heap_profile: bool,
}

impl Endpoints {
    /// Call it before anything else is started, since it may start the process anew.
    pub async fn bind(&self) -> Result<Listener> {
        if self.heap_profile {
            allocator::ensure_profiling()?;
        }
        Listener::bind(self.listen.as_deref(), self.debug_from_anywhere, &Jemalloc).await
    }
}
