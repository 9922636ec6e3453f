//! A plan for 5,000 WebApps, under the memory limit of a small container.

use std::{fs, thread, time::Duration, time::Instant};

use wopf_test_kit::*;

use crate::{MIB, check};

const WEB_APP: &str = "examples.wopf.dev/v1/WebApp";
const WEB_APPS: usize = 5000;
const LIMIT_MIB: f64 = 128.0;

pub fn run() -> bool {
    plane_without_controllers();
    let scene = Scene::for_plugin("webapp");
    scene.create(CONFIG_MAP, "settings", json!({"data": {"text": random_text(16 * 1024)}}));
    in_parallel(WEB_APPS, |n| {
        scene.create(
            WEB_APP,
            &format!("a{n}"),
            json!({"spec": {"image": "shop:1", "replicas": 2, "settings": "settings"}}),
        );
    });
    let launch = scene.wopf().plugin("webapp").arguments(&[&format!("--memory-limit={LIMIT_MIB}Mi")]);
    let (mut command, directory) = launch.plan_command();
    let (output, began) = (directory.path().join("plan"), Instant::now());
    let mut process = command.stdout(fs::File::create(&output).unwrap()).spawn().unwrap();
    let (status_file, mut peak) = (format!("/proc/{}/status", process.id()), 0.0);
    while process.try_wait().unwrap().is_none() {
        let status = fs::read_to_string(&status_file).unwrap_or_default();
        let kibibytes =
            status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.split_whitespace().next()?.parse().ok());
        peak = kibibytes.map_or(peak, |kibibytes: f64| kibibytes * 1024.0 / MIB);
        thread::sleep(Duration::from_millis(10));
    }
    let printed = fs::read_to_string(output).unwrap();
    let (seconds, lines) = (began.elapsed().as_secs(), printed.lines().count());
    let sum = format!("{} to create, {WEB_APPS} to update", 3 * WEB_APPS);
    check(printed.contains(&sum), format!("{sum}, told in {lines} lines after {seconds} s"))
        & check(peak <= LIMIT_MIB, format!("a peak of {peak:.1} MiB resident, under a limit of {LIMIT_MIB}"))
}
