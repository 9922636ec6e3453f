//! Finds the recorded answer to a call by what it asks, and not by its place in the order.

use serde_json::{Value, json};

use super::{Exchange, Recording, Reply, is_about_secret, mask_secret, mask_secrets_in};
use crate::CallError;

/// The server or the host judged what was sent, so these say nothing of other content.
const OF_THE_CONTENT: [&str; 4] = [CallError::INVALID, CallError::BAD_CALL, CallError::QUOTA, "BadRequest"];

/// How well a recorded call matches.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fit {
    /// It has the same arguments.
    Same,
    /// It is about the same thing, with other content.
    Similar,
}

/// The calls of a recording, for one replay.
pub struct Tape {
    entries: Vec<Entry>,
    has_secrets: bool,
    has_strayed: bool,
}

struct Entry {
    asked: Asked,
    reply: Reply,
    is_used: bool,
}

/// A call in forms that can be compared.
struct Asked {
    whole: Value,
    subject: Value,
}

impl Tape {
    /// Another build may declare more, so for that the refusals of undeclared calls are left out.
    pub fn new(recording: &Recording, is_same_build: bool) -> Self {
        let has_secrets = recording.has_secrets;
        let is_undeclared =
            |reply: &Reply| matches!(reply, Reply::Error { reason, .. } if reason == CallError::UNDECLARED);
        let kept = recording.calls.iter().filter(|exchange| is_same_build || !is_undeclared(&exchange.reply));
        let entry = |Exchange { call, arguments, reply }: &Exchange| Entry {
            asked: Asked::new(call, arguments, has_secrets),
            reply: reply.clone(),
            is_used: false,
        };
        Self { entries: kept.map(entry).collect(), has_secrets, has_strayed: false }
    }

    /// Equal calls get their answers in the recorded order, and then the last one again. No wait is answered twice.
    pub fn answer(&mut self, call: &str, arguments: &[impl AsRef<str>]) -> Option<(Fit, Reply)> {
        let asked = Asked::new(call, arguments, self.has_secrets);
        let is_same = |entry: &Entry| entry.asked.whole == asked.whole;
        let is_similar = |entry: &Entry| {
            let judges_content =
                matches!(&entry.reply, Reply::Error { reason, .. } if OF_THE_CONTENT.contains(&reason.as_str()));
            entry.asked.subject == asked.subject && (!judges_content || entry.refuses_a_value_of(&asked))
        };
        let unused =
            |fits: &dyn Fn(&Entry) -> bool| self.entries.iter().position(|entry| !entry.is_used && fits(entry));
        let may_repeat = !["sleep", "wait-for-change"].contains(&call);
        let found = (unused(&is_same).map(|position| (Fit::Same, position)))
            .or_else(|| Some((Fit::Similar, unused(&is_similar)?)))
            .or_else(|| Some((Fit::Same, self.entries.iter().rposition(is_same).filter(|_| may_repeat)?)));
        self.has_strayed |= !matches!(found, Some((Fit::Same, _)));
        let (fit, position) = found?;
        self.entries[position].is_used = true;
        Some((fit, self.entries[position].reply.clone()))
    }

    /// Whether the replay has made all the recorded calls, and no others.
    pub fn was_followed(&self) -> bool {
        !self.has_strayed && self.entries.iter().all(|entry| entry.is_used)
    }
}

impl Entry {
    /// Whether the server has refused a single value, which the other call sends too.
    fn refuses_a_value_of(&self, other: &Asked) -> bool {
        let Reply::Error { status: Some(status), .. } = &self.reply else { return false };
        let status: Value = status.parse().unwrap_or_default();
        let fields =
            status["details"]["causes"].as_array().into_iter().flatten().filter_map(|cause| cause["field"].as_str());
        fields.map(|field| format!("/{}", field.replace(['.', '['], "/").replace(']', ""))).any(|pointer| {
            let [refused, sent] = [&self.asked, other].map(|asked| asked.body().pointer(&pointer));
            refused.is_some_and(|value| !value.is_object() && !value.is_array()) && refused == sent
        })
    }
}

impl Asked {
    fn body(&self) -> &Value {
        &self.whole[1][usize::from(self.whole[0] == "request")]
    }

    fn new(call: &str, arguments: &[impl AsRef<str>], has_secrets: bool) -> Self {
        let parse = |text: &str| text.parse().unwrap_or_else(|_| Value::from(text));
        let mut all: Vec<Value> = arguments.iter().map(|argument| parse(argument.as_ref())).collect();
        all.resize(all.len().max(2), Value::Null);
        let origin = origin_of(all[1].as_str().unwrap_or_default());
        if !has_secrets {
            match call {
                "request" if is_about_secret(&all[0]) => mask_secret(&mut all[1]),
                "http" => all[1] = origin.clone().into(),
                _ => all.iter_mut().for_each(|argument| mask_secrets_in(argument, &mut |_| {})),
            }
        }
        let (first, second) = (&all[0], &all[1]);
        let identity = |object: &Value| {
            let metadata = &object["metadata"];
            json!([object["kind"], metadata["namespace"], metadata["name"], metadata["generateName"]])
        };
        let subject = match call {
            "request" if first["verb"] == "list" => first.clone(),
            "request" => {
                let name = if first["name"].is_null() { identity(second) } else { first["name"].clone() };
                json!([first["verb"], first["kind"], first["namespace"], first["subresource"], name])
            }
            "read-cached" => json!([first["kind"], first["namespace"], first["name"]]),
            "apply-owned" | "ensure-owned" | "create-owned" => identity(first),
            "http" => json!([first, origin]),
            "exec" | "logs" => first["container"].clone(),
            "memo-set" => json!([first, second]),
            "store-set" | "step-set" => first.clone(),
            "update-status" | "report-status" | "emit-event" | "measure" | "sleep" | "wait-for-change" => Value::Null,
            _ => json!(all),
        };
        Self { subject: json!([call, subject]), whole: json!([call, all]) }
    }
}

/// The scheme and the server of a URL. The rest may hold a token.
pub fn origin_of(url: &str) -> String {
    let (scheme, rest) = url.split_once("://").unwrap_or_default();
    let authority = rest.split(['/', '?', '#']).next().unwrap_or_default();
    format!("{scheme}://{}", authority.rsplit('@').next().unwrap_or_default())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn tape(calls: &[(&str, &str, Reply)]) -> Tape {
        let exchange = |(call, argument, reply): &(&str, &str, Reply)| Exchange {
            call: call.to_string(),
            arguments: vec![argument.to_string()],
            reply: reply.clone(),
        };
        Tape::new(&Recording { calls: calls.iter().map(exchange).collect(), ..Recording::default() }, true)
    }

    #[test]
    fn calls_match_in_any_order_and_equal_ones_in_theirs() {
        let text = |text: &str| Reply::Text(text.to_owned());
        let mut tape =
            tape(&[("store-get", "a", text("1")), ("store-get", "b", text("2")), ("store-get", "a", text("3"))]);
        let answers = ["b", "a", "a", "a", "c"]
            .map(|key| json!(tape.answer("store-get", &[key]).map(|(_, reply)| reply))["text"].take());
        assert_eq!(json!(answers), json!(["2", "1", "3", "3", null]));
    }

    #[test]
    fn a_refusal_stands_while_the_refused_value_is_still_sent() {
        let child = |port: i8, image: &str| {
            json!({"kind": "Pod", "spec": {"image": image, "ports": [{"port": port}]}}).to_string()
        };
        let status = json!({"details": {"causes": [{"field": "spec.ports[0].port"}]}}).to_string();
        let refusal =
            Reply::Error { reason: CallError::INVALID.to_owned(), message: String::new(), status: Some(status) };
        for (port, is_refused) in [(-1, true), (1, false)] {
            let mut tape = tape(&[("ensure-owned", &child(-1, "old"), refusal.clone())]);
            assert_eq!(tape.answer("ensure-owned", &[child(port, "new")]).is_some(), is_refused);
        }
    }

    #[test]
    fn other_content_is_spared_a_refusal_of_the_content_and_no_other() {
        let child = |value: u8| json!({"kind": "ConfigMap", "metadata": {"name": "a"}, "data": value}).to_string();
        for (reason, fit) in [(CallError::INVALID, None), (CallError::FORBIDDEN, Some(Fit::Similar))] {
            let mut tape = tape(&[("ensure-owned", &child(1), (&CallError::new(reason, "")).into())]);
            assert_eq!(tape.answer("ensure-owned", &[child(2)]).map(|(fit, _)| fit), fit);
        }
    }
}
