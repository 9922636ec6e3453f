//! Making untrusted text safe to show.

use std::borrow::Cow;

pub use wopf_contract::shorten;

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
