//! A throwaway Kubernetes control plane on loopback: real etcd, kube-apiserver and kube-controller-manager.
//!
//! There is no kubelet and no scheduler, so Pods never run. It leaves no process and no data behind, however the
//! process that started it ends.

mod client;
mod credentials;
mod download;
mod process;
mod programs;

use std::{
    net::TcpListener,
    path::{Path, PathBuf},
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, bail};

pub use self::{
    client::Client,
    process::Guarded,
    programs::{Programs, Search},
};
use self::{credentials::Credentials, process::Scratch};

const START_TIMEOUT: Duration = Duration::from_secs(120);
/// Another process can take a port between its choosing and its use.
const ATTEMPTS: u32 = 3;
/// Those that make deletion, ServiceAccounts, aggregated roles and ReplicaSets work. A Job stays as it is written.
const CONTROLLERS: &str = "garbagecollector,namespace,serviceaccount,clusterrole-aggregation,deployment";

pub struct ControlPlane {
    pub client: Client,
    pub programs: Programs,
    /// The URL of its etcd.
    pub etcd: String,
    /// The processes go before their directory does.
    processes: Vec<Guarded>,
    directory: Scratch,
}

impl ControlPlane {
    /// Finds or installs the programs, and returns once the server is ready.
    pub fn start() -> Result<Self> {
        let programs = Search::from_environment()?.find()?;
        if programs.controller_manager.is_none() {
            tracing::warn!(
                "there is no kube-controller-manager, so children outlive their owners and namespaces never finish deleting"
            );
        }
        Self::start_with(&programs)
    }

    pub fn start_with(programs: &Programs) -> Result<Self> {
        let mut attempt = 1;
        loop {
            match Self::try_start(programs) {
                Err(error) if attempt < ATTEMPTS && format!("{error:#}").contains("address already in use") => {
                    attempt += 1
                }
                started => return started.context("cannot start the local control plane"),
            }
        }
    }

    fn try_start(programs: &Programs) -> Result<Self> {
        let directory = Scratch::new()?;
        let [etcd, peer, secure] = free_ports()?;
        let credentials = Credentials::write(directory.path(), &format!("https://127.0.0.1:{secure}"))?;
        let (etcd, peer) = (format!("http://127.0.0.1:{etcd}"), format!("http://127.0.0.1:{peer}"));
        let client = credentials.client()?;
        let mut plane =
            Self { client, programs: programs.clone(), etcd: etcd.clone(), processes: Vec::new(), directory };
        plane.spawn(
            &programs.etcd,
            &format!(
                "--data-dir=etcd --unsafe-no-fsync --listen-client-urls={etcd} --advertise-client-urls={etcd} \
                 --listen-peer-urls={peer} --initial-advertise-peer-urls={peer} --initial-cluster=default={peer}"
            ),
        )?;
        plane.spawn(
            &programs.api_server,
            &format!(
                "--etcd-servers={etcd} --bind-address=127.0.0.1 --advertise-address=127.0.0.1 --secure-port={secure} \
                 --tls-cert-file=server.crt --tls-private-key-file=server.key --token-auth-file=tokens.csv \
                 --authorization-mode=RBAC --endpoint-reconciler-type=none --service-cluster-ip-range=127.1.0.0/16 \
                 --service-account-key-file=accounts.pub --service-account-signing-key-file=accounts.key \
                 --service-account-issuer=https://localhost \
                 --enable-admission-plugins=OwnerReferencesPermissionEnforcement"
            ),
        )?;
        plane.await_ok("/readyz")?;
        plane.await_ok("/api/v1/namespaces/default")?;
        if let Some(program) = &programs.controller_manager {
            plane.spawn(
                program,
                &format!("--kubeconfig=kubeconfig --leader-elect=false --secure-port=0 --controllers={CONTROLLERS}"),
            )?;
            plane.await_ok("/api/v1/namespaces/default/serviceaccounts/default")?;
        }
        Ok(plane)
    }

    /// The paths in `arguments` are relative to the plane's directory, so none holds a space.
    fn spawn(&mut self, program: &Path, arguments: &str) -> Result<()> {
        let log = self.directory.path().join(program.file_name().unwrap_or_default()).with_extension("log");
        let mut command = Guarded::command(program);
        command.args(arguments.split_whitespace()).current_dir(self.directory.path());
        self.processes.push(Guarded::spawn(command, &log)?);
        Ok(())
    }

    fn await_ok(&mut self, path: &str) -> Result<()> {
        let began = Instant::now();
        while !matches!(self.client.send("GET", path, None), Ok((200, _))) {
            self.processes.iter_mut().try_for_each(Guarded::check)?;
            if began.elapsed() > START_TIMEOUT {
                let said = self.processes.last().map(Guarded::last_words).unwrap_or_default();
                bail!("{path} did not answer within {} s: {said}", START_TIMEOUT.as_secs());
            }
            thread::sleep(Duration::from_millis(100));
        }
        Ok(())
    }

    /// It grants every right, on this control plane alone.
    pub fn kubeconfig(&self) -> PathBuf {
        self.directory.path().join("kubeconfig")
    }
}

fn free_ports() -> Result<[u16; 3]> {
    let bind = || TcpListener::bind("127.0.0.1:0");
    let [a, b, c] = [bind()?, bind()?, bind()?];
    Ok([a.local_addr()?.port(), b.local_addr()?.port(), c.local_addr()?.port()])
}
