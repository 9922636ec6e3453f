//! Keeps a namespace equal to the manifests at a URL.

mod apply;
mod download;
mod leftovers;
mod manifests;
mod stack;

use wopf::{Kind, manifest::Manifest, prelude::*};

use self::{download::Download, stack::Stack};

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

/// A timer, since a reconcile would download again on every change to a child's status. Each run names the next.
#[wopf::timer(interval = "5m")]
fn sync(stack: Stack, cx: &Context) -> Result<Next> {
    let fail = |reason, error: Error| {
        if let Err(error) = leftovers::follow_deletion_policy(&stack, cx) {
            _ = cx.emit(Event::warning("RetainFailed", format!("deletionPolicy is not in force yet: {error}")));
        }
        cx.set_condition(Condition::new("Ready", false, reason, error.to_string())).and(Err(error))
    };
    if stack.spec.suspend {
        leftovers::follow_deletion_policy(&stack, cx)?;
        return cx
            .set_condition(Condition::new("Ready", None, "Suspended", "spec.suspend is set"))
            .map(|()| Next::OnChange);
    }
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
    let failed = |reason| move |error| (reason, error);
    let download = Download::get(cx.http("GET", &stack.spec.url)).map_err(failed("DownloadFailed"))?;
    let objects = check(stack, &download, cx).map_err(|error| match error.is(CallError::UNREACHABLE) {
        true => ("ApplyFailed", error),
        false => ("InvalidManifests", error),
    })?;

    let status = stack.status.clone().unwrap_or_default();
    let is_ready = status.conditions.holds("Ready", stack);
    let is_applied =
        is_ready && status.revision.as_ref() == Some(&download.revision) && status.observed_uid == stack.uid();
    if is_ready && !is_applied {
        // If the host dies half way and the release is reverted, the old revision must not count as applied.
        let applying = Condition::new("Ready", None, "Applying", format!("applying {}", download.revision));
        cx.set_condition(applying).map_err(failed("ApplyFailed"))?;
    }
    if !is_applied || stack.spec.continue_resync_on_commit_match {
        apply::all(stack, &objects, download.is_whole, cx).map_err(failed("ApplyFailed"))?;
    }
    if !download.is_whole {
        let message = "the download was applied, but may have been cut short, so nothing is pruned; \
                       the server must send Content-Length, or use chunked encoding";
        return Err(("DownloadUnverified", Error::msg(message)));
    }
    leftovers::settle(stack, stack.spec.prune, cx).map_err(failed("PruneFailed"))?;

    let ready = Condition::new("Ready", true, "Applied", format!("applied {} objects", objects.len()));
    let status = json!({"revision": download.revision, "observedUid": stack.uid(), "waitingFor": []});
    cx.update_status(&status, [ready]).map_err(failed("ApplyFailed"))
}

/// The objects to apply, unless any of them can be seen to fail. They are all spared from pruning from here on.
fn check(stack: &Stack, download: &Download, cx: &Context) -> Result<Vec<Object>> {
    let objects = manifests::read(&download.body, &stack.namespace().unwrap_or_default(), &kinds(&cx.config()?)?)?;
    // This sends nothing, and has the host check that the cluster serves the kind and that a Stack can own it.
    for object in &objects {
        cx.keep_owned(object).context(format!("{} {}", object.kind().kind, object.name()))?;
    }
    Ok(objects)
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
