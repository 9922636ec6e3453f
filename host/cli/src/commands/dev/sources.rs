//! Noticing a save. Polling a plugin's few files is cheap, and works on every file system and with every editor.

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

const PERIOD: Duration = Duration::from_millis(200);
const MAX_FILES: usize = 10_000;
const MAX_DEPTH: usize = 16;

pub struct Sources {
    roots: Vec<PathBuf>,
    seen: BTreeMap<PathBuf, (u64, SystemTime)>,
}

impl Sources {
    pub fn new(roots: Vec<PathBuf>) -> Self {
        let mut sources = Self { roots, seen: BTreeMap::new() };
        sources.look();
        sources
    }

    /// Returns once files have changed and then stayed the same for a moment.
    pub async fn saved(&mut self) {
        for awaited in [true, false] {
            while {
                tokio::time::sleep(PERIOD).await;
                self.look() != awaited
            } {}
        }
    }

    /// Whether anything has changed since the last look.
    fn look(&mut self) -> bool {
        let mut now = BTreeMap::new();
        self.roots.iter().for_each(|root| scan(root, 0, &mut now));
        std::mem::replace(&mut self.seen, now) != self.seen
    }
}

fn scan(path: &Path, depth: usize, found: &mut BTreeMap<PathBuf, (u64, SystemTime)>) {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    // What builds, editors, a redirected log and --record write.
    let is_output = name.starts_with(['.', '#'])
        || ["target", "Cargo.lock", "__pycache__", "venv"].contains(&&*name)
        || ["~", ".wasm", ".log", ".out", ".recording.json"].iter().any(|end| name.ends_with(end));
    match fs::metadata(path) {
        _ if (depth > 0 && is_output) || depth > MAX_DEPTH || found.len() >= MAX_FILES => {}
        Ok(metadata) if metadata.is_dir() => {
            fs::read_dir(path).into_iter().flatten().flatten().for_each(|entry| scan(&entry.path(), depth + 1, found))
        }
        Ok(metadata) => found.extend(metadata.modified().map(|time| (path.to_owned(), (metadata.len(), time)))),
        Err(_) => {}
    }
}
