//! Plays scripts as the probe does, with the calls that use the host's cache. They are kept out of the probe because a
//! plugin that can be given its children has them watched whole.

#[path = "../../chosen.rs"]
mod chosen;

use wopf::{Kind, manifest::Manifest, prelude::*, serde_json};

#[wopf::config]
struct Config {
    /// By the id of each handler to keep, the fields that replace those of its manifest entry.
    set: chosen::Fields,
}

/// Those that read say what they found: the `data.key` of a ConfigMap, or the names of children.
#[wopf::data]
#[serde(rename_all = "camelCase")]
enum Action {
    Get(String),
    GetAll(Vec<String>),
    GetIn(String, String),
    Require(String),
    /// Reads the ConfigMap whose name is the value of this one.
    Follow(String),
    /// Applies the child if the ConfigMap of this name exists.
    ApplyIfPresent(Value, String),
    Ensure(Vec<Value>),
    EnsureAnywhere(Value),
    /// Creates the child, unless the object has one.
    Create(Value),
    CreateAnother(Value),
    Owned,
    Prune,
    Patch(String, String),
    Delete(String),
    SetStatus(Value),
    NotReady(String),
    Fail(String),
    Trap,
    Wait,
    Try(Box<Action>),
}

#[wopf::reconcile(kinds("probe.wopf.dev/v1/Thing"), owns("v1/ConfigMap"), reads("v1/ConfigMap"), condition = "Ready")]
fn usual(thing: Object, cx: &Context) -> Result<()> {
    play("usual", &thing, cx)
}

#[wopf::reconcile(kinds("probe.wopf.dev/v1/Thing"), uses("probe.wopf.dev/v1/Thing".status(patch)))]
fn second(thing: Object, cx: &Context) -> Result<()> {
    play("second", &thing, cx)
}

#[wopf::daemon(kinds("probe.wopf.dev/v1/Thing"), reads("v1/ConfigMap"))]
fn daemon(thing: Object, cx: &Context) -> Result<()> {
    play("daemon", &thing, cx)
}

fn play(id: &str, thing: &Object, cx: &Context) -> Result<()> {
    let object = json!({"metadata": {"name": thing.name()}, "spec": thing["spec"]});
    wopf::info!("{}", json!({"run": {"object": object, "attempt": cx.attempt(), "at": cx.now().as_millisecond()}}));
    let script: Vec<Action> = serde_json::from_str(thing.annotation(&format!("probe/{id}")).unwrap_or("[]"))?;
    script.iter().try_for_each(|action| perform(action, cx))
}

fn say(value: impl wopf::serde::Serialize) {
    wopf::info!("{}", json!({"said": value}));
}

fn value_of(map: Option<Object>) -> Option<String> {
    map?["data"]["key"].as_str().map(str::to_owned)
}

fn perform(action: &Action, cx: &Context) -> Result<()> {
    let kind = Kind::new("v1", "ConfigMap");
    let maps = cx.cached_of(kind.clone());
    match action {
        Action::Get(name) => say(value_of(maps.get(name)?)),
        Action::GetAll(names) => say(maps.get_all(names)?.into_iter().map(value_of).collect::<Vec<_>>()),
        Action::GetIn(namespace, name) => say(value_of(maps.namespace(namespace).get(name)?)),
        Action::Require(name) => say(value_of(Some(maps.require(name)?))),
        Action::Follow(name) => say(value_of(maps.get(&value_of(maps.get(name)?).context("it names nothing")?)?)),
        Action::ApplyIfPresent(child, name) => {
            if maps.get(name)?.is_some() {
                cx.ensure(child)?;
            }
        }
        Action::Ensure(children) => {
            say(cx.ensure_all(children)?.iter().map(|live| &live["status"]).collect::<Vec<_>>())
        }
        Action::EnsureAnywhere(child) => drop(cx.ensure_anywhere(child)?),
        Action::Create(child) if cx.owned_of(kind.clone())?.is_empty() => drop(cx.create_owned(child)?),
        Action::Create(_) => {}
        Action::CreateAnother(child) => drop(cx.create_owned(child)?),
        Action::Owned => say(cx.owned_of(kind)?.iter().map(Object::name).collect::<Vec<_>>()),
        Action::Prune => cx.prune_owned()?,
        Action::Patch(name, value) => drop(cx.api_of(kind).merge_patch(name, &json!({"data": {"key": value}}))?),
        Action::Delete(name) => drop(cx.api_of(kind).delete(name)?),
        Action::SetStatus(status) => cx.set_status(status)?,
        Action::NotReady(reason) => cx.not_ready(reason, "it takes a while")?,
        Action::Fail(reason) => {
            return Err(Error::msg("it was told to fail").with_reason(reason).retry_after(Duration::from_secs(3600)));
        }
        Action::Trap => std::process::abort(),
        Action::Wait => cx.wait_for_change()?,
        Action::Try(action) => drop(perform(action, cx).inspect_err(|error| say(error.to_string()))),
    }
    Ok(())
}

fn choose(config: &Config, manifest: &mut Manifest) -> Result<()> {
    chosen::keep(&config.set, manifest)
}

wopf::plugin! { handlers: [usual, second, daemon], config: Config, manifest: choose }
