//! Embeds the projects that `wopf new` writes. Most of them is links to the sources that the workspace tests.

use std::{env, fmt::Write, fs, io, path::Path};

fn list(folder: &Path, name: &str, entries: &mut String) -> io::Result<()> {
    println!("cargo::rerun-if-changed={}", folder.display());
    let mut paths = fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
    paths.retain(|path| !path.ends_with("__pycache__"));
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

fn main() -> io::Result<()> {
    for template in ["template", "template-python"] {
        let mut entries = String::new();
        list(Path::new(template), "", &mut entries)?;
        let file = Path::new(&env::var_os("OUT_DIR").unwrap_or_default()).join(template).with_extension("rs");
        fs::write(file, format!("&[{entries}]"))?;
    }
    Ok(())
}
