//! Every relative link leads to a file, and every anchor to a heading.

use std::{fs, path::Path};

use crate::{entries_of, pages, repository};

/// The pages that `wopf new` copies into a project.
const VENDORED: &str = "host/cli/template/vendor/wopf/docs";
/// Pages for deployers, which a project has no copy of. Only `limits.md` refers to them.
const NOT_VENDORED: [&str; 2] = ["cluster.md", "monitoring.md"];

/// A page without its blocks of code.
fn prose_of(page: &Path) -> String {
    fs::read_to_string(page).unwrap().split("```").step_by(2).collect()
}

fn relative_links(prose: &str) -> Vec<&str> {
    let targets = prose.split("](").skip(1).filter_map(|rest| rest.split_once(')')).map(|(target, _)| target);
    targets.filter(|target| !target.contains("://")).collect()
}

/// The anchors that GitHub gives to the headings.
fn anchors(prose: &str) -> Vec<String> {
    let mut anchors = Vec::new();
    for heading in prose.lines().filter(|line| line.starts_with('#')) {
        let words = heading.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
        anchors.push(words.replace(|c: char| !c.is_alphanumeric() && c != '-' && c != '_', ""));
    }
    anchors
}

/// GitHub shows a folder with its README.
fn has_anchor(target: &Path, anchor: &str) -> bool {
    let page = if target.is_dir() { target.join("README.md") } else { target.to_owned() };
    anchors(&prose_of(&page)).iter().any(|known| known == anchor)
}

fn broken_links(page: &Path) -> Vec<String> {
    let mut broken = Vec::new();
    for link in relative_links(&prose_of(page)) {
        let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
        let target = if file.is_empty() { page.to_owned() } else { page.parent().unwrap().join(file) };
        if !target.exists() || (!anchor.is_empty() && !has_anchor(&target, anchor)) {
            broken.push(link.to_owned());
        }
    }
    broken
}

#[test]
fn every_link_resolves() {
    let mut broken = Vec::new();
    for page in pages() {
        let name = page.strip_prefix(repository()).unwrap().display();
        broken.extend(broken_links(&page).iter().map(|link| format!("{name}: {link}")));
    }
    assert!(broken.is_empty(), "{broken:#?}");
}

#[test]
fn the_pages_in_a_new_project_link_to_each_other() {
    for page in entries_of(VENDORED) {
        let mut broken = broken_links(&page);
        if page.ends_with("limits.md") {
            broken.retain(|link| !NOT_VENDORED.iter().any(|file| link.starts_with(file)));
        }
        assert!(broken.is_empty(), "{}: {broken:?}", page.display());
    }
}
