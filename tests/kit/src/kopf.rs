//! A real Kopf operator from `tests/kopf`, in a virtual environment of its own.

use std::fs;

use tempfile::TempDir;
use wopf_control_plane::Guarded;

use crate::{Scene, plane, python_tool, repository, scratch};

pub struct Kopf {
    _process: Guarded,
    directory: TempDir,
}

impl Kopf {
    pub fn start(scene: &Scene, operator: &str) -> Self {
        Self::with_prefix(scene, operator, None)
    }

    /// For an operator that reads `KOPF_PREFIX`.
    pub fn with_prefix(scene: &Scene, operator: &str, prefix: Option<&str>) -> Self {
        let source = repository().join("tests/kopf");
        let (mut command, directory) = (Guarded::command(python_tool(&source, "kopf")), scratch());
        command.env("KUBECONFIG", plane().kubeconfig()).env("PYTHONDONTWRITEBYTECODE", "1");
        command.envs(prefix.map(|prefix| ("KOPF_PREFIX", prefix)));
        command.args(["run", "--standalone", "--namespace", &scene.namespace]).arg(source.join(operator));
        Self { _process: Guarded::spawn(command, &directory.path().join("kopf.log")).unwrap(), directory }
    }

    pub fn log(&self) -> String {
        fs::read_to_string(self.directory.path().join("kopf.log")).unwrap()
    }
}

impl Drop for Kopf {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("{}", self.log());
        }
    }
}
