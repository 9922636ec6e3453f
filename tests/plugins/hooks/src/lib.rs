//! Webhooks that play the script in an object's annotation `hooks/<handler>`. Each call adds the warning "asked".

#[path = "../../chosen.rs"]
mod chosen;

use wopf::{Admission, Kind, manifest::Manifest, prelude::*, serde_json};

#[wopf::config]
struct Config {
    /// By the id of each handler to keep, the fields that replace those of its manifest entry.
    set: chosen::Fields,
}

#[wopf::data]
#[serde(rename_all = "camelCase")]
enum Action {
    Reject(String, String),
    Fail(String),
    /// Warns with what the handler knows of the request.
    Describe,
    /// Warns with the `data.key` of a ConfigMap, which must exist.
    Read(String),
    Write,
    Memo,
    Http(String, String),
    Trap,
    Spin,
}

/// Of a Thing, it knows only this.
#[wopf::resource(group = "probe.wopf.dev", version = "v1", kind = "Thing", namespaced)]
struct Spec {
    parts: Vec<Part>,
}

#[wopf::data]
struct Part {
    name: String,
    size: Option<u32>,
}

#[wopf::validate(kinds("v1/ConfigMap"), reads("v1/ConfigMap"), uses("v1/ConfigMap"(create)))]
fn check(object: &Object, admission: &Admission<Object>, cx: &Context) -> Result<()> {
    admission.warn("asked");
    let script: Vec<Action> = serde_json::from_str(object.annotation("hooks/check").unwrap_or("[]"))?;
    script.iter().try_for_each(|action| perform(action, admission, cx))
}

#[wopf::mutate]
fn complete(thing: &mut Thing) {
    for part in &mut thing.spec.parts {
        if part.name == "trap" {
            std::process::abort();
        }
        part.size.get_or_insert(1);
    }
    thing.spec.parts.insert(0, Part { name: "added".to_owned(), size: None });
}

/// Its write waits for the plugin's own webhook.
#[wopf::reconcile(kinds("probe.wopf.dev/v1/Thing"), owns("v1/ConfigMap"))]
fn reconcile(thing: Object, cx: &Context) -> Result<()> {
    let metadata = json!({"name": thing.name(), "annotations": {"hooks/check": r#"[{"read": "settings"}]"#}});
    cx.apply_owned(&json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata}))
}

fn perform(action: &Action, admission: &Admission<Object>, cx: &Context) -> Result<()> {
    let maps = Kind::new("v1", "ConfigMap");
    match action {
        Action::Reject(field, message) => admission.reject(field, message),
        Action::Fail(message) => return Err(Error::msg(message)),
        Action::Describe => {
            let old = admission.old()?.map(|old| old["data"]["key"].clone());
            let (operation, user) = (admission.operation(), &admission.user().username);
            admission.warn(format!("{operation} by {user}, old {}, dry run {}", json!(old), admission.is_dry_run()));
        }
        Action::Read(name) => admission.warn(format!("read {}", cx.cached_of(maps).require(name)?["data"]["key"])),
        Action::Write => drop(cx.api_of(maps).create(&Object(json!({"metadata": {"name": "written"}})))?),
        Action::Memo => drop(cx.plugin_memo().get::<u32>("key")?),
        Action::Http(method, url) => {
            admission.warn(format!("got {}", cx.http(method, url).send()?.status));
        }
        Action::Trap => std::process::abort(),
        Action::Spin => loop {
            std::hint::black_box(());
        },
    }
    Ok(())
}

fn choose(config: &Config, manifest: &mut Manifest) -> Result<()> {
    chosen::keep(&config.set, manifest)
}

wopf::plugin! { handlers: [check, complete, reconcile], config: Config, manifest: choose }
