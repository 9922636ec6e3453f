//! The scripts of the handler `play`. Each action has the result that both SDKs must give.

use crate::*;

fn failed(reason: &str) -> Value {
    json!({"failed": reason})
}

pub fn children(other_namespace: &str) -> Value {
    json!([
        [["ensure", "one", "ü"], "ü"],
        [["ensure all", "two", "three"], ["three", "two"]],
        [["ensure", "foreign", "a"], failed("NotOwned")],
        [["adopt", "foreign", "a"], "a"],
        [["retain", "kept", "a"], null],
        [["create owned", "made", "a"], "a"],
        [["ensure anywhere", other_namespace], "Opaque"],
        [["owned"], ["foreign", "kept", "made", "one", "three", "two"]],
    ])
}

/// For the same object, after [`children`].
pub fn pruning(other_namespace: &str) -> Value {
    json!([
        [["ensure", "one", "b"], "b"],
        [["keep", "two", ""], null],
        [["ensure anywhere", other_namespace], "Opaque"],
        [["leftovers"], [["foreign", false, false], ["kept", false, true], ["three", false, false]]],
        [["retain leftover"], null],
        [["prune now"], null],
        [["owned"], ["foreign", "made", "one", "two"]],
    ])
}

pub fn requests() -> Value {
    json!([
        [["api create", "a", "1"], "1"],
        [["api create", "a", "2"], failed("AlreadyExists")],
        [["api dry run", "b", "1"], "1"],
        [["api get", "b"], null],
        [["api replace", "a", "2"], "2"],
        [["api apply", "a", "3"], failed("Conflict")],
        [["api force", "a", "3"], "3"],
        [["api json", "a", [{"op": "replace", "path": "/data/key", "value": "4"}]], "4"],
        [["api metadata", "a"], null],
        [["get", "a"], "4"],
        [["require", "b"], failed("NotFound")],
        [["get all", "b", "a"], [false, true]],
        [["get undeclared"], failed("Undeclared")],
        [["api list", "of=script"], ["a", "foreign", "made", "one", "two"]],
        [["api merge", "a", {"data": {"key": null}}], null],
        [["api delete if", "a", "another"], failed("Conflict")],
        [["api delete", "a"], true],
        [["api delete", "a"], false],
    ])
}

pub fn memory() -> Value {
    json!([
        [["memo set", "k", {"b": [1.5], "a": "é"}], null],
        [["memo swap", "k", {"a": "é", "b": [1.5]}, 2], true],
        [["memo swap", "k", 1, 3], false],
        [["memo get", "k"], 2],
        [["memo remove", "k"], null],
        [["memo get", "k"], null],
        [["store set", "k", [true]], null],
        [["store get", "k"], [true]],
        [["store set", "k", "x".repeat(5000)], failed("Quota")],
        [["index get", "red"], [["indexed", "1"]]],
        [["index scan"], ["blue", "red"]],
        [["sleep"], failed("BadCall")],
        [["digest", {"a": 1}], "015abd7f5cc57a2d"],
        [["duration", "1h0.5m250ms"], 3_630_250],
        [["duration", "1 h"], {"failed": null}],
        [["count", "seen"], null],
        [["emit", "Scripted", "a warning"], null],
        [["patch status", {"other": "patched"}], null],
        [["set condition", "Maybe", null], null],
        [["set condition", "Gone", true], null],
        [["remove condition", "Gone"], null],
    ])
}

pub fn outside(web: &Server) -> Value {
    let (server, ca) = (&plane().client.server, &plane().client.ca);
    let port: u16 = server.rsplit(':').next().unwrap().parse().unwrap();
    json!([
        [["http", web.url("/fine?a=b"), {"a": 1}], [200, true, "fine"]],
        [["http", web.url("/busy"), {}], {"failed": null}],
        [["https", format!("{server}/healthz"), ca], "ok"],
        [["tcp", "127.0.0.1", port, ""], "HTTP/1.0 400"],
        [["tcp", "127.0.0.1", port, ca], "HTTP/1.0 200"],
        [["tcp", "127.0.0.1", port, Authority::default().pem()], failed("TlsFailed")],
        [["tcp", "localhost", port, ""], failed("NotAllowed")],
        [["exec", "cat", ""], [0, "in", true]],
        [["logs"], "main 4999\nmain"],
        [["token", "cloud"], 3],
        [["token", "other"], failed("NotAllowed")],
    ])
}
