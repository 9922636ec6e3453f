use crate::{Error, Result};

/// How much of a failed command's stderr its error quotes.
const QUOTED: usize = 512;

/// What a command in a container has written, and how it ended.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Output {
    /// 0 for success.
    pub exit_code: i32,
    /// Its first MiB.
    pub stdout: Vec<u8>,
    /// Its first MiB.
    pub stderr: Vec<u8>,
    /// The command wrote more than that to one of the two.
    pub truncated: bool,
}

impl Output {
    /// An error unless the exit code is 0 and the output is whole. The error quotes the end of stderr.
    pub fn ok(self) -> Result<Self> {
        if self.exit_code != 0 {
            let stderr = String::from_utf8_lossy(&self.stderr);
            let end = stderr[stderr.ceil_char_boundary(stderr.len().saturating_sub(QUOTED))..].trim();
            let colon = if end.is_empty() { "" } else { ": " };
            return Err(Error::msg(format_args!("the command ended with exit code {}{colon}{end}", self.exit_code)));
        }
        if self.truncated {
            return Err(Error::msg("the command succeeded, and wrote more than the 1 MiB that the host keeps"));
        }
        Ok(self)
    }

    /// Its stdout as text.
    pub fn text(&self) -> Result<&str> {
        Ok(std::str::from_utf8(&self.stdout)?)
    }
}
