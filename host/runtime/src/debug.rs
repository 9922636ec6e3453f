//! The answers of the debug endpoints.

use std::{collections::BTreeMap, time::Duration};

use serde::{Deserialize, Serialize};
use tokio::time::{Instant, timeout_at};
use wopf_contract::{CallError, Request, Verb};
use wopf_decisions::report::{Standing, Survey};

use crate::{
    Runtime,
    plugin::{Plugin, lock},
};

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

/// A driver never waits on the API server or a guest, so it answers in far less.
const WEDGED: Duration = Duration::from_secs(10);

impl Runtime {
    /// A line for the first plugin whose driver does not answer.
    pub async fn wedged(&self) -> Option<String> {
        let deadline = Instant::now() + WEDGED;
        for plugin in self.plugins() {
            if timeout_at(deadline, plugin.ask(|_, _| ())).await.is_err() {
                return Some(format!(
                    "{}: its scheduler has not answered for {} s",
                    plugin.plan.name,
                    WEDGED.as_secs()
                ));
            }
        }
        None
    }

    pub async fn report(&self) -> Vec<PluginReport> {
        let mut reports = Vec::new();
        for plugin in self.plugins() {
            // One that has just stopped is left out.
            reports.extend(plugin.report().await);
        }
        reports
    }

    /// `kind` is spelled as for kubectl. Each plugin reads the object with its own rights.
    pub async fn explain(&self, kind: &str, namespace: &str, name: &str) -> Result<Vec<Explanation>, CallError> {
        let (mut all, mut errors) = (Vec::new(), Vec::new());
        for plugin in self.plugins() {
            all.extend(
                plugin.explain(kind, namespace, name).await.map_err(|error| errors.push(error)).unwrap_or_default(),
            );
        }
        let unknown = || CallError::new(CallError::UNKNOWN_KIND, format!("no plugin of this host watches {kind}"));
        if all.is_empty() { Err(errors.pop().unwrap_or_else(unknown)) } else { Ok(all) }
    }
}

impl Plugin {
    async fn report(&self) -> Result<PluginReport, CallError> {
        let mut daemons = BTreeMap::new();
        lock(&self.daemon_bytes).iter().for_each(|((key, _), bytes)| *daemons.entry(*key).or_default() += bytes);
        let (mut survey, counts) =
            self.ask(move |scheduler, _| (scheduler.survey(&daemons), scheduler.counts())).await?;
        survey.bytes.instances = self.stats.admission.bytes();
        survey.bytes.queue += self.events.bytes();
        Ok(PluginReport {
            name: self.plan.name.clone(),
            objects: counts.records,
            timers: counts.timers,
            queued: counts.queued + counts.queued_daemons,
            instances: self.stats.instances.get() as usize,
            growing_daemons: self.stats.growing_daemons.get() as usize,
            failing: counts.failing,
            runs: self.stats.runs_by_outcome(),
            survey,
        })
    }

    async fn explain(&self, called: &str, namespace: &str, name: &str) -> Result<Vec<Explanation>, CallError> {
        let mut all = Vec::new();
        for kind in self.ask(|scheduler, _| scheduler.kinds()).await? {
            if !self.cluster.resolve(&kind).await.is_ok_and(|resource| resource.is_called(called)) {
                continue;
            }
            let found = self.object(&Request::new(Verb::Get, kind.clone(), Some(namespace), Some(name)), None).await?;
            let object = found.reference(&kind).to_string();
            let handlers = self.ask(move |scheduler, now| scheduler.explain(&kind, &found, now)).await?;
            all.push(Explanation { plugin: self.plan.name.clone(), object, handlers });
        }
        Ok(all)
    }
}
