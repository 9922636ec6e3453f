//! Commands in containers, and their logs.

use std::{marker::PhantomData, time::Duration};

use wopf_contract::{CallError, Container, Exec, LogQuery};

use crate::{
    Context, Error, Output, Result,
    host::{self, checked},
};

/// With the command, it must fit what the host takes in one call.
const MAX_INPUT: usize = 3 * 1024 * 1024;

/// One container of a Pod, from [`Context::pod`].
#[derive(Clone)]
#[must_use]
pub struct InPod<'a> {
    container: Container,
    cx: PhantomData<&'a Context>,
}

impl<'a> InPod<'a> {
    pub(crate) fn new(cx: &'a Context, pod: &str) -> Self {
        let namespace = cx.identity().and_then(|own| own.namespace.as_deref()).unwrap_or_default();
        Self { container: Container::of(namespace, pod), cx: PhantomData }
    }

    /// The Pod is in this namespace, and not in that of the handler's object.
    pub fn namespace(mut self, namespace: &str) -> Self {
        self.container.namespace = namespace.to_owned();
        self
    }

    /// The container of this name. A Pod with several containers needs it.
    pub fn container(mut self, name: &str) -> Self {
        self.container.name = Some(name.to_owned());
        self
    }

    /// A program and its arguments, which no shell reads. It needs `uses(Pod.exec(create))`.
    pub fn exec(&self, command: impl IntoIterator<Item = impl AsRef<str>>) -> Command<'a> {
        let mut exec = Exec::default();
        exec.container = self.container.clone();
        exec.command = command.into_iter().map(|word| word.as_ref().to_owned()).collect();
        Command { exec, stdin: None, cx: PhantomData }
    }

    /// The container's log. It needs `uses(Pod.log(get))`.
    pub fn logs(&self) -> Logs<'a> {
        let mut query = LogQuery::default();
        query.container = self.container.clone();
        Logs { query, cx: PhantomData }
    }
}

/// A command that is being put together.
#[must_use]
pub struct Command<'a> {
    exec: Exec,
    stdin: Option<Vec<u8>>,
    cx: PhantomData<&'a Context>,
}

impl Command<'_> {
    /// Gives it this input. Send passwords this way, since the API server's audit log records the arguments.
    pub fn stdin(mut self, input: impl Into<Vec<u8>>) -> Self {
        self.stdin = Some(input.into());
        self
    }

    /// Waits this long for its end, in place of a minute. The handler's own time limit still holds.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.exec.timeout = Some(timeout.into());
        self
    }

    /// Runs it once, and waits for its end. An exit code other than 0 is no error until [`Output::ok`].
    pub fn run(self) -> Result<Output> {
        check_namespace(&self.exec.container)?;
        if self.stdin.as_ref().is_some_and(|input| input.len() > MAX_INPUT) {
            return Err(CallError::new(CallError::QUOTA, "a command's input passes the limit of 3 MiB").into());
        }
        let output = checked(host::pods::exec(&serde_json::to_string(&self.exec)?, self.stdin.as_deref()))?;
        let host::pods::Output { exit_code, stdout, stderr, truncated } = output;
        Ok(Output { exit_code, stdout, stderr, truncated })
    }
}

/// A read of a log that is being put together.
#[must_use]
pub struct Logs<'a> {
    query: LogQuery,
    cx: PhantomData<&'a Context>,
}

impl Logs<'_> {
    /// Reads this many lines from its end, in place of 1,000.
    pub fn tail(mut self, lines: u32) -> Self {
        self.query.tail_lines = Some(lines);
        self
    }

    /// Reads only the first so many bytes of those lines, in place of 1 MiB. The most is 8 MiB.
    pub fn limit_bytes(mut self, bytes: u32) -> Self {
        self.query.limit_bytes = Some(bytes);
        self
    }

    /// Reads only lines that are at most this old, rounded up to a second.
    pub fn since(mut self, age: Duration) -> Self {
        self.query.since_seconds = Some((age.as_secs_f64().ceil() as u64).max(1));
        self
    }

    /// Reads the log of the container's run before its last restart.
    pub fn previous(mut self) -> Self {
        self.query.previous = true;
        self
    }

    /// Starts each line with its time.
    pub fn timestamps(mut self) -> Self {
        self.query.timestamps = true;
        self
    }

    /// Reads it as it was written.
    pub fn bytes(self) -> Result<Vec<u8>> {
        check_namespace(&self.query.container)?;
        checked(host::pods::logs(&serde_json::to_string(&self.query)?))
    }

    /// Reads it as text. Bytes that are not UTF-8 become `\u{fffd}`.
    pub fn text(self) -> Result<String> {
        Ok(String::from_utf8_lossy(&self.bytes()?).into_owned())
    }
}

fn check_namespace(container: &Container) -> Result<()> {
    if container.namespace.is_empty() {
        return Err(Error::permanent("the handler's object has no namespace, so give the Pod's with .namespace(..)"));
    }
    Ok(())
}
