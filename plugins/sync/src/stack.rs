//! The custom resource.

#[wopf::resource(
    group = "examples.wopf.dev",
    version = "v1",
    kind = "Stack",
    namespaced,
    status = "Status",
    doc = "Manifests at a URL, which are applied in the Stack's namespace.",
    printcolumn(name = "Ready", type_ = "string", json_path = ".status.conditions[?(@.type=='Ready')].status"),
    printcolumn(name = "Message", type_ = "string", json_path = ".status.conditions[?(@.type=='Ready')].message"),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp")
)]
pub struct Spec {
    /// Of multi-document YAML.
    pub url: String,
    /// The time between downloads; 5m by default.
    pub interval: Option<String>,
    /// Delete the objects that the manifests no longer hold.
    #[serde(default)]
    pub prune: bool,
    /// What becomes of the objects when the Stack is deleted. By default they are deleted, whatever prune says.
    pub deletion_policy: Option<DeletionPolicy>,
    /// Apply again although the content is unchanged, which mends drift.
    #[serde(default)]
    pub continue_resync_on_commit_match: bool,
    /// Take over objects that exist already and that nothing controls.
    #[serde(default)]
    pub adopt: bool,
    /// Download, apply and prune nothing.
    #[serde(default)]
    pub suspend: bool,
}

/// Delete deletes them, Orphan keeps them, and MirrorPrune deletes them only if prune is true.
#[wopf::data]
pub enum DeletionPolicy {
    Delete,
    Orphan,
    MirrorPrune,
}

#[wopf::data]
#[derive(Default)]
#[serde(default)]
pub struct Status {
    /// The digest of the last download that was applied in full.
    pub revision: Option<String>,
    /// The Stack that applied it. A Stack that is restored from a backup has another UID, and applies it again.
    pub observed_uid: Option<String>,
    /// Objects of the manifests that have another owner, such as Deployment.apps/web. A Stack hands these over.
    pub waiting_for: Vec<String>,
    pub conditions: wopf::Conditions,
}

impl Spec {
    /// Whether the objects stay when the Stack is deleted.
    pub fn retains(&self) -> bool {
        match self.deletion_policy {
            None | Some(DeletionPolicy::Delete) => false,
            Some(DeletionPolicy::Orphan) => true,
            Some(DeletionPolicy::MirrorPrune) => !self.prune,
        }
    }
}

/// How `waitingFor` and kubectl name an object.
pub fn short_name(object: &wopf::ObjectRef) -> String {
    match object.to_kind().group() {
        "" => format!("{}/{}", object.kind, object.name),
        group => format!("{}.{group}/{}", object.kind, object.name),
    }
}
