//! Deletes objects when their time to live has passed. It reads the annotations of k8s-ttl-controller.

use wopf::{
    manifest::{Manifest, Verb},
    prelude::*,
};

const TTL: &str = "k8s-ttl-controller.twin.sh/ttl";
const REFRESHED_AT: &str = "k8s-ttl-controller.twin.sh/refreshed-at";

#[wopf::config]
#[derive(Default)]
#[serde(default)]
struct Config {
    /// Plural names such as pods or jobs.batch. By default, every kind that can be deleted.
    resources: Vec<String>,
    /// Globs of namespaces in which nothing is deleted, and which are not deleted themselves.
    exclude_namespaces: Vec<String>,
    /// Say what would be deleted, and delete nothing.
    dry_run: bool,
}

#[wopf::reconcile(kinds("*"), metadata_only, annotations = "k8s-ttl-controller.twin.sh/ttl", uses("*"(delete)))]
fn expire(object: Object, cx: &Context) -> Result<Next> {
    let expiry = match expiry(&object) {
        Ok(expiry) if cx.now() < expiry => return Ok(Next::At(expiry)),
        Ok(expiry) => expiry,
        Err(why) => return cx.emit(Event::warning("InvalidTTL", why).once("")).map(|()| Next::Done),
    };
    let expired = format!("its TTL of {} ended at {expiry}", object.annotation(TTL).unwrap_or_default());
    if cx.config::<Config>()?.dry_run {
        wopf::info!("would delete it: {expired}");
        return cx.emit(Event::normal("WouldDeleteExpiredTTL", expired).once("")).map(|()| Next::Done);
    }
    match cx.api_of(object.kind()).if_uid(object.uid()).if_version(object.version()).delete(object.name()) {
        Ok(true) => {
            wopf::info!("deleted it: {expired}");
            _ = cx.emit(Event::normal("DeletedExpiredTTL", format!("deleted, because {expired}")));
        }
        Ok(false) => {}
        // It was edited, perhaps refreshed, and that edit brings the next run.
        Err(error) if error.is(CallError::CONFLICT) => return Ok(Next::After(Duration::from_secs(1))),
        Err(error) => {
            _ = cx.emit(Event::warning("FailedToDeleteExpiredTTL", format!("{expired}, but: {error}")));
            return Err(error);
        }
    }
    Ok(Next::Done)
}

fn expiry(object: &Object) -> Result<Timestamp, String> {
    let ttl = object.annotation(TTL).unwrap_or_default();
    let invalid = || format!("{TTL} is {ttl:?}, not a duration such as 30m or 1w2d; the object is kept");
    let length = wopf::parse_duration(ttl.strip_prefix(['+', '-']).unwrap_or(ttl)).map_err(|_| invalid())?;
    let start = match object.annotation(REFRESHED_AT) {
        Some(time) => rfc_3339(time).ok_or_else(|| {
            format!("{REFRESHED_AT} is {time:?}, not a time such as 2030-01-31T12:00:00Z; the object is kept")
        })?,
        None => (object["metadata"]["creationTimestamp"].as_str().and_then(rfc_3339))
            .ok_or("the object has no creation time, and is kept")?,
    };
    if ttl.starts_with('-') { start.saturating_sub(length) } else { start.saturating_add(length) }
        .map_err(|_| invalid())
}

/// jiff alone would also take the other forms of ISO 8601.
fn rfc_3339(text: &str) -> Option<Timestamp> {
    let shape = text.to_ascii_uppercase().replace(|c: char| c.is_ascii_digit(), "0");
    let rest = shape.strip_prefix("0000-00-00T00:00:00")?;
    let zone = rest.strip_prefix(".0").map_or(rest, |fraction| fraction.trim_start_matches('0'));
    matches!(zone, "Z" | "+00:00" | "-00:00").then(|| text.parse().ok())?
}

fn narrow(config: &Config, manifest: &mut Manifest) -> Result<()> {
    manifest.all_kinds.resources = config.resources.clone();
    manifest.all_kinds.verbs = vec![Verb::Delete];
    manifest.handlers[0].filter.exclude_namespaces = config.exclude_namespaces.clone();
    Ok(())
}

wopf::plugin! { handlers: [expire], config: Config, manifest: narrow }

#[cfg(test)]
mod tests;
