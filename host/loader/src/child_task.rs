//! The child's side of a child process.

use std::{
    io::{Read, stdin},
    path::PathBuf,
};

use anyhow::{Result, anyhow};

use crate::{child_memory, config, registry};

/// What a hidden command of the `wopf` program does. Each reads its input from stdin.
pub enum ChildTask {
    /// `compile-module`: compiles the component that has this digest into this file.
    Compile { digest: String, to: PathBuf },
    /// `download-module`: pulls a module into the cache.
    Download,
    /// `check-config`: checks a config against a schema.
    CheckConfig,
}

impl ChildTask {
    /// Returns the text to print.
    pub async fn run(self) -> Result<String> {
        child_memory::watch();
        let mut input = Vec::new();
        stdin().read_to_end(&mut input)?;
        match self {
            Self::Compile { digest, to } => {
                wopf_sandbox::compile(&input, &digest, &to).map(|()| String::new()).map_err(|error| anyhow!(error))
            }
            Self::Download => Ok(serde_json::to_string(&registry::download(serde_json::from_slice(&input)?).await?)?),
            Self::CheckConfig => Ok(serde_json::to_string(&config::find_mistake(serde_json::from_slice(&input)?)?)?),
        }
    }
}
