use serde::{Deserialize, Serialize};

use crate::{Kind, is_default, is_known_as_cluster_scoped};

/// How RBAC and webhook configurations name a kind. They are printed without a cluster to ask.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[non_exhaustive]
pub struct ResourceName {
    /// The kind; any version of it is covered.
    pub kind: Kind,
    /// `configmaps`.
    pub plural: String,
    /// Whether its objects have no namespace.
    #[serde(default, skip_serializing_if = "is_default")]
    pub cluster_scoped: bool,
}

impl ResourceName {
    /// The name of a kind whose objects have a namespace.
    pub fn new(kind: Kind, plural: &str) -> Self {
        Self { kind, plural: plural.to_owned(), cluster_scoped: false }
    }

    /// What the host assumes of a kind that the manifest neither defines nor names.
    pub fn guess(kind: &Kind) -> Self {
        Self { kind: kind.clone(), plural: plural(&kind.kind), cluster_scoped: is_known_as_cluster_scoped(kind) }
    }

    /// Checks the spelling. A plural such as `*` or `pods/exec` would widen the printed rights.
    pub fn check(&self) -> Result<(), String> {
        self.kind.check()?;
        let is_plain = self.plural.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'));
        if is_plain && (1..=63).contains(&self.plural.len()) {
            return Ok(());
        }
        Err(format!("{:?} is not a plural such as configmaps", self.plural))
    }
}

fn plural(kind: &str) -> String {
    let name = kind.to_ascii_lowercase();
    match name.strip_suffix('y').filter(|stem| !stem.ends_with(['a', 'e', 'i', 'o', 'u'])) {
        Some(stem) => format!("{stem}ies"),
        None if name == "endpoints" => name,
        None if ["s", "x", "z", "ch", "sh"].iter().any(|end| name.ends_with(end)) => name + "es",
        None => name + "s",
    }
}

#[test]
fn plurals_follow_the_usual_rules() {
    let kinds = ["Pod", "Ingress", "NetworkPolicy", "Gateway", "Endpoints"];
    assert_eq!(kinds.map(plural), ["pods", "ingresses", "networkpolicies", "gateways", "endpoints"]);
}
