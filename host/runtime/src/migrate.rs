//! Rewriting the objects of a custom resource in its storage version, so that older versions can be removed.

use backon::{ConstantBuilder, Retryable};
use futures_util::{StreamExt, stream};
use serde_json::{Value, json};
use wopf_cluster::Cluster;
use wopf_contract::{CallError, Kind, ObjectRef, Request, Verb, versions};
use wopf_decisions::{webhooks::crd_kind, writes::without_retired_versions};
use wopf_object::Object;

const WRITES_AT_ONCE: usize = 8;
const AFTER_CONFLICTS: ConstantBuilder = ConstantBuilder::new().with_delay(std::time::Duration::ZERO).with_max_times(7);

/// One CRD as it was when its migration began.
pub struct Migration {
    crd: Object,
    /// The storage version comes first if it is among them. Whichever is written, the server stores that one.
    served: Vec<Kind>,
    pub storage_version: String,
    /// The other versions in which objects may be stored.
    pub older_versions: Vec<String>,
}

impl Migration {
    pub async fn begin(cluster: &Cluster, crd: &str) -> Result<Self, CallError> {
        let crd = cluster.object(&Request::new(Verb::Get, crd_kind(), None, Some(crd)), None).await?;
        let content: Value = crd.text.parse().unwrap_or_default();
        let entries = content["spec"]["versions"].as_array().into_iter().flatten();
        let served =
            versions::versions_of(&content).into_iter().zip(entries).filter(|(_, entry)| entry["served"] == true);
        let mut served: Vec<_> = served.map(|(kind, _)| kind).collect();
        let Some(storage) = versions::storage_kind(&content).filter(|_| !served.is_empty()) else {
            return Err(CallError::bad_call("it serves no version"));
        };
        served.sort_by_key(|kind| *kind != storage);
        let storage_version = storage.api_version.rsplit('/').next().unwrap_or_default().to_owned();
        let stored = content["status"]["storedVersions"].as_array().into_iter().flatten().filter_map(Value::as_str);
        let older_versions = stored.filter(|version| *version != storage_version).map(str::to_owned).collect();
        Ok(Self { crd, served, storage_version, older_versions })
    }

    /// Those that may be stored in an older version, or whose `managedFields` name one that is not served. All are listed
    /// before the first is written, since the server keeps a list's pages for only a few minutes.
    pub async fn objects(&self, cluster: &Cluster) -> Result<Vec<ObjectRef>, CallError> {
        let mut list = Request::new(Verb::List, self.served[0].clone(), None, None);
        list.metadata_only = true;
        list.managed_fields = true;
        let mut objects = Vec::new();
        loop {
            let mut page = cluster.page(&list).await?;
            while let Some(object) = page.next().await? {
                if !self.older_versions.is_empty() || without_retired_versions(&object, &self.served).is_some() {
                    objects.push(object.reference(&list.kind));
                }
            }
            match page.end()?.r#continue {
                last if last.is_empty() => return Ok(objects),
                token => list.r#continue = Some(token),
            }
        }
    }

    /// Returns the objects that could not be written, each with the reason.
    pub async fn rewrite(&self, cluster: &Cluster, objects: Vec<ObjectRef>) -> Vec<(ObjectRef, CallError)> {
        let rewrite = async |object: ObjectRef| {
            let attempts = (|| self.rewrite_one(cluster, &object)).retry(AFTER_CONFLICTS);
            let error = attempts.when(|error| error.is(CallError::CONFLICT)).await.err();
            error.filter(|error| !error.is(CallError::NOT_FOUND)).map(|error| (object, error))
        };
        stream::iter(objects)
            .map(rewrite)
            .buffer_unordered(WRITES_AT_ONCE)
            .filter_map(std::future::ready)
            .collect()
            .await
    }

    /// Records that only the storage version is stored. Fails if the storage version may have changed meanwhile.
    pub async fn finish(&self, cluster: &Cluster) -> Result<(), CallError> {
        let now = Self::begin(cluster, &self.crd.meta.name).await?;
        if (&now.crd.meta.uid, now.crd.meta.generation) != (&self.crd.meta.uid, self.crd.meta.generation) {
            return Err(CallError::new(CallError::CONFLICT, "the CRD was changed meanwhile; run the migration again"));
        }
        let mut request = Request::about(Verb::Patch, &now.crd.reference(&crd_kind()));
        request.subresource = Some("status".to_owned());
        let patch = json!({
            "metadata": {"resourceVersion": now.crd.meta.resource_version},
            "status": {"storedVersions": [self.storage_version]},
        });
        cluster.request(&request, Some(patch.to_string())).await.map(drop)
    }

    /// Even for an empty patch, the server stores its result unless the bytes are those that it has.
    async fn rewrite_one(&self, cluster: &Cluster, object: &ObjectRef) -> Result<(), CallError> {
        let mut request = Request::about(Verb::Get, object);
        request.metadata_only = true;
        request.managed_fields = true;
        let live = cluster.object(&request, None).await?;
        let patch = without_retired_versions(&live, &self.served).map_or(
            json!({}),
            |entries| json!({"metadata": {"resourceVersion": live.meta.resource_version, "managedFields": entries}}),
        );
        request.verb = Verb::Patch;
        request.field_manager = Some("wopf-migrate".to_owned());
        cluster.request(&request, Some(patch.to_string())).await.map(drop)
    }
}
