//! The crates depend one way, each large library stays behind one of them, and no modules import each other in a circle.

mod graph;
mod sources;

use cargo_metadata::{DependencyKind, MetadataCommand, Package};

use self::{graph::Graph, sources::Crate};
use crate::*;

/// The table of docs/architecture.md: each crate, and the others of this workspace that it may use.
const MAY_USE: [(&str, &[&str]); 12] = [
    ("contract", &[]),
    ("object", &["contract"]),
    ("decisions", &["contract", "object"]),
    ("cluster", &["contract", "object"]),
    ("sandbox", &["contract"]),
    ("runtime", &["contract", "object", "decisions", "cluster", "sandbox"]),
    ("loader", &["contract", "object", "runtime", "sandbox"]),
    ("webhooks", &["contract", "object", "decisions", "cluster", "runtime"]),
    ("server", &["contract", "object", "loader", "runtime", "cluster", "webhooks"]),
    ("control-plane", &["object"]),
    ("macros", &["contract"]),
    ("sdk", &["contract", "macros"]),
];

/// The host's crates, the command line among them, and the SDK's.
fn packages() -> Vec<Package> {
    let metadata = MetadataCommand::new().current_dir(repository()).no_deps().exec().unwrap();
    let is_product = |package: &Package| {
        ["host", "sdk", "wit"]
            .iter()
            .any(|folder| package.manifest_path.starts_with(metadata.workspace_root.join(folder)))
    };
    let packages: Vec<_> = metadata.packages.iter().filter(|package| is_product(package)).cloned().collect();
    assert_eq!(packages.len(), MAY_USE.len() + 1, "a crate is missing from the table");
    packages
}

fn short_name(package: &Package) -> &str {
    package.name.strip_prefix("wopf-").unwrap_or("cli")
}

fn sources_of(package: &Package) -> Crate {
    let root = package.targets.iter().find(|target| target.is_lib() || target.is_proc_macro() || target.name == "wopf");
    Crate::read(root.unwrap().src_path.as_std_path())
}

#[test]
fn each_crate_uses_only_what_the_table_allows() {
    for package in packages() {
        let name = short_name(&package);
        let row = MAY_USE.iter().find(|(user, _)| *user == name);
        for used in package.dependencies.iter().filter(|dependency| dependency.kind == DependencyKind::Normal) {
            let is_allowed = match used.name.split_once('-').unwrap_or((&used.name, "")) {
                ("wopf", other) => name == "cli" || row.unwrap().1.contains(&other),
                ("wasmtime", _) => name == "sandbox",
                ("kube" | "k8s", _) => ["cluster", "sdk"].contains(&name),
                ("tokio" | "hyper" | "tracing", _) => !["contract", "object", "decisions"].contains(&name),
                ("clap", _) => name == "cli",
                _ => true,
            };
            assert!(is_allowed, "{name} may not use {}", used.name);
        }
    }
}

#[test]
fn no_modules_import_each_other_in_a_circle() {
    let mut circles = Vec::new();
    for package in packages() {
        let mut imports = sources_of(&package).imports();
        // `Context` leads to every capability, and each of those holds it.
        imports.retain(|(_, to)| !(short_name(&package) == "sdk" && *to == ["context"]));
        circles.extend(Graph::of(&imports).circle().map(|circle| format!("{}: {circle}", package.name)));
    }
    assert!(circles.is_empty(), "{circles:#?}");
}

#[test]
fn in_the_host_a_types_methods_stand_in_its_own_module() {
    for package in packages().iter().filter(|package| short_name(package) != "sdk") {
        assert_eq!(sources_of(package).foreign_impls(), [""; 0], "{}", package.name);
    }
}

#[test]
fn a_circle_is_found_through_a_re_export_and_between_folders() {
    let circle_in = |files: &[(&str, &str)]| {
        let folder = scratch();
        std::fs::create_dir(folder.path().join("a")).unwrap();
        for (name, text) in files {
            std::fs::write(folder.path().join(name), text).unwrap();
        }
        Graph::of(&Crate::read(&folder.path().join("lib.rs")).imports()).circle()
    };
    let root = ("lib.rs", "mod a; mod b; pub use self::{a::X, b::B};");
    let [a, x] = [("a/mod.rs", "mod x; mod y; pub use self::x::X;"), ("a/x.rs", "pub struct X;")];
    let b = ("b.rs", "use crate::X; pub struct B(X);");
    assert_eq!(circle_in(&[root, a, x, b, ("a/y.rs", "use super::X;")]), None);
    assert_eq!(circle_in(&[root, a, x, b, ("a/y.rs", "fn f(_: crate::B) {}")]).unwrap(), "a -> b -> a");
}
