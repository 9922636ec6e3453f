//! Every handler type and option, for the end-to-end tests. The config picks the handlers, and each run logs what it
//! was told and then plays a script.

mod foreign;
mod hostile;
mod outside;
mod script;

use std::collections::BTreeMap;

use wopf::{
    k8s_openapi::api::core::v1::{ConfigMap, Secret},
    manifest::{Manifest, Permission, Verb},
    prelude::*,
    serde_json,
};

use self::script::{Action, play};

#[wopf::config]
struct Config {
    /// The ids of the handlers to keep.
    enable: Vec<String>,
    /// Fields that replace those of a handler's manifest entry.
    #[serde(default)]
    set: BTreeMap<String, BTreeMap<String, Value>>,
    /// For handlers whose object has no annotation `probe/<id>`.
    #[serde(default)]
    scripts: BTreeMap<String, Vec<Action>>,
    /// It never finishes its manifest.
    #[serde(default)]
    spin: bool,
    /// More finalizers to take over.
    #[serde(default)]
    takes_over: Vec<String>,
    /// More entries of the manifest's `permissions`.
    #[serde(default)]
    permissions: Vec<BTreeMap<String, Value>>,
}

macro_rules! of_things {
    ($($name:ident: $type:ident($($option:tt)*),)*) => {$(
        #[wopf::$type(kinds("probe.wopf.dev/v1/Thing"), $($option)*)]
        fn $name(object: Object, cx: &Context) -> Result<Next> {
            play(stringify!($name), &object, cx)
        }
    )*};
}

of_things! {
    reconcile: reconcile(owns(ConfigMap)),
    second_reconcile: reconcile(owns(ConfigMap)),
    requests: reconcile(uses(
        ConfigMap(get, list, create, update, patch, delete),
        "apps/v1/Deployment"(create, patch),
        "apps/v1/Deployment".scale(get, patch),
        "v1/Pod".eviction(create),
        "v1/Pod".binding(create),
        "v1/ServiceAccount".token(create),
        "probe.wopf.dev/v1/Thing"(create, patch, update, delete),
    )),
    mapped: reconcile(related(things_named, labels = "maps")),
    referring: reconcile(refers_to(ConfigMap, maps_named)),
    filtered: reconcile(labels = "tier in (a, b), !skip", annotations = "wanted", fields = "spec.size", unless = "spec.size=0"),
    placed: reconcile(namespaces("*-in*"), exclude_namespaces("*-not")),
    chosen: reconcile(when = is_even),
    limited: reconcile(attempts = 3, backoff = "50ms"),
    capped: reconcile(backoff = "40ms", max_backoff = "100ms"),
    hurried: reconcile(deadline = "300ms", backoff = "50ms"),
    timed: reconcile(timeout = "300ms"),
    narrow: reconcile(concurrency = 2),
    periodic: reconcile(interval = "100ms"),
    daemon: daemon(owns(ConfigMap), labels = "!off"),
    once: daemon(once, labels = "!off"),
    holding: daemon(finalizer),
    timer: timer(interval = "200ms", labels = "!off"),
    steady: timer(interval = "2s", fixed_rate),
    delayed: timer(interval = "1h", initial_delay = "700ms"),
    quiet: timer(idle = "700ms"),
    cron: timer(cron = "*/2 * * * * *"),
    create: create(),
    second_create: create(),
    update: update(),
    second_update: update(),
    resized: update(path = "spec.size"),
    inclusive: update(include("status.phase"), include_annotations("*")),
    stateless: update(stateless),
    coarse: update(paths_only),
    delete: delete(labels = "!off"),
    unmatch: delete(labels = "on", on_unmatch),
    resume: resume(),
}

#[wopf::event(kinds("probe.wopf.dev/v1/Thing"))]
fn event(last: Last<Object>, cx: &Context) -> Result<Next> {
    play("event", &json!(last.object), cx)
}

#[wopf::delete(optional, kinds("probe.wopf.dev/v1/Thing"))]
fn optional(last: Last<Object>, cx: &Context) -> Result<Next> {
    play("optional", &json!(last.object), cx)
}

#[wopf::reconcile(id = "renamed")]
fn typed(secret: Secret, cx: &Context) -> Result<Next> {
    play("renamed", &json!(secret), cx)
}

#[wopf::reconcile]
fn slim(map: Metadata<ConfigMap>, cx: &Context) -> Result<Next> {
    play("slim", &cx.latest::<Value>().map(|latest| json!({"typed": map, "latest": latest}))?, cx)
}

#[wopf::reconcile(kinds(ConfigMap, Secret), labels = "probed")]
fn several(object: Object, cx: &Context) -> Result<Next> {
    play("several", &object, cx)
}

#[wopf::reconcile(kinds("*"), labels = "probed", metadata_only)]
fn everything(object: Object, cx: &Context) -> Result<Next> {
    play("everything", &object, cx)
}

#[wopf::resource(group = "probe.wopf.dev", version = "v1", kind = "Thing", namespaced)]
struct Spec {
    size: u8,
}

#[wopf::reconcile]
fn strict(thing: Thing, cx: &Context) -> Result<Next> {
    play("strict", &json!(thing), cx)
}

#[wopf::index]
fn by_key(map: ConfigMap) -> Result<Vec<(String, String)>> {
    require_sound(&map)?;
    Ok(map.data.unwrap_or_default().into_iter().collect())
}

#[wopf::reconcile(watches(ConfigMap), debounce = "500ms")]
fn whole(cx: &Context) -> Result<Next> {
    play("whole", &Value::Null, cx)
}

#[wopf::timer(interval = "100ms")]
fn whole_timer(cx: &Context) -> Result<Next> {
    play("whole_timer", &Value::Null, cx)
}

#[wopf::startup(backoff = "50ms")]
fn startup(cx: &Context) -> Result<Next> {
    play("startup", &Value::Null, cx)
}

#[wopf::cleanup]
fn cleanup(cx: &Context) -> Result<Next> {
    play("cleanup", &Value::Null, cx)
}

fn things_named(map: &ConfigMap, _: &Context) -> Result<Vec<Target>> {
    require_sound(map)?;
    Ok(map.data.iter().flatten().map(|(name, _)| Target::new(map.metadata.namespace.as_deref(), name)).collect())
}

fn require_sound(map: &ConfigMap) -> Result<()> {
    match map.metadata.annotations.as_ref().and_then(|annotations| annotations.get("probe/unsound")) {
        Some(message) => Err(Error::msg(message)),
        None => Ok(()),
    }
}

fn maps_named(thing: &Object) -> Option<String> {
    thing["spec"]["map"].as_str().map(str::to_owned)
}

fn is_even(thing: &Object, _: &Context) -> Result<bool> {
    Ok(thing["spec"]["size"].as_u64().context("the size is not a number")?.is_multiple_of(2))
}

fn choose(config: &Config, manifest: &mut Manifest) -> Result<()> {
    while std::hint::black_box(config.spin) {}
    let all = std::mem::take(&mut manifest.handlers);
    for id in &config.enable {
        let mut entry = json!(all.iter().find(|handler| handler.id == *id).context(format!("there is no {id}"))?);
        config.set.get(id).into_iter().flatten().for_each(|(key, value)| entry[key] = value.clone());
        manifest.handlers.push(serde_json::from_value(entry)?);
    }
    if !config.enable.iter().any(|id| id == "requests") {
        manifest.permissions.clear();
    }
    manifest.takes_over.extend(config.takes_over.clone());
    for permission in &config.permissions {
        manifest.permissions.push(serde_json::from_value(json!(permission))?);
    }
    let writers = manifest
        .handlers
        .iter()
        .filter(|handler| !["strict", "slim", "everything", "by_key"].contains(&handler.id.as_str()));
    for patch in writers.flat_map(|handler| &handler.kinds).map(|kind| Permission::new(kind.clone(), [Verb::Patch])) {
        manifest.permissions.extend([patch.clone().on_subresource("status"), patch]);
    }
    Ok(())
}

wopf::plugin! {
    handlers: [
        reconcile, second_reconcile, requests, mapped, referring, filtered, placed, chosen, limited, capped, hurried, timed, narrow,
        periodic, daemon, once, holding, timer, steady, delayed, quiet, cron, create, second_create, update,
        second_update, resized, inclusive, stateless, coarse, delete, unmatch, resume, event, optional, typed, slim,
        several, everything, strict, by_key, whole, whole_timer, startup, cleanup, foreign::derived, foreign::generated,
    ],
    config: Config,
    manifest: choose,
    takes_over: ["earlier.example.com/finalizer"],
}
