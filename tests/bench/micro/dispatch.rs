//! From an event's bytes, through a fresh instance, to its outcome. Every call to the host is answered at once.

use std::time::{Duration, Instant};

use serde_json::{Value, json};
use wopf_contract::{CallError, Outcome};
use wopf_loader::Loader;
use wopf_object::Object;
use wopf_runtime::Settings;
use wopf_sandbox::{Answer, Entry, Host, HostCall, Limits, Reply, system};

const RUN: Duration = Duration::from_millis(500);
const LIMITS: Limits =
    Limits { memory: 64 << 20, cpu: Duration::from_secs(10), wall: Some(Duration::from_secs(10)), long_lived: false };

struct Obliging {
    object: Option<Object>,
    cause: String,
}

impl Host for Obliging {
    fn call(&mut self, call: HostCall) -> Answer<'_> {
        match call {
            HostCall::TakeObject => Answer::with(self.object.take().map(|object| object.text.to_string())),
            HostCall::Cause => Answer::with(self.cause.clone()),
            HostCall::Request { body, .. } => {
                Answer::later(async { body.ok_or_else(|| CallError::new(CallError::NOT_FOUND, "there is none")) })
            }
            HostCall::EmitEvent(_)
            | HostCall::UpdateStatus(_)
            | HostCall::ReportStatus(_)
            | HostCall::ApplyOwned { .. }
            | HostCall::PruneOwned => Answer::later(async { Ok(()) }),
            other => system::answer_without_cluster(other),
        }
    }
}

#[tokio::main(flavor = "current_thread")]
pub async fn run(file: &str, handler: &str, content: &Value) {
    let program = std::env::current_exe().unwrap().with_file_name("wopf");
    let settings = Settings::default();
    let loader = Loader::with_program(program, wopf_object::cache_directory().unwrap(), &settings).unwrap();
    let described = loader.describe_file(file.as_ref(), &settings).await.unwrap();
    let plugin = described.configure("bench", &json!({}), &settings).await.unwrap();
    let kind = plugin.plan.manifest.handlers[0].kinds[0].clone();
    let event = crate::object(0, 1, content);
    let cause = json!({"object": Object::decode(&kind, &event, true).unwrap().reference(&kind)}).to_string();
    for run in 0..10 {
        let (began, mut calls) = (Instant::now(), 0.0);
        while began.elapsed() < RUN {
            let host = Box::new(Obliging { object: Object::decode(&kind, &event, true).ok(), cause: cause.clone() });
            let reply =
                plugin.module.call(Entry::Handle(handler), host, LIMITS, std::future::pending()).await.0.unwrap();
            assert!(matches!(reply, Reply::Outcome(Outcome::Done | Outcome::Again(_))), "{reply:?}");
            calls += 1.0;
        }
        if run > 0 {
            println!("{}", json!({"time": began.elapsed().as_secs_f64() * 1e6 / calls}));
        }
    }
}
