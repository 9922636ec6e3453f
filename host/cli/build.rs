//! Embeds `template`, the project that `wopf new` writes. Most of it is links to the sources that the workspace tests.
//! Also tells the linker how to keep little of the program resident.

use std::{env, fmt::Write, fs, io, path::Path, process::Command};

fn list(folder: &Path, name: &str, entries: &mut String) -> io::Result<()> {
    println!("cargo::rerun-if-changed={}", folder.display());
    let mut paths = fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
    paths.sort();
    for path in paths {
        // A file that is called Cargo.toml would make cargo leave its folder out of the package.
        let inner = format!("{name}{}", path.file_name().unwrap_or_default().to_string_lossy().trim_end_matches(".in"));
        match path.is_dir() {
            true => list(&path, &format!("{inner}/"), entries)?,
            false => _ = writeln!(entries, "({inner:?}, include_str!({:?})),", std::path::absolute(&path)?),
        }
    }
    Ok(())
}

/// Relocations are read at start and stay resident, nearly 2 MiB of them. glibc reads a packed form since 2.36.
fn can_pack_relocations() -> Option<bool> {
    let said = String::from_utf8(Command::new("getconf").arg("GNU_LIBC_VERSION").output().ok()?.stdout).ok()?;
    let minor: u32 = said.trim().strip_prefix("glibc 2.")?.parse().ok()?;
    Some(minor >= 36 && env::var_os("TARGET") == env::var_os("HOST"))
}

/// Tries an argument on an empty program.
fn linker_takes(argument: &str) -> Option<bool> {
    let source = Path::new(&env::var_os("OUT_DIR")?).join("empty.rs");
    fs::write(&source, "fn main() {}").ok()?;
    let mut rustc = Command::new(env::var_os("RUSTC")?);
    rustc.arg(&source).arg("--out-dir").arg(source.parent()?).arg("--target").arg(env::var_os("TARGET")?);
    rustc.args(env::var("RUSTC_LINKER").map(|linker| format!("-Clinker={linker}")));
    rustc.args(env::var("CARGO_ENCODED_RUSTFLAGS").ok()?.split_terminator('\x1f'));
    Some(rustc.arg(format!("-Clink-arg={argument}")).output().ok()?.status.success())
}

fn main() -> io::Result<()> {
    // docs/development.md says what it is for. lld and GNU ld read it; mold, gold and Apple's linker do not.
    let layout = format!("-T{}", std::path::absolute("layout.ld")?.display());
    println!("cargo::rerun-if-changed=layout.ld");
    if linker_takes(&layout) == Some(true) {
        println!("cargo::rustc-link-arg-bins={layout}");
    }
    if can_pack_relocations() == Some(true) {
        println!("cargo::rustc-link-arg-bins=-Wl,-z,pack-relative-relocs");
    }
    let mut entries = String::new();
    list(Path::new("template"), "", &mut entries)?;
    fs::write(Path::new(&env::var_os("OUT_DIR").unwrap_or_default()).join("template.rs"), format!("&[{entries}]"))
}
