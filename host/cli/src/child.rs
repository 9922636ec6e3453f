//! Work on untrusted input whose cost has no bound runs in a child process, where a limit ends only that work.

use std::{process::Stdio, time::Duration};

use anyhow::{Context, Result, anyhow, ensure};
use tokio::{io::AsyncWriteExt, process::Command};

use crate::plugins;

/// Runs a hidden command of this program with JSON on its stdin, and returns what it prints.
pub async fn ask(command: &str, input: &impl serde::Serialize, limit: Duration) -> Result<String> {
    let mut child = Command::new(plugins::own_program()?);
    child.arg(command).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let (mut child, input) = (child.kill_on_drop(true).spawn()?, serde_json::to_vec(input)?);
    let answer = async {
        child.stdin.take().context("the child has no stdin")?.write_all(&input).await?;
        anyhow::Ok(child.wait_with_output().await?)
    };
    let output =
        tokio::time::timeout(limit, answer).await.map_err(|_| anyhow!("it took over {} s", limit.as_secs()))??;
    let said = String::from_utf8_lossy(&output.stderr);
    let why = said.trim().lines().next().unwrap_or("its process was killed");
    ensure!(output.status.success(), "{}", why.trim_start_matches("error: "));
    Ok(String::from_utf8(output.stdout)?)
}
