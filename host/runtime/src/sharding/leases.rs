//! Rosters and members as Leases on the API server.

use serde_json::{Value, json};
use wopf_cluster::{Cluster, Group};
use wopf_contract::{CallError, Verb};
use wopf_decisions::coordination::{Roster, Write};
use wopf_object::Object;

use super::notes::Note;

const ROSTER: &str = "wopf.dev/shards";

pub(super) enum Lease<'a> {
    Member(&'a str),
    /// With the operator's name.
    Roster(&'a str),
    Other,
}

pub(super) fn classify<'a>(group: &Group, lease: &'a Object) -> Lease<'a> {
    let named = |prefix: String| lease.meta.name.strip_prefix(&prefix).filter(|name| !name.contains('.'));
    let member = named(group.member_lease("")).map(Lease::Member);
    member.or_else(|| named(group.roster_lease("")).map(Lease::Roster)).unwrap_or(Lease::Other)
}

pub(super) fn roster_in(lease: &Object) -> Option<Roster> {
    serde_json::from_str(lease.meta.annotations.get(ROSTER)?).ok()
}

pub(super) fn note_in(lease: &Object) -> Note {
    lease.meta.annotations.get(Group::NOTE).and_then(|note| serde_json::from_str(note).ok()).unwrap_or_default()
}

/// The name of the Lease that it is for, and the version that it is based on.
pub(super) fn target_of(group: &Group, write: &Write) -> (String, Option<String>) {
    match write {
        Write::Roster { operator, version, .. } => (group.roster_lease(operator), version.clone()),
        Write::DeleteRoster { operator, version } => (group.roster_lease(operator), Some(version.clone())),
        Write::DeleteMember { member, version } => (group.member_lease(member), Some(version.clone())),
    }
}

/// It is no error if another write came first.
pub(super) async fn send(
    group: &Group,
    as_member: &Cluster,
    as_leader: &Cluster,
    write: Write,
) -> Result<(), CallError> {
    let (name, version) = target_of(group, &write);
    let (cluster, roster) = match write {
        Write::Roster { roster, is_leaders, .. } => (if is_leaders { as_leader } else { as_member }, Some(roster)),
        Write::DeleteRoster { .. } => (as_leader, None),
        Write::DeleteMember { .. } => (as_member, None),
    };
    let content = |roster: Roster| -> Value {
        let annotations = json!({ROSTER: json!(roster).to_string()});
        json!({"metadata": {"name": name, "resourceVersion": version, "annotations": annotations}})
    };
    let request = match (&roster, &version) {
        (Some(_), None) => group.request(Verb::Create, &name),
        (Some(_), Some(_)) => group.request(Verb::Patch, &name),
        (None, _) => {
            let mut request = group.request(Verb::Delete, &name);
            request.if_version.clone_from(&version);
            request
        }
    };
    let came_second = [CallError::CONFLICT, CallError::NOT_FOUND, CallError::ALREADY_EXISTS, CallError::STOPPING];
    match cluster.request(&request, roster.map(|roster| content(roster).to_string())).await {
        Err(error) if came_second.iter().any(|reason| error.is(reason)) => Ok(()),
        sent => sent.map(drop),
    }
}
