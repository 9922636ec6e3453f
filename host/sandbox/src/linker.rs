//! What a plugin may import.

use wasmtime::{
    Engine,
    component::{HasSelf, Linker},
};

use crate::{bindings::Plugin, guest::Guest, sockets, wasi};

pub fn link(engine: Engine) -> wasmtime::Result<Linker<Guest>> {
    let mut linker = Linker::new(&engine);
    wasmtime_wasi::p2::add_to_linker_async(&mut linker)?;
    wasi::replace_clocks_and_random(&mut linker)?;
    sockets::replace_tcp(&mut linker, Guest::network)?;
    wasmtime_wasi_http::p2::add_only_http_to_linker_async(&mut linker)?;
    Plugin::add_to_linker::<_, HasSelf<_>>(&mut linker, |guest| guest)?;
    Ok(linker)
}
