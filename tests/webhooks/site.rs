//! `deploy/` with its Service, and replicas behind that.

use std::{
    net::SocketAddr,
    ops::Deref,
    sync::{Mutex, MutexGuard, PoisonError},
};

use crate::*;

pub struct Site {
    pub scene: Scene,
    pub installation: Installation,
    pub service: Balancer,
    /// There can be only one CRD of CronJobs.
    _turn: MutexGuard<'static, ()>,
}

pub struct Replica {
    host: Host,
    pub address: SocketAddr,
}

impl Deref for Replica {
    type Target = Host;

    fn deref(&self) -> &Host {
        &self.host
    }
}

impl Site {
    pub fn new() -> Self {
        static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());
        let turn = ONE_AT_A_TIME.lock().unwrap_or_else(PoisonError::into_inner);
        let scene = Scene::default();
        let installation = Installation::beside(&scene);
        let cluster_ip = text(&installation.system.get("v1/Service", "wopf-webhooks")["spec"]["clusterIP"]);
        Self { scene, installation, service: Balancer::on(&format!("{cluster_ip}:9443")), _turn: turn }
    }

    /// With the example `cronjob`, limited to the scene's namespace.
    pub fn with_cron_jobs() -> Self {
        let site = Self::new();
        site.installation.add("cronjob", "cronjob", json!({}), &["--watch-namespace", &site.scene.namespace]);
        site
    }

    /// Returns once it is ready. It is not yet among the Service's endpoints.
    pub fn start(&mut self, arguments: &[&str]) -> Replica {
        let address = free_address();
        let own = ["--webhook-service=wopf-webhooks", &format!("--webhook-listen={address}")].map(str::to_owned);
        self.installation.arguments = own.into_iter().chain(arguments.iter().map(ToString::to_string)).collect();
        Replica { host: self.installation.serve(), address }
    }

    /// Starts the only replica, and returns once CronJobs are admitted.
    pub fn start_alone(&mut self, arguments: &[&str]) -> Replica {
        let replica = self.start(arguments);
        self.service.set_endpoints(&[replica.address]);
        self.await_admission();
        replica
    }

    pub fn await_admission(&self) {
        self.installation.await_reason("cronjob", "Running");
        eventually("a CronJob to be admitted", || {
            let created = self.scene.try_create(V2, "probe", cron_job(json!({}))).ok()?;
            self.scene.delete(V2, "probe");
            (created["spec"]["concurrencyPolicy"] == "Allow").then_some(())
        });
    }

    /// The name of the plugin's configurations.
    pub fn configuration(&self) -> String {
        format!("cronjob.{}.wopf.dev", self.installation.system.namespace)
    }

    /// The PEM that the validating webhook and the conversion trust.
    pub fn bundles(&self) -> [String; 2] {
        [
            bundle_in(&self.scene.get(VALIDATING, &self.configuration())["webhooks"][0]["clientConfig"]),
            bundle_in(&self.scene.get(CRD, CRON_JOBS)["spec"]["conversion"]["webhook"]["clientConfig"]),
        ]
    }
}

impl Drop for Site {
    fn drop(&mut self) {
        // Without its conversion, the CRD's objects can be deleted whatever has become of the host.
        _ = self.scene.try_patch(
            CRD,
            CRON_JOBS,
            json!({"spec": {"conversion": {"strategy": "None", "webhook": null}}}),
        );
        for kind in ["mutatingwebhookconfiguration", "validatingwebhookconfiguration"] {
            _ = kubectl().args(["delete", kind, &self.configuration()]).output();
        }
        _ = kubectl().args(["delete", "crd", CRON_JOBS, "--timeout=90s"]).output();
    }
}
