//! One plugin's webhooks, ready to be called.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use tokio::time::{Instant, timeout_at};
use wopf_cluster::review::{Admission, Conversion};
use wopf_contract::AdmissionAnswer;
use wopf_decisions::plan::{AdmissionPlan, CONVERSION_DEADLINE};
use wopf_sandbox::KeptLoaded;

use super::{
    admission, conversion,
    exchange::{Exchange, Failure},
};
use crate::{
    Plugin,
    account::Bank,
    metrics::{CONVERSION, Reviewed},
    registry::{Registration, Registry},
};

/// Keeps the plugin's code loaded, and its reserves for webhooks open, until it is dropped.
pub struct Reviewer {
    deployed: Arc<Plugin>,
    /// The same plugin with reserves of its own. Its other handlers may all be waiting for writes that wait for a webhook.
    plugin: Arc<Plugin>,
    _code: Option<KeptLoaded>,
    _registration: Registration,
}

impl Reviewer {
    pub(crate) fn new(deployed: Arc<Plugin>, bank: &Bank, registry: &Arc<Registry>) -> Self {
        let plugin = Arc::new(deployed.for_webhooks(bank));
        Self { _code: plugin.module.keep_loaded(), _registration: registry.register(&plugin), plugin, deployed }
    }

    pub fn deployed(&self) -> &Arc<Plugin> {
        &self.deployed
    }

    /// For a review that begins to arrive.
    pub async fn begin(&self) -> Exchange {
        Exchange::open(&self.plugin).await
    }

    /// Answers an AdmissionReview that began to arrive at `began`. `label` is the handler's, as its path has it.
    pub async fn admit(&self, label: &str, exchange: Exchange, began: Instant) -> Result<Bytes, Failure> {
        let plan = self.plugin.plan.webhooks.admission.iter().find(|plan| plan.label == label);
        let plan = plan.ok_or_else(|| Failure::Unknown(format!("it has no webhook {label}")))?;
        let reviewed = self.review(plan, &exchange, began).await;
        self.count(&plan.handler, reviewed.as_ref().map_or(Reviewed::Failed, |(_, result)| *result), began);
        Ok(exchange.end_with(reviewed?.0))
    }

    /// The same for a ConversionReview. A conversion that fails is an answer too.
    pub async fn convert(&self, exchange: Exchange, began: Instant) -> Result<Bytes, Failure> {
        if self.plugin.plan.webhooks.converted_crds.is_empty() {
            return Err(Failure::Unknown("it converts nothing".to_owned()));
        }
        let review = Conversion::parse(exchange.body()).map_err(Failure::Malformed)?;
        let converted = within(began, CONVERSION_DEADLINE, conversion::convert(&self.plugin, &review, &exchange)).await;
        self.count(CONVERSION, if converted.is_ok() { Reviewed::Converted } else { Reviewed::Failed }, began);
        let reply = match converted {
            Ok(objects) => review.reply(&objects),
            Err(why) => review.refuse(&self.report(format!("cannot convert: {why}"))),
        };
        Ok(exchange.end_with(reply))
    }

    async fn review(
        &self,
        plan: &AdmissionPlan,
        exchange: &Exchange,
        began: Instant,
    ) -> Result<(Vec<u8>, Reviewed), Failure> {
        let review = Admission::parse(exchange.body()).map_err(Failure::Malformed)?;
        let kind = review.subject.to_kind();
        if plan.kinds.iter().all(|(own, _)| *own != kind) {
            return Err(Failure::Malformed(format!("the handler {} does not take {kind}", plan.handler)));
        }
        let failed = |why: String| {
            Failure::Failed(self.report(format!("the handler {} failed on {}: {why}", plan.handler, review.subject)))
        };
        if !admission::concerns(&self.plugin, plan, &review.request) {
            return Ok((review.reply(AdmissionAnswer::default()).map_err(failed)?, Reviewed::Skipped));
        }
        let answer = within(began, plan.deadline, admission::ask(&self.plugin, plan, &review.request, &review.subject))
            .await
            .map_err(failed)?;
        let result = match (answer.rejections.is_empty(), answer.patch.is_empty()) {
            (false, _) => Reviewed::Denied,
            (true, false) => Reviewed::Mutated,
            (true, true) => Reviewed::Allowed,
        };
        Ok((review.reply(answer).map_err(failed)?, result))
    }

    fn count(&self, handler: &str, result: Reviewed, began: Instant) {
        self.plugin.stats.reviews.count(handler, result, began.elapsed());
    }

    /// Under the policy `Ignore`, the log is the only place where a failure shows.
    fn report(&self, message: String) -> String {
        if self.plugin.log.may_report() {
            tracing::warn!(plugin = self.plugin.name(), "{message}");
        }
        message
    }
}

async fn within<T>(
    began: Instant,
    limit: Duration,
    work: impl Future<Output = Result<T, String>>,
) -> Result<T, String> {
    timeout_at(began + limit, work).await.unwrap_or_else(|_| Err(format!("it has not answered within {limit:?}")))
}
