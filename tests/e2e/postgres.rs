//! The postgres plugin, on a real PostgreSQL.

use base64::prelude::*;

use crate::*;

pub fn database(name: &str, policy: &str) -> Value {
    json!({"spec": {"server": "main", "name": name, "secretName": "login", "deletionPolicy": policy}})
}

pub fn rotation(request: &str) -> Value {
    annotated(json!({"examples.wopf.dev/rotate": request}))
}

/// One value of the Secret `login`, which is empty while there is none.
pub fn login(scene: &Scene, key: &str) -> String {
    let secret = scene.get(SECRET, "login");
    String::from_utf8(BASE64_STANDARD.decode(secret["data"][key].as_str().unwrap_or_default()).unwrap()).unwrap()
}

/// The names of the roles and databases that are not there from the start.
pub fn made(server: &Postgres) -> [String; 2] {
    [
        "SELECT rolname FROM pg_roles WHERE rolname !~ '^(pg_.*|postgres|admin|plain)$' ORDER BY 1",
        "SELECT datname FROM pg_database WHERE datname !~ '^(template.|postgres)$' ORDER BY 1",
    ]
    .map(|query| server.sql(query).replace('\n', " "))
}

#[track_caller]
fn await_reason(scene: &Scene, reason: &str) -> String {
    text(&scene.await_field(DATABASE, "a", "/status/conditions/0/reason", reason)["status"]["conditions"][0]["message"])
}

#[track_caller]
fn await_ready(scene: &Scene) {
    scene.await_field(DATABASE, "a", "/status/conditions/0/status", "True");
}

fn start(config: Value, arguments: &[&str]) -> (Scene, Postgres, Host) {
    let (scene, server) = (Scene::for_plugin("postgres"), Postgres::start());
    scene.create(SECRET, "main", server.secret());
    let other = scene.sibling("other");
    other.open(json!({})).create(SECRET, "main", server.secret());
    let launch = scene.wopf().plugin_as("postgres", "postgres", config).arguments(arguments);
    let host = launch.arguments(&[&server.allowance(), "-n", &other.namespace]).start();
    (scene, server, host)
}

#[test]
fn a_rotation_locks_nobody_out_and_no_password_is_shown() {
    let (scene, server, host) = start(json!({}), &["--log-level=debug"]);
    scene.create(DATABASE, "a", json!({"spec": {"server": "main", "name": "shop", "secretName": "login"}}));
    await_ready(&scene);
    assert_eq!([login(&scene, "username"), login(&scene, "database")], ["shop_a", "shop"]);
    let (mut urls, mut passwords) = (vec![login(&scene, "url")], vec![login(&scene, "password")]);
    server.sql_at(&urls[0], "CREATE TABLE orders (id int); INSERT INTO orders VALUES (7)").unwrap();
    for (request, username) in [("1", "shop_b"), ("2", "shop_a")] {
        scene.patch(DATABASE, "a", rotation(request));
        assert_eq!(scene.await_field(DATABASE, "a", "/status/rotation", request)["status"]["username"], username);
        urls.push(login(&scene, "url"));
        passwords.push(login(&scene, "password"));
        for url in &urls[urls.len() - 2..] {
            assert_eq!(server.sql_at(url, "ALTER TABLE orders SET LOGGED; TABLE orders").unwrap(), "7");
        }
    }
    assert_contains(&server.sql_at(&urls[0], "").unwrap_err(), "password authentication failed");

    scene.patch(DATABASE, "a", annotated(json!({"examples.wopf.dev/rotate": null})));
    host.settle();
    assert_eq!(login(&scene, "url"), urls[2]);
    scene.await_event("Rotated", "shop_a");
    let shown = [host.log(), json!([scene.list("v1/Event"), scene.list(DATABASE)]).to_string()].concat();
    for password in &passwords {
        assert!(!shown.contains(password) && !server.log().contains(password));
    }
    assert!(!shown.contains(Postgres::PASSWORD));
    eventually("no session to be left", || (server.sessions() == 0).then_some(()));
}

#[test]
fn a_dropped_role_a_changed_password_and_a_deleted_secret_are_mended() {
    let (scene, server, host) = start(json!({"checkInterval": "300ms"}), &[]);
    scene.create(DATABASE, "a", database("shop", "Retain"));
    await_ready(&scene);
    let url = login(&scene, "url");
    let works = |url: &str| {
        eventually("the login", || {
            server.sql_at(url, "CREATE TEMP TABLE t (); SELECT current_user").ok().filter(|user| user == "shop")
        })
    };
    for damage in [
        "DROP ROLE shop_a",
        "ALTER ROLE shop_a PASSWORD 'other'",
        "ALTER ROLE shop_a NOLOGIN",
        "REASSIGN OWNED BY shop TO admin; DROP ROLE shop",
    ] {
        server.sql(damage);
        works(&url);
    }

    scene.delete(SECRET, "login");
    scene.await_present(SECRET, "login");
    works(&login(&scene, "url"));
    assert!(server.sql_at(&url, "").is_ok());

    scene.patch(SECRET, "login", json!({"stringData": {"username": "admin", "password": "mine"}}));
    eventually("the Secret to be mended", || login(&scene, "username").starts_with("shop_").then_some(()));
    works(&login(&scene, "url"));
    assert!(!server.log().contains("ROLE \"admin\""));

    let (statements, runs) = (server.log().matches("statement:").count(), host.metric("wopf_handler_runs_total"));
    host.await_count("wopf_handler_runs_total", runs + 3);
    assert_eq!(server.log().matches("statement:").count(), statements);
}

#[test]
fn what_it_did_not_make_is_neither_taken_nor_dropped() {
    let (scene, server, _host) = start(json!({}), &[]);
    let other = scene.sibling("other");
    other.create(DATABASE, "a", database("shop", "Delete"));
    await_ready(&other);
    let url = login(&other, "url");
    server.sql("CREATE ROLE role; CREATE ROLE login_b");
    server.sql("CREATE DATABASE data");
    let before = made(&server);
    for name in ["shop", "shop_a", "role", "login", "data", "postgres", "admin"] {
        let adopting = annotated(json!({"examples.wopf.dev/adopt": other.get(DATABASE, "a")["metadata"]["uid"]}));
        scene.create(DATABASE, "a", merged([database(name, "Delete"), adopting]));
        assert!(!await_reason(&scene, "NameTaken").contains(&other.namespace));
        scene.delete(DATABASE, "a");
        scene.await_gone(DATABASE, "a");
        assert_eq!((made(&server), scene.get(SECRET, "login")), (before.clone(), Value::Null), "{name}");
    }
    assert!(server.sql_at(&url, "").is_ok());

    scene.create(DATABASE, "a", database("own", "Retain"));
    await_ready(&scene);
    let trespass = login(&scene, "url").replace("/own?", "/shop?");
    assert_contains(&server.sql_at(&trespass, "").unwrap_err(), "permission denied");
}

#[test]
fn data_is_retained_by_default_can_be_adopted_and_is_dropped_on_request() {
    let (scene, server, _host) = start(json!({}), &[]);
    let first = scene.create(DATABASE, "a", json!({"spec": {"server": "main", "name": "shop", "secretName": "login"}}));
    await_ready(&scene);
    let running = login(&scene, "url");
    server.sql_at(&running, "CREATE TABLE orders AS SELECT 7").unwrap();
    assert!(scene.try_patch(DATABASE, "a", json!({"spec": {"name": "other"}})).is_err());
    scene.delete(DATABASE, "a");
    scene.await_gone(SECRET, "login");
    assert_eq!(made(&server), ["shop shop_a shop_b", "shop"]);

    scene.create(DATABASE, "a", database("shop", "Delete"));
    assert_contains(&await_reason(&scene, "NameTaken"), &format!("adopt={}", text(&first["metadata"]["uid"])));
    scene.patch(DATABASE, "a", annotated(json!({"examples.wopf.dev/adopt": first["metadata"]["uid"]})));
    await_ready(&scene);
    let url = login(&scene, "url");
    assert_eq!([&url, &running].map(|url| server.sql_at(url, "TABLE orders").unwrap()), ["7", "7"]);

    std::thread::scope(|scope| {
        let application = scope.spawn(|| server.sql_at(&url, "SELECT pg_sleep(600)"));
        let is_connected = || server.sql("SELECT usename FROM pg_stat_activity WHERE wait_event = 'PgSleep'");
        eventually("the application", || (!is_connected().is_empty()).then_some(()));
        scene.delete(DATABASE, "a");
        scene.await_gone(DATABASE, "a");
        assert!(application.join().unwrap().is_err());
    });
    assert_eq!(made(&server), ["", ""]);
}

#[test]
fn a_login_that_is_refused_and_a_deletion_that_is_blocked_show_in_the_condition() {
    let (scene, server, _host) = start(json!({"checkInterval": "300ms"}), &[]);
    scene.create(DATABASE, "a", database("shop", "Delete"));
    await_ready(&scene);
    server.sql("ALTER ROLE shop_a CONNECTION LIMIT 0");
    assert_contains(&await_reason(&scene, "LoginRefused"), "too many connections");
    server.sql("ALTER ROLE shop_a CONNECTION LIMIT -1; GRANT USAGE ON SCHEMA public TO shop_b");
    await_ready(&scene);
    scene.delete(DATABASE, "a");
    assert_contains(&await_reason(&scene, "DeletionBlocked"), "privileges for schema public");
    server.sql("REVOKE USAGE ON SCHEMA public FROM shop_b");
    scene.await_gone(DATABASE, "a");
}

#[test]
fn names_stay_text() {
    let (scene, server, _host) = start(json!({}), &[]);
    for name in [r#"a"; DROP ROLE plain; --"#, r"O'Brien\ $1 /?@%41 Größe", "Select"] {
        scene.create(DATABASE, "a", database(name, "Delete"));
        await_ready(&scene);
        let names = server.sql_at(&login(&scene, "url"), "SELECT current_database(), current_user, session_user");
        assert_eq!(names.unwrap(), format!("{name}|{name}|{name}_a"));
        scene.delete(DATABASE, "a");
        scene.await_gone(DATABASE, "a");
        scene.await_gone(SECRET, "login");
    }
    for (name, reason) in
        [("ü".repeat(31), "InvalidSpec"), ("a\0b".into(), "InvalidSpec"), ("pg_x".into(), "StatementFailed")]
    {
        scene.create(DATABASE, "a", database(&name, "Delete"));
        await_reason(&scene, reason);
        scene.delete(DATABASE, "a");
        scene.await_gone(DATABASE, "a");
    }
    assert_eq!(made(&server), ["", ""]);
    assert_eq!(server.sql("SELECT count(*) FROM pg_roles WHERE rolname = 'plain'"), "1");
}

#[test]
fn the_condition_says_what_is_wrong_with_the_server() {
    let (scene, server, _host) = start(json!({}), &[]);
    scene.delete(SECRET, "main");
    scene.create(DATABASE, "a", database("shop", "Delete"));
    await_reason(&scene, "ServerSecretMissing");
    scene.create(SECRET, "main", json!({}));
    await_reason(&scene, "InvalidServerSecret");
    let url = text(&server.secret()["stringData"]["url"]);
    for (change, reason, why) in [
        (json!({"ca.crt": Authority::default().pem()}), "TlsFailed", "not signed by a trusted CA"),
        (json!({"url": url.replace(Postgres::PASSWORD, "wrong")}), "LoginFailed", "password authentication failed"),
        (json!({"url": url.replace("localhost", "127.0.0.1")}), "NotAllowed", "tcp://127.0.0.1"),
        (json!({"ca.crt": ""}), "LoginFailed", "no encryption"),
    ] {
        scene.patch(SECRET, "main", merged([server.secret(), json!({"stringData": change})]));
        assert_contains(&await_reason(&scene, reason), why);
    }
    scene.delete(DATABASE, "a");
    scene.await_event("HandlerError", "deletionPolicy: Retain");
    scene.patch(DATABASE, "a", json!({"spec": {"deletionPolicy": "Retain"}}));
    scene.await_gone(DATABASE, "a");
}
