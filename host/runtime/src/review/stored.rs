//! Asks a plugin's webhooks about the objects that are stored already, for a plan.

use std::{collections::BTreeSet, sync::Arc};

use serde_json::Value;
use wopf_contract::{AdmissionRequest, CallError, Kind, Operation, Rejection, Request, Verb};
use wopf_decisions::{
    Secrets,
    plan::{Stance, is_secret},
};
use wopf_object::Object;

use super::admission;
use crate::{Findings, Plugin, Topic};

/// A page is held while its objects are reviewed.
const PAGE: u32 = 32;

pub async fn review_all(plugin: &Arc<Plugin>, findings: &Findings) {
    let kinds: BTreeSet<_> =
        plugin.plan.webhooks.admission.iter().flat_map(|plan| &plan.kinds).map(|(kind, _)| kind).collect();
    for kind in kinds {
        match review_kind(plugin, findings, kind).await {
            Err(_) if plugin.api.cluster.is_gone(kind).await => {}
            Err(error) => {
                findings.add(Topic::Incomplete, "", None, &format!("cannot list {kind} for the webhooks: {error}"))
            }
            Ok(()) => {}
        }
    }
}

async fn review_kind(plugin: &Arc<Plugin>, findings: &Findings, kind: &Kind) -> Result<(), CallError> {
    let cluster = &plugin.api.cluster;
    let is_divided = cluster.resolve(kind).await?.namespaced && !plugin.namespaces.is_empty();
    let namespaces: BTreeSet<_> =
        if is_divided { plugin.namespaces.iter().map(|name| Some(&**name)).collect() } else { [None].into() };
    for namespace in namespaces {
        let mut list = Request::new(Verb::List, kind.clone(), namespace, None);
        list.limit = Some(PAGE);
        loop {
            let (mut page, mut objects) = (cluster.page(&list).await?, Vec::new());
            while let Some(object) = page.next().await? {
                objects.push(object);
            }
            let next = page.end()?.r#continue;
            for object in objects.iter().filter(|object| !object.is_deleting()) {
                review(plugin, findings, kind, object).await;
            }
            if next.is_empty() {
                break;
            }
            list.r#continue = Some(next);
        }
    }
    Ok(())
}

/// An object that cannot be updated is stuck. One that only could not be created cannot be restored from a backup.
async fn review(plugin: &Arc<Plugin>, findings: &Findings, kind: &Kind, object: &Object) {
    findings.so_far().reviewed += 1;
    let occasions =
        [(Operation::Update, "any update that leaves this as it is"), (Operation::Create, "creating it again")];
    for (operation, occasion) in occasions {
        let mut request = AdmissionRequest::new(operation, object.clone());
        request.old_object = (operation == Operation::Update).then(|| object.clone());
        request.dry_run = true;
        if !admit(plugin, findings, kind, request, occasion).await {
            return;
        }
    }
}

/// As on the server, the validators are shown what the mutators have made.
async fn admit(
    plugin: &Arc<Plugin>,
    findings: &Findings,
    kind: &Kind,
    mut request: AdmissionRequest<Object>,
    occasion: &str,
) -> bool {
    let subject = request.object.reference(kind);
    let mut webhooks: Vec<_> = plugin.plan.webhooks.admission.iter().collect();
    webhooks.retain(|plan| plan.kinds.iter().any(|(own, _)| own == kind));
    webhooks.sort_by_key(|plan| plan.stance == Stance::Validating);
    let mut is_admitted = true;
    for plan in webhooks {
        if !admission::concerns(plugin, plan, &request) {
            continue;
        }
        let answer = admission::ask(plugin, plan, &request, &subject).await;
        let (topic, message) =
            match answer.and_then(|answer| Ok((patched(kind, &request.object, &answer.patch)?, answer.rejections))) {
                Ok((object, rejections)) if rejections.is_empty() => {
                    request.object = object;
                    continue;
                }
                Ok((_, rejections)) => {
                    let reason = |Rejection { field, message, .. }: &Rejection| {
                        if field.is_empty() { message.clone() } else { format!("{field}: {message}") }
                    };
                    (
                        Topic::Refusal,
                        format!("{occasion}: {}", rejections.iter().map(reason).collect::<Vec<_>>().join("; ")),
                    )
                }
                Err(why) => (Topic::Failure, why),
            };
        findings.add(topic, &plan.handler, Some(&subject), &without_secrets(kind, &request.object, message));
        is_admitted = false;
    }
    is_admitted
}

fn patched(kind: &Kind, object: &Object, patch: &[Value]) -> Result<Object, String> {
    if patch.is_empty() {
        return Ok(object.clone());
    }
    let apply = || -> Result<Object, Box<dyn std::error::Error>> {
        let mut whole: Value = object.text.parse()?;
        json_patch::patch(&mut whole, &serde_json::from_value::<json_patch::Patch>(patch.into())?)?;
        Ok(Object::decode(kind, &whole.to_string(), true)?)
    };
    apply().map_err(|error| format!("its patch cannot be applied: {error}"))
}

/// A refusal is meant for whoever sent the object, and may quote it.
fn without_secrets(kind: &Kind, object: &Object, message: String) -> String {
    let mut secrets = Secrets::default();
    if is_secret(kind) {
        secrets.note(&object.text);
    }
    secrets.hide(message)
}
