//! Copies the recordings of a WasmOperator, which lie in its host's pod.

use std::{io::Write, path::PathBuf};

use anyhow::{Context, Result, ensure};
use wopf_runtime::Summary;
use wopf_server::endpoints::DEFAULT_ADDRESS;

use super::output;
use crate::remote;

#[derive(clap::Args)]
pub struct Arguments {
    /// The WasmOperator's name
    name: String,
    /// The folder to copy them to
    #[arg(short, long, value_name = "DIR", default_value = ".")]
    output: PathBuf,
    /// Where the host listens
    #[arg(long, value_name = "ADDR", default_value = DEFAULT_ADDRESS)]
    address: String,
}

impl Arguments {
    pub fn run(self) -> Result<()> {
        let path = format!("/debug/recordings/{}", self.name);
        let all: Vec<Summary> = remote::get(&self.address, &path, &[])?;
        if all.is_empty() {
            tracing::info!("no call of {} has failed in this replica", self.name);
        }
        for Summary { name, .. } in all {
            ensure!(!name.contains('/') && !name.starts_with('.'), "the host names a recording {name:?}");
            // A newer one may have taken its place meanwhile.
            match remote::get_text(&self.address, &format!("{path}/{name}"), &[]) {
                Ok(text) => {
                    self.save(&name, &text).with_context(|| format!("cannot write to {}", self.output.display()))?
                }
                Err(error) => tracing::warn!("{name} is left out: {error:#}"),
            }
        }
        Ok(())
    }

    /// A temporary file can be read only by this user, and keeps that.
    fn save(&self, name: &str, text: &str) -> Result<()> {
        std::fs::create_dir_all(&self.output)?;
        let (mut file, path) = (tempfile::NamedTempFile::new_in(&self.output)?, self.output.join(name));
        file.write_all(text.as_bytes())?;
        file.persist(&path)?;
        output::print_lines(&[path.display().to_string()])
    }
}
