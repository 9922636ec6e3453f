//! The envtest archive, for machines without conda.

use std::{
    env::consts::{ARCH, OS},
    fs::{self, File},
    io::{self, Read, Seek},
    os::unix::fs::PermissionsExt,
    path::Path,
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use indicatif::{ProgressBar, ProgressStyle};
use sha2::{Digest, Sha512};

const MAX_BYTES: u64 = 512 * 1024 * 1024;
const PROGRAMS: [&str; 3] = ["etcd", "kube-apiserver", "kubectl"];

pub(crate) struct Archive<'a> {
    sha512: &'a str,
    url: &'a str,
}

impl<'a> Archive<'a> {
    pub fn for_this_platform(list: &'a str) -> Result<Self> {
        let platform = format!(
            "{}-{}",
            OS.replace("macos", "darwin"),
            ARCH.replace("x86_64", "amd64").replace("aarch64", "arm64")
        );
        let entries = list.lines().filter_map(|line| line.split_once("  ")).map(|(sha512, url)| Self { sha512, url });
        entries
            .into_iter()
            .find(|archive| archive.url.contains(&platform))
            .with_context(|| format!("there is no envtest archive for {platform}"))
    }

    /// Nothing is unpacked before the whole archive has matched its sum.
    pub fn unpack(&self, to: &Path) -> Result<()> {
        tracing::info!("downloading etcd and kube-apiserver from {}", self.url);
        let mut file = self.download().with_context(|| format!("cannot download {}", self.url))?;
        let mut hasher = Sha512::new();
        file.rewind()?;
        io::copy(&mut file, &mut hasher)?;
        ensure!(hex::encode(hasher.finalize()) == self.sha512, "{} does not match its pinned SHA-512", self.url);
        file.rewind()?;
        fs::create_dir_all(to)?;
        for entry in tar::Archive::new(flate2::read::GzDecoder::new(file)).entries()? {
            let mut entry = entry?;
            let path = entry.path()?.into_owned();
            if let Some(name) = PROGRAMS.iter().find(|name| path.ends_with(name)) {
                io::copy(&mut entry, &mut File::create(to.join(name))?)?;
                fs::set_permissions(to.join(name), fs::Permissions::from_mode(0o755))?;
            }
        }
        Ok(())
    }

    fn download(&self) -> Result<File> {
        crate::client::install_tls_provider();
        let proxy = ureq::Proxy::try_from_env().filter(|_| !self.url.starts_with("http://127.0.0.1:"));
        let config = ureq::get(self.url).config().proxy(proxy).timeout_connect(Some(Duration::from_secs(20)));
        let body = config.timeout_global(Some(Duration::from_secs(1800))).build().call()?.into_body();
        let bar = body.content_length().map_or_else(ProgressBar::no_length, ProgressBar::new);
        bar.set_style(ProgressStyle::with_template("{bar:40} {bytes} of {total_bytes}, {eta} left")?);
        let mut file = tempfile::tempfile()?;
        let copied = io::copy(&mut bar.wrap_read(body.into_reader()).take(MAX_BYTES), &mut file);
        bar.finish_and_clear();
        Ok(copied.map(|_| file)?)
    }
}
