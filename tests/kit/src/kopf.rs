//! A real Kopf operator from `tests/kopf`, in a virtual environment of its own.

use std::{fs, process::Command};

use tempfile::TempDir;
use wopf_control_plane::Guarded;

use crate::{Scene, plane, programs::profile_directory, repository, scratch};

pub struct Kopf {
    _process: Guarded,
    directory: TempDir,
}

fn run(command: &mut Command) {
    let output = command.output().expect("Kopf needs python3");
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
}

impl Kopf {
    pub fn start(scene: &Scene, operator: &str) -> Self {
        let (source, environment) = (repository().join("tests/kopf"), profile_directory().join("kopf"));
        run(Command::new("python3").args(["-m", "venv"]).arg(&environment));
        run(Command::new(environment.join("bin/pip")).args(["install", "-qr"]).arg(source.join("requirements.txt")));
        let (mut command, directory) = (Guarded::command(environment.join("bin/kopf")), scratch());
        command.env("KUBECONFIG", plane().kubeconfig()).env("PYTHONDONTWRITEBYTECODE", "1");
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
