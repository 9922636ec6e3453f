//! Printing to stdout.

use std::io::{self, Write};

use anyhow::Result;

pub fn print_documents(documents: &[serde_json::Value]) -> Result<()> {
    documents.iter().try_for_each(|document| print(&format!("---\n{}", serde_saphyr::to_string(document)?)))
}

/// Text from objects and plugins stays on its line, and cannot steer the terminal.
pub fn print_lines(lines: &[String]) -> Result<()> {
    print(&lines.iter().map(|line| format!("{}\n", wopf_object::text::one_line(line))).collect::<String>())
}

/// Unlike `print!`, this lets a reader such as `head` close the pipe.
pub fn print(text: &str) -> Result<()> {
    match io::stdout().write_all(text.as_bytes()).and_then(|()| io::stdout().flush()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
    }
}
