//! Outbound TCP.

use std::{
    io::{self, Read},
    net::TcpListener,
    sync::mpsc,
    thread,
};

use rustix::process::Signal;

use crate::{http::attempt, *};

/// Sends back what it gets. The channel has all that each connection sent, once that has ended.
fn echo() -> (u16, mpsc::Receiver<String>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let (port, (sender, ended)) = (listener.local_addr().unwrap().port(), mpsc::channel());
    thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let (mut heard, mut piece) = (Vec::new(), [0; 64]);
            while let Ok(length @ 1..) = stream.read(&mut piece) {
                heard.extend(&piece[..length]);
                _ = io::Write::write_all(&mut stream, &piece[..length]);
            }
            if sender.send(String::from_utf8(heard).unwrap()).is_err() {
                return;
            }
        }
    });
    (port, ended)
}

pub fn allowing(launch: Launch, servers: &[String]) -> Launch {
    servers.iter().fold(launch, |launch, server| launch.arguments(&[&format!("--allow-host=probe=tcp://{server}")]))
}

fn ping(host: &str, port: u16) -> Value {
    json!({"tcp": [format!("{host}:{port}"), [{"send": "ping"}, {"receive": 4}]]})
}

fn next(ended: &mpsc::Receiver<String>) -> String {
    eventually("a connection to end", || ended.try_recv().ok())
}

#[test]
fn nothing_is_reached_by_default_or_by_an_entry_for_http() {
    let (scene, (port, ended)) = (Scene::default(), echo());
    let host = scene.wopf().probe(&["reconcile"]).arguments(&[&format!("--allow-host=probe=127.0.0.1:{port}")]).start();
    assert_contains(&attempt(&scene, &host, ping("127.0.0.1", port))["error"], &format!("tcp://127.0.0.1:{port}"));
    let by_name = json!({"connect": ["localhost", port, 1]});
    assert_contains(&attempt(&scene, &host, by_name)["error"], &format!("tcp://localhost:{port}"));
    host.await_log("tcp://localhost:PORT");
    assert!(ended.try_recv().is_err());
}

#[test]
fn only_allowed_names_and_ports_are_reached() {
    let (scene, [(named, _one), (numbered, _two), (globbed, heard)]) = (Scene::default(), [echo(), echo(), echo()]);
    let entries = [format!("LocalHost:{named}"), format!("127.0.0.1:{numbered}"), format!("*:{globbed}")];
    let host = allowing(scene.wopf().probe(&["reconcile"]), &entries).start();
    let attempt = |action| attempt(&scene, &host, action);
    assert_eq!(attempt(ping("localhost", named)), "ping");
    assert_eq!(attempt(ping("127.0.0.1", numbered)), "ping");
    // The address of a name is open only to the call that looked it up, and a glob opens nothing on this machine.
    for refused in [ping("127.0.0.1", named), ping("127.0.0.1", globbed), ping("localhost", globbed)] {
        assert_contains(&attempt(refused)["error"], "not allowed");
    }
    assert_contains(&attempt(json!({"get": format!("http://localhost:{named}")}))["error"], "not allowed");
    for refused in ["listen", "udp"] {
        assert_contains(&attempt(json!(refused))["error"], "Permission denied");
    }
    assert!(heard.try_recv().is_err());
}

#[test]
fn a_failure_names_its_cause() {
    let (scene, tarpit, closed) = (Scene::default(), Tarpit::deaf(), free_address());
    let host = allowing(scene.wopf().probe(&["reconcile"]), &[tarpit.address.clone(), closed.to_string()]).start();
    let connect = |address: &str, count: usize| {
        let (name, port) = address.split_once(':').unwrap();
        attempt(&scene, &host, json!({"connect": [name, port.parse::<u16>().unwrap(), count]}))["error"].clone()
    };
    assert_contains(&connect(&closed.to_string(), 1), &format!("cannot connect to {closed}: Connection refused"));
    assert_contains(&connect(&tarpit.address, 32), "kept the connection waiting for 200ms");
    assert_contains(&connect(&tarpit.address, 33), "the call has 32 connections open");
    eventually("all to be closed", || (tarpit.established() == 0).then_some(()));
}

#[test]
fn a_connection_ends_with_its_call_and_delivers_what_was_written() {
    let (scene, (port, ended)) = (Scene::default(), echo());
    let address = format!("127.0.0.1:{port}");
    let host = allowing(scene.wopf().probe(&["reconcile"]), std::slice::from_ref(&address)).start();
    attempt(&scene, &host, json!({"tcp": [address, [{"send": "last words"}, "forget"]]}));
    assert_eq!(next(&ended), "last words");
    assert_eq!(host.metric("wopf_account_used resource=sockets"), 0);
}

#[test]
fn a_daemon_keeps_a_connection_while_it_sleeps_and_until_it_is_stopped() {
    let (scene, (port, ended)) = (Scene::default(), echo());
    let address = format!("127.0.0.1:{port}");
    let host = allowing(scene.wopf().probe(&["daemon"]), std::slice::from_ref(&address)).start();
    let steps = json!([{"send": "a"}, {"sleep": 1}, {"send": "b"}, {"receive": 2}]);
    scene.create(THING, "a", scripted("daemon", json!([{"tcp": [address, steps]}, {"tcp": [address, ["drain"]]}])));
    assert_eq!((host.await_said(1)[0].clone(), next(&ended)), (json!("ab"), "ab".to_owned()));
    host.await_metric("wopf_account_used resource=sockets", 1);
    scene.delete(THING, "a");
    assert_eq!(next(&ended), "");
    host.await_metric("wopf_account_used resource=sockets", 0);
}

#[test]
fn a_leader_that_was_frozen_past_its_lease_sends_nothing_more() {
    let (scene, web, (port, ended)) = (Scene::default(), Server::web(), echo());
    let (address, gate) = (format!("127.0.0.1:{port}"), web.always("/gate", Fault::Hold));
    scene.create(THING, "a", json!({}));
    let steps = json!([{"send": "before"}, {"get": web.url("/gate")}, {"send": "after"}]);
    let launch =
        crate::failover::contender(&scene, json!([{"try": {"tcp": [address, steps]}}, {"tcp": [address, []]}]));
    let frozen = allowing(launch, &[address]).allow("probe", &web).arguments(&["--grace-period=1m"]).start();
    gate.await_hits(1);
    let standby = crate::failover::contender(&scene, json!([])).start();
    frozen.send(Signal::STOP);
    standby.await_runs("daemon", 1);
    drop(gate);
    frozen.send(Signal::CONT);
    assert_eq!(next(&ended), "before");
    eventually("its guests to stop", || (!frozen.get("/metrics").1.contains("plugin=\"probe\"")).then_some(()));
    assert!(ended.try_recv().is_err());
}

#[test]
#[cfg(feature = "outside-tests")]
fn the_published_redis_crate_works_with_and_without_tls() {
    let (scene, redis) = (Scene::default(), Redis::start());
    let allowed = [redis.port, redis.tls_port].map(|port| format!("--allow-host=stock=tcp://localhost:{port}"));
    let host = scene.wopf().plugin("stock").arguments(&[&allowed[0], &allowed[1]]).start();
    let map = |data: Value| merged([labelled(json!({"redis": "yes"})), json!({"data": data})]);
    scene.create(CONFIG_MAP, "a", map(json!({"port": redis.port.to_string()})));
    assert_eq!(host.await_said(1), [json!([1, true])]);
    let [certificate, key] = redis.authority.issue("client");
    let secure =
        json!({"port": redis.tls_port.to_string(), "ca": redis.authority.pem(), "crt": certificate, "key": key});
    scene.patch(CONFIG_MAP, "a", map(secure));
    assert_eq!(host.await_said(2)[1], json!([2, true]));
    scene.patch(CONFIG_MAP, "a", map(json!({"ca": Authority::default().pem()})));
    host.await_log("not signed by a trusted CA");
}
