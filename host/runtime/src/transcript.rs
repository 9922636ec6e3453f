//! A `HostCall` as a name and texts, for recordings, replays and traces.

use serde_json::Value;
use wopf_contract::{Expect, Fetch, MemoScope, recording::origin_of};
use wopf_object::text::shorten;
use wopf_sandbox::HostCall;

const MAX_SUBJECT: usize = 512;

/// `None` for what a guest's runtime asks by itself, and for the inputs that a call starts with.
pub fn name_of(call: &HostCall) -> Option<&'static str> {
    use HostCall::*;
    Some(match call {
        Occupies(_) | Grow(_) | Log { .. } | Config | TakeObject | Cause => return None,
        WallClock | MonotonicClock | Timer(_) | Random(_) => return None,
        Measure(_) => "measure",
        Http { .. } | Fetch { .. } => "http",
        LookUp(_) => "look-up",
        Connect(_) => "connect",
        Request { .. } => "request",
        EmitEvent(_) => "emit-event",
        ReadCached(_) => "read-cached",
        Latest => "latest",
        UpdateStatus(_) => "update-status",
        ApplyOwned { .. } => "apply-owned",
        PruneOwned => "prune-owned",
        Leftovers => "leftovers",
        PruneNow => "prune-now",
        DetachOwned { .. } => "detach-owned",
        EnsureOwned { .. } => "ensure-owned",
        CreateOwned(_) => "create-owned",
        ListOwned(_) => "list-owned",
        ReportStatus(_) => "report-status",
        Sleep(_) => "sleep",
        WaitForChange(_) => "wait-for-change",
        MemoGet { .. } => "memo-get",
        MemoSet { .. } => "memo-set",
        StoreGet(_) => "store-get",
        StoreSet { .. } => "store-set",
        StepGet(_) => "step-get",
        StepSet { .. } => "step-set",
        IndexGet { .. } => "index-get",
        IndexPage { .. } => "index-page",
        StartTls { .. } => "start-tls",
        SetTls { .. } => "set-tls",
        Exec { .. } => "exec",
        Logs(_) => "logs",
        Token(_) => "token",
    })
}

/// The arguments of each item of a call; most calls have one item. Payloads and TLS options are never among them.
pub fn items_of(call: &HostCall) -> Vec<Vec<String>> {
    use HostCall::*;
    let optional = |text: &Option<String>| text.clone().unwrap_or_default();
    let scope_name = |scope: &MemoScope| if *scope == MemoScope::Object { "object" } else { "plugin" }.to_owned();
    vec![match call {
        ReadCached(reads) => return reads.iter().map(|read| vec![read.clone()]).collect(),
        EnsureOwned { children, options } => {
            return children.iter().map(|child| vec![child.clone(), options.clone()]).collect();
        }
        Http { request, .. } => vec![request.method().to_string(), request.uri().to_string()],
        Fetch { request, .. } => parse_fetch(request).map(|asked| vec![asked.method, asked.url]).unwrap_or_default(),
        Connect(address) => vec![address.to_string()],
        LookUp(text) | Measure(text) | SetTls { server: text, .. } => vec![text.clone()],
        StartTls { .. } => Vec::new(),
        Request { request: first, body: second } | DetachOwned { child: first, heir: second } => {
            vec![first.clone(), optional(second)]
        }
        StoreSet { key: first, value: second } | IndexGet { index: first, key: second } => {
            vec![first.clone(), optional(second)]
        }
        IndexPage { index, next } => vec![index.clone(), next.map(|next| next.to_string()).unwrap_or_default()],
        MemoGet { scope, key } => vec![scope_name(scope), key.clone()],
        MemoSet { scope, key, expect, .. } => {
            vec![scope_name(scope), key.clone(), if *expect == Expect::Anything { "set" } else { "swap" }.to_owned()]
        }
        other => other.texts().map(str::to_owned).collect(),
    }]
}

fn parse_fetch(request: &str) -> Option<Fetch> {
    serde_json::from_str(request).ok()
}

/// What one item is about, in a few words. It has names, and no content.
pub fn subject_of(call: &str, arguments: &[String]) -> String {
    let argument = |position: usize| arguments.get(position).map_or("", String::as_str);
    let words = |pointers: &[&str]| {
        let first: Value = argument(0).parse().unwrap_or_default();
        pointers.iter().filter_map(|pointer| first.pointer(pointer)?.as_str()).collect::<Vec<_>>().join(" ")
    };
    let subject = match call {
        "request" | "read-cached" => words(&["/verb", "/kind/kind", "/name", "/subresource"]),
        "apply-owned" | "ensure-owned" | "create-owned" => {
            words(&["/kind", "/metadata/name", "/metadata/generateName"])
        }
        "list-owned" | "detach-owned" => words(&["/kind", "/name"]),
        "exec" | "logs" => words(&["/container/pod", "/container/name"]),
        "emit-event" | "measure" => words(&["/reason", "/name"]),
        "http" => format!("{} {}", argument(0), origin_of(argument(1))),
        "look-up" | "connect" | "set-tls" | "token" | "index-get" | "index-page" | "memo-get" | "memo-set" => {
            argument(0).to_owned()
        }
        "store-get" | "store-set" | "step-get" | "step-set" => argument(0).to_owned(),
        _ => String::new(),
    };
    shorten(&subject, MAX_SUBJECT).into_owned()
}
