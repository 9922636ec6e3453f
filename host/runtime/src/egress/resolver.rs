use std::{
    io,
    net::{IpAddr, SocketAddr},
    pin::Pin,
    task::{Context, Poll},
};

use hyper_util::client::legacy::connect::dns::Name;

/// Keeps a name that a glob let through from leading to the host itself or to a cloud's metadata service.
#[derive(Clone)]
pub(super) struct Resolver {
    /// The deployer named this very host, so it may lead anywhere.
    pub exact: bool,
}

fn is_local(address: IpAddr) -> bool {
    match address.to_canonical() {
        IpAddr::V4(v4) => v4.is_loopback() || v4.is_link_local() || v4.is_unspecified(),
        IpAddr::V6(v6) => v6.is_loopback() || v6.is_unicast_link_local() || v6.is_unspecified(),
    }
}

impl tower_service::Service<Name> for Resolver {
    type Response = std::vec::IntoIter<SocketAddr>;
    type Error = io::Error;
    type Future = Pin<Box<dyn Future<Output = io::Result<Self::Response>> + Send>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, name: Name) -> Self::Future {
        let exact = self.exact;
        Box::pin(async move {
            let found: Vec<_> = tokio::net::lookup_host((name.as_str(), 0))
                .await?
                .filter(|found| exact || !is_local(found.ip()))
                .collect();
            if found.is_empty() {
                return Err(io::Error::other(format!(
                    "{name} leads to a loopback or link-local address, which a glob does not allow"
                )));
            }
            Ok(found.into_iter())
        })
    }
}
