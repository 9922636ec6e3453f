//! The postgres plugin, when the host is killed after each of its writes, and when PostgreSQL is restarted.

use std::{
    io::{self, Read, Write},
    net::{Shutdown, TcpListener, TcpStream},
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::SeqCst},
    },
    thread,
};

use crate::{
    crashes::sweep,
    postgres::{database, login, made, rotation},
    *,
};

/// Waits for a condition, and may crash the host meanwhile.
type Until<'a> = &'a mut dyn FnMut(&str, &dyn Fn(&Scene) -> bool);

/// A Database is made, rotated, loses its Secret and is deleted. `reach` gives the URL that psql can use.
fn life(scene: &Scene, server: &Postgres, reach: impl Fn(String) -> String, until: Until) {
    let has_user = |user: &'static str| move |scene: &Scene| scene.get(DATABASE, "a")["status"]["username"] == user;
    let mut previous = None;
    let mut check_logins = |statement: &str| {
        let url = reach(login(scene, "url"));
        server.sql_at(&url, statement).unwrap();
        if let Some(previous) = previous.replace(url) {
            assert_eq!(server.sql_at(&previous, "TABLE orders").unwrap(), "7");
        }
    };
    scene.create(DATABASE, "a", database("shop", "Delete"));
    until("a login", &has_user("shop_a"));
    check_logins("CREATE TABLE orders AS SELECT 7");
    assert_eq!(server.sql("SELECT has_database_privilege('public', 'shop', 'connect')"), "f");
    scene.patch(DATABASE, "a", rotation("1"));
    until("one rotation", &has_user("shop_b"));
    check_logins("TABLE orders");
    scene.delete(SECRET, "login");
    until("a new Secret", &has_user("shop_a"));
    check_logins("TABLE orders");
    scene.delete(DATABASE, "a");
    until("the Database to go", &|scene| scene.names(DATABASE).is_empty());
    assert_eq!(made(server), ["", ""]);
}

#[test]
fn a_crash_after_each_write_to_the_cluster() {
    let server = Postgres::start();
    let scene = || Scene::for_plugin("postgres");
    sweep(scene, &[DATABASE], [2, 0], |trial| {
        let scene = trial.scene.clone();
        scene.create(SECRET, "main", server.secret());
        trial.start(scene.wopf().plugin("postgres").arguments(&[&server.allowance()]));
        life(&scene, &server, |url| url, &mut |what, holds| trial.until(what, holds));
    });
}

/// Relays plain connections to PostgreSQL. It passes on the `fatal`th message that changes something, and nothing after
/// that on the same connection. The count reaches `fatal` then.
fn relay(to: u16, fatal: usize) -> (u16, Arc<AtomicUsize>) {
    let (listener, count) = (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::new(AtomicUsize::new(0)));
    let (port, changes) = (listener.local_addr().unwrap().port(), count.clone());
    let pass = move |mut client: TcpStream, count: Arc<AtomicUsize>| -> io::Result<()> {
        let mut server = TcpStream::connect(("127.0.0.1", to))?;
        let (mut from, mut back) = (server.try_clone()?, client.try_clone()?);
        thread::spawn(move || io::copy(&mut from, &mut back).and_then(|_| back.shutdown(Shutdown::Both)));
        let mut piece = vec![0; 65536];
        while let Ok(length @ 1..) = client.read(&mut piece) {
            server.write_all(&piece[..length])?;
            let message = String::from_utf8_lossy(&piece[..length]);
            let changes = ["CREATE ", "ALTER ", "COMMENT ", "DROP "].iter().any(|word| message.contains(word));
            if changes && count.fetch_add(1, SeqCst) + 1 == fatal {
                _ = io::copy(&mut client, &mut io::sink());
            }
        }
        server.shutdown(Shutdown::Both)
    };
    thread::spawn(move || {
        for client in listener.incoming().flatten() {
            let count = count.clone();
            thread::spawn(move || pass(client, count));
        }
    });
    (port, changes)
}

#[test]
fn a_crash_after_each_statement() {
    let server = Postgres::start();
    for fatal in 1.. {
        let (scene, (port, changes)) = (Scene::for_plugin("postgres"), relay(server.port, fatal));
        let url = format!("postgres://plain:{}@localhost:{port}", Postgres::PASSWORD);
        scene.create(SECRET, "main", json!({"stringData": {"url": url}}));
        let launch =
            scene.wopf().plugin("postgres").arguments(&[&format!("--allow-host=postgres=tcp://localhost:{port}")]);
        let (mut host, mut has_crashed) = (launch.start(), false);
        let direct = |url: String| url.replace(&format!(":{port}/"), &format!(":{}/", server.port));
        life(&scene, &server, direct, &mut |what, holds| {
            let is_due = || !has_crashed && changes.load(SeqCst) >= fatal;
            eventually(what, || (is_due() || holds(&scene)).then_some(()));
            if is_due() {
                host.signal(rustix::process::Signal::KILL);
                has_crashed = true;
                host = launch.start();
                eventually(what, || holds(&scene).then_some(()));
            }
            host.settle();
        });
        if !has_crashed {
            return assert!(fatal > 10, "the scenario has only {fatal} statements");
        }
    }
}

#[test]
fn a_restart_of_postgresql_in_mid_run() {
    const COUNT: usize = 30;
    let (scene, mut server) = (Scene::for_plugin("postgres"), Postgres::start());
    scene.create(SECRET, "main", server.secret());
    for name in (0..COUNT).map(|n| format!("d{n}")) {
        scene.create(DATABASE, &name, merged([database(&name, "Retain"), json!({"spec": {"secretName": name}})]));
    }
    let host = scene.wopf().plugin("postgres").arguments(&[&server.allowance()]).start();
    eventually("the first statements", || server.log().contains("CREATE DATABASE").then_some(()));
    server.crash();
    host.await_count("wopf_handler_runs_total outcome=retry", 1);
    server.resume();
    let is_ready = |database: &Value| database["status"]["conditions"][0]["status"] == "True";
    eventually("all to be ready", || scene.list(DATABASE).iter().all(is_ready).then_some(()));
    for name in (0..COUNT).map(|n| format!("d{n}")) {
        let url =
            base64::Engine::decode(&base64::prelude::BASE64_STANDARD, text(&scene.get(SECRET, &name)["data"]["url"]));
        assert_eq!(server.sql_at(&String::from_utf8(url.unwrap()).unwrap(), "SELECT current_user").unwrap(), name);
    }
    assert_eq!(made(&server).map(|names| names.split(' ').count()), [3 * COUNT, COUNT]);
    eventually("no session to be left", || (server.sessions() == 0).then_some(()));
}
