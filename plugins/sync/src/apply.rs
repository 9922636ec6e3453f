//! Applying a Stack's objects, and saying what to do about those that fail.

use wopf::{Leftover, prelude::*};

use crate::{
    leftovers, manifests,
    stack::{Stack, short_name},
};

const MAX_SHOWN: usize = 5;
const MAX_WAITED_FOR: usize = 1000;

/// One object that fails holds back no other. `is_whole` says that these are known to be all of the Stack's objects.
pub fn all(stack: &Stack, objects: &[Object], is_whole: bool, cx: &Context) -> Result<()> {
    let spec = &stack.spec;
    let apply = |object: &Object| {
        let child = cx.child(object).adopt(spec.adopt).undo_kubectl(spec.continue_resync_on_commit_match);
        child.retain(spec.retains() || manifests::is_protected(object)).apply()
    };
    let failures: Vec<_> = objects.iter().filter_map(|object| Some((object, apply(object).err()?))).collect();
    if failures.is_empty() {
        return Ok(());
    }

    let foreign = failures.iter().filter(|(_, error)| error.is(CallError::NOT_OWNED)).take(MAX_WAITED_FOR);
    let waiting_for: Vec<_> = foreign.map(|(object, _)| short_name(&object.reference())).collect();
    cx.patch_status(&json!({"waitingFor": waiting_for}))?;
    let mut unpruned = Vec::new();
    if is_whole {
        // Two Stacks that swap objects would otherwise wait for each other.
        leftovers::settle(stack, false, cx)?;
        unpruned = cx.leftovers()?;
    }

    let mut message = Vec::new();
    for (object, error) in failures.iter().take(MAX_SHOWN) {
        let advice = advice(object, error, &unpruned, cx).map(|advice| format!(". {advice}")).unwrap_or_default();
        message.push(format!("{} {}: {error}{advice}", object.kind().kind, object.name()));
    }
    if failures.len() > MAX_SHOWN {
        message.push(format!("and {} more", failures.len() - MAX_SHOWN));
    }
    Err(Error::msg(message.join("; ")))
}

/// For the failures that no retry mends, because sync deletes nothing until every object has applied.
fn advice(object: &Object, error: &Error, unpruned: &[Leftover], cx: &Context) -> Option<String> {
    let namespace = cx.identity()?.namespace.as_deref()?;
    let command = |names: Vec<String>| format!("kubectl -n {namespace} delete {}", names.join(" "));
    let message = error.to_string();
    if error.is(CallError::NOT_OWNED) {
        return Some(match message.contains("has no controller") {
            true => "Set spec.adopt to take it over".to_owned(),
            false => {
                "Another Stack hands it over once its own manifests no longer hold it; deleting that Stack deletes it"
                    .to_owned()
            }
        });
    }
    if error.is(CallError::INVALID)
        && (message.contains("immutable") || message.contains("updates to statefulset spec"))
    {
        let own = command(vec![short_name(&object.reference())]);
        return Some(format!("Revert that change, or have the object made anew, without its data, by running: {own}"));
    }
    if error.is(CallError::INVALID) && message.contains("Duplicate value") {
        let name = short_name(&object.reference());
        return Some(format!(
            "If the manifests do not repeat it, undo an edit by hand: kubectl -n {namespace} edit {name}"
        ));
    }
    let same_kind = unpruned.iter().map(|leftover| &leftover.object).filter(|old| old.to_kind().covers(&object.kind()));
    let (is_sure, clashing): (_, Vec<_>) = if object["kind"] == "Service" && message.contains("already allocated") {
        let live = |name: &str| cx.api_of(object.kind()).get(name).ok().flatten();
        (true, same_kind.filter(|old| live(&old.name).is_some_and(|old| share_an_address(&old, object))).collect())
    } else if message.contains("exceeded quota") || message.contains("denied the request") {
        (false, same_kind.take(MAX_SHOWN).collect())
    } else {
        return None;
    };
    let opening = if is_sure { "It clashes" } else { "It may clash" };
    (!clashing.is_empty()).then(|| {
        let delete = command(clashing.into_iter().map(short_name).collect());
        format!("{opening} with what the manifests no longer hold, which is not pruned before all has applied. To go on, run: {delete}")
    })
}

/// Whether two Services ask for the same node port or cluster IP.
fn share_an_address(a: &Object, b: &Object) -> bool {
    let addresses = |service: &Object| -> Vec<Value> {
        let spec = &service["spec"];
        let ports = spec["ports"].as_array().into_iter().flatten().map(|port| &port["nodePort"]);
        let ips = spec["clusterIPs"].as_array().into_iter().flatten().chain([&spec["clusterIP"]]);
        ports
            .chain(ips)
            .chain([&spec["healthCheckNodePort"]])
            .filter(|value| !value.is_null() && *value != "None")
            .cloned()
            .collect()
    };
    addresses(a).iter().any(|address| addresses(b).contains(address))
}
