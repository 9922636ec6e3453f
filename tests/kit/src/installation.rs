//! `deploy/`, applied, and hosts that run on its ServiceAccount's token.

use std::{
    fs,
    io::Write,
    os::unix::fs::DirBuilderExt,
    path::{Path, PathBuf},
    process::{Command, Stdio},
    sync::Mutex,
};

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::{
    Host, Scene, Server, cache, eventually, plane, plugin, printed, programs::guarded_wopf, repository, scratch, text,
    wopf,
};

pub const OPERATOR: &str = "wopf.dev/v1alpha1/WasmOperator";

pub fn kubectl() -> Command {
    let mut command = Command::new(plane().programs.kubectl.as_ref().expect("these tests need kubectl"));
    let cache = plane().kubeconfig().with_file_name("kubectl-cache");
    command.arg("--kubeconfig").arg(plane().kubeconfig()).arg("--cache-dir").arg(cache).current_dir(repository());
    command
}

/// Any warning fails it.
#[track_caller]
pub fn kubectl_apply(yaml: &str) {
    // Two that create one CRD at once would collide.
    static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());
    let _turn = ONE_AT_A_TIME.lock();
    let mut command = kubectl();
    command
        .args(["apply", "--warnings-as-errors", "-f", "-"])
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .stderr(Stdio::piped());
    let mut child = command.spawn().unwrap();
    child.stdin.take().unwrap().write_all(yaml.as_bytes()).unwrap();
    let output = child.wait_with_output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
}

pub struct Installation {
    /// The host's namespace.
    pub system: Scene,
    /// More flags for `wopf serve`.
    pub arguments: Vec<String>,
    /// The user of the kubeconfig.
    pub user: Value,
    /// A cache of the hosts' own, in place of the one that all tests share.
    pub cache: Option<PathBuf>,
    /// The next hosts get an empty `--module-dir`.
    pub hides_modules: bool,
    directory: TempDir,
}

impl Installation {
    /// In a namespace of its own beside the scene's, in place of wopf-system.
    pub fn beside(scene: &Scene) -> Self {
        let system = scene.sibling("system");
        kubectl_apply(&printed(kubectl().args(["kustomize", "deploy"])).replace("wopf-system", &system.namespace));
        Self::applied_in(system)
    }

    pub fn applied_in(system: Scene) -> Self {
        printed(kubectl().args(["wait", "--for=condition=Established", "crd/wasmoperators.wopf.dev"]));
        let directory = scratch();
        let user = json!({"tokenFile": directory.path().join("token")});
        let installation = Self { system, arguments: Vec::new(), user, cache: None, hides_modules: false, directory };
        fs::create_dir(installation.modules()).unwrap();
        fs::create_dir(installation.file("empty")).unwrap();
        installation.renew_token();
        fs::write(installation.file("ca.crt"), &plane().client.ca).unwrap();
        installation
    }

    pub fn file(&self, name: &str) -> PathBuf {
        self.directory.path().join(name)
    }

    /// Gives the hosts a cache that holds only these plugins' compiled code, since a debug build compiles slowly.
    pub fn start_with_new_cache(&mut self, compiled: &[&str]) {
        let folder = self.file("cache");
        _ = fs::remove_dir_all(&folder);
        let modules = folder.join("modules");
        fs::DirBuilder::new().recursive(true).mode(0o700).create(&modules).unwrap();
        for name in compiled {
            let digest = printed(Command::new("sha256sum").arg(plugin(name)));
            for file in fs::read_dir(cache().join("modules")).unwrap().flatten() {
                if file.file_name().to_string_lossy().starts_with(&digest[..64]) {
                    fs::copy(file.path(), modules.join(file.file_name())).unwrap();
                }
            }
        }
        self.cache = Some(folder);
    }

    pub fn modules(&self) -> PathBuf {
        self.file("modules")
    }

    pub fn renew_token(&self) {
        fs::write(
            self.file("token"),
            printed(kubectl().args(["create", "token", "wopf", "-n", &self.system.namespace])),
        )
        .unwrap();
    }

    /// `wopf serve`, not yet ready.
    pub fn spawn(&self, proxy: Option<&Server>) -> Host {
        let cluster = match proxy {
            Some(proxy) => json!({"server": proxy.url("")}),
            None => json!({"server": plane().client.server, "certificate-authority": self.file("ca.crt")}),
        };
        let kubeconfig = json!({
            "current-context": "c",
            "contexts": [{"name": "c", "context": {"cluster": "c", "user": "c", "namespace": self.system.namespace}}],
            "clusters": [{"name": "c", "cluster": cluster}],
            "users": [{"name": "c", "user": self.user}],
        });
        let (directory, mut command) = (scratch(), guarded_wopf());
        fs::write(directory.path().join("kubeconfig"), kubeconfig.to_string()).unwrap();
        command.env("KUBECONFIG", directory.path().join("kubeconfig"));
        command.args(["serve", "--listen=127.0.0.1:0", "--log-format=json", "--module-dir"]);
        command.arg(if self.hides_modules { self.file("empty") } else { self.modules() });
        command.args(&self.arguments).envs(self.cache.iter().map(|folder| ("WOPF_CACHE_DIR", folder)));
        Host::spawn(command, directory)
    }

    pub fn serve(&self) -> Host {
        let host = self.spawn(None);
        host.await_ready();
        host
    }

    /// Puts a plugin's file where the host may read it, and returns its `file://` reference.
    pub fn mount(&self, name: &str, file: &Path) -> String {
        fs::copy(file, self.modules().join(name)).unwrap();
        format!("file://{}", self.modules().join(name).display())
    }

    /// What `wopf manifests` prints for a plugin of this repository, applied.
    pub fn add(&self, name: &str, folder: &str, config: Value, arguments: &[&str]) {
        fs::write(self.file("config.yaml"), config.to_string()).unwrap();
        let mut command = wopf();
        command.arg("manifests").arg(plugin(folder)).args(["--name", name, "--namespace", &self.system.namespace]);
        if !arguments.contains(&"--module") {
            command.args(["--module", &self.mount(&format!("{name}.wasm"), &plugin(folder))]);
        }
        kubectl_apply(&printed(command.arg("--config").arg(self.file("config.yaml")).args(arguments)));
    }

    /// Waits until the latest spec has this reason, and returns the condition's message.
    #[track_caller]
    pub fn await_reason(&self, name: &str, reason: &str) -> String {
        let mut last = Value::Null;
        let waited = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
            eventually(&format!("{name} to be {reason}"), || {
                let operator = self.system.get(OPERATOR, name);
                last = operator["status"]["conditions"][0].clone();
                (last["reason"] == reason && last["observedGeneration"] == operator["metadata"]["generation"])
                    .then_some(())
            })
        }));
        assert!(waited.is_ok(), "its condition is {last}");
        text(&last["message"])
    }

    pub fn change(&self, name: &str, spec: Value) {
        self.system.patch(OPERATOR, name, json!({"spec": spec}));
    }
}
