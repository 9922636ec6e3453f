//! Deleting the children that the garbage collector does not know of, when their owner is deleted.

use wopf_contract::{CallError, Event, Kind, Request, Verb};
use wopf_decisions::{
    names,
    writes::{Doomed, Ownership},
};
use wopf_object::{Object, Uid};
use wopf_sandbox::HostResult;

use super::{
    caller::Caller,
    deletes::{Deletes, record_deletion},
    exchange,
};

/// A child that cannot be deleted holds back no other. Only live reads count, since the owner is released afterwards.
pub async fn sweep(caller: &Caller) -> HostResult<()> {
    let mut deletes = Deletes::default();
    let mut result = Ok(());
    for kind in &caller.handler().owns_anywhere {
        let swept = match sweep_kind(caller, &mut deletes, kind).await {
            Err(error) if error.is(CallError::UNKNOWN_KIND) && caller.plugin.api.cluster.is_gone(kind).await => Ok(()),
            swept => swept,
        };
        result = result.and(swept);
    }
    result
}

async fn sweep_kind(caller: &Caller, deletes: &mut Deletes, kind: &Kind) -> HostResult<()> {
    let mut found = list_labelled(caller, kind).await?;
    // Someone may have removed the label. The mark is what counts.
    let known = caller.ask(|scheduler, key, now| scheduler.scope(key, now).children().collect::<Vec<_>>()).await?;
    for child in known.iter().filter(|child| child.ownership.is_remote && kind.covers(&child.reference.to_kind())) {
        if found.iter().all(|listed| listed.meta.uid != child.reference.uid) {
            found.extend(exchange::inspect(caller, &child.reference, false).await?);
        }
    }
    let mut result = Ok(());
    for child in &found {
        result = result.and(delete_if_owned(caller, deletes, kind, child).await);
    }
    result
}

async fn list_labelled(caller: &Caller, kind: &Kind) -> HostResult<Vec<Object>> {
    let namespaced = caller.plugin.api.cluster.resolve(kind).await?.namespaced;
    let mut places: Vec<_> = caller.plugin.namespaces.iter().map(|name| Some(name.as_str())).collect();
    if places.is_empty() || !namespaced {
        places = vec![None];
    }
    let mut found = Vec::new();
    for namespace in places {
        let mut request = Request::new(Verb::List, kind.clone(), namespace, None);
        request.label_selector = Some(format!("{}={}", names::OWNER_LABEL, caller.subject()?.reference.uid));
        request.metadata_only = true;
        loop {
            let (objects, next) = exchange::page(caller, &request).await?;
            found.extend(objects);
            request.r#continue = next;
            if request.r#continue.is_none() {
                break;
            }
        }
    }
    Ok(found)
}

async fn delete_if_owned(caller: &Caller, deletes: &mut Deletes, kind: &Kind, child: &Object) -> HostResult<()> {
    let owner = &caller.subject()?.reference;
    let is_doomed = |(_, of): (Kind, Ownership)| {
        of.is_remote && of.owner == Uid::of(&owner.uid) && !of.retained && !of.protected && !of.terminating
    };
    if !Ownership::of(kind, child).is_some_and(is_doomed) {
        return Ok(());
    }
    let reference = child.reference(kind);
    let mut request = Request::about(Verb::Delete, &reference);
    request.if_uid = Some(reference.uid.clone());
    request.if_version = child.version().text();
    match deletes.delete(caller, &request, None, Some(Doomed::child(&reference, child.version(), &owner.uid))).await {
        Ok(_) => {
            let message = format!("deleted {reference}, because its owner {owner} is being deleted");
            record_deletion(caller, &reference, owner.clone(), Event::normal("Pruned", message));
            Ok(())
        }
        Err(error) if error.is(CallError::NOT_FOUND) => Ok(()),
        Err(mut error) => {
            error.message = format!("{reference}: {error}");
            Err(error)
        }
    }
}
