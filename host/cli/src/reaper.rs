//! As PID 1, the host inherits every orphan of its container, such as those of `kubectl exec`.

use std::{collections::BTreeSet, fs, time::Duration};

use rustix::process::{Pid, WaitOptions, waitpid};
use tokio::signal::unix::{SignalKind, signal};

/// The host's own children are reaped by whoever started them, far sooner than this.
const UNCLAIMED: Duration = Duration::from_secs(2);

pub async fn reap_orphans() {
    let Some(mut ended) = (std::process::id() == 1).then(|| signal(SignalKind::child()).ok()).flatten() else { return };
    loop {
        let before = zombies();
        tokio::time::sleep(UNCLAIMED).await;
        for zombie in before.intersection(&zombies()) {
            _ = waitpid(Pid::from_raw(*zombie), WaitOptions::NOHANG);
        }
        ended.recv().await;
    }
}

fn zombies() -> BTreeSet<i32> {
    let ids = fs::read_dir("/proc")
        .into_iter()
        .flatten()
        .flatten()
        .filter_map(|entry| entry.file_name().to_str()?.parse().ok());
    let is_own_zombie = |stat: String| stat.rsplit_once(") ").is_some_and(|(_, fields)| fields.starts_with("Z 1 "));
    ids.filter(|id| fs::read_to_string(format!("/proc/{id}/stat")).is_ok_and(is_own_zombie)).collect()
}
