//! Which kinds the server has, and under which paths. An API group that is down harms no other.

use std::{
    collections::{BTreeSet, HashMap},
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use serde::de::DeserializeOwned;
use tokio::{task::JoinSet, time::timeout};
use wopf_contract::{CallError, Kind};
use wopf_object::{guard_is_off, lock};

use crate::{
    Resource,
    client::Client,
    discovery_documents::{Aggregated, GroupList, ResourceList},
    error::{NO_SUCH_PATH, unreadable},
    wire::{Wire, group_path},
};

const MAX_AGE: Duration = Duration::from_secs(60);
/// How long one API group that hangs can hold up the discovery of all.
const GROUP_TIMEOUT: Duration = Duration::from_secs(5);

/// What the server says of one API version.
type Answer = Result<Vec<Arc<Resource>>, CallError>;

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
        let groups = self.get_json::<GroupList>(Wire::get("/apis".to_owned())).await.map_err(path_must_exist)?.groups;
        if groups.is_empty() {
            return Err(unreadable("it lists no API group"));
        }
        let versions = groups.into_iter().flat_map(|group| group.versions).map(|version| version.group_version);
        Ok(["v1".to_owned()].into_iter().chain(versions).collect())
    }

    /// The server answers a plain 404 for an API version that it lacks, and so does a proxy without a route. So the
    /// version counts as absent only if the list of all versions lacks it.
    async fn resources(&self, api_version: &str) -> Answer {
        match self.get_json::<ResourceList>(Wire::get(group_path(api_version))).await {
            Ok(list) => Ok(self.remember(api_version, list.resources(api_version))),
            Err(error) if is_404(&error) && !self.api_versions().await?.iter().any(|listed| listed == api_version) => {
                Ok(Vec::new())
            }
            Err(error) => Err(path_must_exist(error)),
        }
    }

    /// Of several resources of one kind, such as OpenShift's templates and processedtemplates, the one that stores
    /// objects comes first.
    fn remember(&self, api_version: &str, mut resources: Vec<Resource>) -> Vec<Arc<Resource>> {
        resources.sort_by_key(|resource| (!resource.supports("watch"), !resource.supports("list")));
        let resources: Vec<_> = resources.into_iter().map(Arc::new).collect();
        let mut cache = lock(&self.cache);
        cache.retain(|_, served| served.is_fresh());
        cache.insert(api_version.to_owned(), Served { resources: resources.clone(), asked_at: Instant::now() });
        resources
    }

    /// Every kind that can be listed, in its preferred version, and an error for each API that did not answer.
    pub async fn all_resources(&self) -> Result<(Vec<Arc<Resource>>, Vec<CallError>), CallError> {
        let answers = match self.ask_for_all_at_once().await? {
            Some(answers) => answers,
            None => self.ask_each_version().await?,
        };
        let mut all = Vec::new();
        let mut errors = Vec::new();
        let mut kinds = BTreeSet::new();
        for answer in answers {
            match answer {
                // events.k8s.io is a second view of the core group's Events.
                Ok(resources) => all.extend(resources.into_iter().filter(|found| {
                    found.supports("list")
                        && found.kind.group() != "events.k8s.io"
                        && kinds.insert((found.kind.group().to_owned(), found.kind.kind.clone()))
                })),
                Err(error) if guard_is_off("10") => return Err(error),
                Err(error) => errors.push(error),
            }
        }
        Ok((all, errors))
    }

    /// Two requests, however many groups there are. `None` if the server lacks aggregated discovery.
    async fn ask_for_all_at_once(&self) -> Result<Option<Vec<Answer>>, CallError> {
        let mut answers = Vec::new();
        for path in ["/api", "/apis"] {
            let document: Aggregated =
                self.get_json(Wire::aggregated_discovery(path)).await.map_err(path_must_exist)?;
            let Some(versions) = document.versions() else { return Ok(None) };
            for (api_version, resources) in versions {
                let down = || CallError::new(CallError::UNREACHABLE, format!("{api_version}: its server is down"));
                answers.push(resources.map(|resources| self.remember(&api_version, resources)).ok_or_else(down));
            }
        }
        Ok(Some(answers))
    }

    async fn ask_each_version(&self) -> Result<Vec<Answer>, CallError> {
        let mut asked = JoinSet::new();
        for (preference, api_version) in self.api_versions().await?.into_iter().enumerate() {
            let discovery = self.clone();
            asked.spawn(async move { (preference, discovery.resources_in_time(&api_version).await) });
        }
        let mut answers = asked.join_all().await;
        answers.sort_by_key(|(preference, _)| *preference);
        Ok(answers.into_iter().map(|(_, answer)| answer).collect())
    }

    async fn resources_in_time(&self, api_version: &str) -> Answer {
        let silent = |_| Err(CallError::new(CallError::UNREACHABLE, "it did not answer in time"));
        let answer = timeout(GROUP_TIMEOUT, self.resources(api_version)).await.unwrap_or_else(silent);
        answer.map_err(|error| CallError::new(&error.reason, format!("{api_version}: {error}")))
    }

    async fn get_json<T: DeserializeOwned>(&self, wire: Wire) -> Result<T, CallError> {
        let body = self.client.open(&wire).await?;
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
