//! The command line of `wopf run`.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::{
    Host, Server, plane, plugin,
    programs::{guarded_wopf, guarded_wopf_under},
    scratch,
};

/// It can be started again, as after a crash.
#[derive(Clone, Default)]
pub struct Launch {
    plugins: Vec<(String, PathBuf, Value)>,
    arguments: Vec<String>,
    server: Option<String>,
    ulimit: Option<String>,
    cache: Option<PathBuf>,
    environment: Vec<(String, String)>,
}

impl Launch {
    pub fn arguments(mut self, arguments: &[&str]) -> Self {
        self.arguments.extend(arguments.iter().map(ToString::to_string));
        self
    }

    pub fn plugin(self, name: &str) -> Self {
        self.plugin_as(name, name, json!({}))
    }

    pub fn plugin_as(self, name: &str, folder: &str, config: Value) -> Self {
        self.file_as(name, plugin(folder), config)
    }

    pub fn file_as(mut self, name: &str, file: PathBuf, config: Value) -> Self {
        self.plugins.push((name.to_owned(), file, config));
        self
    }

    /// The probe plugin, with these handlers.
    pub fn probe(self, handlers: &[&str]) -> Self {
        self.probe_with(json!({"enable": handlers}))
    }

    pub fn probe_with(self, config: Value) -> Self {
        self.plugin_as("probe", "probe", config)
    }

    pub fn allow(self, plugin: &str, web: &Server) -> Self {
        self.arguments(&["--allow-host", &format!("{plugin}={}", web.address)])
    }

    /// Reaches the API server through a proxy.
    pub fn through(self, proxy: &Server) -> Self {
        Self { server: Some(proxy.url("")), ..self }
    }

    /// With the arguments of the shell's `ulimit`.
    pub fn under_ulimit(self, arguments: &str) -> Self {
        Self { ulimit: Some(arguments.to_owned()), ..self }
    }

    /// With a cache of its own, in place of the one that all tests share.
    pub fn caching_in(self, folder: &Path) -> Self {
        Self { cache: Some(folder.to_owned()), ..self }
    }

    pub fn env(mut self, name: &str, value: &str) -> Self {
        self.environment.push((name.to_owned(), value.to_owned()));
        self
    }

    /// Returns once the host is ready.
    #[track_caller]
    pub fn start(&self) -> Host {
        let host = self.spawn();
        host.await_ready();
        host
    }

    #[track_caller]
    pub fn spawn(&self) -> Host {
        let (command, directory) = self.command();
        Host::spawn(command, directory)
    }

    /// For [`wopf_control_plane::Guarded`], with the folder that holds its kubeconfig and configs.
    pub fn command(&self) -> (Command, TempDir) {
        let mut command = self.ulimit.as_deref().map_or_else(guarded_wopf, guarded_wopf_under);
        command.args(["run", "--listen", "127.0.0.1:0"]);
        self.complete(command)
    }

    /// `wopf plan` for what [`Launch::start`] would run, with the folder that holds its kubeconfig and config.
    pub fn plan_command(&self) -> (Command, TempDir) {
        let mut command = crate::wopf();
        command.arg("plan");
        self.complete(command)
    }

    fn complete(&self, mut command: Command) -> (Command, TempDir) {
        let directory = scratch();
        command.envs(self.environment.iter().cloned());
        command.envs(self.cache.iter().map(|folder| ("WOPF_CACHE_DIR", folder)));
        let mut kubeconfig: Value = serde_json::from_slice(&fs::read(plane().kubeconfig()).unwrap()).unwrap();
        if let Some(server) = &self.server {
            kubeconfig["clusters"][0]["cluster"] = json!({"server": server});
            // The proxy adds the token of whichever server it leads to.
            kubeconfig["users"][0]["user"] = json!({});
        }
        let write = |name: &str, content: &Value| {
            fs::write(directory.path().join(name), content.to_string()).unwrap();
            directory.path().join(name).display().to_string()
        };
        command.env("KUBECONFIG", write("kubeconfig", &kubeconfig)).env("WOPF_LOG_FORMAT", "json");
        command.args(&self.arguments);
        for (name, file, config) in &self.plugins {
            command.arg(format!("{name}={}", file.display()));
            command.arg(format!("--config={name}={}", write(&format!("{name}.yaml"), config)));
        }
        (command, directory)
    }

    /// `wopf dev`, on the programs that the tests' own control plane uses.
    #[track_caller]
    pub fn dev(folders: &[&str]) -> Host {
        let mut command = guarded_wopf();
        command.env("KUBEBUILDER_ASSETS", plane().programs.api_server.parent().unwrap());
        command.env("CARGO_TARGET_DIR", crate::target_directory()).env("WOPF_LOG_FORMAT", "text");
        command.args(["dev", "--listen", "127.0.0.1:0"]).args(folders);
        Host::spawn(command, scratch())
    }
}
