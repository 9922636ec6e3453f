//! Outside WebAssembly, the WIT's imports lead to the [`Test`](crate::testing::Test) whose context was made last on this thread.

use std::time::Duration;

use jiff::Timestamp;
use serde::de::DeserializeOwned;
use wopf_contract::CallError;

use super::{
    current::with,
    recorded::HttpRequest,
    replay::replayed,
    world::{Address, World},
};
use crate::{bindings::wopf::plugin::types::Error, response::Response};

pub(super) fn answer<T>(call: impl FnOnce(&mut World) -> Result<T, CallError>) -> Result<T, Error> {
    with(|world| {
        let result = call(world);
        if let (Err(error), Some(call)) = (&result, &mut world.call)
            && error.is(CallError::UNDECLARED)
        {
            call.undeclared.push(error.message.clone());
        }
        result.map_err(|CallError { reason, message, status, .. }| Error { reason, message, status })
    })
}

pub(super) fn parse<T: DeserializeOwned>(json: &str) -> T {
    serde_json::from_str(json).unwrap()
}

pub fn now() -> Timestamp {
    with(|world| world.now)
}

pub fn http(request: HttpRequest) -> Result<Response, Error> {
    let (method, url) = (request.method.clone(), request.url.clone());
    with(|world| world.requests.push(request));
    let unscripted = || CallError::new(CallError::UNREACHABLE, "the test scripted no reply");
    replayed("http", &[&method, &url], || answer(|world| world.replies.pop_front().ok_or_else(unscripted)))
}

pub mod context {
    use wopf_contract::{MetricType, Sample};

    use super::*;
    pub use crate::bindings::wopf::plugin::context::{Level, abort, log};

    pub fn take_object() -> Option<String> {
        with(|world| world.input.take().map(|object| object.to_string()))
    }

    pub fn config() -> String {
        with(|world| world.config.to_string())
    }

    pub fn cause() -> String {
        with(|world| serde_json::json!(world.cause).to_string())
    }

    pub fn measure(sample: &str) -> Result<(), Error> {
        replayed("measure", &[sample], || {
            let Sample { r#type, name, labels, value, .. } = parse(sample);
            answer(|world| {
                let series = world.metrics.entry((name, labels)).or_default();
                *series = if r#type == MetricType::Counter { *series + value } else { value };
                Ok(())
            })
        })
    }
}

pub mod kubernetes {
    use super::*;

    pub fn request(request: &str, body: Option<&str>) -> Result<String, Error> {
        replayed("request", &[request, body.unwrap_or_default()], || {
            answer(|world| Ok(world.request(parse(request), parse(body.unwrap_or("null")))?.to_string()))
        })
    }

    pub fn read_cached(reads: &[String]) -> Result<Vec<Result<Option<String>, Error>>, Error> {
        let fake = |read: &str| answer(|world| Ok(world.read_cached(&parse(read))?.map(|object| object.to_string())));
        Ok(reads.iter().map(|read| replayed("read-cached", &[read], || fake(read))).collect())
    }

    pub fn emit_event(event: &str) -> Result<(), Error> {
        replayed("emit-event", &[event], || {
            with(|world| world.events.push(parse(event)));
            Ok(())
        })
    }
}

pub mod object {
    use super::*;

    pub fn latest() -> Result<String, Error> {
        replayed("latest", &[], || answer(|world| Ok(world.own()?.to_string())))
    }

    pub fn update_status(update: &str) -> Result<(), Error> {
        replayed("update-status", &[update], || answer(|world| world.update_status(parse(update))))
    }

    pub fn apply_owned(child: &str, options: &str) -> Result<(), Error> {
        replayed("apply-owned", &[child, options], || {
            answer(|world| world.apply_owned(parse(child), &parse(options)).map(drop))
        })
    }

    pub fn ensure_owned(children: &[String], options: &str) -> Result<Vec<Result<String, Error>>, Error> {
        let fake = |child: &str| answer(|world| Ok(world.apply_owned(parse(child), &parse(options))?.to_string()));
        Ok(children.iter().map(|child| replayed("ensure-owned", &[child, options], || fake(child))).collect())
    }

    pub fn create_owned(child: &str) -> Result<String, Error> {
        replayed("create-owned", &[child], || answer(|world| Ok(world.create_owned(parse(child))?.to_string())))
    }

    pub fn list_owned(kind: &str) -> Result<Vec<String>, Error> {
        replayed("list-owned", &[kind], || {
            answer(|world| Ok(world.owned(&parse(kind))?.iter().map(|child| child.to_string()).collect()))
        })
    }

    pub fn report_status(report: &str) -> Result<(), Error> {
        replayed("report-status", &[report], || {
            answer(|world| {
                world.report_status(
                    serde_json::from_str(report).map_err(|error| CallError::bad_call(error.to_string()))?,
                )
            })
        })
    }

    pub fn prune_owned() -> Result<(), Error> {
        replayed("prune-owned", &[], || answer(World::ask_to_prune))
    }

    pub fn leftovers() -> Result<String, Error> {
        replayed("leftovers", &[], || answer(|world| Ok(serde_json::json!(world.leftovers()).to_string())))
    }

    pub fn prune_now() -> Result<(), Error> {
        replayed("prune-now", &[], || answer(World::prune_now))
    }

    pub fn detach_owned(child: &str, heir: Option<&str>) -> Result<(), Error> {
        replayed("detach-owned", &[child, heir.unwrap_or_default()], || {
            answer(|world| world.detach_owned(parse(child), heir.map(parse)))
        })
    }
}

pub mod waits {
    use super::*;

    pub fn sleep(milliseconds: u64) -> Result<(), Error> {
        replayed("sleep", &[], || pass(milliseconds))
    }

    fn pass(milliseconds: u64) -> Result<(), Error> {
        answer(|world| world.flush_report(None))?;
        with(|world| world.now = world.now.saturating_add(Duration::from_millis(milliseconds)).unwrap());
        Ok(())
    }

    pub fn wait_for_change(timeout: Option<u64>) -> Result<bool, Error> {
        replayed("wait-for-change", &[], || {
            answer(|world| world.flush_report(None))?;
            match (with(|world| world.changes.pop_front().map(|changed| world.put(changed))), timeout) {
                (Some(()), _) => Ok(true),
                (None, Some(timeout)) => pass(timeout).map(|()| false),
                (None, None) => {
                    answer(|_| Err(CallError::new(CallError::STOPPING, "the test scripted no more changes")))
                }
            }
        })
    }
}

pub mod memory {
    use super::*;
    pub use crate::bindings::wopf::plugin::memory::{Expect, MemoScope};

    /// All places but the plugin's memo belong to one object.
    fn address(place: &'static str, key: &str) -> Address {
        (place, with(|world| world.cause.object.clone()).filter(|_| place != "plugin"), key.to_owned())
    }

    fn get(place: &'static str, key: &str) -> Result<Option<String>, Error> {
        let address = address(place, key);
        let found = with(|world| world.memory.get(&address).cloned());
        Ok(found.filter(|(_, end)| end.is_none_or(|end| now() < end)).map(|(value, _)| value))
    }

    fn set(place: &'static str, key: &str, value: Option<&str>, end: Option<Timestamp>) {
        let address = address(place, key);
        with(|world| match value {
            Some(value) => world.memory.insert(address, (value.to_owned(), end)),
            None => world.memory.remove(&address),
        });
    }

    fn place(scope: MemoScope) -> &'static str {
        if scope == MemoScope::Object { "object" } else { "plugin" }
    }

    pub fn memo_get(scope: MemoScope, key: &str) -> Result<Option<String>, Error> {
        replayed("memo-get", &[place(scope), key], || get(place(scope), key))
    }

    pub fn memo_set(
        scope: MemoScope,
        key: &str,
        expect: &Expect,
        value: Option<&str>,
        expiry: Option<u64>,
    ) -> Result<bool, Error> {
        replayed(
            "memo-set",
            &[place(scope), key, if matches!(expect, Expect::Anything) { "set" } else { "swap" }],
            || {
                let holds = match (expect, get(place(scope), key)?) {
                    (Expect::Anything, _) | (Expect::Absent, None) => true,
                    (Expect::Value(expected), Some(present)) => *expected == present,
                    _ => false,
                };
                let end = expiry.and_then(|millis| now().checked_add(Duration::from_millis(millis)).ok());
                Ok(holds.then(|| set(place(scope), key, value, end)).is_some())
            },
        )
    }

    pub fn store_get(key: &str) -> Result<Option<String>, Error> {
        replayed("store-get", &[key], || get("store", key))
    }

    pub fn store_set(key: &str, value: Option<&str>) -> Result<(), Error> {
        replayed("store-set", &[key, value.unwrap_or_default()], || {
            answer(World::write).map(|()| set("store", key, value, None))
        })
    }

    pub fn step_get(name: &str) -> Result<Option<String>, Error> {
        replayed("step-get", &[name], || get("steps", name))
    }

    pub fn step_set(name: &str, value: &str) -> Result<(), Error> {
        replayed("step-set", &[name, value], || answer(World::write).map(|()| set("steps", name, Some(value), None)))
    }

    pub fn index_page(index: &str, next: Option<u64>) -> Result<String, Error> {
        replayed("index-page", &[index, &next.map(|next| next.to_string()).unwrap_or_default()], || {
            entries(index, None).map(|entries| format!(r#"{{"entries":{entries}}}"#))
        })
    }

    pub fn index_get(index: &str, key: Option<&str>) -> Result<String, Error> {
        replayed("index-get", &[index, key.unwrap_or_default()], || entries(index, key))
    }

    fn entries(index: &str, key: Option<&str>) -> Result<String, Error> {
        answer(|world| {
            let entries =
                world.indexes.get(index).into_iter().flatten().filter(|entry| key.is_none_or(|key| key == entry.key));
            Ok(serde_json::json!(entries.collect::<Vec<_>>()).to_string())
        })
    }
}
