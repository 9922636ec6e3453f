//! From an event's bytes, through a fresh instance, to its outcome. Every call to the host is answered at once.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use serde_json::{Value, json};
use wopf_contract::{CallError, Outcome};
use wopf_decisions::{Object, plan::Plan};
use wopf_sandbox::{Compiler, Entry, Host, HostResult, Limits, Module, Reply, Sandbox, Setting};

const RUN: Duration = Duration::from_millis(500);

struct Obliging(Option<Object>, String);

#[async_trait::async_trait]
impl Host for Obliging {
    fn take_object(&mut self) -> Option<String> {
        self.0.take().map(|object| object.text.to_string())
    }

    fn cause(&mut self) -> String {
        self.1.clone()
    }

    async fn request(&mut self, _: String, body: Option<String>) -> HostResult<String> {
        body.ok_or_else(|| CallError::new(CallError::NOT_FOUND, "there is none"))
    }

    async fn emit_event(&mut self, _: String) -> HostResult<()> {
        Ok(())
    }

    async fn update_status(&mut self, _: String) -> HostResult<()> {
        Ok(())
    }

    async fn apply_owned(&mut self, _: String, _: String) -> HostResult<()> {
        Ok(())
    }

    async fn prune_owned(&mut self) -> HostResult<()> {
        Ok(())
    }
}

async fn call(module: &Module, entry: Entry<'_>, host: Obliging) -> Reply {
    let limits = Limits { memory: 64 << 20, cpu: 20 * RUN, wall: Some(20 * RUN), long_lived: false };
    let setting = Setting { limits, log: Arc::new(|_, _| ()), http: None };
    module.call(entry, host, setting, std::future::pending()).await.map_err(|(fault, _)| fault).unwrap().0
}

#[tokio::main(flavor = "current_thread")]
pub async fn run(file: &str, handler: &str, content: &Value) {
    let program = std::env::current_exe().unwrap().with_file_name("wopf");
    let compiler = Compiler { program, arguments: vec!["compile-module".into()] };
    let sandbox = Sandbox::new(wopf_control_plane::cache_directory().unwrap().join("modules"), compiler).unwrap();
    let module = sandbox.load(&std::fs::read(file).unwrap()).await.unwrap();
    let Reply::Json(manifest) = call(&module, Entry::Manifest("{}"), Obliging(None, String::new())).await else {
        return;
    };
    let kind = Plan::read_manifest(&manifest.unwrap()).unwrap().handlers[0].kinds[0].clone();
    let event = crate::object(0, 1, content);
    let cause = json!({"object": Object::decode(&kind, &event, true).unwrap().reference(&kind)}).to_string();
    for run in 0..10 {
        let (began, mut calls) = (Instant::now(), 0.0);
        while began.elapsed() < RUN {
            let host = Obliging(Object::decode(&kind, &event, true).ok(), cause.clone());
            let reply = call(&module, Entry::Handle(handler), host).await;
            assert!(matches!(reply, Reply::Outcome(Outcome::Done | Outcome::Again(_))), "{reply:?}");
            calls += 1.0;
        }
        if run > 0 {
            println!("{}", json!({"time": began.elapsed().as_secs_f64() * 1e6 / calls}));
        }
    }
}
