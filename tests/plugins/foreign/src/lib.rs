//! Kinds whose manifests are easy to get wrong: another operator's, with an irregular plural and no namespace, and one of
//! its own whose schema is very large.

use wopf::{k8s_openapi::api::core::v1::PodTemplateSpec, prelude::*};

#[wopf::resource(group = "foreign.wopf.dev", version = "v1", kind = "Redis", plural = "redis")]
struct RedisSpec {}

#[wopf::resource(group = "foreign.wopf.dev", version = "v1", kind = "Runner", namespaced)]
struct RunnerSpec {
    template: PodTemplateSpec,
}

#[wopf::reconcile]
fn greet(_: Redis, cx: &Context) -> Result<()> {
    cx.emit(Event::normal("Greeted", "hello"))
}

wopf::plugin! { handlers: [greet], crds: [Runner] }
