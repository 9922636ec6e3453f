//! The files of a new project, with the copy of the SDK among them. They are built into the program.

use std::{collections::BTreeMap, fs, path::Path};

use anyhow::{Context, Result};

/// The project's name in the template.
const EXAMPLE: &str = "webapp";
/// The template's API group. Each project gets its own, so that the CRDs of two do not collide.
const EXAMPLE_GROUP: &str = "examples.wopf.dev";
/// Where a project has its copy of the SDK.
pub const SDK_FOLDER: &str = "vendor/wopf";

/// The content of each, by its path.
pub type Files = BTreeMap<String, String>;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Language {
    Rust,
    Python,
}

impl Language {
    pub fn of(project: &Path) -> Self {
        let is_python = project.join("pyproject.toml").exists() && !project.join("Cargo.toml").exists();
        if is_python { Self::Python } else { Self::Rust }
    }

    /// The file that names a project and its version.
    pub fn manifest(self) -> &'static str {
        match self {
            Self::Rust => "Cargo.toml",
            Self::Python => "pyproject.toml",
        }
    }

    pub fn test_command(self) -> &'static str {
        match self {
            Self::Rust => "cargo test",
            Self::Python => "pytest",
        }
    }

    fn template(self) -> &'static [(&'static str, &'static str)] {
        match self {
            Self::Rust => include!(concat!(env!("OUT_DIR"), "/template.rs")),
            Self::Python => include!(concat!(env!("OUT_DIR"), "/template-python.rs")),
        }
    }

    fn ignored_by_git(self) -> &'static str {
        match self {
            Self::Rust => "/target\n*.wasm\n",
            Self::Python => "/target\n*.wasm\n/.venv\n__pycache__/\n",
        }
    }
}

/// All but the SDK.
pub fn project(name: &str, language: Language) -> Files {
    let own = language.template().iter().filter(|(file, _)| !file.starts_with(SDK_FOLDER));
    let renamed = own.copied().chain([(".gitignore", language.ignored_by_git())]).map(|(file, content)| {
        let content = match file {
            "Cargo.lock" => content.to_owned(),
            "Cargo.toml" | "pyproject.toml" | "README.md" => content.replace(EXAMPLE, name),
            _ => content.replace(EXAMPLE_GROUP, &format!("{name}.example.com")),
        };
        (file.to_owned(), content)
    });
    renamed.collect()
}

/// With paths from [`SDK_FOLDER`].
pub fn sdk(language: Language) -> Files {
    let inside = language.template().iter().filter_map(|&(file, content)| {
        let file = file.strip_prefix(SDK_FOLDER)?.strip_prefix('/')?;
        Some((file.to_owned(), if file == "Cargo.toml" { sdk_workspace(content) } else { content.to_owned() }))
    });
    inside.collect()
}

/// The SDK's manifests inherit from the workspace's, of which they need the middle: no members, and no profiles.
fn sdk_workspace(whole: &str) -> String {
    let shared = whole.split_once("[workspace.package]").and_then(|(_, rest)| rest.split("[profile.").next());
    format!("[workspace]\nresolver = \"3\"\nmembers = [\"sdk\"]\n\n[workspace.package]{}", shared.unwrap_or_default())
}

pub fn write(files: &Files, folder: &Path) -> Result<()> {
    for (file, content) in files {
        let path = folder.join(file);
        let written = fs::create_dir_all(path.parent().unwrap_or(&path)).and_then(|()| fs::write(&path, content));
        written.with_context(|| format!("cannot write {}", path.display()))?;
    }
    Ok(())
}
