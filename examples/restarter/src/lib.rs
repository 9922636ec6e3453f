//! Restarts a labelled Deployment when a ConfigMap that it uses changes.

use std::collections::{BTreeMap, BTreeSet};

use wopf::{
    k8s_openapi::api::{apps::v1::Deployment, core::v1::ConfigMap},
    prelude::*,
};

/// Compares each ConfigMap with its stored digest. One that has none yet is only recorded.
#[wopf::reconcile(labels = "restarter.example.com/enabled=true", reads(ConfigMap), uses(Deployment(patch)))]
fn restart(deployment: Deployment, cx: &Context) -> Result<()> {
    // The memo goes first: `kubectl rollout undo` rolls the store back, which would look like a change.
    let before: BTreeMap<String, String> = cx.memo().get("digests")?.or(cx.store().get("digests")?).unwrap_or_default();
    let mut now = BTreeMap::new();
    for name in config_maps(&deployment) {
        let content = cx.get::<ConfigMap>(&name)?.map(|map| (map.data, map.binary_data));
        now.insert(name, wopf::digest(&content)?);
    }
    if now.iter().any(|(name, new)| before.get(name).is_some_and(|old| old != new)) {
        // Not a time: a retry writes the same value, and so restarts nothing.
        let annotations = json!({"restarter.example.com/change": wopf::digest(&[&before, &now])?});
        let patch = json!({"spec": {"template": {"metadata": {"annotations": annotations}}}});
        cx.api::<Deployment>().merge_patch(&deployment.name_any(), &patch)?;
    }
    cx.memo().set("digests", &now)?;
    cx.store().set("digests", &now)
}

fn config_maps(deployment: &Deployment) -> BTreeSet<String> {
    let mut names = BTreeSet::new();
    let Some(pod) = deployment.spec.as_ref().and_then(|spec| spec.template.spec.as_ref()) else { return names };
    for volume in pod.volumes.iter().flatten() {
        names.extend(volume.config_map.iter().map(|map| map.name.clone()));
        let sources = volume.projected.iter().flat_map(|projected| projected.sources.iter().flatten());
        names.extend(sources.filter_map(|source| Some(source.config_map.as_ref()?.name.clone())));
    }
    for container in pod.containers.iter().chain(pod.init_containers.iter().flatten()) {
        let (env_from, env) = (container.env_from.iter().flatten(), container.env.iter().flatten());
        names.extend(env_from.filter_map(|from| Some(from.config_map_ref.as_ref()?.name.clone())));
        names.extend(env.filter_map(|var| Some(var.value_from.as_ref()?.config_map_key_ref.as_ref()?.name.clone())));
    }
    names
}

wopf::plugin! { handlers: [restart] }

#[cfg(test)]
mod tests {
    use wopf::{serde_json::from_value, testing::TestHost};

    use super::*;

    #[test]
    fn it_finds_every_use_and_restarts_only_after_a_change() {
        let pod = json!({
            "volumes": [{"configMap": {"name": "a"}}, {"projected": {"sources": [{"configMap": {"name": "b"}}]}}],
            "containers": [{"envFrom": [{"configMapRef": {"name": "c"}}]}],
            "initContainers": [{"env": [{"valueFrom": {"configMapKeyRef": {"name": "d"}}}]}],
        });
        let metadata = json!({"name": "web", "labels": {"restarter.example.com/enabled": "true"}});
        let web: Deployment = from_value(json!({"metadata": metadata, "spec": {"template": {"spec": pod}}})).unwrap();
        assert_eq!(Vec::from_iter(config_maps(&web)), ["a", "b", "c", "d"]);

        let host = TestHost::new(WopfPlugin);
        host.given(web);
        let run = host.run::<restart>("Deployment/web");
        assert!(run.result.is_ok() && run.writes.is_empty());

        host.given(json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "d"}}));
        let run = host.run::<restart>("Deployment/web");
        assert!(run.result.is_ok() && run.writes.len() == 1);
    }
}
