//! Runs batch Workflows. All progress is in the status, so the daemon can start from the top at any time.

mod job;

use wopf::{k8s_openapi::api::batch::v1::Job, prelude::*};

/// A longer sleep parks the daemon, which frees its instance.
const LONGEST_LIVE_SLEEP: Duration = Duration::from_secs(30);

/// Steps that run one after another.
#[wopf::resource(
    group = "examples.wopf.dev",
    version = "v1",
    kind = "Workflow",
    namespaced,
    status = "Status",
    doc = "A batch of sleeps and Jobs that run one after another.",
    printcolumn(name = "Phase", type_ = "string", json_path = ".status.phase"),
    printcolumn(name = "Completed", type_ = "integer", json_path = ".status.completedSteps"),
    printcolumn(name = "Message", type_ = "string", json_path = ".status.message"),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp")
)]
struct Spec {
    /// Passed to every Job as the variable WORKFLOW_INPUT.
    #[serde(default)]
    input: String,
    #[serde(default)]
    steps: Vec<Step>,
}

/// Either a sleep or a Job.
#[wopf::data]
struct Step {
    name: String,
    /// A duration such as 250ms or 1h30m.
    sleep: Option<String>,
    /// A JobSpec.
    #[serde(default)]
    #[schemars(schema_with = "wopf::any_object")]
    job: Option<Value>,
}

#[wopf::data]
#[derive(Default)]
#[serde(default)]
struct Status {
    phase: Option<Phase>,
    completed_steps: i32,
    message: String,
    started_at: Option<Timestamp>,
    finished_at: Option<Timestamp>,
    /// When the current sleep ends.
    sleep_until: Option<Timestamp>,
    /// The current step's Job, once it has been created.
    job: Option<String>,
}

#[wopf::data]
enum Phase {
    Running,
    Succeeded,
    Failed,
}

enum Work<'a> {
    Sleep(Duration),
    Job(&'a Value),
}

#[wopf::daemon(unless = "status.phase in (Succeeded, Failed)", owns(Job))]
fn run(workflow: Workflow, cx: &Context) -> Result<Next> {
    let mut status = workflow.status.clone().unwrap_or_default();
    status.started_at.get_or_insert(cx.now());
    (status.phase, status.message) = match run_steps(&workflow, &mut status, cx) {
        Ok(Next::Done) => (Some(Phase::Succeeded), "all steps are complete".to_owned()),
        Err(error) if error.is_permanent() => (Some(Phase::Failed), error.to_string()),
        parked_or_retried => return parked_or_retried,
    };
    status.finished_at = Some(cx.now());
    cx.patch_status(&status)?;
    wopf::info!("finished: {}", status.message);
    Ok(Next::Done)
}

fn run_steps(workflow: &Workflow, status: &mut Status, cx: &Context) -> Result<Next> {
    let steps = &workflow.spec.steps;
    // A mistake in a late step shows before the first one has done anything.
    let work =
        steps.iter().map(|step| step.work().context(format!("step {}", step.name))).collect::<Result<Vec<_>>>()?;
    for (step, work) in steps.iter().zip(work).skip(status.completed_steps.try_into().permanent()?) {
        (status.phase, status.message) = (Some(Phase::Running), format!("running step {}", step.name));
        match work {
            Work::Sleep(duration) => {
                let until = *status.sleep_until.get_or_insert(cx.now().saturating_add(duration)?);
                cx.patch_status(status)?;
                match Duration::try_from(cx.now().duration_until(until)).unwrap_or_default() {
                    left if left > LONGEST_LIVE_SLEEP => return Ok(Next::At(until)),
                    left => cx.sleep(left)?,
                }
            }
            Work::Job(spec) => job::run(workflow, spec, status, cx).context(format!("step {}", step.name))?,
        }
        (status.completed_steps, status.sleep_until, status.job) = (status.completed_steps + 1, None, None);
    }
    Ok(Next::Done)
}

impl Step {
    fn work(&self) -> Result<Work<'_>> {
        match (&self.sleep, &self.job) {
            (Some(sleep), None) => wopf::parse_duration(sleep).map(Work::Sleep),
            (None, Some(job)) => Ok(Work::Job(job)),
            _ => Err(Error::permanent("it needs either sleep or job")),
        }
    }
}

wopf::plugin! { handlers: [run], crds: [Workflow] }

#[cfg(test)]
mod tests;
