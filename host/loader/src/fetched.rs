//! What a registry and a folder of modules both give.

use wopf_sandbox::ComponentFile;

/// A module that is on this machine's disk.
pub struct Fetched {
    /// That of its OCI manifest, or of its file.
    pub digest: String,
    pub component: ComponentFile,
}
