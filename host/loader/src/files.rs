//! Reading the files that users name, within bounds.

use std::{fs::File, io::Read, path::Path};

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde_json::Value;
use wopf_contract::{manifests, yaml};

pub fn read(path: &Path, limit: u64) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(limit + 1).read_to_end(&mut bytes))
        .with_context(|| format!("cannot read {}", path.display()))?;
    ensure!(bytes.len() as u64 <= limit, "{} is larger than the limit of {} MiB", path.display(), limit >> 20);
    Ok(bytes)
}

/// The documents of a YAML or JSON file, empty ones apart, each with its first line.
pub fn documents(path: &Path) -> Result<Vec<(u64, Value)>> {
    yaml::documents(&read(path, yaml::MAX_BYTES as u64)?).map_err(|error| anyhow!("{}: {error}", path.display()))
}

/// The Kubernetes objects in a file, each with its place.
pub fn objects(path: &Path) -> Result<Vec<(String, Value)>> {
    manifests::objects(&read(path, yaml::MAX_BYTES as u64)?).map_err(|error| anyhow!("{}: {error}", path.display()))
}

/// A file of text, as any system may have saved it.
pub fn text(path: &Path, limit: u64) -> Result<String> {
    yaml::text(&read(path, limit)?).map_err(|error| anyhow!("{}: {error}", path.display()))
}

/// Without a file, the config is empty.
pub fn config(path: Option<&Path>) -> Result<Value> {
    let Some(path) = path else { return Ok(serde_json::json!({})) };
    match <[_; 1]>::try_from(documents(path)?) {
        Ok([(_, config)]) => Ok(config),
        Err(documents) if documents.is_empty() => config(None),
        Err(documents) => bail!("{} holds {} documents, and a config is one", path.display(), documents.len()),
    }
}

pub(crate) fn line_of(file: &Path, path: &[String]) -> Option<u64> {
    crate::lines::line_of(&yaml::text(&read(file, yaml::MAX_BYTES as u64).ok()?).ok()?, path)
}
