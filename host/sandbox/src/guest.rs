//! What the host keeps for one instance: the data of its store.

use std::sync::Arc;

use wasmtime::{ResourceLimiter, component::ResourceTable};
use wasmtime_wasi::{WasiCtx, WasiCtxView, WasiView};
use wasmtime_wasi_http::{WasiHttpCtx, WasiHttpCtxView, WasiHttpView};

use crate::{
    Fault, Host, HostCall, Limits,
    door::Door,
    limits::{MAX_CORE_INSTANCES, MAX_HANDLES, MAX_HEADERS, MAX_TABLE_ELEMENTS, MAX_TABLES},
    meter::Meter,
    output::{Output, Printed, Stream},
};

/// A module's initial memory is mostly a stack that is never touched, and data that is shared with the file.
const UNCHARGED_MEMORY: usize = 2 * 1024 * 1024;

pub struct Guest {
    pub door: Door,
    pub meter: Arc<Meter>,
    limits: Limits,
    /// The bytes of all its linear memories.
    memory: usize,
    table_elements: usize,
    resources: ResourceTable,
    wasi: WasiCtx,
    http: WasiHttpCtx,
}

impl Guest {
    pub fn new(host: Box<dyn Host>, limits: Limits) -> Self {
        let meter = Arc::new(Meter::default());
        let printed = Arc::new(Printed::default());
        let output = |stream| Output { stream, printed: printed.clone(), meter: meter.clone() };
        // No files, arguments or environment are the defaults. Sockets are refused by name.
        let wasi = WasiCtx::builder()
            .stdout(output(Stream::Stdout))
            .stderr(output(Stream::Stderr))
            .allow_tcp(false)
            .allow_udp(false)
            .allow_ip_name_lookup(false)
            .build();
        let mut resources = ResourceTable::new();
        resources.set_max_capacity(MAX_HANDLES);
        let mut http = WasiHttpCtx::new();
        http.set_field_size_limit(MAX_HEADERS);
        Self { door: Door::new(host, printed), meter, limits, memory: 0, table_elements: 0, resources, wasi, http }
    }
}

impl WasiView for Guest {
    fn ctx(&mut self) -> WasiCtxView<'_> {
        self.door.pass_output_on();
        WasiCtxView { ctx: &mut self.wasi, table: &mut self.resources }
    }
}

impl WasiHttpView for Guest {
    fn http(&mut self) -> WasiHttpCtxView<'_> {
        WasiHttpCtxView { ctx: &mut self.http, table: &mut self.resources, hooks: &mut self.door }
    }
}

/// wasmtime's own `StoreLimits` counts each memory and table alone, and answers with a failed allocation that
/// would not name the limit.
impl ResourceLimiter for Guest {
    fn memory_growing(&mut self, current: usize, desired: usize, _maximum: Option<usize>) -> wasmtime::Result<bool> {
        let total = self.memory.saturating_add(desired - current);
        if total > self.limits.memory {
            return Err(Fault::Memory(self.limits.memory).into());
        }
        let free = if self.memory == 0 && current == 0 { UNCHARGED_MEMORY } else { 0 };
        let grow = HostCall::Grow((desired - current).saturating_sub(free));
        self.door.ask_now::<()>(grow).map_err(|error| Fault::SharedMemory(error.message))?;
        self.memory = total;
        Ok(true)
    }

    fn table_growing(&mut self, current: usize, desired: usize, _maximum: Option<usize>) -> wasmtime::Result<bool> {
        self.table_elements = self.table_elements.saturating_add(desired - current);
        if self.table_elements > MAX_TABLE_ELEMENTS { Err(Fault::Tables.into()) } else { Ok(true) }
    }

    fn instances(&self) -> usize {
        MAX_CORE_INSTANCES as usize
    }

    fn tables(&self) -> usize {
        MAX_TABLES as usize
    }

    /// Each takes 4 GiB of address space and several of the kernel's 65,530 mappings.
    fn memories(&self) -> usize {
        2
    }
}
