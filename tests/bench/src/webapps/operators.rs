//! The WebApp operators, and how each is started.

use std::{net::TcpListener, time::Duration};

use wopf_test_kit::*;

use crate::operator::Operator;

pub const WOPF: &str = "wopf";
pub const KUBE_RS: [&str; 2] = ["kube-rs", "kube-rs-tuned"];
pub const CONTROLLER_RUNTIME: [&str; 2] = ["controller-runtime", "controller-runtime-tuned"];
pub const PEERS: [&str; 4] = [KUBE_RS[0], KUBE_RS[1], CONTROLLER_RUNTIME[0], CONTROLLER_RUNTIME[1]];
pub const ALL: [&str; 5] = [WOPF, PEERS[0], PEERS[1], PEERS[2], PEERS[3]];

const START_PATIENCE: Duration = Duration::from_secs(600);

/// Where wopf serves its readiness and metrics. It is chosen beforehand, since wopf logs only warnings here.
pub struct Endpoints {
    address: String,
}

impl Endpoints {
    pub fn on_a_free_port() -> Self {
        Self { address: TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().to_string() }
    }

    /// None unless the host answers with success.
    fn get(&self, path: &str) -> Option<String> {
        let request = ureq::get(format!("http://{}{path}", self.address));
        request.config().proxy(None).build().call().ok()?.body_mut().read_to_string().ok()
    }

    /// None while the host is down.
    pub fn body_bytes(&self) -> Option<f64> {
        let metrics = self.get("/metrics")?;
        metrics.lines().find_map(|line| line.strip_prefix("wopf_body_bytes ")?.parse().ok())
    }
}

/// Returns once the operator says that it is ready.
pub fn start(who: &str, endpoints: &Endpoints) -> Operator {
    let release = target_directory().join("release");
    let tuning: &[&str] = if who.ends_with("-tuned") { &["--tuned"] } else { &[] };
    let mut operator = if who == WOPF {
        Operator::host_at(&endpoints.address, &[plugin("webapp")], "warn")
    } else if KUBE_RS.contains(&who) {
        Operator::native(&release.join("kube-rs-webapp"), tuning)
    } else {
        Operator::native(&release.join("controller-runtime-peer"), &[tuning, &["webapp"]].concat())
    };
    eprintln!("{who}: pid {}", operator.id());
    if who == WOPF {
        eprintln!("{who}: http://{}/metrics", endpoints.address);
        eventually_within(START_PATIENCE, "the host to be ready", || {
            operator.assert_running();
            endpoints.get("/readyz")
        });
    } else {
        operator.await_ready();
    }
    operator
}
