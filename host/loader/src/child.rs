//! The parent's side of a child process.

use std::{
    ffi::OsStr,
    fs::File,
    io,
    path::{Path, PathBuf},
    process::{ExitStatus, Stdio},
    time::Duration,
};

use tokio::{io::AsyncWriteExt, process::Command};
use wopf_sandbox::{CompileError, Compiler, ComponentFile};

use crate::child_memory;

const COMPILE_TIMEOUT: Duration = Duration::from_secs(600);
/// Each of the compiler's threads takes memory of its own, so it gets one for each so many bytes of the memory limit.
const MEMORY_PER_THREAD: usize = 256 * 1024 * 1024;
const MAX_THREADS: usize = 4;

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
pub struct Program {
    pub path: PathBuf,
    /// For the host and all its children.
    pub memory_limit: Option<usize>,
}

/// What a child reads from its stdin.
enum Input {
    Text(String),
    File(File),
}

impl Program {
    /// On Linux the path still leads to the running program after its file was replaced.
    pub fn current_path() -> io::Result<PathBuf> {
        let path = PathBuf::from("/proc/self/exe");
        if path.exists() { Ok(path) } else { std::env::current_exe() }
    }

    fn command(&self, arguments: &[&OsStr]) -> Command {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let affordable = self.memory_limit.map_or(MAX_THREADS, |limit| limit / MEMORY_PER_THREAD);
        let mut command = Command::new(&self.path);
        command.env("RAYON_NUM_THREADS", affordable.min(cores).clamp(1, MAX_THREADS).to_string());
        command.envs(self.memory_limit.map(|limit| (child_memory::VARIABLE, limit.to_string())));
        command.args(arguments).stdout(Stdio::piped()).stderr(Stdio::piped()).kill_on_drop(true);
        command
    }

    /// Returns what it prints. It is killed when `limit` has passed.
    async fn run(&self, arguments: &[&OsStr], input: Input, limit: Duration) -> Result<String, ChildError> {
        let (stdin, text) = match input {
            Input::Text(text) => (Stdio::piped(), text),
            Input::File(file) => (file.into(), String::new()),
        };
        let output = async {
            let mut child = self.command(arguments).stdin(stdin).spawn()?;
            if let Some(mut stdin) = child.stdin.take() {
                // If the child dies early, its status says more than a broken pipe does.
                _ = stdin.write_all(text.as_bytes()).await;
            }
            child.wait_with_output().await
        };
        let output = tokio::time::timeout(limit, output).await.map_err(|_| ChildError::TimedOut(limit))?;
        let output = output.map_err(|error| ChildError::Io { program: self.path.clone(), error })?;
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
        self.run(&[command.as_ref()], Input::Text(serde_json::json!(input).to_string()), limit).await
    }
}

#[async_trait::async_trait]
impl Compiler for Program {
    async fn compile(&self, component: ComponentFile, to: &Path) -> Result<(), CompileError> {
        let digest = component.digest().to_owned();
        let arguments = ["compile-module".as_ref(), digest.as_ref(), to.as_ref()];
        self.run(&arguments, Input::File(component.into_file()?), COMPILE_TIMEOUT).await?;
        Ok(())
    }
}
