use std::{fs, path::Path};

use anyhow::{Context, Result, ensure};
use wopf_decisions::names;

use super::output;

const TEMPLATE: &[(&str, &str)] = include!(concat!(env!("OUT_DIR"), "/template.rs"));
/// The crate's name in the template.
const EXAMPLE: &str = "webapp";
/// The template's API group. Each project gets its own, so that the CRDs of two do not collide.
const EXAMPLE_GROUP: &str = "examples.wopf.dev";
/// Crates that a plugin's own name would hide.
const TAKEN: [&str; 8] = ["wopf", "wopf-sdk", "wopf-macros", "wopf-contract", "std", "core", "alloc", "test"];

#[derive(clap::Args)]
pub struct Arguments {
    /// The plugin's name, and its folder
    name: String,
}

impl Arguments {
    pub fn run(self) -> Result<()> {
        let name = &self.name;
        names::check_plugin(name).map_err(anyhow::Error::msg)?;
        ensure!(name.starts_with(char::is_alphabetic), "the name {name:?} must start with a letter, as a crate's does");
        ensure!(
            !TAKEN.contains(&name.as_str()),
            "the name {name:?} is that of a crate which plugins use; choose another"
        );
        fs::create_dir(name).with_context(|| format!("cannot create the folder {name}"))?;
        for (file, content) in TEMPLATE.iter().chain(&[(".gitignore", "/target\n*.wasm\n")]) {
            let content = match *file {
                "vendor/wopf/Cargo.toml" => sdk_workspace(content),
                "Cargo.lock" => (*content).to_owned(),
                _ if file.starts_with("vendor/") => (*content).to_owned(),
                "Cargo.toml" | "README.md" => content.replace(EXAMPLE, name),
                _ => content.replace(EXAMPLE_GROUP, &format!("{name}.example.com")),
            };
            let path = Path::new(name).join(file);
            let written = fs::create_dir_all(path.parent().unwrap_or(&path)).and_then(|()| fs::write(&path, content));
            written.with_context(|| format!("cannot write {}", path.display()))?;
        }
        output::print(&format!("Made {name}. Next:\n\n  cd {name}\n  wopf dev .\n  cargo test\n"))
    }
}

/// The SDK's manifests inherit from the workspace's, of which they need the middle: no members, and no profiles.
fn sdk_workspace(whole: &str) -> String {
    let shared = whole.split_once("[workspace.package]").and_then(|(_, rest)| rest.split("[profile.").next());
    format!("[workspace]\nresolver = \"3\"\nmembers = [\"sdk\"]\n\n[workspace.package]{}", shared.unwrap_or_default())
}
