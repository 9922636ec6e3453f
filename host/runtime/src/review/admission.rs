//! Asking a validate or a mutate handler about one request.

use std::sync::Arc;

use serde_json::value::RawValue;
use wopf_contract::{AdmissionAnswer, AdmissionRequest, ObjectRef};
use wopf_decisions::plan::{AdmissionPlan, Stance};
use wopf_object::{Object, text};

use super::exchange::call_guest;
use crate::{Plugin, call::MAX_MESSAGE};

const MAX_ANSWER: usize = 3 * 1024 * 1024;
/// For the reasons of a refusal, and for the warnings.
const MAX_MESSAGES: usize = 64;

/// A deployer may have edited the configuration, so the host does not rely on its selectors.
pub fn concerns(plugin: &Plugin, plan: &AdmissionPlan, request: &AdmissionRequest<Object>) -> bool {
    let is_watched = |namespace: &str| plugin.namespaces.iter().any(|watched| watched == namespace);
    (plugin.namespaces.is_empty() || request.object.home().is_none_or(is_watched))
        && plan.operations.contains(&request.operation)
        && plan.matches(&request.object, request.old_object.as_ref())
}

pub async fn ask(
    plugin: &Arc<Plugin>,
    plan: &AdmissionPlan,
    request: &AdmissionRequest<Object>,
    subject: &ObjectRef,
) -> Result<AdmissionAnswer, String> {
    let input = input_for(plan, request, subject).map_err(|error| error.to_string())?;
    let shown: Vec<_> = [&request.object].into_iter().chain(&request.old_object).collect();
    let answer = call_guest(plugin, &plan.handler, input, Some(subject.clone()), &shown).await?;
    if answer.len() > MAX_ANSWER {
        return Err(format!("its answer is larger than {} MiB", MAX_ANSWER >> 20));
    }
    let mut answer: AdmissionAnswer =
        serde_json::from_str(&answer).map_err(|error| format!("its answer cannot be read: {error}"))?;
    if plan.stance == Stance::Validating && !answer.patch.is_empty() {
        return Err("a validate handler cannot change the object".to_owned());
    }
    keep_within_limits(&mut answer);
    Ok(answer)
}

fn input_for(
    plan: &AdmissionPlan,
    request: &AdmissionRequest<Object>,
    subject: &ObjectRef,
) -> serde_json::Result<String> {
    let as_given = |object: &Object| match plan.metadata_only {
        true => RawValue::from_string(String::from(&*Object::decode(&subject.to_kind(), &object.text, false)?.text)),
        false => RawValue::from_string(String::from(&*object.text)),
    };
    let mut input = AdmissionRequest::new(request.operation, as_given(&request.object)?);
    input.old_object = request.old_object.as_ref().map(as_given).transpose()?;
    input.user = request.user.clone();
    input.dry_run = request.dry_run;
    serde_json::to_string(&input)
}

fn keep_within_limits(answer: &mut AdmissionAnswer) {
    answer.rejections.truncate(MAX_MESSAGES);
    for rejection in &mut answer.rejections {
        rejection.field = text::shorten(&rejection.field, MAX_MESSAGE).into_owned();
        rejection.message = text::shorten(&rejection.message, MAX_MESSAGE).into_owned();
    }
    answer.warnings.truncate(MAX_MESSAGES);
    // A warning travels in an HTTP header, and the server drops one that has a line break.
    for warning in &mut answer.warnings {
        *warning = text::shorten(warning, MAX_MESSAGE).replace(char::is_control, " ");
    }
}
