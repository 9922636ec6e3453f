use std::path::PathBuf;

/// Where the plugins that record their failed calls keep them.
#[derive(Clone)]
pub struct RecordingPlace {
    pub folder: PathBuf,
    pub keeps_secrets: bool,
}
