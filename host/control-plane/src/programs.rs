//! Finding etcd and kube-apiserver, or getting them.

use std::{
    env,
    ffi::OsString,
    fs::{self, File},
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use anyhow::{Context, Result, anyhow, ensure};

use crate::download::Archive;

const CONDA_PACKAGES: [&str; 3] = ["kubernetes-server=1.34.3", "kubernetes-client=1.34.3", "etcd"];
/// Written last, so that an interrupted installation is not used.
const COMPLETE: &str = "complete";

#[derive(Clone, Debug)]
pub struct Programs {
    pub etcd: PathBuf,
    pub api_server: PathBuf,
    pub controller_manager: Option<PathBuf>,
    pub kubectl: Option<PathBuf>,
}

/// Where to look, in this order.
pub struct Search {
    /// `KUBEBUILDER_ASSETS`.
    pub assets: Option<PathBuf>,
    /// `PATH`, for the programs and for conda.
    pub path: OsString,
    pub cache: PathBuf,
    /// Lines of a SHA-512 and an address, one for each platform.
    pub archives: String,
}

impl Search {
    pub fn from_environment() -> Result<Self> {
        Ok(Self {
            assets: env::var_os("KUBEBUILDER_ASSETS").filter(|assets| !assets.is_empty()).map(PathBuf::from),
            path: env::var_os("PATH").unwrap_or_default(),
            cache: wopf_object::cache_directory()?.join("control-plane"),
            archives: include_str!("envtest.sha512").to_owned(),
        })
    }

    pub fn find(&self) -> Result<Programs> {
        if let Some(assets) = &self.assets {
            let missing =
                || format!("KUBEBUILDER_ASSETS names {}, which lacks etcd or kube-apiserver", assets.display());
            return programs_in(std::slice::from_ref(assets)).with_context(missing);
        }
        let path: Vec<_> = env::split_paths(&self.path).collect();
        if let Some(programs) = programs_in(&path) {
            return Ok(programs);
        }
        fs::create_dir_all(&self.cache).with_context(|| format!("cannot create {}", self.cache.display()))?;
        let lock = File::create(self.cache.join("lock"))?;
        lock.lock()?;
        let (conda, envtest) = (self.cache.join("conda-1.34"), self.cache.join("envtest-1.34"));
        if let Some(programs) = installed(&conda).or_else(|| installed(&envtest)) {
            return Ok(programs);
        }
        let mut failures = Vec::new();
        if let Some(installer) = ["micromamba", "mamba", "conda"].iter().find_map(|name| executable(&path, name)) {
            match install(&conda, |prefix| install_with_conda(&installer, prefix)) {
                Ok(programs) => return Ok(programs),
                Err(error) => failures.push(format!("{error:#}")),
            }
        }
        install(&envtest, |prefix| Archive::for_this_platform(&self.archives)?.unpack(&prefix.join("bin"))).map_err(|error| {
            failures.push(format!("{error:#}"));
            anyhow!(
                "etcd and kube-apiserver are missing: install micromamba, or put them on PATH or in KUBEBUILDER_ASSETS ({})",
                failures.join("; ")
            )
        })
    }
}

fn executable(directories: &[PathBuf], name: &str) -> Option<PathBuf> {
    let found = directories.iter().map(|directory| directory.join(name)).find(|path| path.is_file());
    std::path::absolute(found?).ok()
}

fn programs_in(directories: &[PathBuf]) -> Option<Programs> {
    Some(Programs {
        etcd: executable(directories, "etcd")?,
        api_server: executable(directories, "kube-apiserver")?,
        controller_manager: executable(directories, "kube-controller-manager"),
        kubectl: executable(directories, "kubectl"),
    })
}

fn installed(prefix: &Path) -> Option<Programs> {
    programs_in(&[prefix.join("bin")]).filter(|_| prefix.join(COMPLETE).exists())
}

fn install(prefix: &Path, fill: impl FnOnce(&Path) -> Result<()>) -> Result<Programs> {
    if prefix.exists() {
        fs::remove_dir_all(prefix)?;
    }
    fill(prefix)?;
    File::create(prefix.join(COMPLETE))?;
    installed(prefix).with_context(|| format!("{} lacks etcd or kube-apiserver", prefix.display()))
}

fn install_with_conda(installer: &Path, prefix: &Path) -> Result<()> {
    tracing::info!("installing etcd and Kubernetes from conda-forge into {}", prefix.display());
    let mut command = Command::new(installer);
    command
        .args(["create", "--yes", "--quiet", "--override-channels", "--channel", "conda-forge", "--prefix"])
        .arg(prefix);
    let output = command
        .args(CONDA_PACKAGES)
        .stdin(Stdio::null())
        .output()
        .with_context(|| format!("cannot run {}", installer.display()))?;
    let said = String::from_utf8_lossy(&output.stderr);
    ensure!(
        output.status.success(),
        "{} failed: {}",
        installer.display(),
        said.trim().lines().last().unwrap_or_default()
    );
    Ok(())
}
