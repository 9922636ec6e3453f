//! Traces, decoded with OpenTelemetry's own protobuf definitions.

use opentelemetry_proto::tonic::{
    collector::trace::v1::ExportTraceServiceRequest,
    trace::v1::{Span, status::StatusCode},
};
use prost::Message;

use crate::*;

fn traced(launch: Launch, collector: &Server) -> Launch {
    launch.env("OTEL_EXPORTER_OTLP_ENDPOINT", &collector.url("")).env("OTEL_BSP_SCHEDULE_DELAY", "50")
}

fn await_spans(collector: &Server, last: &str) -> Vec<Span> {
    eventually(last, || {
        let exports = collector.requests("POST /v1/traces").into_iter();
        let resources =
            exports.flat_map(|export| ExportTraceServiceRequest::decode(export.body).unwrap().resource_spans);
        let spans: Vec<_> = resources.flat_map(|resource| resource.scope_spans).flat_map(|scope| scope.spans).collect();
        spans.iter().any(|span| span.name == last).then_some(spans)
    })
}

fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

#[test]
fn a_call_has_a_span_whose_id_its_log_and_requests_carry() {
    let (scene, proxy, web, collector) = (Scene::default(), Server::proxy(), Server::web(), Server::web());
    let host = traced(scene.wopf().probe(&["reconcile"]).through(&proxy).allow("probe", &web), &collector).start();
    let script =
        json!([{"get": web.url("/secret-path")}, {"apply": child("made", "1")}, {"failForGood": "it gave up"}]);
    scene.create(THING, "a", scripted("reconcile", script));

    let spans = await_spans(&collector, "probe/reconcile");
    let call = spans.iter().find(|span| span.name == "probe/reconcile").unwrap();
    let keys: Vec<_> = call.attributes.iter().map(|attribute| attribute.key.as_str()).collect();
    assert!(["wopf.cause", "wopf.queue_time_ms", "wopf.object"].iter().all(|key| keys.contains(key)), "{keys:?}");
    assert_eq!(call.status.as_ref().unwrap().code(), StatusCode::Error);
    assert_contains(&host.await_log("it gave up"), &hex(&call.trace_id));
    assert_contains(&host.await_log("said"), &hex(&call.trace_id));
    for (name, request) in [("http", &web.requests("GET")[0]), ("apply-owned", &proxy.requests("WRITE /configmaps")[0])]
    {
        let child = spans.iter().find(|span| span.name == name && span.parent_span_id == call.span_id).unwrap();
        assert_eq!(request.headers["traceparent"], format!("00-{}-{}-01", hex(&call.trace_id), hex(&child.span_id)));
    }
    assert!(!format!("{spans:?}").contains("secret-path"));
}

#[test]
fn a_collector_that_hangs_or_is_down_holds_up_nothing() {
    let (scene, collector) = (Scene::default(), Server::web());
    let hanging = collector.always("", Fault::Hold);
    let launch = scene.wopf().probe(&["reconcile"]).env("OTEL_EXPORTER_OTLP_TIMEOUT", "600000");
    let host = traced(launch, &collector).start();
    let script = scripted("reconcile", json!([{"repeat": [250, [{"write": ["plugin", "key", 1]}]]}]));
    let run = |names: std::ops::Range<usize>| {
        names.clone().for_each(|name| _ = scene.create(THING, &format!("t{name}"), script.clone()));
        host.await_runs("reconcile", names.end);
        host.settle();
    };
    run(0..1);
    hanging.await_hits(1);
    run(1..100);

    let down = collector.always("", Fault::Answer(503, String::new()));
    drop(hanging);
    host.await_log("the collector does not take traces");
    drop(down);
    scene.create(THING, "last", json!({}));
    host.await_log("the collector takes traces again");
    // Of 25,000 spans, it has kept the queue's 2,048 and the batch that was on its way.
    let mut kept: Vec<_> = await_spans(&collector, "probe/reconcile").into_iter().map(|span| span.span_id).collect();
    kept.sort();
    kept.dedup();
    assert!(kept.len() <= 2048 + 512 + 1, "{}", kept.len());
}

#[test]
fn without_the_variables_or_with_wrong_ones_there_are_no_traces() {
    let (scene, web, collector) = (Scene::default(), Server::web(), Server::web());
    scene.create(THING, "a", scripted("reconcile", json!([{"get": web.url("/")}])));
    let launch = scene.wopf().probe(&["reconcile"]).allow("probe", &web);
    launch.start().settle();
    let host = traced(launch, &collector).env("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc").start();
    host.await_log("traces are off: wopf sends http/protobuf");
    assert!(web.await_requests("GET", 2).iter().all(|request| !request.headers.contains_key("traceparent")));
}

#[test]
fn a_secrets_value_reaches_no_span() {
    let (scene, collector) = (Scene::default(), Server::web());
    scene.create(SECRET, "s", json!({"stringData": {"password": "first-hunter2"}}));
    let kinds = json!({"kinds": [{"apiVersion": "v1", "kind": "Secret"}]});
    let script = json!([{"apply": child("first-hunter2", "1")}, "failWithContent"]);
    let config = json!({"enable": ["reconcile"], "set": {"reconcile": kinds}, "scripts": {"reconcile": script}});
    let _host = traced(scene.wopf().probe_with(config), &collector).start();

    let shown = format!("{:?}", await_spans(&collector, "probe/reconcile"));
    assert_contains(&shown, "ConfigMap [redacted]");
    assert!(!shown.contains("hunter2") && !shown.contains("aHVudGVyMg"), "{shown}");
}
