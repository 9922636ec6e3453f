//! Deletes objects when their time to live has passed. It reads the annotations of k8s-ttl-controller.

use wopf::{
    manifest::{Manifest, Verb},
    prelude::*,
};

const PREFIX: &str = "k8s-ttl-controller.twin.sh/";
const TTL: &str = "k8s-ttl-controller.twin.sh/ttl";
const REFRESHED_AT: &str = "k8s-ttl-controller.twin.sh/refreshed-at";
/// The two annotations are often set by two commands, so an object is safe for this long after either has changed.
const GRACE: Duration = Duration::from_secs(10);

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
    if has_inherited_annotations(&object) {
        return Ok(Next::Done);
    }
    let Life { length, expiry, created } = match Life::of(&object) {
        Ok(life) => life,
        Err(why) => return cx.emit(Event::warning("InvalidTTL", why).once("")).map(|()| Next::Done),
    };
    let ttl = object.annotation(TTL).unwrap_or_default();
    if expiry < created && !length.is_zero() {
        let message = format!(
            "its {REFRESHED_AT} is so old that it had expired when it was made; if that comes from a template, \
             every replacement is deleted too"
        );
        _ = cx.emit(Event::warning("CreatedExpired", message).once(""));
    }
    if let Some(next) = wait_for(expiry, GRACE.min(length), &object, cx)? {
        return Ok(Next::At(next));
    }
    let expired = format!("its TTL of {ttl} ended at {expiry}");
    if cx.config::<Config>()?.dry_run {
        wopf::info!("would delete it: {expired}");
        return cx.emit(Event::normal("WouldDeleteExpiredTTL", expired).once("")).map(|()| Next::Done);
    }
    let api = cx.api_of(object.kind()).if_uid(object.uid()).if_version(object.version());
    match api.because("DeletedExpiredTTL", format!("deleted, because {expired}")).delete(object.name()) {
        Ok(_) => {}
        // It was edited, perhaps refreshed, and that edit brings the next run.
        Err(error) if error.is(CallError::CONFLICT) => return Ok(Next::After(Duration::from_secs(1))),
        Err(error) => {
            _ = cx.emit(Event::warning("FailedToDeleteExpiredTTL", format!("{expired}, but: {error}")));
            return Err(error);
        }
    }
    Ok(Next::Done)
}

/// Workloads copy their annotations to their revisions, and never take them back. A revision goes with its workload.
fn has_inherited_annotations(object: &Object) -> bool {
    let mut owners = object["metadata"]["ownerReferences"].as_array().into_iter().flatten();
    matches!(object.kind().kind.as_str(), "ReplicaSet" | "ControllerRevision")
        && owners.any(|owner| owner["controller"] == true)
}

/// When to look again; `None` once the object has expired and has had the same annotations for the whole grace.
///
/// The grace begins ahead of the expiry where it can, so that it delays nothing. Only then does an object need a memo.
fn wait_for(expiry: Timestamp, grace: Duration, object: &Object, cx: &Context) -> Result<Option<Timestamp>> {
    let (now, last_stretch) = (cx.now(), expiry.saturating_sub(grace)?);
    if now < last_stretch {
        return cx.memo().remove("seen").map(|()| Some(last_stretch));
    }
    let annotations = wopf::digest(&[TTL, REFRESHED_AT].map(|name| object.annotation(name)))?;
    let since = match cx.memo().get::<(String, Timestamp)>("seen")? {
        Some((seen, since)) if seen == annotations => since,
        _ => cx.memo().set("seen", &(annotations, now)).map(|()| now)?,
    };
    Ok(Some(expiry.max(since.saturating_add(grace)?)).filter(|end| now < *end))
}

struct Life {
    /// Zero for a negative TTL.
    length: Duration,
    created: Timestamp,
    expiry: Timestamp,
}

impl Life {
    fn of(object: &Object) -> Result<Self, String> {
        let ttl = object.annotation(TTL).unwrap_or_default();
        let invalid = || format!("{TTL} is {ttl:?}, not a duration such as 30m or 1w2d; the object is kept");
        let length = wopf::parse_duration(ttl.strip_prefix(['+', '-']).unwrap_or(ttl)).map_err(|_| invalid())?;
        let created = object["metadata"]["creationTimestamp"].as_str().and_then(rfc_3339);
        let start = match object.annotation(REFRESHED_AT) {
            Some(time) => rfc_3339(time).ok_or_else(|| {
                format!("{REFRESHED_AT} is {time:?}, not a time such as 2030-01-31T12:00:00Z; the object is kept")
            })?,
            None => {
                let mut names = object["metadata"]["annotations"].as_object().into_iter().flat_map(|all| all.keys());
                if let Some(name) = names.find(|name| may_mean_refreshed_at(name)) {
                    return Err(format!(
                        "the annotation {name} is unknown, and may be meant as {REFRESHED_AT}; the object is kept"
                    ));
                }
                created.ok_or("the object has no creation time, and is kept")?
            }
        };
        let (length, expiry) = match ttl.starts_with('-') {
            true => (Duration::ZERO, start.saturating_sub(length)),
            false => (length, start.saturating_add(length)),
        };
        Ok(Self { length, created: created.unwrap_or(start), expiry: expiry.map_err(|_| invalid())? })
    }
}

fn may_mean_refreshed_at(name: &str) -> bool {
    let name = name.to_lowercase();
    let is_near = |wanted: &str| strsim::osa_distance(&name, wanted) <= 3;
    (name.starts_with(PREFIX) && name != TTL) || is_near(REFRESHED_AT) || is_near("refreshed-at")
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
