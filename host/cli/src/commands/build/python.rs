//! Builds a Python project. The SDK's module `wopf._build` does that, and this sets up the environment that it runs in.

use std::{
    fs::{self, File},
    io,
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use anyhow::{Context, Result, ensure};
use wopf_loader::registry::digest_of;

use crate::commands::template::{self, Language, SDK_FOLDER};

const REQUIREMENTS: &str = "wopf/_build/requirements.txt";

pub fn build(directory: &Path, is_for_development: bool) -> Result<PathBuf> {
    let sdk = std::path::absolute(sdk_of(directory)?)?;
    let python = tools(&sdk.join(REQUIREMENTS)).context("cannot set up the tools that build Python")?;
    let mut command = Command::new(python);
    // It writes no bytecode into the project, and imports nothing from the current folder.
    command.args(["-B", "-P", "-m", "wopf._build"]).arg(directory).args(is_for_development.then_some("--dev"));
    let output = command.env("PYTHONPATH", sdk).env("PYTHONUTF8", "1").stderr(Stdio::inherit()).output()?;
    ensure!(output.status.success(), "cannot build {}", directory.display());
    Ok(String::from_utf8(output.stdout)?.trim_end_matches('\n').into())
}

/// The project's own copy, which its tests use too, or else that of this program.
fn sdk_of(directory: &Path) -> Result<PathBuf> {
    let own = directory.join(SDK_FOLDER);
    if own.join(REQUIREMENTS).exists() {
        return Ok(own);
    }
    let files = template::sdk(Language::Python);
    let digest = digest_of(format!("{files:?}").as_bytes());
    made_once(&format!("sdk-{}", short(&digest)), |folder| template::write(&files, folder))
}

/// The interpreter of an environment that has these requirements.
fn tools(requirements: &Path) -> Result<PathBuf> {
    let mut check = Command::new("python3");
    let version =
        check.args(["-I", "-c", "import sys; print(sys.version, sys.base_prefix); exit(sys.version_info < (3, 11))"]);
    let version = version.output().context("cannot run python3; install Python 3.11 or later")?;
    let shown = String::from_utf8_lossy(&version.stdout);
    ensure!(
        version.status.success(),
        "python3 is {}, and must be 3.11 or later",
        shown.split(' ').next().unwrap_or_default()
    );

    let digest = digest_of(&[fs::read(requirements)?, version.stdout].concat());
    let environment = made_once(&format!("tools-{}", short(&digest)), |folder| {
        tracing::info!("installing componentize-py");
        let made = Command::new("python3").args(["-I", "-m", "venv"]).arg(folder).stdout(io::stderr()).status()?;
        ensure!(made.success(), "`python3 -m venv` failed; on Debian and Ubuntu, install python3-venv");
        let mut pip = Command::new(folder.join("bin/python"));
        pip.args(["-I", "-m", "pip", "install", "--quiet", "--disable-pip-version-check", "--requirement"]);
        ensure!(pip.arg(requirements).stdout(io::stderr()).status()?.success(), "pip failed");
        Ok(())
    })?;
    Ok(environment.join("bin/python"))
}

/// A folder in the cache. One whose making was cut short is made again.
fn made_once(name: &str, make: impl FnOnce(&Path) -> Result<()>) -> Result<PathBuf> {
    let cache = wopf_object::cache_directory()?.join("python");
    fs::create_dir_all(&cache).with_context(|| format!("cannot create {}", cache.display()))?;
    let (lock, folder) = (File::create(cache.join("lock"))?, cache.join(name));
    lock.lock()?;
    if !folder.join("complete").exists() {
        _ = fs::remove_dir_all(&folder);
        make(&folder)?;
        File::create(folder.join("complete"))?;
    }
    Ok(folder)
}

fn short(digest: &str) -> String {
    format!("{:.16}", digest.trim_start_matches("sha256:"))
}
