//! Takes what is secret out of a recording. Payloads and random bytes were never put in.

use serde_json::Value;
use wopf_contract::recording::{
    End, Exchange, REDACTED, Recording, Reply, is_about_secret, mask_secret, mask_secrets_in, origin_of,
};
use wopf_decisions::Secrets;

/// The fields whose keys a handler chooses. Other keys stay, or a password such as `name` would break up every object.
const MAPS: [&str; 5] = ["data", "binaryData", "stringData", "labels", "annotations"];

pub struct Redactor {
    pub secrets: Secrets,
    /// The plugin's indexes may hold what other calls have read from Secrets.
    pub indexes_secrets: bool,
}

impl Redactor {
    pub fn redact(mut self, recording: &mut Recording) {
        for exchange in &mut recording.calls {
            self.mask_by_call(exchange);
        }
        // The first round finds every Secret, so that the second knows all values wherever they have been copied.
        for text in texts_of(recording) {
            edit(text, |document| mask_secrets_in(document, &mut |secret| self.secrets.note(&secret.to_string())));
        }
        for text in texts_of(recording) {
            if !edit(text, |document| self.hide_in(document)) {
                self.hide(text);
            }
        }
    }

    fn hide_in(&self, document: &mut Value) {
        match document {
            Value::String(text) => self.hide(text),
            Value::Array(items) => items.iter_mut().for_each(|item| self.hide_in(item)),
            Value::Object(members) => {
                for (name, member) in members {
                    if let Some(map) = member.as_object_mut().filter(|_| MAPS.contains(&name.as_str())) {
                        let hidden =
                            |(key, value): (String, Value)| (self.secrets.hide_in_whole(&key).unwrap_or(key), value);
                        *map = std::mem::take(map).into_iter().map(hidden).collect();
                    }
                    self.hide_in(member);
                }
            }
            _ => {}
        }
    }

    fn hide(&self, text: &mut String) {
        if let Some(hidden) = self.secrets.hide_in_whole(text) {
            *text = hidden;
        }
    }

    fn mask_by_call(&mut self, Exchange { call, arguments, reply }: &mut Exchange) {
        let mask_strings = |document: &mut Value| for_strings(document, &mut |text| *text = REDACTED.to_owned());
        match (call.as_str(), &mut arguments[..], reply) {
            ("http", [_, url], _) => *url = origin_of(url),
            ("token", _, Reply::Text(token)) => *token = REDACTED.to_owned(),
            // Handlers keep credentials there, and this call cannot know where they came from.
            ("memo-get", _, Reply::Text(value)) => _ = edit(value, mask_strings),
            ("index-get" | "index-page", _, Reply::Text(entries)) if self.indexes_secrets => {
                edit(entries, |page| {
                    let entries = if page.is_object() { &mut page["entries"] } else { page };
                    for entry in entries.as_array_mut().into_iter().flatten().filter_map(|entry| entry.get_mut("value"))
                    {
                        mask_strings(entry);
                    }
                });
            }
            ("exec", [command], _) => {
                edit(command, |exec| {
                    let words = exec.get_mut("command").and_then(Value::as_array_mut);
                    words.into_iter().flatten().skip(1).for_each(mask_strings);
                });
            }
            ("request", [request, body], reply) => {
                let request: Value = request.parse().unwrap_or_default();
                if is_about_secret(&request) {
                    self.secrets.note(body);
                    edit(body, mask_secret);
                }
                if let (true, Reply::Text(minted)) = (request["subresource"] == "token", reply) {
                    edit(minted, |minted| {
                        if let Some(token) = minted.pointer_mut("/status/token") {
                            self.secrets.note_bytes(token.as_str().unwrap_or_default().as_bytes());
                        }
                    });
                }
            }
            _ => {}
        }
    }
}

fn texts_of(recording: &mut Recording) -> Vec<&mut String> {
    let mut texts = vec![&mut recording.failure, &mut recording.config, &mut recording.cause];
    texts.extend(&mut recording.input);
    for Exchange { arguments, reply, .. } in &mut recording.calls {
        texts.extend(arguments);
        match reply {
            Reply::Text(text) | Reply::Response { end: End::Failed(text), .. } => texts.push(text),
            Reply::Texts(all) => texts.extend(all),
            Reply::Error { message, status, .. } => texts.extend([message].into_iter().chain(status)),
            _ => {}
        }
    }
    texts
}

/// Changes a text as JSON, and returns whether it is JSON. One that stays equal keeps its spelling.
fn edit(text: &mut String, change: impl FnOnce(&mut Value)) -> bool {
    let Some(mut document) = text.parse::<Value>().ok().filter(|document| !document.is_number()) else {
        // It is nested too deeply to be searched for Secrets.
        if text.contains("\"Secret\"") && text.starts_with(['{', '[']) {
            *text = REDACTED.to_owned();
        }
        return false;
    };
    let before = document.clone();
    change(&mut document);
    if document != before {
        *text = document.to_string();
    }
    true
}

fn for_strings(document: &mut Value, change: &mut impl FnMut(&mut String)) {
    match document {
        Value::String(text) => change(text),
        Value::Array(items) => items.iter_mut().for_each(|item| for_strings(item, change)),
        Value::Object(members) => members.values_mut().for_each(|member| for_strings(member, change)),
        _ => {}
    }
}
