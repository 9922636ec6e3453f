//! A guest's own requests to the API server. One about the handler's object is tied to that object, so that it cannot
//! reach a successor of the same name.

use serde_json::Value;
use wopf_contract::{PatchType, Request, Verb};
use wopf_decisions::writes::{self, Doomed, Precondition, Tied};
use wopf_sandbox::HostResult;

use super::{
    caller::{Caller, Subject, parse},
    deletes::{Deletes, Target},
    exchange,
    own_object::{Need, OwnObject},
};

pub async fn send(
    caller: &Caller,
    own: &mut OwnObject,
    deletes: &mut Deletes,
    request: String,
    mut body: Option<String>,
) -> HostResult<String> {
    let mut request: Request = parse("request", &request)?;
    caller.plugin.plan.permissions.check(&request)?;
    if !request.verb.reads() {
        caller.check_may_write()?;
        request.managed_fields = false;
        request.field_manager.get_or_insert_with(|| caller.field_manager());
    }
    let subject = caller.subject().ok().filter(|subject| is_about(&request, subject));
    if let Some(Subject { reference, .. }) = subject {
        match (request.verb, &mut body) {
            (Verb::Patch | Verb::Update, Some(body)) => {
                return Box::pin(write_own(caller, own, &request, parse("body", body)?)).await;
            }
            (Verb::Create, Some(body)) if request.subresource.is_some() => {
                let mut tied = parse("body", body)?;
                writes::tie_create(&request, &mut tied, &reference.uid)?;
                *body = tied.to_string();
            }
            (Verb::Delete, _) => request.if_uid = Some(reference.uid.clone()),
            _ => {}
        }
    }
    if exchange::is_delete(&request) {
        let target = match subject {
            Some(_) => Target::Own(own.body().map(|body| Doomed::of(&request.kind, &body.parse()))),
            None => Target::Other,
        };
        return Box::pin(deletes.delete_for_guest(caller, &request, body, target)).await;
    }
    forward(caller, &request, body).await
}

fn is_about(request: &Request, Subject { reference, kind, .. }: &Subject) -> bool {
    request.kind.covers(&kind.kind)
        && request.name.as_ref() == Some(&reference.name)
        && (reference.namespace.is_none() || reference.namespace == request.namespace)
}

fn replies_with_object(request: &Request) -> bool {
    !matches!(request.verb, Verb::Delete | Verb::List)
        && request.subresource.as_deref().is_none_or(|name| name == "status")
}

async fn forward(caller: &Caller, request: &Request, body: Option<String>) -> HostResult<String> {
    if replies_with_object(request) {
        Ok(String::from(&*exchange::object(caller, request, body).await?.text))
    } else {
        exchange::text(caller, request, body).await
    }
}

/// A patch or a replace of the handler's object. After a conflict that the handler did not ask for, it is sent again.
async fn write_own(caller: &Caller, own: &mut OwnObject, asked: &Request, body: Value) -> HostResult<String> {
    let is_watched_version = asked.kind == caller.subject()?.kind.kind;
    let merges_status = asked.verb == Verb::Patch
        && asked.patch_type == PatchType::Merge
        && asked.subresource.as_deref() == Some("status");
    let mut conflicts = 0;
    loop {
        let wanted = Precondition::after_conflicts(conflicts);
        // `/status` checks a UID only in a JSON Patch, and to make one takes the whole object.
        let converts = wanted == Precondition::Identity && merges_status && is_watched_version;
        let base = own.current(caller, if converts { Need::Whole } else { Need::Metadata }).await?;
        let mut request = asked.clone();
        let (text, tied) = if converts {
            request.patch_type = PatchType::Json;
            (writes::conditional_patch(&base.parse(), &body), Tied::ByHost(wanted))
        } else {
            let mut body = body.clone();
            let tied = writes::tie(&request, &mut body, &base.parse().meta, wanted)?;
            (body.to_string(), tied)
        };
        let made_on = match tied {
            Tied::ByHandler(version) => Some(version),
            Tied::ByHost(Precondition::Version) => Some(base.version()),
            Tied::ByHost(Precondition::Identity) => None,
        };
        let sent = if replies_with_object(&request) && is_watched_version && !request.dry_run {
            match exchange::object(caller, &request, Some(text)).await {
                Ok(written) => Ok(String::from(&**own.take_in_write(caller, made_on, written).await?.text())),
                Err(error) => Err(error),
            }
        } else {
            forward(caller, &request, Some(text)).await
        };
        match (sent, tied) {
            (Err(error), Tied::ByHost(_)) => {
                own.recover(caller, error, base.version(), &mut conflicts, Need::Metadata).await?
            }
            (sent, _) => return sent,
        }
    }
}
