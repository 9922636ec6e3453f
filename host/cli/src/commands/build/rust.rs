//! Builds a crate with cargo.

use std::{
    env,
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

const TARGET: &str = "wasm32-wasip2";

/// Returns the path of the component. Cargo's progress and diagnostics go to stderr.
pub fn build(directory: &Path) -> Result<PathBuf> {
    let manifest = directory.join("Cargo.toml").canonicalize();
    let manifest = manifest.with_context(|| {
        format!("{} is not a Rust crate: cannot find its Cargo.toml, nor a pyproject.toml", directory.display())
    })?;
    add_target(directory)?;
    let mut cargo = Command::new(env::var_os("CARGO").unwrap_or("cargo".into()));
    cargo.args(["build", "--release", "--lib", "--target", TARGET, "--message-format=json-render-diagnostics"]);
    let output = cargo
        .current_dir(directory)
        .stderr(Stdio::inherit())
        .output()
        .context("cannot run cargo; install Rust with rustup")?;
    ensure!(output.status.success(), "cannot build {}: cargo failed", directory.display());

    let messages =
        output.stdout.split(|byte| *byte == b'\n').filter_map(|line| serde_json::from_slice::<Value>(line).ok());
    let own =
        messages.filter(|message| message["manifest_path"].as_str().is_some_and(|path| Path::new(path) == manifest));
    let files = own.filter_map(|message| serde_json::from_value::<Vec<PathBuf>>(message["filenames"].clone()).ok());
    let component = files.flatten().find(|file| file.extension().is_some_and(|extension| extension == "wasm"));
    component.with_context(|| {
        format!("{} built no component; its [lib] needs crate-type = [\"cdylib\"]", directory.display())
    })
}

/// The tools run in the plugin's directory, where a toolchain file may choose another Rust.
fn add_target(directory: &Path) -> Result<()> {
    let asked =
        Command::new("rustc").args(["--print", "target-libdir", "--target", TARGET]).current_dir(directory).output();
    let libraries = asked.context("cannot run rustc; install Rust with rustup")?.stdout;
    if Path::new(String::from_utf8_lossy(&libraries).trim()).is_dir() {
        return Ok(());
    }
    tracing::info!("adding the Rust target {TARGET}");
    let added = Command::new("rustup")
        .args(["target", "add", TARGET])
        .current_dir(directory)
        .stdout(std::io::stderr())
        .status();
    ensure!(
        added.is_ok_and(|status| status.success()),
        "the Rust target {TARGET} is missing, and `rustup target add {TARGET}` failed"
    );
    Ok(())
}
