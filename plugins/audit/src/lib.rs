//! Reports each change to a labelled object: as an Event, and as a POST that is retried until it is accepted.

use wopf::{FieldChange, FieldValue, Kind, ObjectRef, Path, manifest::Manifest, prelude::*};

#[wopf::config]
struct Config {
    /// The kinds to audit, such as apps/v1/Deployment.
    #[serde(default = "default_kinds")]
    kinds: Vec<String>,
    /// Where to POST each change. The host must allow it with --allow-host.
    url: Option<String>,
}

fn default_kinds() -> Vec<String> {
    ["v1/ConfigMap", "v1/Secret", "apps/v1/Deployment"].map(String::from).into()
}

#[wopf::create(labels = "examples.wopf.dev/audit=true")]
fn created(object: Object, cx: &Context) -> Result<()> {
    let content = object.as_object().into_iter().flatten();
    let content = content.filter(|(name, _)| !matches!(name.as_str(), "apiVersion" | "kind" | "metadata" | "status"));
    let fields: Vec<_> = content
        .map(|(name, value)| FieldChange::new(Path::new([name]), FieldValue::Absent, FieldValue::Known(value.clone())))
        .collect();
    report("Created", &object.reference(), &fields, cx)
}

#[wopf::update(labels = "examples.wopf.dev/audit=true")]
fn updated(object: Object, cx: &Context) -> Result<()> {
    report("Updated", &object.reference(), &cx.change().context("there is no change")?.fields, cx)
}

/// An audit must not hold up a deletion, so this takes no finalizer.
#[wopf::delete(optional, labels = "examples.wopf.dev/audit=true")]
fn deleted(last: Last<Object>, cx: &Context) -> Result<()> {
    report("Deleted", &last.identity, &[], cx)
}

fn report(action: &str, object: &ObjectRef, fields: &[FieldChange], cx: &Context) -> Result<()> {
    let change = cx.change().context("there is no change")?;
    let paths = fields.iter().map(|field| field.path.to_string()).collect::<Vec<_>>().join(", ");
    let message = format!("{} {paths}", action.to_lowercase());
    let announced = cx.emit(Event::normal(action, message.trim_end()).once(&change.id));
    if cx.attempt() == 1 {
        wopf::info!("{}", message.trim_end());
    }
    // Either may need another attempt, and neither waits for the other.
    let posted = cx.memo().get::<String>("posted")?.as_ref() == Some(&change.id);
    let Some(url) = cx.config::<Config>()?.url.filter(|_| !posted) else { return announced };
    let is_secret = object.kind == "Secret" && object.api_version == "v1";
    let body = json!({
        "id": change.id,
        "action": action.to_lowercase(),
        "reason": cx.reason(),
        "time": Timestamp::from_millisecond(change.started_at)?,
        "object": object,
        "changes": fields.iter().map(|field| describe(field, is_secret)).collect::<Vec<_>>(),
    });
    cx.http("POST", &url).json(&body)?.send()?.ok()?;
    announced.or_else(|error| cx.memo().set("posted", &change.id).and(Err(error)))
}

/// An absent value is `null`. One that is secret, or was too large to keep, is left out.
fn describe(field: &FieldChange, is_secret: bool) -> Value {
    let mut entry = json!({"path": field.path.to_string()});
    for (side, value) in [("old", &field.old), ("new", &field.new)] {
        match value {
            FieldValue::Absent => entry[side] = Value::Null,
            FieldValue::Known(value) if !is_secret => entry[side] = value.clone(),
            _ => {}
        }
    }
    entry
}

fn choose_kinds(config: &Config, manifest: &mut Manifest) -> Result<()> {
    if config.url.as_ref().is_some_and(|url| !url.starts_with("http://") && !url.starts_with("https://")) {
        return Err(Error::msg("url must start with http:// or https://"));
    }
    let kinds: Vec<Kind> = config.kinds.iter().map(|kind| kind.parse().map_err(Error::msg)).collect::<Result<_>>()?;
    manifest.handlers.iter_mut().for_each(|handler| handler.kinds = kinds.clone());
    Ok(())
}

wopf::plugin! { handlers: [created, updated, deleted], config: Config, manifest: choose_kinds }

#[cfg(test)]
mod tests;
