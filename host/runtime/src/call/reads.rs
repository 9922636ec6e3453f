//! Reads from the cache, which subscribe the handler to what it has read. A miss is a live GET.

use std::sync::Arc;

use wopf_contract::{CallError, Kind, ObjectRef, Read, Request, Verb};
use wopf_decisions::{Lookup, ReadTicket, plan::covers};
use wopf_sandbox::{HostResult, Several};

use super::{
    access::Access,
    batch,
    caller::{Caller, parse},
    exchange,
};

/// Most kinds allow 253 bytes, and those of RBAC some more.
const MAX_NAME: usize = 1024;

/// What one read has found.
enum Found {
    Present(Arc<str>),
    /// The server has said so.
    Absent,
    /// Only the cache has said so, and the watch may be late.
    Unreported(ObjectRef),
}

/// `attempt` is that of the run.
pub async fn read_all(caller: &Caller, attempt: u32, reads: Vec<String>) -> HostResult<Several> {
    batch::check_size(reads.len())?;
    let mut results = Vec::new();
    for found in batch::run(reads, |read| self::read(caller, attempt, read)).await {
        results.push(found.map(|found| match found {
            Found::Present(text) => Some(String::from(&*text)),
            Found::Absent => None,
            Found::Unreported(object) => {
                caller.absences().note(object);
                None
            }
        }));
    }
    Ok(Several(results))
}

async fn read(caller: &Caller, attempt: u32, read: String) -> HostResult<Found> {
    let read: Read = parse("read", &read)?;
    let object = locate(caller, &read).await?;
    let text = match caller.access {
        Access::Admission => Box::pin(fetch(caller, ReadTicket::default(), &object)).await?,
        _ => match look_up(caller, &object).await? {
            (Lookup::Hit(text), _) => Some(text),
            // An object is often made together with the one that needs it, and that should not begin with a failure.
            (Lookup::Absent, ticket) if read.required && attempt == 1 => {
                Box::pin(fetch(caller, ticket, &object)).await?
            }
            (Lookup::Absent, _) => return Ok(Found::Unreported(object)),
            (Lookup::Miss, ticket) => Box::pin(fetch(caller, ticket, &object)).await?,
        },
    };
    let Some(text) = text else { return Ok(Found::Absent) };
    batch::gather(caller, &read.kind, &text).await?;
    Ok(Found::Present(text))
}

/// Asks the cache, and subscribes the handler.
async fn look_up(caller: &Caller, object: &ObjectRef) -> HostResult<(Lookup, ReadTicket)> {
    // An index, a `when` or a mapping is called again only when its own object changes.
    let reader = caller.check_may_write().is_ok().then_some(caller.handler().id);
    let object = object.clone();
    let lookup = caller.ask(move |scheduler, key, now| {
        let mut scope = scheduler.scope(key, now);
        scope.read(reader, &object).map(|lookup| (lookup, scope.read_ticket()))
    });
    lookup.await?
}

/// Checks the read, and names its object as the scheduler does.
async fn locate(caller: &Caller, Read { kind, namespace, name, .. }: &Read) -> HostResult<ObjectRef> {
    check_declared(caller, kind)?;
    let namespaced = caller.plugin.api.cluster.resolve(kind).await?.namespaced;
    if namespaced && namespace.is_none() {
        return Err(CallError::bad_call(format!("to read {kind} {name:?}, name its namespace")));
    }
    if matches!(name.as_str(), "" | "." | "..") || name.contains(['/', '%']) || name.len() > MAX_NAME {
        let name = wopf_contract::shorten(name, MAX_NAME);
        return Err(CallError::bad_call(format!("{name:?} cannot be the name of a {}", kind.kind)));
    }
    Ok(ObjectRef::new(kind, namespace.as_deref().filter(|_| namespaced), name, ""))
}

fn check_declared(caller: &Caller, kind: &Kind) -> HostResult<()> {
    let handler = caller.handler();
    let message = match (handler.reads.contains(kind), covers(&handler.reads, kind)) {
        (true, _) => return Ok(()),
        (false, true) => format!("the handler {} reads {} in another API version than {kind}", handler.name, kind.kind),
        (false, false) => {
            format!("the handler {} does not declare that it reads {kind}; add reads({})", handler.name, kind.kind)
        }
    };
    Err(CallError::new(CallError::UNDECLARED, message))
}

/// One of the handler's children, from the cache if it can be. Children wake their owner without a subscription.
pub async fn child(caller: &Caller, child: &ObjectRef) -> HostResult<Option<Arc<str>>> {
    let lookup = {
        let child = child.clone();
        caller.ask(move |scheduler, key, now| {
            (scheduler.scope(key, now).read(None, &child), scheduler.scope(key, now).read_ticket())
        })
    };
    match lookup.await? {
        (Ok(Lookup::Hit(text)), _) => Ok(Some(text)),
        (_, ticket) => Box::pin(fetch(caller, ticket, child)).await,
    }
}

/// A live GET, whose answer the cache takes in.
async fn fetch(caller: &Caller, ticket: ReadTicket, object: &ObjectRef) -> HostResult<Option<Arc<str>>> {
    let found = match exchange::object(caller, &Request::about(Verb::Get, object), None).await {
        Err(error) if error.is(CallError::NOT_FOUND) => None,
        found => Some(found?),
    };
    let (object, text) = (object.clone(), found.as_ref().map(|found| found.text.clone()));
    caller.tell(move |scheduler, key, now| scheduler.scope(key, now).note_read(ticket, &object, found.as_ref()));
    Ok(text)
}
