//! The values of the Secrets that one call has handled, so that they can be hidden in its errors.
//!
//! Errors end up in the log, in Events and in conditions, which more people can read than can read a Secret.

use std::collections::BTreeMap;

use base64::prelude::*;
use serde::Deserialize;
use serde_json::Value;
use wopf_contract::CallError;
use wopf_object::text::shorten;

const HIDDEN: &str = "[redacted]";
/// Shorter values would blank out ordinary words, and give themselves away by where they matched.
const MIN_VALUE: usize = 4;
/// Only this much of a message is searched, and the rest is cut off.
const MAX_MESSAGE: usize = 8192;
/// A value is recognised by this many bytes of its start, so that a large one costs no more than a small one.
const PREFIX: usize = 64;
/// About 5,000 values, each in its few spellings.
const MAX_SPELLINGS: usize = 20_000;
/// A text is hidden whole if its length times the spellings is more, since the search would take seconds.
const MAX_SEARCH: usize = 1 << 32;

#[derive(Clone, Debug, Default)]
pub struct Secrets {
    /// The start of each spelling of each value, and its whole length.
    spellings: BTreeMap<Box<str>, usize>,
    /// Some values were not kept, so no message can be shown.
    overflowed: bool,
}

/// The parts of a Secret, of a list of Secrets, or of one operation of a JSON Patch, that hold values.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Holder {
    data: Value,
    string_data: Value,
    items: Vec<Holder>,
    path: String,
    value: Value,
}

impl Secrets {
    /// Takes in a Secret, a list of Secrets, or any patch of a Secret.
    pub fn note(&mut self, json: &str) {
        let holders = match json.trim_start().starts_with('[') {
            true => serde_json::from_str(json),
            false => serde_json::from_str(json).map(|holder| vec![holder]),
        };
        for holder in holders.unwrap_or_default() {
            self.note_holder(&holder);
        }
    }

    fn note_holder(&mut self, holder: &Holder) {
        self.note_value(&holder.data, true);
        self.note_value(&holder.string_data, false);
        if holder.path.starts_with("/data") || holder.path.starts_with("/stringData") {
            self.note_value(&holder.value, holder.path.starts_with("/data"));
        }
        for item in &holder.items {
            self.note_holder(item);
        }
    }

    /// A value of the wrong type is the one that the server is most likely to quote.
    fn note_value(&mut self, value: &Value, is_encoded: bool) {
        match value {
            Value::Null | Value::Bool(_) => {}
            Value::Object(fields) => fields.values().for_each(|value| self.note_value(value, is_encoded)),
            Value::Array(items) => items.iter().for_each(|value| self.note_value(value, is_encoded)),
            Value::Number(number) => {
                self.add(&number.to_string());
                // Go prints a large number as 7.3914682e+07.
                let scientific = format!("{:e}", number.as_f64().unwrap_or_default());
                self.add(scientific.split('e').next().unwrap_or_default());
            }
            Value::String(text) => {
                // A multiple of four, so that it still decodes. What is longer than a message is hidden to its end.
                let text = &text[..text.floor_char_boundary(2 * MAX_MESSAGE)];
                self.add(text);
                let decoded = BASE64_STANDARD.decode(text).ok().filter(|_| is_encoded);
                self.note_bytes(decoded.as_deref().unwrap_or(text.as_bytes()));
            }
        }
    }

    /// Takes in one value that is in no Secret, such as a token.
    pub fn note_bytes(&mut self, bytes: &[u8]) {
        let text = String::from_utf8_lossy(bytes);
        let quoted = Value::from(&*text).to_string();
        self.add(text.trim());
        self.add(&text.escape_debug().to_string());
        self.add(&quoted[1..quoted.len() - 1]);
        // As Python's repr has it, between either kind of quotes.
        let in_python = quoted[1..quoted.len() - 1].replace("\\\"", "\"");
        self.add(&in_python.replace('\'', "\\'"));
        self.add(&in_python);
        self.add(&quoted_by_go(bytes));
        if !bytes.is_empty() {
            self.add(&BASE64_STANDARD.encode(bytes));
            self.add(&format!("{bytes:?}"));
        }
    }

    fn add(&mut self, spelling: &str) {
        let start = &spelling[..spelling.floor_char_boundary(PREFIX)];
        if spelling.len() < MIN_VALUE {
            return;
        }
        if let Some(length) = self.spellings.get_mut(start) {
            *length = spelling.len().max(*length);
        } else if self.spellings.len() < MAX_SPELLINGS {
            self.spellings.insert(start.into(), spelling.len());
        } else {
            self.overflowed = true;
        }
    }

    /// The message, with every value hidden that it quotes: as it is, encoded, decoded or debug-printed.
    pub fn hide(&self, message: String) -> String {
        if self.overflowed {
            return "[redacted: the call handled too many Secrets to tell which values this message quotes]".to_owned();
        }
        if self.spellings.is_empty() {
            return message;
        }
        // Only the message itself is searched. Values that match the marker would otherwise multiply it.
        let head = shorten(&message, MAX_MESSAGE);
        let reach = &message[..message.ceil_char_boundary(head.len() + PREFIX)];
        self.without_values(&head, reach)
    }

    /// The same for a text of any length. `None` if it quotes no value.
    pub fn hide_in_whole(&self, text: &str) -> Option<String> {
        if self.overflowed || text.len().saturating_mul(self.spellings.len()) > MAX_SEARCH {
            return Some(HIDDEN.to_owned());
        }
        self.spellings.keys().any(|start| text.contains(&**start)).then(|| self.without_values(text, text))
    }

    pub fn is_empty(&self) -> bool {
        self.spellings.is_empty()
    }

    /// Returns `head` without the values that are found in `reach`, which begins with it.
    fn without_values(&self, head: &str, reach: &str) -> String {
        let mut hidden = vec![false; head.len()];
        for (start, length) in &self.spellings {
            for (position, _) in reach.match_indices(&**start) {
                hidden.iter_mut().skip(position).take(*length).for_each(|byte| *byte = true);
            }
        }
        let pieces = head.char_indices().map(|(at, c)| match hidden[at] {
            false => &head[at..at + c.len_utf8()],
            true if at > 0 && hidden[at - 1] => "",
            true => HIDDEN,
        });
        pieces.collect()
    }

    /// Hides the values in an error of the host or the server, before a guest can pass it on.
    pub fn hide_in_error(&self, mut error: CallError) -> CallError {
        error.message = self.hide(error.message);
        let status = error.status.as_ref().filter(|_| !self.spellings.is_empty());
        if let Some(mut status) = status.and_then(|status| status.parse::<Value>().ok()) {
            self.hide_in_messages(&mut status);
            error.status = Some(status.to_string());
        }
        error
    }

    /// In a Status, and in each of its causes.
    fn hide_in_messages(&self, status: &mut Value) {
        if let Some(Value::String(message)) = status.get_mut("message") {
            *message = self.hide(std::mem::take(message));
        }
        for cause in status.pointer_mut("/details/causes").and_then(Value::as_array_mut).into_iter().flatten() {
            self.hide_in_messages(cause);
        }
    }
}

/// A value as Go's `%q` spells it, without the quotes. The API server quotes the values that it refuses so.
fn quoted_by_go(bytes: &[u8]) -> String {
    const NAMED: [(char, char); 9] = [
        ('\x07', 'a'),
        ('\x08', 'b'),
        ('\x0c', 'f'),
        ('\n', 'n'),
        ('\r', 'r'),
        ('\t', 't'),
        ('\x0b', 'v'),
        ('"', '"'),
        ('\\', '\\'),
    ];
    // Rust and Go agree on what can be printed. Rust also escapes a combining mark, but only at the start of a text.
    let is_printable = |c: char| format!("a{c}").escape_debug().count() == 2;
    let mut quoted = String::new();
    for chunk in bytes.utf8_chunks() {
        for c in chunk.valid().chars() {
            quoted += &match (NAMED.iter().find(|(named, _)| *named == c), u32::from(c)) {
                (Some((_, name)), _) => format!("\\{name}"),
                (None, 0x20..0x7f) => c.to_string(),
                (None, code @ ..0x80) => format!("\\x{code:02x}"),
                _ if is_printable(c) => c.to_string(),
                (None, code @ ..0x10000) => format!("\\u{code:04x}"),
                (None, code) => format!("\\U{code:08x}"),
            };
        }
        for byte in chunk.invalid() {
            quoted += &format!("\\x{byte:02x}");
        }
    }
    quoted
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn hidden(message: &str, handled: &Value) -> String {
        let mut secrets = Secrets::default();
        secrets.note(&handled.to_string());
        secrets.hide(message.to_owned())
    }

    fn secret(values: &[&str]) -> Value {
        let data = values.iter().enumerate().map(|(n, value)| (format!("k{n}"), BASE64_STANDARD.encode(value)));
        json!({"data": data.collect::<BTreeMap<_, _>>()})
    }

    #[test]
    fn a_secret_can_neither_multiply_a_message_nor_show_where_that_is_cut() {
        assert_eq!(hidden("rejected: ä", &secret(&["reda", "cted"].repeat(5))), "reje[redacted]: ä");
        let long: String = (0..MAX_MESSAGE).map(|n| n.to_string()).collect();
        assert_eq!(hidden(&format!("it is {long}"), &secret(&[&long])), "it is [redacted]");
    }

    #[test]
    fn values_are_found_in_lists_and_patches_whatever_their_type() {
        for (handled, quoted) in [
            (json!({"items": [secret(&["hunter2"])]}), "hunter2"),
            (json!({"stringData": {"pin": 73914682}}), "73914682"),
            (json!({"stringData": {"pin": 73914682}}), "7.3914682"),
            (json!({"stringData": {"nested": {"key": "a\"b\nc"}}}), r#"a\"b\nc"#),
            (secret(&["\u{feff}pass\u{a0}wörd\x01"]), r"\ufeffpass\u00a0wörd\x01"),
            (secret(&[r#"a"b\c'd"#]), r#"a"b\\c\'d"#),
            (secret(&[r#"a"b\c"#]), r#"a"b\\c"#),
            (json!({"data": {"key": "not base64!"}}), "not base64!"),
            (json!([{"op": "add", "path": "/stringData/key", "value": "hunter2"}]), "aHVudGVyMg=="),
        ] {
            assert_eq!(hidden(&format!("it is {quoted}."), &handled), "it is [redacted].", "{handled}");
        }
    }

    #[test]
    fn past_the_bound_nothing_is_shown() {
        let values: Vec<_> = (0..MAX_SPELLINGS).map(|n| format!("value-{n}")).collect();
        let shown = hidden("it is value-9999", &secret(&values.iter().map(String::as_str).collect::<Vec<_>>()));
        assert!(shown.contains("too many Secrets") && !shown.contains("9999"));
    }
}
