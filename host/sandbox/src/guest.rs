//! What the host keeps for one instance: the data of its store.

use std::sync::Arc;

use wasmtime::{ResourceLimiterAsync, component::ResourceTable};
use wasmtime_wasi::{WasiCtx, WasiCtxView, WasiView};
use wasmtime_wasi_http::{WasiHttpCtx, WasiHttpCtxView, WasiHttpView};

use crate::{
    Fault, Host, HostCall, Limits,
    door::Door,
    limits::{MAX_CORE_INSTANCES, MAX_HANDLES, MAX_HEADERS, MAX_TABLE_ELEMENTS, MAX_TABLES},
    meter::Meter,
    output::{Output, Printed, Stream},
    pages::Pages,
    sockets::{Network, Sockets},
};

/// So many elements of its tables are part of what every instance is charged at its start.
const PREPAID_TABLE_ELEMENTS: usize = 2048;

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
    pub sockets: Sockets,
}

impl Guest {
    pub fn new(host: Box<dyn Host>, limits: Limits, pages: Pages) -> Self {
        let meter = Arc::new(Meter::default());
        let printed = Arc::new(Printed::default());
        let output = |stream| Output { stream, printed: printed.clone(), meter: meter.clone() };
        // No files, arguments or environment are the defaults. wasmtime's own sockets are refused, and TCP is replaced.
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
        let door = Door::new(host, printed, meter.clone(), pages);
        Self { door, meter, limits, memory: 0, table_elements: 0, resources, wasi, http, sockets: Sockets::default() }
    }

    pub fn network(&mut self) -> Network<'_> {
        self.door.catch_up();
        Network { sockets: &mut self.sockets, door: &mut self.door, table: &mut self.resources }
    }

    /// Waits until the host has room.
    async fn grow(&mut self, bytes: usize) -> wasmtime::Result<bool> {
        if bytes > 0 {
            self.door.ask::<()>(HostCall::Grow(bytes)).await.map_err(|error| Fault::SharedMemory(error.message))?;
        }
        Ok(true)
    }
}

impl WasiView for Guest {
    fn ctx(&mut self) -> WasiCtxView<'_> {
        self.door.catch_up();
        WasiCtxView { ctx: &mut self.wasi, table: &mut self.resources }
    }
}

impl WasiHttpView for Guest {
    fn http(&mut self) -> WasiHttpCtxView<'_> {
        self.door.handles = self.resources.iter_mut().count();
        self.door.catch_up();
        WasiHttpCtxView { ctx: &mut self.http, table: &mut self.resources, hooks: &mut self.door }
    }
}

/// wasmtime's own `StoreLimits` counts each memory and table alone, and answers with a failed allocation that
/// would not name the limit.
#[async_trait::async_trait]
impl ResourceLimiterAsync for Guest {
    async fn memory_growing(
        &mut self,
        current: usize,
        desired: usize,
        _maximum: Option<usize>,
    ) -> wasmtime::Result<bool> {
        let total = self.memory.saturating_add(desired - current);
        if total > self.limits.memory {
            return Err(Fault::Memory(self.limits.memory).into());
        }
        self.memory = total;
        if current == 0 && self.door.pages.addresses.get().is_none() {
            self.door.pages.add_memory(desired);
            return Ok(true);
        }
        self.grow(desired - current).await
    }

    async fn table_growing(
        &mut self,
        current: usize,
        desired: usize,
        _maximum: Option<usize>,
    ) -> wasmtime::Result<bool> {
        let paid = self.table_elements.max(PREPAID_TABLE_ELEMENTS);
        self.table_elements = self.table_elements.saturating_add(desired - current);
        if self.table_elements > MAX_TABLE_ELEMENTS {
            return Err(Fault::Tables.into());
        }
        self.grow(self.table_elements.saturating_sub(paid) * size_of::<usize>()).await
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
