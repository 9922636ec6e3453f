use serde::{Deserialize, Serialize};

use crate::{Handler, Kind, ResourceName, Verb, is_default};

/// The newest manifest format that this crate reads and writes.
pub const MANIFEST_FORMAT: u32 = 1;

/// All that a plugin declares, for one config.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[non_exhaustive]
pub struct Manifest {
    /// See [`MANIFEST_FORMAT`].
    pub format: u32,
    /// The name that the plugin is deployed under, unless the deployer picks another.
    pub name: String,
    /// The plugin's own version, for people.
    pub version: String,
    /// In the order in which they run on one object.
    pub handlers: Vec<Handler>,
    /// The requests that handlers may make, beyond those that their kinds, `owns` and `related` imply.
    #[serde(default, skip_serializing_if = "is_default")]
    pub permissions: Vec<Permission>,
    /// CustomResourceDefinitions.
    #[serde(default, skip_serializing_if = "is_default")]
    pub crds: Vec<serde_json::Value>,
    /// An earlier operator's finalizers, which this plugin treats as its own on the objects that it handles.
    #[serde(default, skip_serializing_if = "is_default")]
    pub takes_over: Vec<String>,
    /// Narrows what [`Kind::all`] stands for.
    #[serde(default, skip_serializing_if = "is_default")]
    pub all_kinds: AllKinds,
    /// For kinds of others whose plural or scope is not what [`ResourceName::guess`] gives.
    #[serde(default, skip_serializing_if = "is_default")]
    pub resource_names: Vec<ResourceName>,
}

/// Which of the cluster's kinds are watched for handlers of all kinds.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields, default)]
#[non_exhaustive]
pub struct AllKinds {
    /// Plural names: `jobs` in any API group, or `jobs.batch`. Any by default.
    #[serde(skip_serializing_if = "is_default")]
    pub resources: Vec<String>,
    /// What a kind must support, beside being listed and watched.
    #[serde(skip_serializing_if = "is_default")]
    pub verbs: Vec<Verb>,
}

impl Manifest {
    /// A manifest of the current format, without handlers.
    pub fn new(name: &str, version: &str) -> Self {
        Self { format: MANIFEST_FORMAT, name: name.to_owned(), version: version.to_owned(), ..Self::default() }
    }

    /// The definition of a kind, if it is one of the plugin's own.
    pub fn crd_of(&self, kind: &Kind) -> Option<&serde_json::Value> {
        self.crds.iter().find(|crd| crd["spec"]["group"] == kind.group() && crd["spec"]["names"]["kind"] == *kind.kind)
    }
}

/// Verbs that a plugin may use on a kind.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[non_exhaustive]
pub struct Permission {
    /// The kind; any version of it is covered.
    pub kind: Kind,
    /// A subresource such as `status` or `scale`, in place of the object itself.
    #[serde(default, skip_serializing_if = "is_default")]
    pub subresource: Option<String>,
    /// What may be done.
    pub verbs: Vec<Verb>,
}

impl Permission {
    /// Permission for verbs on whole objects.
    pub fn new(kind: Kind, verbs: impl Into<Vec<Verb>>) -> Self {
        Self { kind, subresource: None, verbs: verbs.into() }
    }

    /// The same verbs on a subresource instead.
    pub fn on_subresource(mut self, subresource: &str) -> Self {
        self.subresource = Some(subresource.to_owned());
        self
    }
}
