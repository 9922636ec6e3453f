//! Keeps a namespace equal to the manifests at a URL.

mod manifests;

use sha2::{Digest, Sha256};
use wopf::{Kind, manifest::Manifest, prelude::*};

/// After a failure it waits this long, or its interval if that is shorter.
const RETRY: Duration = Duration::from_secs(30);

#[wopf::config]
struct Config {
    /// The kinds that a Stack may hold, such as apps/v1/Deployment.
    #[serde(default = "default_kinds")]
    kinds: Vec<String>,
}

fn default_kinds() -> Vec<String> {
    ["v1/ConfigMap", "v1/Service", "apps/v1/Deployment"].map(String::from).into()
}

#[wopf::resource(
    group = "examples.wopf.dev",
    version = "v1",
    kind = "Stack",
    namespaced,
    status = "Status",
    doc = "Manifests at a URL, which are applied in the Stack's namespace.",
    printcolumn(name = "Ready", type_ = "string", json_path = ".status.conditions[?(@.type=='Ready')].status"),
    printcolumn(name = "Message", type_ = "string", json_path = ".status.conditions[?(@.type=='Ready')].message"),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp")
)]
struct Spec {
    /// Of multi-document YAML.
    url: String,
    /// The time between downloads; 5m by default.
    interval: Option<String>,
    /// Delete the objects that the manifests no longer hold.
    #[serde(default)]
    prune: bool,
    /// Apply again although the content is unchanged, which mends drift.
    #[serde(default)]
    continue_resync_on_commit_match: bool,
}

#[wopf::data]
#[derive(Default)]
#[serde(default)]
struct Status {
    /// The digest of the last download that was applied in full.
    revision: Option<String>,
    conditions: wopf::Conditions,
}

/// A timer, since a reconcile would download again on every change to a child's status. Each run names the next.
#[wopf::timer(interval = "5m")]
fn sync(stack: Stack, cx: &Context) -> Result<Next> {
    let fail = |reason, error: Error| {
        cx.set_condition(Condition::new("Ready", false, reason, error.to_string())).and(Err(error))
    };
    let interval = match wopf::parse_duration(stack.spec.interval.as_deref().unwrap_or("5m")).context("spec.interval") {
        Ok(interval) => interval,
        Err(error) => return fail("InvalidSpec", error),
    };
    match resync(&stack, cx) {
        Ok(()) => Ok(Next::OnChangeOrAt(cx.now().saturating_add(interval)?)),
        Err((reason, error)) => fail(reason, error.retry_after(interval.min(RETRY))),
    }
}

/// An error comes with the reason for the condition.
fn resync(stack: &Stack, cx: &Context) -> Result<(), (&'static str, Error)> {
    let download = cx.http("GET", &stack.spec.url).send().and_then(|response| response.ok());
    let download = download.map_err(|error| ("DownloadFailed", error))?.body;
    let revision = format!("sha256:{:x}", Sha256::digest(&download));
    let status = stack.status.clone().unwrap_or_default();
    let current = status.revision.as_ref() == Some(&revision) && status.conditions.holds("Ready", stack);
    let skips = current && !stack.spec.continue_resync_on_commit_match;
    if skips && !stack.spec.prune {
        return Ok(());
    }
    let objects = (cx.config().and_then(|config| kinds(&config)))
        .and_then(|kinds| manifests::read(&download, &stack.namespace().unwrap_or_default(), &kinds))
        .map_err(|error| ("InvalidManifests", error))?;
    // Pruning comes after the status write, so the last run may have been cut off before it.
    let keep = || objects.iter().try_for_each(|object| cx.keep_owned(object)).and_then(|()| cx.prune_owned());
    (if skips { keep() } else { apply(stack, &objects, &revision, cx) }).map_err(|error| ("ApplyFailed", error))
}

fn apply(stack: &Stack, objects: &[Object], revision: &str, cx: &Context) -> Result<()> {
    // One object that fails must not hold back the rest.
    let apply = |object: &Object| cx.apply_owned(object).context(format!("{} {}", object.kind().kind, object.name()));
    objects.iter().map(apply).collect::<Vec<_>>().into_iter().collect::<Result<()>>()?;
    if stack.spec.prune {
        cx.prune_owned()?;
    }
    let ready = Condition::new("Ready", true, "Applied", format!("applied {} objects", objects.len()));
    cx.update_status(&json!({"revision": revision}), [ready])
}

fn kinds(config: &Config) -> Result<Vec<Kind>> {
    config.kinds.iter().map(|kind| kind.parse().map_err(Error::msg)).collect()
}

fn own_kinds(config: &Config, manifest: &mut Manifest) -> Result<()> {
    manifest.handlers[0].owns = kinds(config)?;
    Ok(())
}

wopf::plugin! { handlers: [sync], crds: [Stack], config: Config, manifest: own_kinds }

#[cfg(test)]
mod tests;
