//! The host's binary, and plugins that it builds.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
    process::Command,
    sync::Mutex,
};

use wopf_control_plane::Guarded;

pub fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(2).unwrap()
}

/// `target/debug` or `target/release`.
fn profile_directory() -> PathBuf {
    std::env::current_exe().unwrap().ancestors().skip(1).find(|folder| !folder.ends_with("deps")).unwrap().to_owned()
}

pub fn target_directory() -> PathBuf {
    profile_directory().parent().unwrap().to_owned()
}

/// The host that `WOPF_BINARY` names, to be used as it is.
pub fn prebuilt_wopf() -> Option<PathBuf> {
    std::env::var_os("WOPF_BINARY").map(|file| std::path::absolute(file).unwrap())
}

/// The host under test.
pub fn wopf_binary() -> PathBuf {
    prebuilt_wopf().unwrap_or_else(|| profile_directory().join("wopf"))
}

/// For a command that runs cargo. `cargo run` and `cargo test` describe the running package in variables, and ring's
/// build script watches some of them. A nested cargo that inherited them would rebuild ring and all that depends on it.
pub fn without_cargo_variables(mut command: Command) -> Command {
    for (name, _) in std::env::vars_os() {
        if ["CARGO_PKG_", "CARGO_MANIFEST_"].iter().any(|prefix| name.to_string_lossy().starts_with(prefix)) {
            command.env_remove(name);
        }
    }
    command
}

/// A program from a folder's `requirements.txt`, installed in a virtual environment of its own.
pub fn python_tool(folder: &Path, name: &str) -> PathBuf {
    static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());
    let _turn = ONE_AT_A_TIME.lock();
    let environment = profile_directory().join(name);
    printed(Command::new("python3").args(["-m", "venv"]).arg(&environment));
    printed(Command::new(environment.join("bin/pip")).args(["install", "-qr"]).arg(folder.join("requirements.txt")));
    environment.join("bin").join(name)
}

/// A program from conda-forge, installed once in an environment of its own. `package` is such as `cosign=3.0`.
pub fn conda_tool(package: &str, name: &str) -> Command {
    static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());
    let _turn = ONE_AT_A_TIME.lock();
    let prefix = profile_directory().join(package.replace('=', "-"));
    let program = prefix.join("bin").join(name);
    if !program.exists() {
        let create =
            ["create", "--yes", "--quiet", "--override-channels", "--channel=conda-forge", package, "--prefix"];
        printed(Command::new("micromamba").args(create).arg(&prefix));
    }
    Command::new(program)
}

/// Runs a server of [`conda_tool`] or another command's program, until the result is dropped.
pub(crate) fn guarded(command: &Command, log: &Path) -> Guarded {
    let mut guarded = Guarded::command(command.get_program());
    guarded.args(command.get_args()).current_dir(log.parent().unwrap());
    Guarded::spawn(guarded, log).unwrap()
}

/// The only place where a host under test writes.
pub fn cache() -> PathBuf {
    profile_directory().join("wopf-cache")
}

pub fn scratch() -> tempfile::TempDir {
    tempfile::tempdir().unwrap()
}

/// No test may find the user's own cluster.
fn isolated(mut command: Command) -> Command {
    command.env("WOPF_CACHE_DIR", cache()).env("KUBECONFIG", "/nonexistent/kubeconfig");
    command.env_remove("WOPF_LOG_FORMAT").env_remove("WOPF_LOG_LEVEL").env("NO_PROXY", "127.0.0.1,localhost");
    command.current_dir(repository());
    command
}

pub fn wopf() -> Command {
    isolated(Command::new(wopf_binary()))
}

pub(crate) fn guarded_wopf() -> Command {
    isolated(Guarded::command(wopf_binary()))
}

pub(crate) fn guarded_wopf_under(ulimit: &str) -> Command {
    let mut command = Guarded::command("sh");
    command.args(["-c", &format!(r#"ulimit {ulimit} && exec "$0" "$@""#)]).arg(wopf_binary());
    isolated(command)
}

/// Builds and compiles a plugin, once for the process. `name` is a folder of `plugins`, `examples` or `tests/plugins`.
pub fn plugin(name: &str) -> PathBuf {
    static BUILT: Mutex<BTreeMap<String, PathBuf>> = Mutex::new(BTreeMap::new());
    let mut built = BUILT.lock().expect("an earlier build of a plugin failed");
    let build = || {
        let mut folders =
            ["plugins", "examples", "tests/plugins"].into_iter().map(|folder| repository().join(folder).join(name));
        // Cargo may need the user's proxy.
        let mut command = without_cargo_variables(Command::new(wopf_binary()));
        // The build also compiles the module into the cache.
        command.env("WOPF_CACHE_DIR", cache());
        let output = command.arg("build").arg(folders.find(|folder| folder.exists()).unwrap()).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        PathBuf::from(String::from_utf8(output.stdout).unwrap().trim_end())
    };
    built.entry(name.to_owned()).or_insert_with(build).clone()
}

/// The stdout of a command that must succeed.
#[track_caller]
pub fn printed(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

/// For a command that must fail with one line, which has these parts.
#[track_caller]
pub fn refused(command: &mut Command, parts: &[&str]) {
    let output = command.output().unwrap();
    let error = String::from_utf8(output.stderr).unwrap();
    assert_eq!((output.status.code(), error.lines().count(), output.stdout.len()), (Some(1), 1, 0), "{error}");
    parts.iter().for_each(|part| crate::assert_contains(&error, part));
}
