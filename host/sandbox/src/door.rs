//! The one place at which a guest's requests reach its [`Host`].

use std::sync::Arc;

use http::{Request, Response};
use http_body_util::BodyExt;
use wasmtime_wasi_http::{RequestOptions, WasiBody, WasiHttpHooks};
use wopf_contract::CallError;

use crate::{
    Answer, Host, HostCall, HostReply, HostResult, HttpError, PendingResponse, output::Printed, stack::StackTrimmer,
};

pub struct Door {
    host: Box<dyn Host>,
    printed: Arc<Printed>,
    stack: StackTrimmer,
}

impl Door {
    pub fn new(host: Box<dyn Host>, printed: Arc<Printed>) -> Self {
        Self { host, printed, stack: StackTrimmer::default() }
    }

    /// For the calls that a guest waits for.
    pub async fn ask<T: TryFrom<HostReply, Error = CallError>>(&mut self, call: HostCall) -> HostResult<T> {
        self.pass_output_on();
        match call {
            HostCall::Sleep(duration) => self.stack.before_wait(Some(duration)),
            HostCall::WaitForChange(timeout) => self.stack.before_wait(timeout),
            _ => self.stack.before_request(),
        }
        let pending = match self.host.call(call) {
            Answer::Ready(reply) => return reply?.try_into(),
            Answer::Pending(pending) => pending,
        };
        pending.await?.try_into()
    }

    /// For the calls that a guest cannot wait for.
    pub fn ask_now<T: TryFrom<HostReply, Error = CallError>>(&mut self, call: HostCall) -> HostResult<T> {
        self.pass_output_on();
        match self.host.call(call) {
            Answer::Ready(reply) => reply?.try_into(),
            Answer::Pending(_) => Err(CallError::bad_call("the host did not answer at once")),
        }
    }

    /// Logs the lines that the guest has printed. WASI's streams cannot reach the host, so the lines wait for the
    /// guest's next call, its next preemption or its end.
    pub fn pass_output_on(&mut self) {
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
