use std::{borrow::Cow, ops::Deref};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer, Serialize};

/// The field `conditions` of a status, with the schema that Kubernetes gives a list of `metav1.Condition`.
///
/// The host fills it, for a handler's `condition` option and for [`Context::set_condition`](crate::Context::set_condition).
/// In a struct with `#[wopf::data]` the field is optional, and needs no `#[serde(default)]`.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[serde(transparent)]
pub struct ConditionList(pub Vec<Condition>);

impl ConditionList {
    /// The condition of this type.
    pub fn get(&self, r#type: &str) -> Option<&Condition> {
        self.iter().find(|condition| condition.type_ == r#type)
    }

    /// Whether this condition is true. An absent or unknown one is neither true nor false.
    pub fn is_true(&self, r#type: &str) -> bool {
        self.get(r#type).is_some_and(|condition| condition.status == "True")
    }

    /// Whether this condition is false.
    pub fn is_false(&self, r#type: &str) -> bool {
        self.get(r#type).is_some_and(|condition| condition.status == "False")
    }

    /// Whether this condition is true, and was set for the object's present generation.
    pub fn holds(&self, r#type: &str, object: &impl kube::Resource) -> bool {
        let is_current = |condition: &Condition| condition.observed_generation == object.meta().generation;
        self.is_true(r#type) && self.get(r#type).is_some_and(is_current)
    }

    /// Whether there is no condition.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl Deref for ConditionList {
    type Target = [Condition];

    fn deref(&self) -> &[Condition] {
        &self.0
    }
}

/// An absent or null list is empty.
impl<'de> Deserialize<'de> for ConditionList {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(Self(Option::deserialize(deserializer)?.unwrap_or_default()))
    }
}

impl JsonSchema for ConditionList {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        "ConditionList".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({
            "type": "array",
            "x-kubernetes-list-type": "map",
            "x-kubernetes-list-map-keys": ["type"],
            "items": {
                "description": "One aspect of the object's current state.",
                "type": "object",
                "required": ["lastTransitionTime", "message", "reason", "status", "type"],
                "properties": {
                    "lastTransitionTime": {
                        "description": "When the status of the condition last changed.",
                        "type": "string",
                        "format": "date-time",
                    },
                    "message": {"description": "Details for people.", "type": "string", "maxLength": 32768},
                    "observedGeneration": {
                        "description": "The metadata.generation that the condition was set for.",
                        "type": "integer",
                        "format": "int64",
                        "minimum": 0,
                    },
                    "reason": {
                        "description": "Why the condition has its status, as one word in CamelCase.",
                        "type": "string",
                        "minLength": 1,
                        "maxLength": 1024,
                        "pattern": "^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$",
                    },
                    "status": {
                        "description": "Whether the condition holds.",
                        "type": "string",
                        "enum": ["True", "False", "Unknown"],
                    },
                    "type": {
                        "description": "The name of the condition, such as Ready or example.com/Ready.",
                        "type": "string",
                        "maxLength": 316,
                        "pattern": r"^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$",
                    },
                },
            },
        })
    }
}
