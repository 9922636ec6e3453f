//! A guest's stdout and stderr, as log lines.

use std::sync::{Arc, Mutex};

use bytes::Bytes;
use tokio::io::AsyncWrite;
use wasmtime_wasi::{
    cli::{IsTerminal, StdoutStream},
    p2::{OutputStream, Pollable, StreamError, StreamResult},
};

use crate::{Fault, Level, lock::lock, meter::Meter};

/// A longer line is logged in pieces.
const MAX_LINE: usize = 8 * 1024;

#[derive(Clone, Copy)]
pub enum Stream {
    Stdout,
    Stderr,
}

/// What a guest has printed and the host has not logged yet. The meter's limit on the log bounds it.
#[derive(Default)]
pub struct Printed(Mutex<Buffers>);

#[derive(Default)]
struct Buffers {
    lines: Vec<(Level, String)>,
    /// The line that each stream has begun.
    partial: [Vec<u8>; 2],
}

impl Buffers {
    fn end_line(&mut self, stream: Stream) {
        let level = match stream {
            Stream::Stdout => Level::Info,
            Stream::Stderr => Level::Warn,
        };
        let line = std::mem::take(&mut self.partial[stream as usize]);
        if !line.is_empty() {
            self.lines.push((level, String::from_utf8_lossy(&line).trim_end_matches(['\n', '\r']).to_owned()));
        }
    }
}

impl Printed {
    pub fn take_lines(&self) -> Vec<(Level, String)> {
        std::mem::take(&mut lock(&self.0).lines)
    }

    pub fn end_partial_lines(&self) {
        let mut buffers = lock(&self.0);
        buffers.end_line(Stream::Stdout);
        buffers.end_line(Stream::Stderr);
    }

    fn write(&self, stream: Stream, bytes: &[u8], meter: &Meter) -> Result<(), Fault> {
        let mut buffers = lock(&self.0);
        for piece in bytes.split_inclusive(|byte| *byte == b'\n').flat_map(|piece| piece.chunks(MAX_LINE)) {
            let line = &mut buffers.partial[stream as usize];
            line.extend(piece);
            if line.ends_with(b"\n") || line.len() >= MAX_LINE {
                meter.add_log(line.len())?;
                buffers.end_line(stream);
            }
        }
        Ok(())
    }
}

/// One of the two streams, as WASI has it.
#[derive(Clone)]
pub struct Output {
    pub stream: Stream,
    pub printed: Arc<Printed>,
    pub meter: Arc<Meter>,
}

impl OutputStream for Output {
    fn write(&mut self, bytes: Bytes) -> StreamResult<()> {
        self.printed.write(self.stream, &bytes, &self.meter).map_err(|fault| StreamError::Trap(fault.into()))
    }

    fn flush(&mut self) -> StreamResult<()> {
        Ok(())
    }

    fn check_write(&mut self) -> StreamResult<usize> {
        Ok(MAX_LINE)
    }
}

#[async_trait::async_trait]
impl Pollable for Output {
    async fn ready(&mut self) {}
}

impl IsTerminal for Output {
    fn is_terminal(&self) -> bool {
        false
    }
}

impl StdoutStream for Output {
    fn p2_stream(&self) -> Box<dyn OutputStream> {
        Box::new(self.clone())
    }

    /// For WASI 0.3, which is not linked.
    fn async_stream(&self) -> Box<dyn AsyncWrite + Send + Sync> {
        Box::new(tokio::io::sink())
    }
}
