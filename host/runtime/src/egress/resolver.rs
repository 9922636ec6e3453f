use std::{
    io,
    net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, ToSocketAddrs},
    pin::Pin,
    sync::Arc,
    task::{Context, Poll},
};

use hyper_util::client::legacy::connect::dns::Name;
use tokio::sync::Semaphore;

/// The metadata services that are not link-local: those of AWS and Google Cloud over IPv6, and Alibaba Cloud's.
const OTHER_METADATA: [IpAddr; 4] = [
    IpAddr::V6(Ipv6Addr::new(0xfd00, 0xec2, 0, 0, 0, 0, 0, 0x254)),
    IpAddr::V6(Ipv6Addr::new(0xfd00, 0xec2, 0, 0, 0, 0, 0, 0x23)),
    IpAddr::V6(Ipv6Addr::new(0xfd20, 0xce, 0, 0, 0, 0, 0, 0x254)),
    IpAddr::V4(Ipv4Addr::new(100, 100, 100, 200)),
];

/// Keeps a name that a glob let through from leading to the host itself or to a cloud's metadata service.
#[derive(Clone)]
pub(super) struct Resolver {
    /// The deployer named this very host, so it may lead anywhere.
    pub exact: bool,
    /// A lookup takes a thread and cannot be cancelled, so each plugin may have only a few.
    pub lookups: Arc<Semaphore>,
}

pub(super) fn is_local(address: IpAddr) -> bool {
    let address = address.to_canonical();
    let is_link_local = match address {
        IpAddr::V4(v4) => v4.is_link_local(),
        IpAddr::V6(v6) => v6.is_unicast_link_local(),
    };
    is_link_local || address.is_loopback() || address.is_unspecified() || OTHER_METADATA.contains(&address)
}

impl Resolver {
    pub async fn look_up(self, name: String) -> io::Result<Vec<SocketAddr>> {
        let (seat, host) = (self.lookups.acquire_owned().await, name.clone());
        let look_up = move || {
            let _seat = seat;
            (host.as_str(), 0).to_socket_addrs()
        };
        let found = tokio::task::spawn_blocking(look_up).await??;
        let found: Vec<_> = found.filter(|found| self.exact || !is_local(found.ip())).collect();
        if found.is_empty() {
            return Err(io::Error::other(format!(
                "{name} leads to a loopback or link-local address, which a glob does not allow"
            )));
        }
        Ok(found)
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
        let found = self.clone().look_up(name.to_string());
        Box::pin(async { Ok(found.await?.into_iter()) })
    }
}
