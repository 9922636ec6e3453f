//! The parent's side of a child process.

use std::{
    ffi::OsStr,
    io,
    path::{Path, PathBuf},
    process::{ExitStatus, Stdio},
    time::Duration,
};

use tokio::{io::AsyncWriteExt, process::Command};
use wopf_sandbox::{CompileError, Compiler};

const COMPILE_TIMEOUT: Duration = Duration::from_secs(600);

#[derive(Debug, thiserror::Error)]
pub enum ChildError {
    #[error("cannot run {}: {error}", program.display())]
    Io { program: PathBuf, error: io::Error },
    #[error("it took over {} s", .0.as_secs())]
    TimedOut(Duration),
    #[error("its process ended with {0}, perhaps for lack of memory")]
    Killed(ExitStatus),
    /// With the child's own error.
    #[error("{0}")]
    Failed(String),
}

/// The `wopf` program, whose hidden commands each do one `ChildTask`.
#[derive(Clone)]
pub struct Program(pub PathBuf);

impl Program {
    /// On Linux the path still leads to the running program after its file was replaced.
    pub fn current() -> io::Result<Self> {
        let path = PathBuf::from("/proc/self/exe");
        if path.exists() { Ok(Self(path)) } else { std::env::current_exe().map(Self) }
    }

    /// Runs it with `input` on its stdin, and returns what it prints. It is killed when `limit` has passed.
    pub async fn run(&self, arguments: &[&OsStr], input: &[u8], limit: Duration) -> Result<String, ChildError> {
        let output = async {
            let mut command = Command::new(&self.0);
            command.args(arguments).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
            let mut child = command.kill_on_drop(true).spawn()?;
            if let Some(mut stdin) = child.stdin.take() {
                // If the child dies early, its status says more than a broken pipe does.
                _ = stdin.write_all(input).await;
            }
            child.wait_with_output().await
        };
        let output = tokio::time::timeout(limit, output).await.map_err(|_| ChildError::TimedOut(limit))?;
        let output = output.map_err(|error| ChildError::Io { program: self.0.clone(), error })?;
        match String::from_utf8_lossy(&output.stderr).trim().lines().next() {
            _ if output.status.success() => Ok(String::from_utf8_lossy(&output.stdout).into_owned()),
            Some(said) => Err(ChildError::Failed(said.trim_start_matches("error: ").to_owned())),
            None => Err(ChildError::Killed(output.status)),
        }
    }

    /// Runs a command that reads JSON.
    pub async fn ask(
        &self,
        command: &str,
        input: &impl serde::Serialize,
        limit: Duration,
    ) -> Result<String, ChildError> {
        self.run(&[command.as_ref()], serde_json::json!(input).to_string().as_bytes(), limit).await
    }
}

#[async_trait::async_trait]
impl Compiler for Program {
    async fn compile(&self, component: &[u8], to: &Path) -> Result<(), CompileError> {
        self.run(&["compile-module".as_ref(), to.as_ref()], component, COMPILE_TIMEOUT).await?;
        Ok(())
    }
}
