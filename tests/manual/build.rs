//! Turns each page of the manual into one file of Rust, which holds the page's examples in their order.
//!
//! Every other line of the page becomes an empty line, so the line number in a compiler's error is that of the page.

use std::{
    env, fs, io,
    path::{Path, PathBuf},
};

fn main() -> io::Result<()> {
    let output = PathBuf::from(env::var_os("OUT_DIR").unwrap_or_default());
    let mut pages = vec![PathBuf::from("../../README.md")];
    for entry in fs::read_dir("../../docs")? {
        pages.push(entry?.path());
    }
    println!("cargo::rerun-if-changed=../../README.md");
    println!("cargo::rerun-if-changed=../../docs");

    for page in pages.iter().filter(|page| page.extension().is_some_and(|extension| extension == "md")) {
        let file = Path::new(page.file_name().unwrap_or_default()).with_extension("rs");
        fs::write(output.join(file), examples_of(&fs::read_to_string(page)?))?;
    }
    Ok(())
}

fn examples_of(page: &str) -> String {
    let mut code = String::new();
    // Splitting at the fences leaves prose at the even positions, and blocks of code at the odd ones. A block that is
    // marked `ignore` needs a client crate, and a test plugin has the same calls.
    for (position, part) in page.split("```").enumerate() {
        match part.strip_prefix("rust").filter(|example| position % 2 == 1 && !example.starts_with(",ignore")) {
            // A test with a `Cluster` is compiled and not run, since this crate is not a plugin that it could build.
            Some(example) if example.contains("Cluster::start") => code += &example.replace("#[test]", ""),
            Some(example) => code += example,
            None => code.extend(part.matches('\n')),
        }
    }
    code
}
