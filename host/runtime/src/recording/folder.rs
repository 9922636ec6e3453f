//! The files of one plugin's latest recordings.

use std::{
    fs::{self, DirBuilder},
    io::{self, BufWriter, Write},
    os::unix::fs::DirBuilderExt,
    path::PathBuf,
    sync::{Arc, Mutex},
    time::Duration,
};

use serde::{Deserialize, Serialize};
use tokio::sync::MutexGuard;
use wopf_contract::{Cause, recording::Recording};
use wopf_object::{Rate, RateLimit, lock};

use crate::clock;

/// When thousands of objects fail alike, a few recordings tell all.
const RATE: Rate = Rate { burst: 100, interval: Duration::from_secs(1) };
const MAX_BYTES: u64 = 128 * 1024 * 1024;
const SUFFIX: &str = ".recording.json";

pub struct Recordings {
    folder: PathBuf,
    plugin: String,
    most: usize,
    pub(crate) keeps_secrets: bool,
    used: Mutex<RateLimit>,
    turn: tokio::sync::Mutex<()>,
}

/// One file.
#[derive(Serialize, Deserialize)]
pub struct Summary {
    pub name: String,
    pub bytes: u64,
}

impl Recordings {
    /// Keeps the latest `most`. Several plugins can share a folder.
    pub fn new(folder: PathBuf, plugin: &str, most: usize, keeps_secrets: bool) -> Arc<Self> {
        Arc::new(Self {
            folder,
            plugin: plugin.to_owned(),
            most,
            keeps_secrets,
            used: Mutex::default(),
            turn: Default::default(),
        })
    }

    /// The oldest comes first.
    pub fn list(&self) -> io::Result<Vec<Summary>> {
        let entries = match fs::read_dir(&self.folder) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
            entries => entries?,
        };
        let mut all = Vec::new();
        for entry in entries {
            let entry = entry?;
            let name = entry.file_name().to_string_lossy().into_owned();
            let time = name
                .strip_prefix(&self.plugin)
                .and_then(|rest| rest.strip_prefix('.'))
                .filter(|rest| rest.ends_with(SUFFIX));
            if time.is_some_and(|time| time.starts_with(|c: char| c.is_ascii_digit())) {
                all.extend(entry.metadata().map(|metadata| Summary { name, bytes: metadata.len() }));
            }
        }
        all.sort_by(|one, other| one.name.cmp(&other.name));
        Ok(all)
    }

    /// `name` must be one that the list has.
    pub fn read(&self, name: &str) -> io::Result<Vec<u8>> {
        let listed = self.list()?.into_iter().find(|summary| summary.name == name).ok_or(io::ErrorKind::NotFound)?;
        fs::read(self.folder.join(listed.name))
    }

    /// One recording is saved at a time. `None` if too many have been saved lately.
    pub(crate) async fn take_turn(&self) -> Option<MutexGuard<'_, ()>> {
        {
            let (mut used, now) = (lock(&self.used), clock::now());
            let delay = used.delay(RATE, now);
            if delay.is_first {
                tracing::warn!(plugin = self.plugin, "so many calls fail that only one a second is recorded");
            }
            if !delay.duration.is_zero() {
                return None;
            }
            used.spend(RATE, now);
        }
        Some(self.turn.lock().await)
    }

    pub(crate) fn save(&self, recording: &Recording) {
        let (plugin, handler) = (&self.plugin, &recording.handler);
        match self.write(recording).and_then(|file| self.trim().map(|()| file)) {
            Ok(file) => tracing::info!(plugin, handler, file = %file.display(), "recorded the failed call"),
            Err(error) => {
                tracing::warn!(plugin, handler, "cannot keep a recording in {}: {error}", self.folder.display())
            }
        }
    }

    /// Only this user can read the file, and it appears whole or not at all.
    fn write(&self, recording: &Recording) -> io::Result<PathBuf> {
        DirBuilder::new().recursive(true).mode(0o700).create(&self.folder)?;
        let mut file = BufWriter::new(tempfile::NamedTempFile::new_in(&self.folder)?);
        serde_json::to_writer_pretty(&mut file, recording)?;
        file.write_all(b"\n")?;
        let object = serde_json::from_str::<Cause>(&recording.cause).ok().and_then(|cause| cause.object);
        let about = format!("{}.{:.80}", recording.handler, object.map(|object| object.name).unwrap_or_default());
        let about = about.trim_end_matches('.').replace(|c: char| !c.is_ascii_alphanumeric() && !"._".contains(c), "-");
        let time = jiff::Timestamp::now().strftime("%Y%m%dT%H%M%S%6fZ");
        let path = self.folder.join(format!("{}.{time}.{about}{SUFFIX}", self.plugin));
        file.into_inner()?.persist(&path)?;
        Ok(path)
    }

    fn trim(&self) -> io::Result<()> {
        let mut bytes = 0;
        for (later, summary) in self.list()?.iter().rev().enumerate() {
            bytes += summary.bytes;
            if later >= self.most || (later > 0 && bytes > MAX_BYTES) {
                fs::remove_file(self.folder.join(&summary.name))?;
            }
        }
        Ok(())
    }
}
