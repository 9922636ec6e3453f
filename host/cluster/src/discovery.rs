//! Which kinds the server has, and under which paths. Each API group is asked alone, so one that is down harms no other.

use std::{
    collections::{BTreeSet, HashMap},
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::{Duration, Instant},
};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{APIGroup, APIResource};
use serde::{Deserialize, de::DeserializeOwned};
use tokio::{task::JoinSet, time::timeout};
use wopf_contract::{CallError, Kind};

use crate::{
    Cluster,
    client::{NO_SUCH_PATH, Wire, unreadable},
};

const MAX_AGE: Duration = Duration::from_secs(60);
/// How long one API group that hangs can hold up the discovery of all.
const GROUP_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Clone, Debug)]
pub struct Resource {
    pub kind: Kind,
    pub plural: String,
    pub short_names: Vec<String>,
    pub namespaced: bool,
    pub subresources: Vec<String>,
    pub verbs: Vec<String>,
}

impl Resource {
    /// Whether this is its plural name, alone or with the API group.
    pub fn has_plural(&self, name: &str) -> bool {
        name == self.plural || name.split_once('.') == Some((&self.plural, self.kind.group()))
    }

    /// Whether kubectl would take this name for it.
    pub fn is_called(&self, name: &str) -> bool {
        let name = name.to_ascii_lowercase();
        let (name, group) = name.split_once('.').unwrap_or((&name, self.kind.group()));
        let mut names = [&self.plural, &self.kind.kind].into_iter().chain(&self.short_names);
        group == self.kind.group() && names.any(|own| own.eq_ignore_ascii_case(name))
    }

    pub fn has_status(&self) -> bool {
        self.subresources.iter().any(|name| name == "status")
    }

    pub fn supports(&self, verb: &str) -> bool {
        self.verbs.iter().any(|supported| supported == verb)
    }
}

/// The answers of discovery. k8s-openapi's own types would read any JSON object as an empty list.
#[derive(Deserialize)]
struct GroupList {
    groups: Vec<APIGroup>,
}

#[derive(Deserialize)]
struct ResourceList {
    #[serde(deserialize_with = "Option::deserialize")]
    resources: Option<Vec<APIResource>>,
}

type Groups = HashMap<String, (Instant, Vec<Arc<Resource>>)>;

/// By API version. Only what the server has is kept, so the server bounds it.
#[derive(Default)]
pub(crate) struct Discovery(Mutex<Groups>);

impl Discovery {
    fn groups(&self) -> MutexGuard<'_, Groups> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn forget(&self, kind: &Kind) {
        self.groups().remove(&kind.api_version);
    }
}

pub(crate) fn group_path(api_version: &str) -> String {
    format!("/{}/{api_version}", if api_version.contains('/') { "apis" } else { "api" })
}

impl Cluster {
    pub async fn resolve(&self, kind: &Kind) -> Result<Arc<Resource>, CallError> {
        let find = |resources: &[Arc<Resource>]| resources.iter().find(|resource| resource.kind == *kind).cloned();
        let known = self
            .discovery
            .groups()
            .get(&kind.api_version)
            .filter(|(at, _)| at.elapsed() < MAX_AGE)
            .and_then(|(_, all)| find(all));
        if let Some(resource) = known {
            return Ok(resource);
        }
        kind.check().map_err(CallError::bad_call)?;
        let missing = || {
            CallError::new(CallError::UNKNOWN_KIND, format!("the cluster does not serve {kind}; is its CRD installed?"))
        };
        find(&self.resources(&kind.api_version).await?).ok_or_else(missing)
    }

    /// Whether the server surely has the kind in no version. Objects outlive a version that is no longer served.
    pub async fn is_gone(&self, kind: &Kind) -> bool {
        let Ok(versions) = self.api_versions().await else { return false };
        for version in versions.iter().filter(|version| Kind::new(*version, "").group() == kind.group()) {
            if !self.resources(version).await.is_ok_and(|all| all.iter().all(|other| !other.kind.covers(kind))) {
                return false;
            }
        }
        true
    }

    /// Every API version that the server has. Those of a group come in the order of its preference.
    async fn api_versions(&self) -> Result<Vec<String>, CallError> {
        let groups = self.get_json::<GroupList>("/apis".to_owned()).await.map_err(path_must_exist)?.groups;
        if groups.is_empty() {
            return Err(unreadable("it lists no API group"));
        }
        let versions = groups.into_iter().flat_map(|group| group.versions).map(|version| version.group_version);
        Ok(["v1".to_owned()].into_iter().chain(versions).collect())
    }

    /// The server answers a plain 404 for an API version that it lacks, and so does a proxy without a route. So the
    /// version counts as absent only if the list of all versions lacks it.
    async fn resource_list(&self, api_version: &str) -> Result<Vec<APIResource>, CallError> {
        match self.get_json::<ResourceList>(group_path(api_version)).await {
            Ok(list) => Ok(list.resources.unwrap_or_default()),
            Err(error) if is_404(&error) && !self.api_versions().await?.iter().any(|listed| listed == api_version) => {
                Ok(Vec::new())
            }
            Err(error) => Err(path_must_exist(error)),
        }
    }

    async fn resources(&self, api_version: &str) -> Result<Vec<Arc<Resource>>, CallError> {
        let list = self.resource_list(api_version).await?;
        if list.is_empty() {
            return Ok(Vec::new());
        }
        let subresources = |parent: &str| {
            let paths = list.iter().filter_map(|resource| resource.name.split_once('/'));
            paths.filter(|(of, _)| *of == parent).map(|(_, name)| name.to_owned()).collect()
        };
        let whole_objects = list.iter().filter(|resource| !resource.name.contains('/'));
        let describe = whole_objects.map(|resource| Resource {
            kind: Kind::new(api_version, &resource.kind),
            plural: resource.name.clone(),
            short_names: resource.short_names.clone().unwrap_or_default(),
            namespaced: resource.namespaced,
            subresources: subresources(&resource.name),
            verbs: resource.verbs.clone(),
        });
        let resources: Vec<_> = describe.map(Arc::new).collect();
        let mut groups = self.discovery.groups();
        groups.retain(|_, (at, _)| at.elapsed() < MAX_AGE);
        groups.insert(api_version.to_owned(), (Instant::now(), resources.clone()));
        Ok(resources)
    }

    /// Every kind that can be listed, in its preferred version, and an error for each API that did not answer.
    pub async fn all_resources(&self) -> Result<(Vec<Arc<Resource>>, Vec<CallError>), CallError> {
        let mut versions = self.api_versions().await?;
        // events.k8s.io is a second view of the core group's Events.
        versions.retain(|version| !version.starts_with("events.k8s.io/"));
        let mut asked = JoinSet::new();
        for (rank, api_version) in versions.into_iter().enumerate() {
            let cluster = self.clone();
            asked.spawn(async move {
                let named = |error: CallError| CallError::new(&error.reason, format!("{api_version}: {error}"));
                let silent = |_| Err(CallError::new(CallError::UNREACHABLE, "it did not answer in time"));
                (
                    rank,
                    timeout(GROUP_TIMEOUT, cluster.resources(&api_version)).await.unwrap_or_else(silent).map_err(named),
                )
            });
        }
        let mut answers = asked.join_all().await;
        // The server lists a group's versions by preference.
        answers.sort_by_key(|(rank, _)| *rank);
        let (mut all, mut errors, mut seen) = (Vec::new(), Vec::new(), BTreeSet::new());
        for (_, answer) in answers {
            let resources = answer.map_err(|error| errors.push(error)).unwrap_or_default().into_iter();
            all.extend(resources.filter(|found| {
                found.supports("list") && seen.insert((found.kind.group().to_owned(), found.kind.kind.clone()))
            }));
        }
        Ok((all, errors))
    }

    async fn get_json<T: DeserializeOwned>(&self, path: String) -> Result<T, CallError> {
        serde_json::from_str(&self.read(self.open(&Wire::get(path)).await?).await?).map_err(unreadable)
    }
}

fn is_404(error: &CallError) -> bool {
    error.is(NO_SUCH_PATH) || error.is(CallError::NOT_FOUND)
}

/// For a path that the API server is known to serve, a 404 is someone else's answer.
fn path_must_exist(error: CallError) -> CallError {
    if is_404(&error) { CallError::new(CallError::UNREACHABLE, error.message) } else { error }
}
