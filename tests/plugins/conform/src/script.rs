//! One action for each capability. An action is a list: its name, and then its arguments.

use std::io::{Read, Write};

use wopf::{Kind, Tls, prelude::*, serde_json};

use crate::Case;

pub fn say(value: Value) {
    wopf::info!("{}", json!({"said": value}));
}

pub fn actions(case: &Case) -> Result<Vec<Value>> {
    Ok(serde_json::from_str(case.spec.script.as_deref().unwrap_or("[]"))?)
}

/// The annotation `end` says how each run ends.
pub fn ending(case: &Case, cx: &Context) -> Result<Next> {
    match case.annotations().get("end").map(String::as_str) {
        Some("retry") => Err(Error::msg("later").retry_after(Duration::from_secs(3600)).with_reason("Busy")),
        Some("fail") => Err(Error::permanent("never")),
        Some("missing") => cx.require::<wopf::k8s_openapi::api::core::v1::ConfigMap>("none").map(|_| Next::Done),
        Some("wait") => cx.not_ready("Waiting", "not yet").map(|()| Next::OnChange),
        _ => Ok(Next::Done),
    }
}

fn map(name: &str, value: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name, "labels": {"of": "script"}}, "data": {"key": value}})
}

fn value_of(map: &Object) -> Value {
    map["data"]["key"].clone()
}

pub fn perform(action: &Value, cx: &Context) -> Result<Value> {
    let text = |position: usize| action[position].as_str().unwrap_or_default();
    let kind = Kind::new("v1", "ConfigMap");
    let (api, cached, child) = (cx.api_of(kind.clone()), cx.cached_of(kind.clone()), Object(map(text(1), text(2))));
    Ok(match text(0) {
        "ensure" => value_of(&cx.ensure(&child)?),
        "adopt" => value_of(&cx.child(&child).adopt(true).ensure()?),
        "retain" => json!(cx.child(&child).retain(true).ensure()?["metadata"].get("ownerReferences")),
        "ensure all" => cx.ensure_all(&[child, Object(map(text(2), text(1)))])?.iter().map(value_of).collect(),
        "ensure anywhere" => {
            let secret =
                json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "far", "namespace": text(1)}});
            cx.ensure_anywhere(&secret)?["type"].take()
        }
        "create owned" => value_of(&cx.create_owned(&child)?),
        "owned" => cx.owned_of(kind)?.iter().map(Object::name).collect(),
        "keep" => json!(cx.keep_owned(&child)?),
        "leftovers" => {
            cx.leftovers()?.iter().map(|left| json!([left.object.name, left.protected, left.retained])).collect()
        }
        "retain leftover" => json!(cx.retain_owned(&cx.leftovers()?[0].object)?),
        "prune now" => json!(cx.prune_now()?),
        "get" => json!(cached.get(text(1))?.as_ref().map(value_of)),
        "require" => value_of(&cached.require(text(1))?),
        "get all" => json!(cached.get_all([text(1), text(2)])?.iter().map(Option::is_some).collect::<Vec<_>>()),
        "get undeclared" => json!(cx.cached_of(Kind::new("v1", "Pod")).get("a")?),
        "api get" => json!(api.get(text(1))?.as_ref().map(value_of)),
        "api metadata" => json!(api.metadata_only().get(text(1))?.as_ref().map(value_of)),
        "api list" => {
            api.labels(text(1)).page_size(2).list().map(|found| Ok(found?.name().to_owned())).collect::<Result<_>>()?
        }
        "api create" => value_of(&api.create(&child)?),
        "api dry run" => value_of(&api.dry_run().create(&child)?),
        "api replace" => value_of(&api.replace(&child)?),
        "api apply" => value_of(&api.field_manager("other").apply(&child)?),
        "api force" => value_of(&api.field_manager("other").force().apply(&child)?),
        "api merge" => value_of(&api.merge_patch(text(1), &action[2])?),
        "api json" => value_of(&api.json_patch(text(1), &action[2])?),
        "api delete" => api.because("Scripted", "as asked").delete(text(1))?.into(),
        "api delete if" => api.if_uid(text(2)).delete(text(1))?.into(),
        "set status" => json!(cx.set_status(&action[1])?),
        "patch status" => json!(cx.patch_status(&action[1])?),
        "set condition" => json!(cx.set_condition(Condition::new(text(1), action[2].as_bool(), "Because", "so"))?),
        "remove condition" => json!(cx.remove_condition(text(1))?),
        "emit" => json!(cx.emit(Event::warning(text(1), text(2)))?),
        "count" => json!(cx.count(text(1), &[("a", "b")], 2.0).and(cx.gauge("level", &[], 7.0))?),
        "memo set" => json!(cx.plugin_memo().set(text(1), &action[2])?),
        "memo get" => json!(cx.plugin_memo().get::<Value>(text(1))?),
        "memo swap" => cx.plugin_memo().compare_and_swap(text(1), Some(&action[2]), Some(&action[3]))?.into(),
        "memo remove" => json!(cx.plugin_memo().remove(text(1))?),
        "store set" => json!(cx.store().set(text(1), &action[2])?),
        "store get" => json!(cx.store().get::<Value>(text(1))?),
        "index get" => cx
            .index("by_key")
            .get::<String>(text(1))?
            .iter()
            .map(|entry| json!([entry.object.name, entry.value]))
            .collect(),
        "index scan" => cx.index("by_key").scan::<String>()?.iter().map(|entry| entry.key.clone()).collect(),
        "sleep" => json!(cx.sleep(Duration::from_millis(1))?),
        "digest" => wopf::digest(&action[1])?.into(),
        "duration" => json!(wopf::parse_duration(text(1))?.as_millis()),
        "http" => {
            let response = cx.http("POST", text(1)).header("x-of", "script").json(&action[2])?.send()?;
            json!([response.status, response.is_whole(), response.ok()?.text()?])
        }
        "https" => cx.http("GET", text(1)).tls(&Tls::new().ca(text(2))).send()?.text()?.into(),
        "tcp" => {
            let mut stream = cx.connect(text(1), action[2].as_u64().unwrap_or_default() as u16)?;
            if !text(3).is_empty() {
                stream.start_tls(&Tls::new().ca(text(3)))?;
            }
            stream.write_all(b"GET /healthz HTTP/1.0\r\n\r\n")?;
            let mut start = [0; 12];
            stream.read_exact(&mut start)?;
            std::str::from_utf8(&start)?.into()
        }
        "exec" => {
            let output = cx.pod("one").container("main").exec([text(1), text(2)]).stdin("in").run()?;
            json!([output.exit_code, output.text()?, output.clone().ok().is_ok()])
        }
        "logs" => cx.pod("one").logs().tail(2).limit_bytes(14).text()?.into(),
        "token" => cx.token(text(1))?.split('.').count().into(),
        other => return Err(Error::permanent(format!("there is no action {other}")).with_reason("NoSuchAction")),
    })
}
