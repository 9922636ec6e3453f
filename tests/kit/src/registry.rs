//! A real OCI registry on loopback.

use std::{fs, path::Path, process::Command};

use serde_json::{Value, json};
use tempfile::TempDir;
use wopf_control_plane::Guarded;

use crate::{eventually, plugin, printed, scratch, wopf};

/// For `user:secret`.
const HTPASSWD: &str = "user:$2b$04$kXTOhn31dOyeJ5W6D/7GpebX6v6VSWB5GCbiTjLw4YJoyNf2lXiw2";

/// It stops when it is dropped.
pub struct Registry {
    pub address: String,
    _process: Guarded,
    directory: TempDir,
}

impl Registry {
    /// Anybody may push and pull.
    pub fn open() -> Self {
        Self::start(|_, _| {})
    }

    /// Only `user` may, with the password `secret`.
    pub fn private() -> Self {
        Self::start(|config, folder| {
            fs::write(folder.join("htpasswd"), HTPASSWD).unwrap();
            config["auth"] = json!({"htpasswd": {"realm": "test", "path": folder.join("htpasswd")}});
        })
    }

    /// `adapt` gets the registry's config, and a folder for files.
    pub fn start(adapt: impl FnOnce(&mut Value, &Path)) -> Self {
        let directory = scratch();
        let storage = json!({"filesystem": {"rootdirectory": directory.path().join("blobs")}});
        let mut config = json!({"version": "0.1", "http": {"addr": "127.0.0.1:0"}, "storage": storage});
        adapt(&mut config, directory.path());
        fs::write(directory.path().join("registry.yaml"), config.to_string()).unwrap();
        let mut command = Guarded::command("docker-registry");
        command.arg("serve").arg(directory.path().join("registry.yaml"));
        let log = directory.path().join("registry.log");
        let mut process = Guarded::spawn(command, &log).unwrap();
        let address = eventually("the registry", || {
            process.check().unwrap();
            let said = fs::read_to_string(&log).unwrap();
            Some(said.split_once("listening on ")?.1.split_once(['"', ','])?.0.to_owned())
        });
        Self { address, _process: process, directory }
    }

    /// It is also the `DOCKER_CONFIG` of pushes.
    pub fn folder(&self) -> &Path {
        self.directory.path()
    }

    pub fn log_in(&self, docker_config: &Value) {
        fs::write(self.folder().join("config.json"), docker_config.to_string()).unwrap();
    }

    /// `wopf push` of one of this repository's plugins, to a whole reference.
    pub fn pushing(&self, name: &str, reference: &str) -> Command {
        let mut command = wopf();
        command.env("DOCKER_CONFIG", self.folder()).arg("push").arg(plugin(name)).arg(reference);
        command
    }

    /// `to` is a repository with a tag. Returns the digest.
    #[track_caller]
    pub fn push(&self, name: &str, to: &str) -> String {
        printed(&mut self.pushing(name, &self.module(to))).trim().rsplit('@').next().unwrap().to_owned()
    }

    pub fn module(&self, name: &str) -> String {
        format!("oci://{}/{name}", self.address)
    }

    /// `path` follows `/v2/`.
    #[track_caller]
    pub fn get(&self, path: &str) -> String {
        let accepted = "application/vnd.oci.image.manifest.v1+json, application/vnd.oci.image.index.v1+json";
        let request = ureq::get(format!("http://{}/v2/{path}", self.address)).header("accept", accepted);
        request.config().proxy(None).build().call().unwrap().body_mut().read_to_string().unwrap()
    }

    /// Stores a manifest or an index, and returns its digest.
    #[track_caller]
    pub fn put(&self, path: &str, manifest: &str) -> String {
        let media_type = crate::text(&manifest.parse::<Value>().unwrap()["mediaType"]);
        let request = ureq::put(format!("http://{}/v2/{path}", self.address)).content_type(media_type);
        let reply = request.config().proxy(None).build().send(manifest).unwrap();
        reply.headers()["docker-content-digest"].to_str().unwrap().to_owned()
    }
}
