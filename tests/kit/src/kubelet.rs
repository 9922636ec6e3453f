//! A Node whose kubelet is the program in `tests/kubelet`.

use std::{fs, process::Command, sync::LazyLock};

use serde_json::json;
use tempfile::TempDir;
use wopf_control_plane::Guarded;

use crate::{Scene, eventually, kubectl, printed, programs::guarded, repository, scratch, target_directory};

pub struct Kubelet {
    scene: Scene,
    _process: Guarded,
    folder: TempDir,
}

impl Kubelet {
    /// The Node has the name of the scene's namespace.
    pub fn start(scene: &Scene) -> Self {
        static PROGRAM: LazyLock<Command> = LazyLock::new(|| {
            let program = target_directory().join("kubelet-endpoint");
            let mut build = Command::new("go");
            build.current_dir(repository().join("tests/kubelet")).env("CGO_ENABLED", "0");
            printed(build.args(["build", "-buildvcs=false", "-o"]).arg(&program));
            Command::new(program)
        });
        let folder = scratch();
        let kubelet = Self { scene: scene.clone(), _process: guarded(&PROGRAM, &folder.path().join("log")), folder };
        let port: u16 = eventually("its port", || kubelet.log().split_once('\n')?.0.rsplit(':').next()?.parse().ok());
        let status = json!({
            "addresses": [{"type": "InternalIP", "address": "127.0.0.1"}],
            "daemonEndpoints": {"kubeletEndpoint": {"Port": port}},
        });
        let node = json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": scene.namespace}, "status": status});
        fs::write(kubelet.folder.path().join("node.json"), node.to_string()).unwrap();
        printed(kubectl().args(["create", "-f"]).arg(kubelet.folder.path().join("node.json")));
        kubelet
    }

    pub fn add_pod(&self, name: &str, containers: &[&str]) {
        let containers: Vec<_> = containers.iter().map(|name| json!({"name": name, "image": "none"})).collect();
        let spec = json!({"nodeName": self.scene.namespace, "containers": containers});
        eventually("the namespace's account", || self.scene.try_create("v1/Pod", name, json!({"spec": spec})).ok());
    }

    /// The programs that it has been asked to run.
    pub fn commands(&self) -> Vec<String> {
        self.log().lines().filter_map(|line| line.strip_prefix("exec ")).map(str::to_owned).collect()
    }

    fn log(&self) -> String {
        fs::read_to_string(self.folder.path().join("log")).unwrap()
    }
}
