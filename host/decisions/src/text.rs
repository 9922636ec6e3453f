//! Making untrusted text safe to show.

use std::borrow::Cow;

use base64::prelude::*;

use crate::Object;

const HIDDEN: &str = "[redacted]";
/// Shorter values would blank out ordinary words, and give themselves away by where they matched.
const MIN_SECRET: usize = 4;
/// Each value is searched for on its own, and a Secret may have thousands.
const MAX_REDACTED: usize = 8192;

/// At most `limit` bytes, ending in an ellipsis if cut.
pub fn shorten(text: &str, limit: usize) -> Cow<'_, str> {
    if text.len() <= limit {
        return text.into();
    }
    format!("{}…", &text[..text.floor_char_boundary(limit.saturating_sub('…'.len_utf8()))]).into()
}

/// Escapes what would start a new line or steer a terminal.
pub fn one_line(text: &str) -> Cow<'_, str> {
    let steers = |c: char| c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    if !text.contains(steers) {
        return text.into();
    }
    let mut line = String::with_capacity(text.len());
    for c in text.chars() {
        if steers(c) { line.extend(c.escape_default()) } else { line.push(c) }
    }
    line.into()
}

/// Hides a Secret's values, encoded, decoded or debug-printed, where a handler's error quotes them.
pub fn redact(message: &str, secret: &Object) -> String {
    let data: std::collections::BTreeMap<String, String> =
        secret.field(&["data"]).and_then(|data| serde_json::from_str(data).ok()).unwrap_or_default();
    let mut forms = Vec::new();
    for encoded in data.into_values() {
        let bytes = BASE64_STANDARD.decode(&encoded).unwrap_or_default();
        let decoded = String::from_utf8_lossy(&bytes);
        forms.extend([encoded, format!("{bytes:?}"), decoded.escape_debug().to_string(), decoded.trim().to_owned()]);
    }
    // Only the message itself is searched. Values that match the marker would otherwise multiply it.
    let head = shorten(message, MAX_REDACTED);
    let mut hidden = vec![false; head.len()];
    for form in forms.iter().filter(|form| (MIN_SECRET..=message.len()).contains(&form.len())) {
        let reach = &message[..message.ceil_char_boundary(head.len() + form.len())];
        for (start, _) in reach.match_indices(form.as_str()) {
            hidden.iter_mut().skip(start).take(form.len()).for_each(|byte| *byte = true);
        }
    }
    let pieces = head.char_indices().map(|(at, c)| match hidden[at] {
        false => &head[at..at + c.len_utf8()],
        true if at > 0 && hidden[at - 1] => "",
        true => HIDDEN,
    });
    pieces.collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn shortening_respects_characters() {
        assert_eq!(shorten("ääää", 8), "ääää");
        assert_eq!(shorten("ääääa", 8), "ää…");
    }

    #[test]
    fn a_secret_can_neither_multiply_a_message_nor_show_where_that_is_cut() {
        let redacted = |message: &str, values: &[&str]| {
            let data = values.iter().enumerate().map(|(n, value)| (format!("k{n}"), BASE64_STANDARD.encode(value)));
            let data: std::collections::BTreeMap<_, _> = data.collect();
            let secret = serde_json::json!({"metadata": {"name": "a", "uid": "a"}, "data": data}).to_string();
            redact(message, &Object::decode(&wopf_contract::Kind::new("v1", "Secret"), &secret, true).unwrap())
        };
        assert_eq!(redacted("rejected: ä", &["reda", "cted"].repeat(5)), "reje[redacted]: ä");
        let long: String = (0..MAX_REDACTED).map(|n| n.to_string()).collect();
        assert_eq!(redacted(&format!("it is {long}"), &[&long]), "it is [redacted]");
    }

    #[test]
    fn line_breaks_and_escapes_become_text() {
        assert_eq!(one_line("a\nb\u{1b}[2J\u{202e}é"), "a\\nb\\u{1b}[2J\\u{202e}é");
    }
}
