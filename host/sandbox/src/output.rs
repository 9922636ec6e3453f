//! A guest's stdout and stderr, as log lines.

use std::sync::{Arc, Mutex, PoisonError};

use bytes::Bytes;
use tokio::io::AsyncWrite;
use wasmtime_wasi::{
    cli::{IsTerminal, StdoutStream},
    p2::{OutputStream, Pollable, StreamError, StreamResult},
};

use crate::{Level, Log, limits::Meter};

/// A longer line is logged in pieces.
const MAX_LINE: usize = 8 * 1024;

#[derive(Clone)]
pub struct Output(Arc<Lines>);

struct Lines {
    level: Level,
    log: Log,
    meter: Arc<Meter>,
    partial: Mutex<Vec<u8>>,
}

impl Output {
    pub fn new(level: Level, log: Log, meter: Arc<Meter>) -> Self {
        Self(Arc::new(Lines { level, log, meter, partial: Mutex::default() }))
    }
}

impl Lines {
    fn emit(&self, line: &mut Vec<u8>) {
        (self.log)(self.level, String::from_utf8_lossy(&std::mem::take(line)).trim_end_matches(['\n', '\r']));
    }
}

impl Drop for Lines {
    fn drop(&mut self) {
        let mut rest = std::mem::take(self.partial.get_mut().unwrap_or_else(PoisonError::into_inner));
        if !rest.is_empty() {
            self.emit(&mut rest);
        }
    }
}

impl OutputStream for Output {
    fn write(&mut self, bytes: Bytes) -> StreamResult<()> {
        let mut line = self.0.partial.lock().unwrap_or_else(PoisonError::into_inner);
        for piece in bytes.split_inclusive(|byte| *byte == b'\n').flat_map(|piece| piece.chunks(MAX_LINE)) {
            line.extend(piece);
            if line.ends_with(b"\n") || line.len() >= MAX_LINE {
                self.0.meter.add_log(line.len()).map_err(|fault| StreamError::Trap(fault.into()))?;
                self.0.emit(&mut line);
            }
        }
        Ok(())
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
