//! A step that runs a Job.

use wopf::{k8s_openapi::api::batch::v1::Job, prelude::*};

use crate::{Status, Workflow};

const INPUT: &str = "WORKFLOW_INPUT";

/// Returns when the Job has succeeded. Any way that it cannot is a permanent error.
pub fn run(workflow: &Workflow, spec: &Value, status: &mut Status, cx: &Context) -> Result<()> {
    let name = name(workflow, status.completed_steps);
    if status.job.is_none() {
        cx.patch_status(status)?;
        // After a crash between this and the next write, the same name is applied again, so there is still one Job.
        let job = json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": name}, "spec": prepare(spec, &workflow.spec.input)});
        match cx.apply_owned(&job) {
            Err(error) if error.is(CallError::INVALID) || error.is(CallError::NOT_OWNED) => Err(error).permanent()?,
            applied => applied?,
        }
        status.job = Some(name.clone());
        cx.patch_status(status)?;
    }
    loop {
        // Decoding a typed Job takes in every type of a Pod, which makes the plugin half as large again.
        let job =
            cx.api_of(wopf::kind_of::<Job>()).get(&name)?.context(format!("the Job {name} was deleted")).permanent()?;
        for condition in job["status"]["conditions"].as_array().into_iter().flatten() {
            match (condition["type"].as_str(), condition["status"].as_str()) {
                (Some("Complete"), Some("True")) => return Ok(()),
                (Some("Failed"), Some("True")) => {
                    let why = condition["message"].as_str().or(condition["reason"].as_str()).unwrap_or_default();
                    return Err(Error::permanent(format!("the Job {name} failed: {why}")));
                }
                _ => {}
            }
        }
        cx.wait_for_change()?;
    }
}

/// At most 63 characters, since it becomes a label. The UID keeps it from an earlier Workflow's Jobs.
fn name(workflow: &Workflow, step: i32) -> String {
    let (name, uid) = (workflow.name_any().replace('.', "-"), workflow.uid().unwrap_or_default());
    format!("{name:.40}-{step}-{uid:.8}")
}

fn prepare(spec: &Value, input: &str) -> Value {
    let mut spec = spec.clone();
    // The Job goes with its Workflow. With a TTL it could go before its result is read.
    spec.as_object_mut().map(|spec| spec.remove("ttlSecondsAfterFinished"));
    let Some(pod) = spec.pointer_mut("/template/spec").and_then(Value::as_object_mut) else { return spec };
    pod.entry("restartPolicy").or_insert("Never".into());
    let lists = pod.iter_mut().filter(|(name, _)| matches!(name.as_str(), "containers" | "initContainers"));
    for container in lists.filter_map(|(_, list)| list.as_array_mut()).flatten().filter_map(Value::as_object_mut) {
        let others = container
            .get("env")
            .and_then(Value::as_array)
            .into_iter()
            .flatten()
            .filter(|variable| variable["name"] != INPUT);
        let env = [json!({"name": INPUT, "value": literal(input)})].into_iter().chain(others.cloned()).collect();
        container.insert("env".to_owned(), env);
    }
    spec
}

/// The kubelet expands `$(NAME)` in a variable's value, and reads `$$` as `$`.
fn literal(text: &str) -> String {
    let mut escaped = String::new();
    for (position, c) in text.char_indices() {
        escaped.push(c);
        if c == '$' && text[position + 1..].starts_with(['$', '(']) {
            escaped.push('$');
        }
    }
    escaped
}

#[test]
fn input_is_escaped_only_where_the_kubelet_would_change_it() {
    assert_eq!(literal("$5 $(HOME) $$ $$(A) $"), "$5 $$(HOME) $$$ $$$$(A) $");
}
