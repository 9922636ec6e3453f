use std::{
    io,
    net::{IpAddr, SocketAddr, ToSocketAddrs},
    pin::Pin,
    sync::Arc,
    task::{Context, Poll},
};

use hyper_util::client::legacy::connect::dns::Name;
use tokio::sync::Semaphore;

/// Keeps a name that a glob let through from leading to the host itself or to a cloud's metadata service.
#[derive(Clone)]
pub(super) struct Resolver {
    /// The deployer named this very host, so it may lead anywhere.
    pub exact: bool,
    /// A lookup takes a thread and cannot be cancelled, so each plugin may have only a few.
    pub lookups: Arc<Semaphore>,
}

fn is_local(address: IpAddr) -> bool {
    match address.to_canonical() {
        IpAddr::V4(v4) => v4.is_loopback() || v4.is_link_local() || v4.is_unspecified(),
        IpAddr::V6(v6) => v6.is_loopback() || v6.is_unicast_link_local() || v6.is_unspecified(),
    }
}

impl tower::Service<Name> for Resolver {
    type Response = std::vec::IntoIter<SocketAddr>;
    type Error = io::Error;
    type Future = Pin<Box<dyn Future<Output = io::Result<Self::Response>> + Send>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, name: Name) -> Self::Future {
        let Self { exact, lookups } = self.clone();
        Box::pin(async move {
            let (seat, host) = (lookups.acquire_owned().await, name.clone());
            let look_up = move || {
                let _seat = seat;
                (host.as_str(), 0).to_socket_addrs()
            };
            let found = tokio::task::spawn_blocking(look_up).await??;
            let found: Vec<_> = found.filter(|found| exact || !is_local(found.ip())).collect();
            if found.is_empty() {
                return Err(io::Error::other(format!(
                    "{name} leads to a loopback or link-local address, which a glob does not allow"
                )));
            }
            Ok(found.into_iter())
        })
    }
}
