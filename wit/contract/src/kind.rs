use std::fmt;

use serde::{Deserialize, Serialize};

/// The built-in kinds without a namespace.
const CLUSTER_SCOPED: &str = "APIService CSIDriver CSINode CertificateSigningRequest ClusterRole ClusterRoleBinding \
    CustomResourceDefinition DeviceClass FlowSchema IPAddress IngressClass MutatingWebhookConfiguration Namespace Node \
    PersistentVolume PriorityClass PriorityLevelConfiguration ResourceSlice RuntimeClass ServiceCIDR StorageClass \
    ValidatingAdmissionPolicy ValidatingAdmissionPolicyBinding ValidatingWebhookConfiguration VolumeAttachment \
    VolumeAttributesClass";

/// Whether it is one of Kubernetes' own kinds that have no namespace. This is for when there is no server to ask.
pub fn is_known_as_cluster_scoped(kind: &Kind) -> bool {
    let is_built_in = !kind.group().contains('.') || kind.group().ends_with(".k8s.io");
    is_built_in && CLUSTER_SCOPED.split_whitespace().any(|name| name == kind.kind)
}

/// A kind of Kubernetes object, in one API version.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[non_exhaustive]
pub struct Kind {
    /// `v1` or `group/v1`.
    pub api_version: String,
    /// `ConfigMap`.
    pub kind: String,
}

impl Kind {
    /// The kind that objects with this `apiVersion` and `kind` have.
    pub fn new(api_version: impl Into<String>, kind: impl Into<String>) -> Self {
        Self { api_version: api_version.into(), kind: kind.into() }
    }

    /// Every kind that the cluster can list and watch, each in its preferred version.
    pub fn all() -> Self {
        Self::new("*", "*")
    }

    /// Whether this is [`Kind::all`].
    pub fn is_all(&self) -> bool {
        self.api_version == "*" && self.kind == "*"
    }

    /// The API group; empty for the core group.
    pub fn group(&self) -> &str {
        self.api_version.split_once('/').map_or("", |(group, _)| group)
    }

    /// Whether `other` is this kind in any version, or this stands for all kinds.
    pub fn covers(&self, other: &Kind) -> bool {
        self.is_all() || (self.kind == other.kind && self.group() == other.group())
    }

    /// Checks the spelling. The API version becomes part of URLs.
    pub fn check(&self) -> Result<(), String> {
        let word = |text: &str| {
            text.len() <= 253
                && text.starts_with(|c: char| c.is_ascii_alphanumeric())
                && text.chars().all(|c| c.is_ascii_alphanumeric() || c == '.' || c == '-')
        };
        if word(&self.kind) && self.api_version.splitn(2, '/').all(word) {
            return Ok(());
        }
        Err(format!("{:?} in {:?} is not a kind such as Deployment in apps/v1", self.kind, self.api_version))
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.is_all() { f.write_str("all kinds") } else { write!(f, "{}/{}", self.api_version, self.kind) }
    }
}

/// Parses `apps/v1/Deployment` or `v1/ConfigMap`.
impl std::str::FromStr for Kind {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if text == "*" {
            return Ok(Self::all());
        }
        let kind = text.rsplit_once('/').map(|(api_version, kind)| Self::new(api_version, kind));
        kind.filter(|kind| kind.check().is_ok())
            .ok_or_else(|| format!("{text:?} is not a kind such as v1/ConfigMap or apps/v1/Deployment"))
    }
}

/// The identity of one object.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase", default)]
#[non_exhaustive]
pub struct ObjectRef {
    /// `v1` or `group/v1`.
    pub api_version: String,
    /// `ConfigMap`.
    pub kind: String,
    /// Absent for a cluster-scoped object.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
    /// The object's name.
    pub name: String,
    /// Tells the object from earlier and later ones of the same name.
    pub uid: String,
}

impl ObjectRef {
    /// The identity of an object of this kind.
    pub fn new(kind: &Kind, namespace: Option<&str>, name: &str, uid: &str) -> Self {
        Self {
            api_version: kind.api_version.clone(),
            kind: kind.kind.clone(),
            namespace: namespace.map(str::to_owned),
            name: name.to_owned(),
            uid: uid.to_owned(),
        }
    }

    /// The object's kind, with its API version.
    pub fn to_kind(&self) -> Kind {
        Kind::new(&self.api_version, &self.kind)
    }
}

impl fmt::Display for ObjectRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.namespace {
            Some(namespace) => write!(f, "{}/{namespace}/{}", self.kind, self.name),
            None => write!(f, "{}/{}", self.kind, self.name),
        }
    }
}
