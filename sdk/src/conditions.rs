use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use serde::{Deserialize, Serialize};

/// The field `conditions` of a status, which [`Context::set_condition`](crate::Context::set_condition) fills.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(transparent)]
pub struct Conditions(pub Vec<Condition>);

impl Conditions {
    /// Whether this condition is true, and was set for the object's present generation.
    pub fn holds(&self, r#type: &str, object: &impl kube::Resource) -> bool {
        self.0.iter().any(|condition| {
            condition.type_ == r#type
                && condition.status == "True"
                && condition.observed_generation == object.meta().generation
        })
    }
}
