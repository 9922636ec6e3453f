//! What a guest can reach, as a trait that names nothing of wasmtime.

use std::{any::Any, sync::Arc, time::Duration};

use async_trait::async_trait;
use wasmtime::component::ResourceTable;
use wasmtime_wasi::{WasiCtx, WasiCtxView, WasiView};
use wasmtime_wasi_http::{WasiHttpCtx, WasiHttpCtxView, WasiHttpView};
use wopf_contract::{CallError, Expect, MemoScope};

pub use crate::bindings::wopf::plugin::context::Level;
use crate::{
    Http, Limits,
    http::Hooks,
    limits::{MAX_HANDLES, Meter},
    output::Output,
};

pub type HostResult<T> = Result<T, CallError>;
/// Takes the guest's log lines, and what it prints.
pub type Log = Arc<dyn Fn(Level, &str) + Send + Sync>;

/// The limits and the surroundings of one call.
pub struct Setting {
    pub limits: Limits,
    pub log: Log,
    pub http: Option<Arc<dyn Http>>,
}

fn unavailable<T>() -> HostResult<T> {
    Err(CallError::bad_call("the cluster cannot be reached while a plugin describes itself"))
}

/// The functions of the WIT, which documents them. The defaults are for calls that only describe the plugin.
#[async_trait]
#[allow(unused_variables)]
pub trait Host: Any + Send {
    /// Charges more memory to the caps that instances share. The error names the cap.
    fn grow(&mut self, bytes: usize) -> Result<(), String> {
        Ok(())
    }
    fn config(&mut self) -> String {
        "{}".to_owned()
    }
    fn take_object(&mut self) -> Option<String> {
        None
    }
    fn cause(&mut self) -> String {
        "{}".to_owned()
    }
    fn measure(&mut self, sample: String) -> HostResult<()> {
        unavailable()
    }
    async fn request(&mut self, request: String, body: Option<String>) -> HostResult<String> {
        unavailable()
    }
    async fn emit_event(&mut self, event: String) -> HostResult<()> {
        unavailable()
    }
    async fn latest(&mut self) -> HostResult<String> {
        unavailable()
    }
    async fn update_status(&mut self, update: String) -> HostResult<()> {
        unavailable()
    }
    async fn apply_owned(&mut self, child: String, options: String) -> HostResult<()> {
        unavailable()
    }
    async fn prune_owned(&mut self) -> HostResult<()> {
        unavailable()
    }
    async fn leftovers(&mut self) -> HostResult<String> {
        unavailable()
    }
    async fn prune_now(&mut self) -> HostResult<()> {
        unavailable()
    }
    async fn detach_owned(&mut self, child: String, heir: Option<String>) -> HostResult<()> {
        unavailable()
    }
    async fn sleep(&mut self, duration: Duration) -> HostResult<()> {
        unavailable()
    }
    async fn wait_for_change(&mut self, timeout: Option<Duration>) -> HostResult<bool> {
        unavailable()
    }
    async fn memo_get(&mut self, scope: MemoScope, key: String) -> HostResult<Option<String>> {
        unavailable()
    }
    async fn memo_set(
        &mut self,
        scope: MemoScope,
        key: String,
        expect: Expect,
        value: Option<String>,
        expiry: Option<Duration>,
    ) -> HostResult<bool> {
        unavailable()
    }
    async fn store_get(&mut self, key: String) -> HostResult<Option<String>> {
        unavailable()
    }
    async fn store_set(&mut self, key: String, value: Option<String>) -> HostResult<()> {
        unavailable()
    }
    async fn step_get(&mut self, name: String) -> HostResult<Option<String>> {
        unavailable()
    }
    async fn step_set(&mut self, name: String, value: String) -> HostResult<()> {
        unavailable()
    }
    async fn index_get(&mut self, index: String, key: Option<String>) -> HostResult<String> {
        unavailable()
    }
}

/// The data of one store.
pub struct Guest {
    pub host: Box<dyn Host>,
    pub limits: Limits,
    pub meter: Arc<Meter>,
    pub log: Log,
    pub memory: usize,
    pub table_elements: usize,
    resources: ResourceTable,
    wasi: WasiCtx,
    http: WasiHttpCtx,
    hooks: Hooks,
}

impl Guest {
    pub fn new(host: Box<dyn Host>, Setting { limits, log, http }: Setting) -> Self {
        let meter = Arc::new(Meter::default());
        let mut resources = ResourceTable::new();
        resources.set_max_capacity(MAX_HANDLES);
        // No files, arguments or environment are the defaults. Sockets are refused by name.
        let wasi = WasiCtx::builder()
            .stdout(Output::new(Level::Info, log.clone(), meter.clone()))
            .stderr(Output::new(Level::Warn, log.clone(), meter.clone()))
            .allow_tcp(false)
            .allow_udp(false)
            .allow_ip_name_lookup(false)
            .max_random_size(1024 * 1024)
            .build();
        let mut http_context = WasiHttpCtx::new();
        http_context.set_field_size_limit(32 * 1024);
        Self {
            host,
            limits,
            meter,
            log,
            memory: 0,
            table_elements: 0,
            resources,
            wasi,
            http: http_context,
            hooks: Hooks(http),
        }
    }
}

impl WasiView for Guest {
    fn ctx(&mut self) -> WasiCtxView<'_> {
        WasiCtxView { ctx: &mut self.wasi, table: &mut self.resources }
    }
}

impl WasiHttpView for Guest {
    fn http(&mut self) -> WasiHttpCtxView<'_> {
        WasiHttpCtxView { ctx: &mut self.http, table: &mut self.resources, hooks: &mut self.hooks }
    }
}
