//! A real Redis on loopback.

use std::fs;

use tempfile::TempDir;
use wopf_control_plane::Guarded;

use crate::{Authority, balancer::unused_port, conda_tool, eventually, programs::guarded, scratch};

pub struct Redis {
    pub port: u16,
    /// It asks for a client certificate there.
    pub tls_port: u16,
    pub authority: Authority,
    _process: Guarded,
    _folder: TempDir,
}

impl Redis {
    pub fn start() -> Self {
        let (folder, authority, port, tls_port) = (scratch(), Authority::default(), unused_port(), unused_port());
        authority.write_for_server(folder.path());
        let arguments = format!(
            "--bind 127.0.0.1 --port {port} --tls-port {tls_port} --tls-cert-file server.crt --tls-key-file server.key \
             --tls-ca-cert-file ca.crt"
        );
        let log = folder.path().join("log");
        let mut process = guarded(conda_tool("redis-server=8", "redis-server").args(arguments.split(' ')), &log);
        eventually("Redis", || {
            process.check().unwrap();
            fs::read_to_string(&log).unwrap().contains("Ready to accept connections tls").then_some(())
        });
        Self { port, tls_port, authority, _process: process, _folder: folder }
    }
}
