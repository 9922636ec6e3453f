//! One operator with 60 shards on real replicas.

mod chaos;

use std::{
    collections::BTreeMap,
    thread,
    time::{Duration, Instant},
};

use wopf_test_kit::*;

use crate::{MIB, check, operator::cpu_seconds, options::Options, requests_served};

const SHARDS: u64 = 60;
const REPLICAS: usize = 5;
const PATIENCE: Duration = Duration::from_secs(300);

pub fn run(arguments: &[String]) -> bool {
    let options =
        Options::parse(arguments, &["throughput", "memory", "operators", "scale-down", "chaos"], &["minutes"]);
    plane_without_controllers();
    (!options.has_part("throughput") || throughput())
        & (!options.has_part("scale-down") || scale_down())
        & (!options.has_part("memory") || memory())
        & (!options.has_part("operators") || operators())
        & (!options.has_part("chaos") || chaos::run(Duration::from_secs(60 * options.number("minutes", 10) as u64)))
}

fn replica(scene: &Scene, config: Value) -> Launch {
    let flags = [format!("--lease={}/probe", scene.namespace), format!("--shards=probe={SHARDS}")];
    scene.wopf().probe_with(config).arguments(&[&flags[0], &flags[1]])
}

/// Returns the holdings once all shards are held, and no two replicas differ by more than one.
fn await_balance(hosts: &[Host]) -> Vec<u64> {
    eventually_within(PATIENCE, "the shards to be balanced", || {
        let mut held: Vec<_> = hosts.iter().map(|host| host.gauge("wopf_shards_held")).collect();
        held.sort();
        (held.iter().sum::<u64>() == SHARDS && held[held.len() - 1] - held[0] <= 1).then_some(held)
    })
}

fn start(launch: &Launch, replicas: usize) -> Vec<Host> {
    let hosts: Vec<_> = (0..replicas).map(|_| launch.start()).collect();
    await_balance(&hosts);
    hosts
}

/// The runs a second of a handler that always asks to run again, so that every replica has a backlog.
fn rate(script: &Value, replicas: usize) -> f64 {
    let scene = Scene::default();
    scene.create_things(2000);
    let launch = replica(&scene, json!({"enable": ["reconcile"], "scripts": {"reconcile": script}}));
    let hosts = start(&launch.clone().arguments(&["--log-level=info"]), replicas);
    thread::sleep(Duration::from_secs(4));
    let runs = || hosts.iter().map(|host| host.metric("wopf_handler_runs_total outcome=again")).sum::<u64>();
    let (before, began) = (runs(), Instant::now());
    thread::sleep(Duration::from_secs(20));
    (runs() - before) as f64 / began.elapsed().as_secs_f64()
}

fn throughput() -> bool {
    let waits = json!([{"nap": 1000}, "stampStatus", {"after": 50}]);
    let writes = json!(["stampStatus", {"after": 50}]);
    let compare = |(what, script, least): (&str, Value, f64)| {
        let [one, five] = [1, REPLICAS].map(|replicas| rate(&script, replicas));
        check(
            five / one >= least,
            format!(
                "handlers that {what}: {one:.0} a second on one replica, {five:.0} on five, {:.2} times",
                five / one
            ),
        )
    };
    [("wait a second and write", waits, 4.5), ("only write", writes, 0.0)].map(compare) == [true; 2]
}

fn memory() -> bool {
    const OBJECTS: usize = 20_000;
    let scene = Scene::default();
    scene.create_things(OBJECTS);
    let launch = replica(&scene, json!({"enable": ["delayed"]}));
    let sample = |hosts: &[Host]| {
        await_balance(hosts);
        eventually_within(PATIENCE, "each object to have one record", || {
            (hosts.iter().map(|host| host.gauge("wopf_objects")).sum::<u64>() == OBJECTS as u64).then_some(())
        });
        thread::sleep(Duration::from_secs(15));
        let records = |host: &Host| host.memory()["plugins"][0]["bytes"]["records"].as_f64().unwrap() / MIB;
        let all = hosts.iter().map(|host| [records(host), host.metric("wopf_heap_bytes") as f64 / MIB]);
        all.fold([0.0_f64; 2], |most, own| [most[0].max(own[0]), most[1].max(own[1])])
    };
    let mut hosts = vec![launch.start()];
    let [records_of_one, heap_of_one] = sample(&hosts);
    hosts.extend((1..REPLICAS).map(|_| launch.start()));
    let [records, heap] = sample(&hosts);
    let figures = format!(
        "{OBJECTS} objects: {records_of_one:.2} MiB of records in a heap of {heap_of_one:.2} on one replica; at most \
         {records:.2} in {heap:.2} on five, which hold {:?}",
        await_balance(&hosts)
    );
    check(records <= 1.1 * records_of_one / REPLICAS as f64, figures)
}

/// Many operators with one shard each, at rest.
fn operators() -> bool {
    const OPERATORS: usize = 500;
    const REST: Duration = Duration::from_secs(20);
    let scene = Scene::default();
    let add = |launch: Launch, n: usize| {
        launch
            .plugin_as(&format!("p{n}"), "probe", json!({"enable": ["reconcile"]}))
            .arguments(&[&format!("--shards=p{n}=1")])
    };
    let launch = (0..OPERATORS).fold(scene.wopf().arguments(&[&format!("--lease={}/all", scene.namespace)]), add);
    let hosts: Vec<_> = (0..REPLICAS).map(|_| launch.start()).collect();
    eventually_within(PATIENCE, "each replica to run a fifth of them", || {
        thread::sleep(Duration::from_secs(1));
        hosts.iter().all(|host| host.gauge("wopf_ready") as usize == OPERATORS / REPLICAS).then_some(())
    });
    thread::sleep(Duration::from_secs(10));
    let cpu = || hosts.iter().map(|host| 100.0 * cpu_seconds(host.id())).sum::<f64>();
    let (writes_before, cpu_before) = (lease_writes(), cpu());
    thread::sleep(REST);
    let (writes, percent) = (
        (lease_writes() - writes_before) / REST.as_secs_f64(),
        (cpu() - cpu_before) / REST.as_secs_f64() / REPLICAS as f64,
    );
    let resident = hosts.iter().map(|host| host.metric("process_resident_memory_bytes")).max().unwrap() as f64 / MIB;
    let figures = format!(
        "{OPERATORS} operators on five replicas: {writes:.1} writes to Leases a second; each replica takes {percent:.1}% of a core, \
         and at most {resident:.0} MiB"
    );
    // Each replica and the leader renew every 2 s, and the API server its own Lease every 10 s.
    check(writes <= (REPLICAS + 2) as f64 / 2.0, figures)
}

fn lease_writes() -> f64 {
    requests_served("leases", &["PATCH", "PUT", "POST", "DELETE"])
}

/// Edits an object every 20 ms, while the replicas are stopped one after another.
fn scale_down() -> bool {
    const OBJECTS: usize = 2000;
    let scene = Scene::default();
    scene.create_things(OBJECTS);
    let hosts =
        start(&replica(&scene, json!({"enable": ["reconcile"], "scripts": {"reconcile": [{"nap": 10}]}})), REPLICAS);
    hosts.iter().for_each(Host::settle);
    let mut edited = BTreeMap::new();
    thread::scope(|scope| {
        let stopping = scope.spawn(|| {
            for (left, host) in hosts.iter().enumerate().skip(1).rev() {
                thread::sleep(Duration::from_secs(2));
                host.terminate();
                await_balance(&hosts[..left]);
            }
            thread::sleep(Duration::from_secs(3));
        });
        for name in (0..OBJECTS).map(|n| format!("t{n}")).take_while(|_| !stopping.is_finished()) {
            edited.insert(name.clone(), now_millis());
            scene.patch(THING, &name, json!({"spec": {"size": 2}}));
            thread::sleep(Duration::from_millis(20));
        }
    });
    hosts[0].settle();
    let mut handled = BTreeMap::new();
    for run in hosts.iter().flat_map(Host::all_runs).filter(|run| run.object["spec"]["size"] == 2) {
        handled.entry(run.name).and_modify(|first: &mut i64| *first = run.at.min(*first)).or_insert(run.at);
    }
    let mut delays: Vec<_> = edited.iter().map(|(name, at)| handled[name] - at).collect();
    delays.sort();
    let (median, longest) = (delays[delays.len() / 2], delays[delays.len() - 1]);
    check(
        longest <= 2000,
        format!(
            "from five replicas to one: {} edits waited {median} ms at the median, and at most {longest}",
            delays.len()
        ),
    )
}
