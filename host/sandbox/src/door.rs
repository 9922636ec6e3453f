//! The one place at which a guest's requests reach its [`Host`].

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use http::{Request, Response};
use http_body_util::BodyExt;
use wasmtime_wasi_http::{RequestOptions, WasiBody, WasiHttpHooks};
use wopf_contract::CallError;

use crate::{
    Answer, Fault, Host, HostCall, HostReply, HostResult, HttpError, PendingResponse, meter::Meter, output::Printed,
    pages::Pages, stack::StackTrimmer,
};

/// The most that one handle of `wasi:http` holds: its headers, or the pieces of a body.
const HANDLE_BYTES: usize = 32 * 1024;

pub struct Door {
    host: Box<dyn Host>,
    printed: Arc<Printed>,
    meter: Arc<Meter>,
    stack: StackTrimmer,
    pub pages: Pages,
    /// How many the guest had when it last used HTTP.
    pub handles: usize,
}

impl Door {
    pub fn new(host: Box<dyn Host>, printed: Arc<Printed>, meter: Arc<Meter>, pages: Pages) -> Self {
        Self { host, printed, meter, stack: StackTrimmer::default(), pages, handles: 0 }
    }

    /// For the calls that a guest waits for.
    pub async fn ask<T: TryFrom<HostReply, Error = CallError>>(&mut self, call: HostCall) -> HostResult<T> {
        match call {
            HostCall::Sleep(duration) => self.before_wait(Some(duration)),
            HostCall::WaitForChange(timeout) => self.before_wait(timeout),
            _ => self.stack.before_request(),
        }
        self.catch_up();
        let pending = match self.host.call(call) {
            Answer::Ready(reply) => return reply?.try_into(),
            Answer::Pending(pending) => pending,
        };
        let began = Instant::now();
        let reply = pending.await;
        self.pages.skip(began.elapsed());
        reply?.try_into()
    }

    /// For the calls that a guest cannot wait for.
    pub fn ask_now<T: TryFrom<HostReply, Error = CallError>>(&mut self, call: HostCall) -> HostResult<T> {
        self.catch_up();
        match self.host.call(call) {
            Answer::Ready(reply) => reply?.try_into(),
            Answer::Pending(_) => Err(CallError::bad_call("the host did not answer at once")),
        }
    }

    /// Tells the host what the guest has done without asking: what it has printed, and which pages it has written.
    /// This is called at each of the guest's calls, those to WASI included.
    pub fn catch_up(&mut self) {
        self.pass_output_on();
        if let Some(written) = self.pages.sample_if_due() {
            self.report(written);
        }
    }

    /// The same, however recent the last sample is.
    pub fn catch_up_fully(&mut self) {
        self.pass_output_on();
        let written = self.pages.sample();
        self.report(written);
    }

    fn before_wait(&mut self, timeout: Option<Duration>) {
        self.stack.before_wait(timeout);
        self.catch_up_fully();
    }

    fn report(&mut self, written: usize) {
        if let Answer::Ready(Err(error)) = self.host.call(HostCall::Occupies(written + self.handles * HANDLE_BYTES)) {
            _ = self.meter.passed.set(Fault::SharedMemory(error.message));
        }
    }

    fn pass_output_on(&mut self) {
        for (level, line) in self.printed.take_lines() {
            self.host.call(HostCall::Log { level, line });
        }
    }

    pub fn into_host(mut self) -> Box<dyn Host> {
        self.printed.end_partial_lines();
        self.pass_output_on();
        self.host
    }
}

type Pending<T> = Box<dyn Future<Output = Result<T, wasmtime_wasi_http::Error>> + Send>;

impl WasiHttpHooks for Door {
    fn send_request(
        &mut self,
        request: Request<WasiBody>,
        options: Option<RequestOptions>,
        _: Pending<()>,
    ) -> Pending<(Response<WasiBody>, Pending<()>)> {
        let request = request.map(|body| body.map_err(|error| HttpError::Failed(error.to_string())).boxed_unsync());
        let timeout = options.and_then(|options| options.first_byte_timeout);
        let started = self.ask_now::<PendingResponse>(HostCall::Http { request: Box::new(request), timeout });
        Box::new(async move {
            let response = started.map_err(|error| HttpError::Failed(error.message))?.0.await?;
            let connection: Pending<()> = Box::new(async { Ok(()) });
            Ok((response.map(|body| body.map_err(Into::into).boxed_unsync()), connection))
        })
    }

    /// With the limit on handles, this bounds what a guest can park in the host as unsent bodies.
    fn p2_outgoing_body_chunk_size(&mut self) -> usize {
        16 * 1024
    }
}
