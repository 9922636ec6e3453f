//! Commands in containers, and their logs.

use wopf_cluster::{EXEC_BUFFER_BYTES, Exited};
use wopf_contract::{CallError, Exec, LogQuery, MAX_LOG_BYTES};
use wopf_sandbox::{ExecOutput, HostResult};

use super::caller::{Caller, parse};

/// The words travel in the URL, where one byte may take three, and proxies allow little more than this.
const MAX_COMMAND: usize = 16 * 1024;

pub async fn exec(caller: &Caller, command: String, stdin: Option<Vec<u8>>) -> HostResult<ExecOutput> {
    let exec: Exec = parse("command", &command)?;
    caller.plugin.plan.permissions.check_container(&exec.request())?;
    if exec.command.is_empty() {
        return Err(CallError::bad_call("a command needs at least the name of a program"));
    }
    if exec.command.iter().map(|word| word.len() + 1).sum::<usize>() > MAX_COMMAND {
        let message = format!("the command passes the limit of {MAX_COMMAND} bytes; send a long script as its input");
        return Err(CallError::new(CallError::QUOTA, message));
    }
    let _buffers = caller.tab.hold(EXEC_BUFFER_BYTES).await?;
    let Exited { code, stdout, stderr } = caller.plugin.api.exec(&caller.tab, &exec, stdin.as_deref()).await?;
    let truncated = stdout.is_truncated || stderr.is_truncated;
    Ok(ExecOutput { exit_code: code, stdout: stdout.bytes, stderr: stderr.bytes, truncated })
}

pub async fn logs(caller: &Caller, query: String) -> HostResult<Vec<u8>> {
    let query: LogQuery = parse("query", &query)?;
    caller.plugin.plan.permissions.check_container(&query.request())?;
    if !(1..=MAX_LOG_BYTES).contains(&query.bytes()) {
        return Err(CallError::bad_call(format!("the limit on a log's bytes must be from 1 to {MAX_LOG_BYTES}")));
    }
    caller.plugin.api.logs(&caller.tab, &query).await
}
