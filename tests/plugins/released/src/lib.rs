//! Calls every function of interface 1.0.0. This file never changes: it must compile with every later SDK, and what it
//! compiled to, in `tests/fixtures`, must run on every later host.

use wopf::prelude::*;

#[wopf::config]
struct Config {
    url: String,
}

#[wopf::index(kinds("probe.wopf.dev/v1/Thing"))]
fn by_name(thing: Object) -> Result<Vec<(String, Value)>> {
    Ok(vec![(thing.name().to_owned(), thing["spec"]["size"].clone())])
}

#[wopf::create(kinds("probe.wopf.dev/v1/Thing"), labels = "released", when = is_sized, uses("v1/Namespace"(get)))]
fn created(thing: Object, cx: &Context) -> Result<()> {
    let first = cx.step("first", || Ok(cx.attempt()))?;
    if cx.attempt() == 1 {
        cx.memo().set("memo", &"kept")?;
        return Err(Error::msg("once more").retry_after(Duration::from_millis(50)));
    }
    let namespace = cx.api_of(wopf::Kind::new("v1", "Namespace")).get(thing.namespace().unwrap_or_default())?;
    let found = json!({
        "step": first,
        "memo": cx.memo().get::<String>("memo")?,
        "index": cx.index("by_name").get::<u64>(thing.name())?.first().map(|entry| entry.value),
        "namespace": namespace.map(|namespace| namespace["status"]["phase"].clone()),
        "http": cx.http("GET", &cx.config::<Config>()?.url).send()?.text()?,
        "reason": cx.reason(),
    });
    cx.store().set("found", &found)?;
    cx.count("creations", &[], 1.0)
}

fn is_sized(thing: &Object, _: &Context) -> Result<bool> {
    Ok(thing["spec"]["size"].is_u64())
}

#[wopf::update(kinds("probe.wopf.dev/v1/Thing"), uses("probe.wopf.dev/v1/Thing".status(patch)))]
fn updated(_: Object, cx: &Context) -> Result<()> {
    let status =
        json!({"found": cx.store().get::<Value>("found")?, "fields": cx.change().map(|change| &change.fields)});
    cx.update_status(&status, [Condition::new("Ready", true, "Updated", "")])
}

#[wopf::reconcile(kinds("probe.wopf.dev/v1/Thing"), owns("v1/ConfigMap"))]
fn child(thing: Object, cx: &Context) -> Result<Next> {
    let name = format!("size-{}", thing["spec"]["size"]);
    cx.apply_owned(&json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}}))?;
    cx.prune_owned()?;
    Ok(Next::After(Duration::from_secs(3600)))
}

#[wopf::daemon(kinds("probe.wopf.dev/v1/Thing"))]
fn watch(_: Object, cx: &Context) -> Result<()> {
    cx.sleep(Duration::from_millis(10))?;
    while cx.latest::<Object>()?["spec"]["size"] != 2 {
        cx.wait_for_change()?;
    }
    cx.emit(Event::normal("Grown", "it has size 2"))
}

#[wopf::delete(kinds("probe.wopf.dev/v1/Thing"))]
fn deleted(thing: Object, _: &Context) -> Result<()> {
    wopf::info!("{} is deleted", thing.name());
    Ok(())
}

wopf::plugin! { handlers: [by_name, created, updated, child, watch, deleted], config: Config }
