//! A folder for `--record`, and `wopf replay`.

use std::{
    fs,
    path::{Path, PathBuf},
};

use serde_json::Value;
use tempfile::TempDir;

use crate::{Launch, assert_contains, eventually, plugin, scratch, text, wopf};

pub struct Recordings(TempDir);

impl Default for Recordings {
    fn default() -> Self {
        Self(scratch())
    }
}

impl Recordings {
    pub fn path(&self) -> &Path {
        self.0.path()
    }

    pub fn made_by(&self, launch: Launch) -> Launch {
        launch.arguments(&["--record", self.path().to_str().unwrap()])
    }

    /// The oldest comes first.
    pub fn all(&self) -> Vec<PathBuf> {
        let files = fs::read_dir(self.path()).unwrap().map(|entry| entry.unwrap().path());
        let mut all: Vec<_> = files.filter(|file| file.to_string_lossy().ends_with(".recording.json")).collect();
        all.sort();
        all
    }

    #[track_caller]
    pub fn await_of(&self, handler: &str) -> PathBuf {
        let is_of_handler = |file: &PathBuf| file.to_string_lossy().contains(&format!("Z.{handler}."));
        eventually(&format!("a recording of {handler}"), || self.all().into_iter().find(is_of_handler))
    }

    /// Replays the first recording of a handler with the plugin that made it. Returns what that printed.
    #[track_caller]
    pub fn assert_fails_again(&self, folder: &str, handler: &str) -> String {
        let file = self.await_of(handler);
        let recording: Value = fs::read_to_string(&file).unwrap().parse().unwrap();
        let (code, printed) = replay(folder, &file, &[]);
        let first_line = text(&recording["failure"]).lines().next().unwrap().to_owned();
        assert_contains(&printed, &format!("It fails as recorded: {first_line}"));
        assert_eq!(code, 1);
        printed
    }
}

/// The exit code and all that it printed. It is given no cluster.
pub fn replay(folder: &str, recording: &Path, arguments: &[&str]) -> (i32, String) {
    let output = wopf().arg("replay").arg(plugin(folder)).arg(recording).args(arguments).output().unwrap();
    (output.status.code().unwrap(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
}
