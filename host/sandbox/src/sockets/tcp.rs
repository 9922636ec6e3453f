//! `wasi:sockets/tcp` and `tcp-create-socket`. A socket can connect, and cannot bind or listen.

use std::{
    future::poll_fn,
    net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr},
    time::Duration,
};

use wasmtime::component::Resource;
use wasmtime_wasi::p2::{
    DynInputStream, DynOutputStream, DynPollable, Pollable, SocketError, SocketResult, TcpSocket,
    bindings::sockets::{
        network::{self, ErrorCode, IpAddressFamily, IpSocketAddress},
        tcp::{self, ShutdownType},
        tcp_create_socket,
    },
    subscribe,
};

use super::{
    channel::{Channel, Reader, Shared, Writer, without_waiting},
    network::{Attempt, Network, retyped},
};
use crate::{Connection, HostCall, lock::lock};

type Handle = Resource<TcpSocket>;
type Streams = (Resource<DynInputStream>, Resource<DynOutputStream>);

struct Socket {
    family: IpAddressFamily,
    state: State,
}

enum State {
    New,
    Connecting {
        to: SocketAddr,
        attempt: Attempt<Connection>,
    },
    Connected {
        to: SocketAddr,
        local_port: u16,
        channel: Shared,
    },
    /// Its connect has failed.
    Closed,
}

#[async_trait::async_trait]
impl Pollable for Socket {
    async fn ready(&mut self) {
        if let State::Connecting { attempt, .. } = &mut self.state {
            poll_fn(|context| attempt.poll(context)).await;
        }
    }
}

fn socket<'a>(network: &'a mut Network, this: &Handle) -> wasmtime::Result<&'a mut Socket> {
    Ok(network.table.get_mut(&retyped(this))?)
}

fn state<'a>(network: &'a mut Network, this: &Handle) -> SocketResult<&'a mut State> {
    Ok(&mut socket(network, this).map_err(SocketError::trap)?.state)
}

impl tcp_create_socket::Host for Network<'_> {
    fn create_tcp_socket(&mut self, family: IpAddressFamily) -> SocketResult<Handle> {
        Ok(retyped(&self.table.push(Socket { family, state: State::New })?))
    }
}

impl tcp::Host for Network<'_> {}

impl network::HostNetwork for Network<'_> {
    fn drop(&mut self, this: Resource<network::Network>) -> wasmtime::Result<()> {
        self.table.delete(this)?;
        Ok(())
    }
}

impl network::Host for Network<'_> {
    fn convert_error_code(&mut self, error: SocketError) -> wasmtime::Result<ErrorCode> {
        error.downcast()
    }

    fn network_error_code(&mut self, _: Resource<wasmtime::Error>) -> wasmtime::Result<Option<ErrorCode>> {
        Ok(None)
    }
}

/// The host chooses these options, since it pays for the buffers. Stock clients set them and fail if they cannot, so
/// setting one succeeds and changes nothing, and reading one gives a usual value.
macro_rules! ignored_options {
    ($($get:ident, $set:ident: $type:ty = $value:expr;)*) => {$(
        fn $get(&mut self, _: Handle) -> SocketResult<$type> {
            Ok($value)
        }

        fn $set(&mut self, _: Handle, _: $type) -> SocketResult<()> {
            Ok(())
        }
    )*};
}

impl tcp::HostTcpSocket for Network<'_> {
    fn start_connect(&mut self, this: Handle, _: Resource<network::Network>, to: IpSocketAddress) -> SocketResult<()> {
        if !matches!(state(self, &this)?, State::New) {
            return Err(ErrorCode::InvalidState.into());
        }
        let to = to.into();
        let attempt = self.begin(HostCall::Connect(to))?;
        *state(self, &this)? = State::Connecting { to, attempt };
        Ok(())
    }

    fn finish_connect(&mut self, this: Handle) -> SocketResult<Streams> {
        let present = state(self, &this)?;
        let State::Connecting { attempt, .. } = present else { return Err(ErrorCode::NotInProgress.into()) };
        if attempt.poll(&mut without_waiting()).is_pending() {
            return Err(ErrorCode::WouldBlock.into());
        }
        let State::Connecting { to, attempt: Attempt::Ended(result) } = std::mem::replace(present, State::Closed)
        else {
            return Err(ErrorCode::NotInProgress.into());
        };
        let channel =
            Channel::over(result.map_err(|failure| self.sockets.note(failure))?, self.sockets.failure.clone());
        let reader = self.table.push::<DynInputStream>(Box::new(Reader(channel.clone())))?;
        let writer = self.table.push::<DynOutputStream>(Box::new(Writer(channel.clone())))?;
        *state(self, &this)? = State::Connected { to, local_port: self.sockets.add(&channel), channel };
        Ok((reader, writer))
    }

    fn local_address(&mut self, this: Handle) -> SocketResult<IpSocketAddress> {
        let State::Connected { to, local_port, .. } = state(self, &this)? else {
            return Err(ErrorCode::InvalidState.into());
        };
        let any: IpAddr = if to.is_ipv4() { Ipv4Addr::UNSPECIFIED.into() } else { Ipv6Addr::UNSPECIFIED.into() };
        Ok(SocketAddr::new(any, *local_port).into())
    }

    fn remote_address(&mut self, this: Handle) -> SocketResult<IpSocketAddress> {
        match state(self, &this)? {
            State::Connected { to, .. } => Ok((*to).into()),
            _ => Err(ErrorCode::InvalidState.into()),
        }
    }

    fn shutdown(&mut self, this: Handle, directions: ShutdownType) -> SocketResult<()> {
        let State::Connected { channel, .. } = state(self, &this)? else { return Err(ErrorCode::InvalidState.into()) };
        if directions != ShutdownType::Send {
            lock(channel).close_incoming();
        }
        if directions != ShutdownType::Receive {
            lock(channel).close_outgoing();
        }
        Ok(())
    }

    fn address_family(&mut self, this: Handle) -> wasmtime::Result<IpAddressFamily> {
        Ok(socket(self, &this)?.family)
    }

    fn subscribe(&mut self, this: Handle) -> wasmtime::Result<Resource<DynPollable>> {
        subscribe::<Socket>(self.table, retyped(&this))
    }

    fn drop(&mut self, this: Handle) -> wasmtime::Result<()> {
        self.table.delete::<Socket>(retyped(&this))?;
        Ok(())
    }

    ignored_options! {
        keep_alive_enabled, set_keep_alive_enabled: bool = true;
        keep_alive_idle_time, set_keep_alive_idle_time: u64 = Duration::from_secs(30).as_nanos() as u64;
        keep_alive_interval, set_keep_alive_interval: u64 = Duration::from_secs(10).as_nanos() as u64;
        keep_alive_count, set_keep_alive_count: u32 = 3;
        hop_limit, set_hop_limit: u8 = 64;
        receive_buffer_size, set_receive_buffer_size: u64 = 128 * 1024;
        send_buffer_size, set_send_buffer_size: u64 = 64 * 1024;
    }

    async fn start_bind(&mut self, _: Handle, _: Resource<network::Network>, _: IpSocketAddress) -> SocketResult<()> {
        Err(ErrorCode::AccessDenied.into())
    }

    fn finish_bind(&mut self, _: Handle) -> SocketResult<()> {
        Err(ErrorCode::NotInProgress.into())
    }

    async fn start_listen(&mut self, _: Handle) -> SocketResult<()> {
        Err(ErrorCode::AccessDenied.into())
    }

    fn finish_listen(&mut self, _: Handle) -> SocketResult<()> {
        Err(ErrorCode::NotInProgress.into())
    }

    fn accept(&mut self, _: Handle) -> SocketResult<(Handle, Resource<DynInputStream>, Resource<DynOutputStream>)> {
        Err(ErrorCode::InvalidState.into())
    }

    fn is_listening(&mut self, _: Handle) -> wasmtime::Result<bool> {
        Ok(false)
    }

    fn set_listen_backlog_size(&mut self, _: Handle, _: u64) -> SocketResult<()> {
        Err(ErrorCode::NotSupported.into())
    }
}
