//! A real PostgreSQL on loopback, with SCRAM, and with TLS under a private CA.

use std::{fs, process::Command};

use rustix::process::{Pid, Signal, geteuid, kill_process};
use serde_json::{Value, json};
use tempfile::TempDir;
use wopf_control_plane::Guarded;

use crate::{Authority, balancer::unused_port, conda_tool, eventually, printed, programs::guarded, scratch};

const PACKAGE: &str = "postgresql=18";
const SUPERUSER_PASSWORD: &str = "superuser-password";

pub struct Postgres {
    pub port: u16,
    pub authority: Authority,
    process: Option<Guarded>,
    folder: TempDir,
}

/// PostgreSQL refuses to run as root. In a user namespace it has another number, and can still read the same files.
fn unprivileged(program: &str) -> Command {
    let command = conda_tool(PACKAGE, program);
    if !geteuid().is_root() {
        return command;
    }
    let mut wrapped = Command::new("unshare");
    wrapped.args(["--map-user=65534", "--map-group=65534"]).arg(command.get_program());
    wrapped
}

impl Postgres {
    /// Like the administrator of a managed server, the role `admin` is no superuser. It has this password.
    pub const PASSWORD: &str = "admin-password";

    /// Only the role `plain`, which is like `admin`, may log in without TLS.
    pub fn start() -> Self {
        let mut server =
            Self { port: unused_port(), authority: Authority::default(), process: None, folder: scratch() };
        let (data, password) = (server.folder.path().join("data"), server.folder.path().join("password"));
        fs::write(&password, SUPERUSER_PASSWORD).unwrap();
        let options = ["--username=postgres", "--auth=scram-sha-256", "--encoding=UTF8", "--no-locale", "--no-sync"];
        printed(unprivileged("initdb").args(options).arg("--pwfile").arg(password).arg(&data));
        server.authority.write_for_server(&data);
        let rules = "hostssl all all 127.0.0.1/32 scram-sha-256\nhost all plain 127.0.0.1/32 scram-sha-256\n";
        fs::write(data.join("pg_hba.conf"), rules).unwrap();
        let settings = format!(
            "port = {}\nlisten_addresses = '127.0.0.1'\nunix_socket_directories = ''\nssl = on\nfsync = off\n\
             log_statement = ddl\nshared_buffers = 32MB\nautovacuum = off\ndynamic_shared_memory_type = mmap\n",
            server.port
        );
        fs::write(data.join("postgresql.auto.conf"), settings).unwrap();
        server.resume();
        for role in ["admin", "plain"] {
            server.sql(&format!("CREATE ROLE {role} LOGIN CREATEROLE CREATEDB PASSWORD '{}'", Self::PASSWORD));
        }
        server
    }

    /// Ends every session at once, so that the next start has to recover.
    pub fn crash(&mut self) {
        if let Some(mut process) = self.process.take() {
            _ = kill_process(Pid::from_raw(process.id() as i32).unwrap(), Signal::QUIT);
            eventually("PostgreSQL to end", || process.exit_status());
        }
    }

    pub fn resume(&mut self) {
        let mut process = guarded(unprivileged("postgres").args(["-D", "data"]), &self.folder.path().join("log"));
        eventually("PostgreSQL", || {
            process.check().unwrap();
            self.log().contains("ready to accept connections").then_some(())
        });
        self.process = Some(process);
    }

    /// Since the last start. It has every statement that changes a role or a database.
    pub fn log(&self) -> String {
        fs::read_to_string(self.folder.path().join("log")).unwrap()
    }

    /// The flag that lets the plugin `postgres` reach it.
    pub fn allowance(&self) -> String {
        format!("--allow-host=postgres=tcp://localhost:{}", self.port)
    }

    /// The Secret that a Database's `server` names.
    pub fn secret(&self) -> Value {
        let url = format!("postgresql://admin:{}@localhost:{}/postgres", Self::PASSWORD, self.port);
        json!({"stringData": {"url": url, "ca.crt": self.authority.pem()}})
    }

    /// As the superuser. Returns the rows, one on each line.
    #[track_caller]
    pub fn sql(&self, statements: &str) -> String {
        let url = format!("postgresql://postgres:{SUPERUSER_PASSWORD}@localhost:{}/postgres", self.port);
        self.sql_at(&url, statements).unwrap()
    }

    /// With psql, as an application would.
    pub fn sql_at(&self, url: &str, statements: &str) -> Result<String, String> {
        let mut psql = conda_tool(PACKAGE, "psql");
        let output = psql.args(["-XqAtw", "--dbname", url, "--command", statements]).output().unwrap();
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).trim_end().to_owned();
        if output.status.success() { Ok(text(&output.stdout)) } else { Err(text(&output.stderr)) }
    }

    /// The sessions of all clients but the one that asks.
    pub fn sessions(&self) -> usize {
        let others = "backend_type = 'client backend' AND pid <> pg_backend_pid()";
        self.sql(&format!("SELECT count(*) FROM pg_stat_activity WHERE {others}")).parse().unwrap()
    }
}

impl Drop for Postgres {
    /// A server that is killed leaves its shared memory behind.
    fn drop(&mut self) {
        self.crash();
    }
}
