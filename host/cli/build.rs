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

/// Linux maps a program 64 KiB or more at a time, so a function that runs makes its neighbours resident too. The script
/// puts those that run together. Rust's default linkers read it; mold and gold do not.
fn can_order_code() -> bool {
    let said = |name| env::var(name).unwrap_or_default();
    said("CARGO_CFG_TARGET_OS") == "linux"
        && said("RUSTC_LINKER").is_empty()
        && !said("CARGO_ENCODED_RUSTFLAGS").contains("link")
}

fn main() -> io::Result<()> {
    if can_order_code() {
        println!("cargo::rerun-if-changed=layout.ld");
        println!("cargo::rustc-link-arg-bins=-T{}", std::path::absolute("layout.ld")?.display());
    }
    if can_pack_relocations() == Some(true) {
        println!("cargo::rustc-link-arg-bins=-Wl,-z,pack-relative-relocs");
    }
    let mut entries = String::new();
    list(Path::new("template"), "", &mut entries)?;
    fs::write(Path::new(&env::var_os("OUT_DIR").unwrap_or_default()).join("template.rs"), format!("&[{entries}]"))
}
