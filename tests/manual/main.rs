//! Compiles the examples in the README and the docs, runs the unit tests among them, and checks the links.
//!
//! Each page is one module, so an example may use what another example on its page defines. `build.rs` extracts the code.

#![allow(clippy::unwrap_used, reason = "all of this is a test")]

#[allow(dead_code, reason = "most examples are only compiled")]
mod examples;
mod links;
mod replay;

use std::{
    fs,
    path::{Path, PathBuf},
};

fn repository() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..")
}

/// What is in a folder of the repository.
fn entries_of(folder: &str) -> Vec<PathBuf> {
    fs::read_dir(repository().join(folder)).unwrap().map(|entry| entry.unwrap().path()).collect()
}

/// The README, the docs, and the READMEs of the plugins and examples.
fn pages() -> Vec<PathBuf> {
    let mut pages = vec![repository().join("README.md")];
    pages.extend(entries_of("docs"));
    for project in [entries_of("plugins"), entries_of("examples")].concat() {
        pages.push(project.join("README.md"));
    }
    pages.retain(|page| page.is_file() && page.extension().is_some_and(|extension| extension == "md"));
    pages
}

#[test]
fn every_page_with_an_example_is_compiled() {
    for page in pages() {
        if fs::read_to_string(&page).unwrap().contains("```rust\n") {
            let include = format!("examples_of!({:?})", page.file_stem().unwrap());
            let is_extracted = page == repository().join("README.md") || page.starts_with(repository().join("docs"));
            let is_included = include_str!("examples.rs").contains(&include);
            assert!(is_extracted && is_included, "the examples of {} are not in examples.rs", page.display());
        }
    }
}
