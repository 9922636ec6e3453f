//! `wasi:sockets/ip-name-lookup`.

use std::{future::poll_fn, net::IpAddr};

use wasmtime::component::Resource;
use wasmtime_wasi::p2::{
    DynPollable, Pollable, SocketResult,
    bindings::sockets::{
        ip_name_lookup::{self, ResolveAddressStream},
        network::{self, ErrorCode, IpAddress},
    },
    subscribe,
};

use super::{
    channel::without_waiting,
    network::{Attempt, Network, retyped},
};
use crate::HostCall;

/// The longest name in DNS, with a dot at its end.
const MAX_NAME: usize = 254;

type Handle = Resource<ResolveAddressStream>;

struct Lookup(Attempt<Vec<IpAddr>>);

#[async_trait::async_trait]
impl Pollable for Lookup {
    async fn ready(&mut self) {
        poll_fn(|context| self.0.poll(context)).await;
    }
}

impl ip_name_lookup::Host for Network<'_> {
    fn resolve_addresses(&mut self, _: Resource<network::Network>, name: String) -> SocketResult<Handle> {
        if name.len() > MAX_NAME {
            return Err(ErrorCode::InvalidArgument.into());
        }
        let attempt = match name.trim_matches(['[', ']']).parse() {
            Ok(address) => Attempt::Ended(Ok(vec![address])),
            Err(_) => self.begin(HostCall::LookUp(name))?,
        };
        Ok(retyped(&self.table.push(Lookup(attempt))?))
    }
}

impl ip_name_lookup::HostResolveAddressStream for Network<'_> {
    fn resolve_next_address(&mut self, this: Handle) -> SocketResult<Option<IpAddress>> {
        let Lookup(attempt) = self.table.get_mut(&retyped(&this))?;
        _ = attempt.poll(&mut without_waiting());
        match attempt {
            Attempt::UnderWay(_) => Err(ErrorCode::WouldBlock.into()),
            Attempt::Ended(Ok(addresses)) => Ok((!addresses.is_empty()).then(|| addresses.remove(0).into())),
            Attempt::Ended(Err(failure)) => {
                self.sockets.note(failure.clone());
                // libc reports any other code as a failure of the system.
                Err(ErrorCode::NameUnresolvable.into())
            }
        }
    }

    fn subscribe(&mut self, this: Handle) -> wasmtime::Result<Resource<DynPollable>> {
        subscribe::<Lookup>(self.table, retyped(&this))
    }

    fn drop(&mut self, this: Handle) -> wasmtime::Result<()> {
        self.table.delete::<Lookup>(retyped(&this))?;
        Ok(())
    }
}
