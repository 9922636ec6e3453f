//! What the debug endpoints say of one plugin.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use wopf_contract::{CallError, Request, Verb};
use wopf_decisions::report::{Standing, Survey};
use wopf_object::lock;

use crate::{Balance, Plugin};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct PluginReport {
    pub name: String,
    pub objects: usize,
    pub timers: usize,
    pub queued: usize,
    pub instances: usize,
    pub growing_daemons: usize,
    pub failing: usize,
    /// By outcome, since the plugin was loaded.
    pub runs: BTreeMap<String, u64>,
    pub account: Vec<Balance>,
    /// How long its tasks have held a thread, since it was loaded.
    pub busy_seconds: f64,
    #[serde(flatten)]
    pub survey: Survey,
}

/// What one plugin makes of one object.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Explanation {
    pub plugin: String,
    pub object: String,
    pub handlers: Vec<Standing>,
}

pub(crate) async fn report(plugin: &Plugin) -> Result<PluginReport, CallError> {
    let mut daemons = BTreeMap::new();
    for ((key, _), bytes) in lock(&plugin.daemon_bytes).iter() {
        *daemons.entry(*key).or_default() += bytes;
    }
    let (mut survey, counts) =
        plugin.scheduler.ask(move |scheduler, _| (scheduler.survey(&daemons), scheduler.counts())).await?;
    survey.bytes.instances = plugin.account.memory.bytes();
    survey.bytes.queue += plugin.events.bytes();
    Ok(PluginReport {
        name: plugin.plan.name.clone(),
        objects: counts.records,
        timers: counts.timers,
        queued: counts.queued + counts.queued_daemons,
        instances: plugin.stats.instances.get() as usize,
        growing_daemons: plugin.stats.growing_daemons.get() as usize,
        failing: counts.failing,
        runs: plugin.stats.runs_by_outcome(),
        account: plugin.account.statement(),
        busy_seconds: plugin.account.cpu.busy().as_secs_f64(),
        survey,
    })
}

/// `called` is the kind, spelled as for kubectl. The object is read with the plugin's own rights.
pub(crate) async fn explain(
    plugin: &Plugin,
    called: &str,
    namespace: &str,
    name: &str,
) -> Result<Vec<Explanation>, CallError> {
    let (mut all, mut is_foreign) = (Vec::new(), false);
    for kind in plugin.scheduler.ask(|scheduler, _| scheduler.kinds()).await? {
        if !plugin.api.cluster.resolve(&kind).await.is_ok_and(|resource| resource.is_called(called)) {
            continue;
        }
        // This does not go through the account, since it is asked most when the account is exhausted.
        let request = Request::new(Verb::Get, kind.clone(), Some(namespace), Some(name));
        let found = plugin.api.cluster.object(&request, None).await?;
        let object = found.reference(&kind).to_string();
        let handlers = plugin.scheduler.ask(move |scheduler, now| scheduler.explain(&kind, &found, now)).await?;
        all.extend(handlers.map(|handlers| Explanation { plugin: plugin.plan.name.clone(), object, handlers }));
        is_foreign = all.is_empty();
    }
    if is_foreign {
        return Err(CallError::new(
            CallError::NOT_FOUND,
            format!("no replica that answers holds the shard of {name} in {}", plugin.name()),
        ));
    }
    Ok(all)
}
