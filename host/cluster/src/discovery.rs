//! Which kinds the server has, and under which paths. Each API group is asked alone, so one that is down harms no other.

use std::{
    collections::{BTreeSet, HashMap},
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{APIGroup, APIResource};
use serde::{Deserialize, de::DeserializeOwned};
use tokio::{task::JoinSet, time::timeout};
use wopf_contract::{CallError, Kind};
use wopf_object::{guard_is_off, lock};

use crate::{
    Resource,
    client::Client,
    error::{NO_SUCH_PATH, unreadable},
    wire::{Wire, group_path},
};

const MAX_AGE: Duration = Duration::from_secs(60);
/// How long one API group that hangs can hold up the discovery of all.
const GROUP_TIMEOUT: Duration = Duration::from_secs(5);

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

/// The kinds of one API version.
struct Served {
    resources: Vec<Arc<Resource>>,
    asked_at: Instant,
}

impl Served {
    fn is_fresh(&self) -> bool {
        self.asked_at.elapsed() < MAX_AGE
    }
}

#[derive(Clone)]
pub(crate) struct Discovery {
    client: Client,
    /// By API version. Only what the server has is kept, so the server bounds it.
    cache: Arc<Mutex<HashMap<String, Served>>>,
}

impl Discovery {
    pub fn new(client: Client) -> Self {
        Self { client, cache: Arc::default() }
    }

    /// Asks through another client, and shares the answers with this one.
    pub fn with_client(&self, client: Client) -> Self {
        Self { client, cache: self.cache.clone() }
    }

    /// Makes the next use of this kind ask the server.
    pub fn forget(&self, kind: &Kind) {
        lock(&self.cache).remove(&kind.api_version);
    }

    pub async fn resolve(&self, kind: &Kind) -> Result<Arc<Resource>, CallError> {
        let find = |resources: &[Arc<Resource>]| resources.iter().find(|resource| resource.kind == *kind).cloned();
        if let Some(served) = lock(&self.cache).get(&kind.api_version).filter(|served| served.is_fresh())
            && let Some(resource) = find(&served.resources)
        {
            return Ok(resource);
        }
        kind.check().map_err(CallError::bad_call)?;
        let missing = || {
            CallError::new(CallError::UNKNOWN_KIND, format!("the cluster does not serve {kind}; is its CRD installed?"))
        };
        find(&Box::pin(self.resources(&kind.api_version)).await?).ok_or_else(missing)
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
        let mut cache = lock(&self.cache);
        cache.retain(|_, served| served.is_fresh());
        cache.insert(api_version.to_owned(), Served { resources: resources.clone(), asked_at: Instant::now() });
        Ok(resources)
    }

    /// Every kind that can be listed, in its preferred version, and an error for each API that did not answer.
    pub async fn all_resources(&self) -> Result<(Vec<Arc<Resource>>, Vec<CallError>), CallError> {
        let mut versions = self.api_versions().await?;
        // events.k8s.io is a second view of the core group's Events.
        versions.retain(|version| !version.starts_with("events.k8s.io/"));
        let mut asked = JoinSet::new();
        for (preference, api_version) in versions.into_iter().enumerate() {
            let discovery = self.clone();
            asked.spawn(async move { (preference, discovery.resources_in_time(&api_version).await) });
        }
        let mut answers = asked.join_all().await;
        answers.sort_by_key(|(preference, _)| *preference);

        let mut all = Vec::new();
        let mut errors = Vec::new();
        let mut kinds = BTreeSet::new();
        for (_, answer) in answers {
            match answer {
                Ok(resources) => all.extend(resources.into_iter().filter(|found| {
                    found.supports("list") && kinds.insert((found.kind.group().to_owned(), found.kind.kind.clone()))
                })),
                Err(error) if guard_is_off("10") => return Err(error),
                Err(error) => errors.push(error),
            }
        }
        Ok((all, errors))
    }

    async fn resources_in_time(&self, api_version: &str) -> Result<Vec<Arc<Resource>>, CallError> {
        let silent = |_| Err(CallError::new(CallError::UNREACHABLE, "it did not answer in time"));
        let answer = timeout(GROUP_TIMEOUT, self.resources(api_version)).await.unwrap_or_else(silent);
        answer.map_err(|error| CallError::new(&error.reason, format!("{api_version}: {error}")))
    }

    async fn get_json<T: DeserializeOwned>(&self, path: String) -> Result<T, CallError> {
        let body = self.client.open(&Wire::get(path)).await?;
        serde_json::from_str(&self.client.read(body).await?).map_err(unreadable)
    }
}

fn is_404(error: &CallError) -> bool {
    error.is(NO_SUCH_PATH) || error.is(CallError::NOT_FOUND)
}

/// For a path that the API server is known to serve, a 404 is someone else's answer.
fn path_must_exist(error: CallError) -> CallError {
    if is_404(&error) { CallError::new(CallError::UNREACHABLE, error.message) } else { error }
}
