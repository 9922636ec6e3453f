use std::{fs, path::Path};

use anyhow::{Context, Result, ensure};
use wopf_decisions::names;

use super::{
    output,
    template::{self, Language},
};

/// Crates that a plugin's own name would hide.
const TAKEN: [&str; 8] = ["wopf", "wopf-sdk", "wopf-macros", "wopf-contract", "std", "core", "alloc", "test"];

#[derive(clap::Args)]
pub struct Arguments {
    /// The plugin's name, and its folder
    name: String,
    /// Write it in Python, and not in Rust
    #[arg(long)]
    python: bool,
}

impl Arguments {
    pub fn run(self) -> Result<()> {
        let (name, language) = (&self.name, if self.python { Language::Python } else { Language::Rust });
        names::check_plugin(name).map_err(anyhow::Error::msg)?;
        ensure!(name.starts_with(char::is_alphabetic), "the name {name:?} must start with a letter, as a crate's does");
        ensure!(
            !TAKEN.contains(&name.as_str()),
            "the name {name:?} is that of a crate which plugins use; choose another"
        );
        fs::create_dir(name).with_context(|| format!("cannot create the folder {name}"))?;
        template::write(&template::project(name, language), Path::new(name))?;
        template::write(&template::sdk(language), &Path::new(name).join(template::SDK_FOLDER))?;
        output::print(&format!("Made {name}. Next:\n\n  cd {name}\n  wopf dev .\n  {}\n", language.test_command()))
    }
}
