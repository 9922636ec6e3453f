//! Adds a sidecar to each new Pod that has the label `examples.wopf.dev/sidecar=true`.

use wopf::{
    k8s_openapi::api::core::v1::{Container, Pod},
    prelude::*,
};

const NAME: &str = "sidecar";

#[wopf::config]
#[serde(default)]
struct Config {
    /// The sidecar's image.
    image: String,
}

impl Default for Config {
    fn default() -> Self {
        Self { image: "registry.k8s.io/pause:3.10".to_owned() }
    }
}

/// A Pod's containers cannot be changed later, so only its creation is of interest.
#[wopf::mutate(operations(create), labels = "examples.wopf.dev/sidecar=true")]
fn inject(pod: &mut Pod, cx: &Context) -> Result<()> {
    let containers = pod.spec.get_or_insert_default().init_containers.get_or_insert_default();
    // A Pod may be made from a copy of one that has the sidecar.
    if containers.iter().all(|container| container.name != NAME) {
        let image = Some(cx.config::<Config>()?.image);
        // An init container that restarts is a sidecar: it starts before the others, and lets a Job end.
        let restart_policy = Some("Always".to_owned());
        containers.insert(0, Container { name: NAME.to_owned(), image, restart_policy, ..Container::default() });
    }
    Ok(())
}

wopf::plugin! { handlers: [inject], config: Config }

#[cfg(test)]
mod tests {
    use wopf::testing::TestHost;

    use super::*;

    fn pod(name: &str, wants_sidecar: &str) -> Value {
        json!({
            "apiVersion": "v1", "kind": "Pod",
            "metadata": {"name": name, "labels": {"examples.wopf.dev/sidecar": wants_sidecar}},
            "spec": {"initContainers": [{"name": "setup", "fieldOfTheFuture": 1}], "containers": [{"name": "app"}]},
        })
    }

    #[test]
    fn a_pod_that_asks_gets_one_sidecar_and_keeps_the_rest() {
        let host = TestHost::with_config(WopfPlugin, json!({"image": "proxy"}));
        let mut admitted = host.admit(pod("a", "true")).result.unwrap();
        let sidecar = json!({"name": "sidecar", "image": "proxy", "restartPolicy": "Always"});
        let expected = json!([sidecar, {"name": "setup", "fieldOfTheFuture": 1}]);
        assert_eq!(admitted["spec"]["initContainers"], expected);

        admitted["metadata"]["name"] = "copy".into();
        assert_eq!(host.admit(admitted).result.unwrap()["spec"]["initContainers"], expected);
        assert_eq!(host.admit(pod("b", "false")).result.unwrap()["spec"], pod("b", "false")["spec"]);
    }
}
