//! Making untrusted text safe to show.

use std::borrow::Cow;

use base64::prelude::*;

use crate::Object;

const HIDDEN: &str = "[redacted]";
/// Shorter values would blank out ordinary words, and give themselves away by where they matched.
const MIN_SECRET: usize = 4;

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
    forms.retain(|form| form.len() >= MIN_SECRET);
    forms.sort_by_key(|form| std::cmp::Reverse(form.len()));
    forms.iter().fold(message.to_owned(), |message, form| message.replace(form, HIDDEN))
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
    fn line_breaks_and_escapes_become_text() {
        assert_eq!(one_line("a\nb\u{1b}[2J\u{202e}é"), "a\\nb\\u{1b}[2J\\u{202e}é");
    }
}
