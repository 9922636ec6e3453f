//! A span for each call, and a child span for each call that it makes to the host.

use std::{
    sync::{
        OnceLock,
        atomic::{AtomicU32, Ordering::Relaxed},
    },
    time::Duration,
};

use http::HeaderValue;
use opentelemetry::{
    Context, KeyValue,
    global::{self, BoxedSpan, BoxedTracer},
    trace::{Span, SpanKind, Status, TraceContextExt, Tracer},
};
use wopf_cluster::TRACEPARENT;
use wopf_contract::{CallError, Cause};
use wopf_decisions::plan::HandlerPlan;
use wopf_sandbox::{Answer, HostCall, HostReply, HostResult};

use crate::transcript;

/// For one call, or for a daemon between two waits. All plugins share the exporter's queue.
const MAX_CHILDREN: u32 = 256;

static TRACING: OnceLock<Tracing> = OnceLock::new();

struct Tracing {
    tracer: BoxedTracer,
    propagates: bool,
}

/// From now on, calls have spans of OpenTelemetry's global provider. With `propagates`, their requests carry `traceparent`.
pub fn start_tracing(propagates: bool) {
    TRACING.get_or_init(|| Tracing { tracer: global::tracer("wopf"), propagates });
}

/// The span of one call, which ends when this is dropped.
pub struct Trace {
    tracing: &'static Tracing,
    context: Context,
    id: String,
    children: AtomicU32,
}

impl Trace {
    /// `function` is that of a query. `None` unless traces are on.
    pub fn begin(handler: &HandlerPlan, function: Option<&str>, cause: &Cause, waited: Duration) -> Option<Box<Self>> {
        let tracing = TRACING.get()?;
        let why = match cause.reason {
            Some(reason) => serde_json::json!(reason).as_str().unwrap_or_default().to_owned(),
            None if cause.attempt > 1 => "retry".to_owned(),
            None => handler.type_name.clone(),
        };
        let mut attributes = vec![
            KeyValue::new("wopf.plugin", cause.plugin.clone()),
            KeyValue::new("wopf.handler", handler.name.clone()),
            KeyValue::new("wopf.cause", why),
            KeyValue::new("wopf.attempt", i64::from(cause.attempt)),
            KeyValue::new("wopf.queue_time_ms", waited.as_millis() as i64),
        ];
        if let Some(object) = &cause.object {
            attributes.push(KeyValue::new("wopf.object", object.to_string()));
            attributes.extend(object.namespace.clone().map(|namespace| KeyValue::new("k8s.namespace.name", namespace)));
        }
        let name = format!("{}/{}", cause.plugin, function.unwrap_or(&handler.name));
        let builder = tracing.tracer.span_builder(name).with_kind(SpanKind::Consumer).with_attributes(attributes);
        let span = builder.start_with_context(&tracing.tracer, &Context::new());
        let id = span.span_context().trace_id().to_string();
        Some(Box::new(Self { tracing, context: Context::new().with_span(span), id, children: AtomicU32::new(0) }))
    }

    pub fn id(&self) -> &str {
        &self.id
    }

    pub fn fail(&self, message: &str) {
        self.context.span().set_status(Status::error(message.to_owned()));
    }

    pub fn begin_call(&self, call: &HostCall, hide_secrets: impl Fn(String) -> String) -> Option<Child> {
        let name = transcript::name_of(call)?;
        if matches!(call, HostCall::Sleep(_) | HostCall::WaitForChange(_)) {
            self.children.store(0, Relaxed);
        }
        let mut child = self.begin_child(name)?;
        if child.span.is_recording() && !matches!(call, HostCall::UpdateStatus(_) | HostCall::ReportStatus(_)) {
            let items = transcript::items_of(call);
            let subject = items.first().map(|arguments| transcript::subject_of(name, arguments)).unwrap_or_default();
            child
                .span
                .set_attributes((!subject.is_empty()).then(|| KeyValue::new("wopf.subject", hide_secrets(subject))));
            child.span.set_attributes((items.len() > 1).then(|| KeyValue::new("wopf.items", items.len() as i64)));
        }
        Some(child)
    }

    fn begin_child(&self, name: &'static str) -> Option<Child> {
        let before = self.children.update(Relaxed, Relaxed, |count| count.saturating_add(1));
        if before == MAX_CHILDREN {
            self.context.span().set_attribute(KeyValue::new("wopf.children_left_out", true));
        }
        if before >= MAX_CHILDREN {
            return None;
        }
        let tracer = &self.tracing.tracer;
        let span = tracer.span_builder(name).with_kind(SpanKind::Client).start_with_context(tracer, &self.context);
        let own = span.span_context();
        let header = || format!("00-{}-{}-{:02x}", own.trace_id(), own.span_id(), u8::from(own.is_sampled()));
        let traceparent = self.tracing.propagates.then(header).and_then(|header| header.try_into().ok());
        Some(Child { span, traceparent })
    }
}

/// The span of one call to the host, which ends when this is dropped.
pub struct Child {
    span: BoxedSpan,
    traceparent: Option<HeaderValue>,
}

impl Child {
    pub fn around_call<'a>(self, answer: impl FnOnce() -> Answer<'a>) -> Answer<'a> {
        let answer = match TRACEPARENT.sync_scope(self.traceparent.clone(), answer) {
            Answer::Pending(reply) => Answer::Pending(Box::pin(TRACEPARENT.scope(self.traceparent.clone(), reply))),
            ready => ready,
        };
        answer.map(|reply| self.end_with(reply))
    }

    /// Some replies only say that the work has begun.
    fn end_with(mut self, reply: HostResult<HostReply>) -> HostResult<HostReply> {
        Ok(match reply.inspect_err(|error| self.fail(error))? {
            HostReply::Response(response) => HostReply::Response(response.map(move |response| {
                let noted = response.inspect(|response| self.note_status(response.status().as_u16()));
                noted.inspect_err(|_| self.fail(&CallError::new(CallError::UNREACHABLE, "")))
            })),
            HostReply::Addresses(lookup) => {
                HostReply::Addresses(lookup.map(move |found| found.inspect_err(|failure| self.fail(&failure.error))))
            }
            HostReply::Connecting(connect) => {
                HostReply::Connecting(connect.map(move |open| open.inspect_err(|failure| self.fail(&failure.error))))
            }
            HostReply::Fetched(fetched) => {
                self.note_status(fetched.status);
                fetched.into()
            }
            HostReply::Several(results) => {
                if let Some(error) = results.0.iter().find_map(|result| result.as_ref().err()) {
                    self.fail(error);
                }
                results.into()
            }
            other => other,
        })
    }

    fn note_status(&mut self, status: u16) {
        self.span.set_attribute(KeyValue::new("http.response.status_code", i64::from(status)));
    }

    /// An absent object and a daemon's end are ordinary answers.
    fn fail(&mut self, error: &CallError) {
        self.span.set_attribute(KeyValue::new("error.type", error.reason.clone()));
        if !error.is(CallError::NOT_FOUND) && !error.is(CallError::STOPPING) {
            self.span.set_status(Status::error(error.reason.clone()));
        }
    }
}

/// Work that the host does for a call after the guest has returned.
pub async fn step(
    trace: Option<&Trace>,
    name: &'static str,
    work: impl Future<Output = HostResult<()>> + Unpin,
) -> HostResult<()> {
    let Some(mut child) = trace.and_then(|trace| trace.begin_child(name)).map(Box::new) else { return work.await };
    Box::pin(TRACEPARENT.scope(child.traceparent.clone(), work)).await.inspect_err(|error| child.fail(error))
}
