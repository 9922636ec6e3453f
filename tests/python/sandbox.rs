//! What Python and its libraries do inside a module. The handler `python_only` calls the function that a ConfigMap names.

use crate::{conformance::Subject, *};

fn call(subject: &Subject, function: &str, arguments: Value) {
    subject.scene.create(CONFIG_MAP, function, json!({"metadata": {"labels": {"python": ""}}, "data": arguments}));
}

fn server() -> String {
    format!("{}/healthz", plane().client.server)
}

pub fn libraries_work(subject: &Subject, web: &Server) {
    for (function, arguments, result) in [
        ("template", json!({}), json!([{"text": "Grüße, Zoë"}, ["greeting.yaml"]])),
        ("zones", json!({}), json!(2)),
        // The key is a test vector of RFC 6070.
        ("late", json!({}), json!(["1/2", "82", "ea6c014dc72d6f8ccd1ed92ace1d41f0d8de8957"])),
        (
            "clients",
            json!({"url": web.url("/fine"), "server": server()}),
            json!(["fine", "fine", "fine", "fine", "ok"]),
        ),
        ("together", json!({}), json!(["first", "second"])),
        ("printing", json!({}), json!(null)),
    ] {
        call(subject, function, arguments);
        subject.says(json!([[result]]));
    }
    assert_eq!(&web.requests("PUT /fine")[0].body[..], b"in pieces".as_slice());
    assert_contains(&subject.host.await_log("printed ✓"), r#""handler":"python_only""#);

    let before = subject.host.await_said(0).len();
    ["fresh-1", "fresh-2"].iter().for_each(|name| call(subject, name, json!({})));
    let drawn = subject.host.await_said(before + 2).split_off(before);
    assert!(drawn[0][0][0] != drawn[1][0][0] && drawn[0][0][1] != drawn[1][0][1], "{drawn:?}");
}

pub fn nothing_fails_silently(subject: &Subject) {
    let source =
        std::fs::read_to_string(repository().join("tests/plugins/conform-python/src/conform/python_only.py")).unwrap();
    for (function, code, advice) in [
        ("broken", "return {}[", "KeyError: 'missing'"),
        ("thread", "threading.Thread(", "use a timer or a daemon"),
        ("process", "subprocess.run(", "run it in a Job"),
        ("environment", "os.getenv(", "declare a config"),
        ("writing", ".write_text(", "use io.BytesIO"),
        ("unverified", "verify=False", "give its CA instead"),
        ("refused", "127.0.0.1:1/", "--allow-host"),
    ] {
        call(subject, function, if function == "unverified" { json!({"server": server()}) } else { json!({}) });
        let line = source.lines().position(|line| line.contains(code)).unwrap() + 1;
        let message = subject.scene.await_event("HandlerFailed", advice)["message"].take();
        assert_contains(&message, &format!("src/conform/python_only.py:{line}"));
    }
    assert_contains(&subject.host.await_log("Traceback"), r#"in broken\n    return {}[\"missing\"]"#);
}
