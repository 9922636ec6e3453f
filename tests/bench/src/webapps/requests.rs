//! Requests as the API server counts them.

use std::ops::Sub;

use wopf_test_kit::{plane, text};

/// Events and discovery are left out, and so is what the server asks of itself for other kinds.
const RESOURCES: [&str; 4] = ["webapps", "configmaps", "services", "deployments"];

/// Failed requests count too. Watches do not.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Requests {
    /// GETs of one object.
    pub reads: i64,
    /// Each page is one.
    pub lists: i64,
    pub writes: i64,
}

impl Requests {
    /// Those of all clients, since the server started.
    pub fn served() -> Self {
        let metrics = text(&plane().client.send("GET", "/metrics", None).unwrap().1);
        let mut requests = Self::default();
        for line in metrics.lines().filter(|line| line.starts_with("apiserver_request_total{")) {
            let label = |name| line.split_once(&format!(",{name}=\"")).unwrap().1.split('"').next().unwrap();
            if !RESOURCES.contains(&label("resource")) {
                continue;
            }
            let count = line.rsplit(' ').next().unwrap().parse::<f64>().unwrap() as i64;
            match label("verb") {
                "GET" => requests.reads += count,
                "LIST" => requests.lists += count,
                "WATCH" => {}
                _ => requests.writes += count,
            }
        }
        requests
    }
}

impl Sub for Requests {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self { reads: self.reads - other.reads, lists: self.lists - other.lists, writes: self.writes - other.writes }
    }
}
