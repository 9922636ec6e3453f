use std::{env, io, path::PathBuf};

/// Where wopf keeps what it can make or fetch again. The folder may not exist yet.
pub fn cache_directory() -> io::Result<PathBuf> {
    let variable = |name| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    let default = || Some(variable("XDG_CACHE_HOME").or_else(|| Some(env::home_dir()?.join(".cache")))?.join("wopf"));
    let directory = variable("WOPF_CACHE_DIR").or_else(default);
    std::path::absolute(directory.ok_or_else(|| io::Error::other("there is no home directory; set WOPF_CACHE_DIR"))?)
}
