//! What a handler does. Every line that it logs is JSON, which the tests read.

use std::{
    collections::BTreeMap,
    ops::ControlFlow::{self, Break, Continue},
};

use wopf::{Kind, prelude::*, serde_json};

use crate::{Config, hostile, outside};

#[wopf::data]
#[serde(rename_all = "camelCase")]
pub enum Action {
    /// These end the run.
    Fail(String),
    FailForGood(String),
    FailUntilAttempt(u32),
    FailWithContent,
    RetryAfter(u64),
    After(u64),
    At(i64),
    OnChange,
    /// Logs the action's error, and goes on.
    Try(Box<Action>),
    Repeat(u32, Vec<Action>),
    Step(String, Vec<Action>),
    Sleep(u64),
    /// Waits in a handler that is no daemon, as a slow request does.
    Nap(u64),
    /// Writes `spec.size` into the status.
    CopySize,
    WaitForChange(Option<u64>),
    Latest,
    Status(Value),
    StampStatus,
    Ready(bool, String),
    Apply(Value),
    Adopt(Value),
    Retain(Value),
    Prune,
    /// The method of `Api`, the kind, the name and the body.
    Api(String, String, String, Value),
    Get(String),
    Post(String, usize),
    GetWithin(String, u64),
    Emit(String, String),
    Count(String, String),
    Gauge(String, f64),
    /// The memo (`object`, `plugin` or `expiring`) or the `store`, and a key.
    Read(String, String),
    Write(String, String, Value),
    Fill(String, String, usize),
    Swap(String, Option<i64>, i64),
    LookUp(Option<String>),
    /// Says how many entries the index has, read as one list or a page at a time.
    Scan,
    Entries,
    /// Says how many ConfigMaps there are, read in pages of the default size.
    ListAll,
    /// Hands the host a child that holds this many tiny JSON objects.
    Tree(usize),
    Leak(usize),
    Commit(hostile::Misdeed),
    #[serde(untagged)]
    Outside(outside::Action),
}

pub fn play(id: &str, object: &Value, cx: &Context) -> Result<Next> {
    let mut shown = object.clone();
    // The log cuts long lines, and a Secret's data has no place in it.
    if let Some(fields) = shown.as_object_mut() {
        fields.retain(|name, value| value.to_string().len() < 2048 && !(name == "data" && object["kind"] == "Secret"));
    }
    let (reason, attempt, change, at) = (cx.reason(), cx.attempt(), cx.change(), cx.now().as_millisecond());
    wopf::info!(
        "{}",
        json!({"run": {"object": shown, "reason": reason, "attempt": attempt, "change": change, "at": at}})
    );
    let script = match object["metadata"]["annotations"][format!("probe/{id}")].as_str() {
        Some(script) => serde_json::from_str(script).permanent()?,
        None => cx.config::<Config>()?.scripts.remove(id).unwrap_or_default(),
    };
    Ok(perform_all(&script, object, cx)?.break_value().unwrap_or(Next::Done))
}

fn perform_all(script: &[Action], object: &Value, cx: &Context) -> Result<ControlFlow<Next>> {
    for action in script {
        if let Break(next) = perform(action, object, cx)? {
            return Ok(Break(next));
        }
    }
    Ok(Continue(()))
}

fn say(value: impl wopf::serde::Serialize) {
    wopf::info!("{}", json!({"said": value}));
}

fn perform(action: &Action, object: &Value, cx: &Context) -> Result<ControlFlow<Next>> {
    let millis = |millis: &u64| Duration::from_millis(*millis);
    match action {
        Action::Fail(message) => return Err(Error::msg(message)),
        Action::FailForGood(message) => return Err(Error::permanent(message)),
        Action::FailUntilAttempt(attempt) if cx.attempt() >= *attempt => {}
        Action::FailUntilAttempt(_) => return Err(Error::msg("not yet").retry_after(Duration::ZERO)),
        Action::FailWithContent => return Err(Error::msg(quote(object))),
        Action::RetryAfter(delay) => return Err(Error::msg("later").retry_after(millis(delay))),
        Action::After(delay) => return Ok(Break(Next::After(millis(delay)))),
        Action::At(time) if cx.now().as_millisecond() >= *time => {}
        Action::At(time) => return Ok(Break(Next::At(Timestamp::from_millisecond(*time)?))),
        Action::OnChange => return Ok(Break(Next::OnChange)),
        Action::Try(action) => drop(perform(action, object, cx).inspect_err(|error| say(failure(error)))),
        Action::Repeat(times, script) => (0..*times).try_for_each(|_| perform_all(script, object, cx).map(drop))?,
        Action::Step(name, script) => {
            say(cx.step(name, || perform_all(script, object, cx).map(|_| json!([name, cx.attempt()])))?)
        }
        Action::Sleep(time) => cx.sleep(millis(time))?,
        Action::Nap(time) => std::thread::sleep(millis(time)),
        Action::CopySize => cx.patch_status(&json!({"size": object["spec"]["size"]}))?,
        Action::WaitForChange(None) => cx.wait_for_change().map(|()| say(true))?,
        Action::WaitForChange(Some(time)) => say(cx.wait_for_change_within(millis(time))?),
        Action::Latest => say(&cx.latest::<Value>()?["spec"]),
        Action::Status(status) => cx.patch_status(status)?,
        Action::StampStatus => cx.patch_status(&json!({"stamp": cx.now()}))?,
        Action::Ready(ready, message) => cx.set_condition(Condition::new("Ready", *ready, "Probed", message))?,
        Action::Apply(child) => cx.apply_owned(child)?,
        Action::Adopt(child) => cx.adopt_owned(child)?,
        Action::Retain(child) => cx.child(child).retain(true).apply()?,
        Action::Prune => cx.prune_owned()?,
        Action::Api(method, kind, name, body) => {
            say(request(method, kind.parse().map_err(Error::msg)?, name, body, cx)?)
        }
        Action::Get(url) => say(cx.http("GET", url).send()?.ok()?.body.len()),
        Action::Post(url, size) => say(cx.http("POST", url).body(vec![b'x'; *size]).send()?.status),
        Action::GetWithin(url, time) => say(cx.http("GET", url).timeout(millis(time)).send()?.status),
        Action::Emit(reason, message) => cx.emit(Event::normal(reason, message))?,
        Action::Count(name, label) if label.is_empty() => cx.count(name, &[("at", &cx.now().to_string())], 1.0)?,
        Action::Count(name, label) => cx.count(name, &[("label", label)], 1.0)?,
        Action::Gauge(name, value) => cx.gauge(name, &[], *value)?,
        Action::Read(place, key) if place == "store" => say(cx.store().get::<Value>(key)?),
        Action::Read(place, key) => say(memo(place, cx).get::<Value>(key)?),
        Action::Write(place, key, value) => write(place, key, value, cx)?,
        Action::Fill(place, key, size) => write(place, key, &"x".repeat(*size).into(), cx)?,
        Action::Swap(key, old, new) => say(cx.plugin_memo().compare_and_swap(key, old.as_ref(), Some(new))?),
        Action::LookUp(key) => {
            let index = cx.index("by_key");
            let entries = key.as_ref().map_or_else(|| index.scan::<String>(), |key| index.get(key))?;
            say(entries.iter().map(|entry| format!("{}={}", entry.key, entry.value)).collect::<Vec<_>>());
        }
        Action::Scan => say(cx.index("by_key").scan::<String>()?.len()),
        Action::Entries => say(count(cx.index("by_key").entries::<String>())?),
        Action::ListAll => say(count(cx.api_of("v1/ConfigMap".parse().map_err(Error::msg)?).list())?),
        Action::Tree(size) => {
            let data = vec![BTreeMap::from([("a", 0)]); *size];
            cx.apply_owned(&json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "tree"}, "data": data}))?
        }
        Action::Leak(mebibytes) => hostile::leak(*mebibytes),
        Action::Commit(misdeed) => say(hostile::commit(misdeed, cx)?),
        Action::Outside(action) => say(outside::perform(action, cx)?),
    }
    Ok(Continue(()))
}

fn count<T>(mut items: impl Iterator<Item = Result<T>>) -> Result<usize> {
    items.try_fold(0, |count, item| item.map(|_| count + 1))
}

fn failure(error: &Error) -> Value {
    use CallError as E;
    let reasons =
        [E::QUOTA, E::CONFLICT, E::OBJECT_GONE, E::NOT_OWNED, E::NAMESPACE_TERMINATING, E::STOPPING, E::BAD_CALL];
    let code = error.status().map(|status| status.code);
    json!({"error": error.to_string(), "reason": reasons.iter().find(|reason| error.is(reason)), "code": code})
}

/// A Secret's data as a careless handler would print it.
fn quote(secret: &Value) -> String {
    let typed = serde_json::from_value::<wopf::k8s_openapi::api::core::v1::Secret>(secret.clone());
    let values = typed.ok().and_then(|secret| secret.data).unwrap_or_default().into_values();
    values.fold(secret["data"].to_string(), |text, value| {
        format!("{text} {value:?} {}", String::from_utf8_lossy(&value.0))
    })
}

fn memo<'a>(place: &str, cx: &'a Context) -> wopf::Memo<'a> {
    match place {
        "object" => cx.memo(),
        "expiring" => cx.plugin_memo().expiring(Duration::from_millis(200)),
        _ => cx.plugin_memo(),
    }
}

fn write(place: &str, key: &str, value: &Value, cx: &Context) -> Result<()> {
    match (place, value) {
        ("store", Value::Null) => cx.store().remove(key),
        ("store", _) => cx.store().set(key, value),
        (_, Value::Null) => memo(place, cx).remove(key),
        _ => memo(place, cx).set(key, value),
    }
}

/// Returns the reply without its metadata.
fn request(method: &str, kind: Kind, name: &str, body: &Value, cx: &Context) -> Result<Value> {
    let api = cx.api_of(kind);
    let mut reply = match method {
        "get" => json!(api.get(name)?),
        "metadata" => json!(api.metadata_only().get(name)?),
        "list" => {
            api.labels(name).page_size(2).list().map(|item| Ok(item?.name().to_owned())).collect::<Result<_>>()?
        }
        "create" => api.create(body)?.0,
        "dryRun" => api.dry_run().create(body)?.0,
        "replace" => api.replace(body)?.0,
        "apply" => api.field_manager(name).apply(body)?.0,
        "force" => api.field_manager(name).force().apply(body)?.0,
        "merge" => api.merge_patch(name, body)?.0,
        "json" => api.json_patch(name, body)?.0,
        "strategic" => api.strategic_patch(name, body)?.0,
        "eviction" | "binding" | "token" => api.subresource(method).create(body)?.0,
        "scale" => api.subresource("scale").merge_patch(name, body)?.0,
        _ => body.as_str().map_or(api.clone(), |uid| api.if_uid(uid)).delete(name)?.into(),
    };
    if let Value::Object(fields) = &mut reply {
        fields.retain(|name, _| matches!(name.as_str(), "data" | "spec"));
    }
    Ok(reply)
}
