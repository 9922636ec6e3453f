//! A project's copy of the SDK: which one it is, and replacing it with this program's.

use std::{
    fmt, fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use semver::Version;
use wopf_loader::registry::digest_of;

use super::{
    output,
    template::{self, Files, Language, SDK_FOLDER},
};

#[derive(clap::Args)]
pub struct Arguments {
    /// A project that `wopf new` made
    #[arg(value_name = "DIR", default_value = ".")]
    directory: PathBuf,
    /// Replace its copy of the SDK with that of this wopf. The old copy is moved into the project's target folder
    #[arg(long)]
    upgrade: bool,
}

/// The digest tells apart builds of one version, and a copy that was edited.
#[derive(PartialEq)]
struct Edition {
    version: Version,
    digest: String,
}

impl Arguments {
    pub fn run(self) -> Result<()> {
        let language = Language::of(&self.directory);
        let (folder, offered_files) = (self.directory.join(SDK_FOLDER), template::sdk(language));
        ensure!(
            folder.is_dir(),
            "{} has no {SDK_FOLDER}; name a project that `wopf new` made",
            self.directory.display()
        );
        let present = Edition::of(&read(&folder, &offered_files), language);
        let present = present.with_context(|| format!("{} is not a copy of the SDK", folder.display()))?;
        let offered = Edition::of(&offered_files, language)?;
        if present == offered {
            return output::print(&format!("The project has SDK {present}, which is that of this wopf.\n"));
        }
        let both = format!("The project has SDK {present}, and this wopf has {offered}.");
        if present.version > offered.version {
            ensure!(!self.upgrade, "the project's SDK {present} is newer than this wopf's {offered}; upgrade wopf");
            return output::print(&format!("{both}\n"));
        }
        if !self.upgrade {
            return output::print(&format!("{both} `wopf sdk --upgrade` takes that.\n"));
        }
        let kept = self.replace(&folder, &offered_files).context("cannot upgrade the SDK")?;
        output::print(&format!(
            "The project now has SDK {offered}. Its old copy, {present}, is in {}.\nRun `{}`, and commit what has changed.\n",
            kept.display(),
            language.test_command()
        ))
    }

    /// The new copy is whole before the old one is touched. Returns where the old one is.
    fn replace(&self, folder: &Path, files: &Files) -> Result<PathBuf> {
        let target = self.directory.join("target");
        fs::create_dir_all(&target)?;
        let work = tempfile::Builder::new().prefix("old-sdk-").tempdir_in(&target)?;
        let (new, old) = (work.path().join("new"), work.path().join("wopf"));
        template::write(files, &new)?;
        fs::rename(folder, &old).with_context(|| format!("cannot move {} to {}", folder.display(), old.display()))?;
        _ = work.keep();
        fs::rename(&new, folder).with_context(|| format!("the old copy is in {}", old.display()))?;
        Ok(old)
    }
}

/// Those of the SDK's files that the folder has. What an editor or cargo has left there does not count.
fn read(folder: &Path, names: &Files) -> Files {
    names.keys().filter_map(|name| Some((name.clone(), fs::read_to_string(folder.join(name)).ok()?))).collect()
}

impl Edition {
    fn of(files: &Files, language: Language) -> Result<Self> {
        let name = language.manifest();
        let manifest = files.get(name).with_context(|| format!("it has no {name}"))?;
        let version = manifest.lines().find_map(|line| line.strip_prefix("version = "));
        let version =
            version.with_context(|| format!("its {name} has no version"))?.trim().trim_matches('"').parse()?;
        // By lines, since git may have changed their ends.
        let lines: Vec<_> =
            files.iter().flat_map(|(name, text)| [name.as_str()].into_iter().chain(text.lines())).collect();
        Ok(Self { version, digest: digest_of(lines.join("\n").as_bytes()) })
    }
}

impl fmt::Display for Edition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({:.8})", self.version, self.digest.trim_start_matches("sha256:"))
    }
}
