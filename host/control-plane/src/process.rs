//! Processes and a directory that cannot outlive their owner.
//!
//! No destructor runs after `kill -9`, so each is watched by a shell that reads a pipe from the owner. The kernel
//! closes the pipe when the owner ends, and the shell then cleans up. Each shell has its own process group, so
//! that a Ctrl-C does not reach it first.

use std::{
    ffi::OsStr,
    fs::{self, File},
    os::unix::process::CommandExt,
    path::{Path, PathBuf},
    process::{Child, ChildStdin, Command, ExitStatus, Stdio},
};

use anyhow::{Context, Result, bail};

const GUARD: &str = r#"exec 3<&0; (read -r _ <&3; kill -9 0) >/dev/null 2>&1 & exec "$@" </dev/null 3<&-"#;
/// The second try is for files that a dying server wrote during the first.
const SWEEP: &str = r#"read -r _; rm -rf "$1" || { sleep 1; rm -rf "$1"; }"#;

fn shell(script: &str) -> Command {
    let mut command = Command::new("/bin/sh");
    command.args(["-c", script, "wopf-guard"]).stdin(Stdio::piped()).process_group(0);
    command
}

/// A process that is killed when this is dropped, or when its owner dies.
pub struct Guarded {
    child: Child,
    pipe: Option<ChildStdin>,
    log: PathBuf,
}

impl Guarded {
    /// A command for [`Guarded::spawn`], to which arguments can be added.
    pub fn command(program: impl AsRef<OsStr>) -> Command {
        let mut command = shell(GUARD);
        command.arg(program);
        command
    }

    /// Starts the command, with all its output going to `log`.
    pub fn spawn(mut command: Command, log: &Path) -> Result<Self> {
        let file = File::create(log).with_context(|| format!("cannot create {}", log.display()))?;
        let mut child = command.stdout(file.try_clone()?).stderr(file).spawn().context("cannot run /bin/sh")?;
        Ok(Self { pipe: child.stdin.take(), child, log: log.to_owned() })
    }

    /// The program's own process id.
    pub fn id(&self) -> u32 {
        self.child.id()
    }

    pub fn exit_status(&mut self) -> Option<ExitStatus> {
        self.child.try_wait().ok().flatten()
    }

    /// Fails if the program has ended.
    pub fn check(&mut self) -> Result<()> {
        if let Some(status) = self.exit_status() {
            bail!("{} ended with {status}: {}", self.log.file_stem().unwrap_or_default().display(), self.last_words());
        }
        Ok(())
    }

    pub(crate) fn last_words(&self) -> String {
        let log = fs::read_to_string(&self.log).unwrap_or_default();
        log.lines().rev().take(3).collect::<Vec<_>>().join(" | ")
    }
}

impl Drop for Guarded {
    fn drop(&mut self) {
        self.pipe = None;
        _ = self.child.kill();
        _ = self.child.wait();
    }
}

/// A private temporary directory.
pub(crate) struct Scratch {
    path: PathBuf,
    sweeper: Child,
}

impl Scratch {
    pub fn new() -> Result<Self> {
        let private = std::os::unix::fs::PermissionsExt::from_mode(0o700);
        let directory = tempfile::Builder::new()
            .prefix("wopf-")
            .permissions(private)
            .tempdir()
            .context("cannot make a temporary directory")?;
        let sweeper = shell(SWEEP)
            .arg(directory.path())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .context("cannot run /bin/sh")?;
        Ok(Self { path: directory.keep(), sweeper })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        // This closes the pipe first.
        _ = self.sweeper.wait();
    }
}
