//! YAML and JSON as people save them. The host and plugins read it with this one function, so they agree.

use serde::de::DeserializeOwned;
use serde_json::Value;
use serde_saphyr::{DuplicateKeyPolicy, UserMessageFormatter};

/// The most bytes in a file, and the most text that its aliases may expand to.
pub const MAX_BYTES: usize = 4 * 1024 * 1024;
const MAX_DEPTH: usize = 64;
const MAX_NODES: usize = 250_000;
const MAX_DOCUMENTS: usize = 10_000;

/// The documents, empty ones apart, each with its first line. Numbers and booleans are read as kubectl reads them: `0644`
/// is octal, and `yes` true.
pub fn documents(bytes: &[u8]) -> Result<Vec<(u64, Value)>, String> {
    let mut documents = read::<Value>(bytes, DuplicateKeyPolicy::Error)?;
    documents.retain(|(_, document)| !document.is_null());
    Ok(documents)
}

pub(crate) fn read<T: DeserializeOwned>(
    bytes: &[u8],
    duplicate_keys: DuplicateKeyPolicy,
) -> Result<Vec<(u64, T)>, String> {
    if bytes.len() > MAX_BYTES {
        return Err(format!("it is larger than the limit of {} MiB", MAX_BYTES >> 20));
    }
    let options = serde_saphyr::options! {
        with_snippet: false,
        legacy_octal_numbers: true,
        duplicate_keys: duplicate_keys,
        budget: serde_saphyr::budget! {
            max_depth: MAX_DEPTH,
            max_nodes: MAX_NODES,
            max_documents: MAX_DOCUMENTS,
            max_total_scalar_bytes: MAX_BYTES,
            max_recorded_anchor_bytes: MAX_BYTES,
            // One anchor that is used in a hundred places is ordinary, and the limits above bound the result.
            enforce_alias_anchor_ratio: false,
        },
    };
    let documents: Vec<serde_saphyr::Spanned<T>> =
        serde_saphyr::from_multiple_with_options(&text(bytes)?, options).map_err(explain)?;
    Ok(documents.into_iter().map(|document| (document.referenced.line(), document.value)).collect())
}

/// The library's own messages are for programmers: they advise its options, and quote values that may be secret.
fn explain(error: serde_saphyr::Error) -> String {
    match error.without_snippet() {
        serde_saphyr::Error::NonFiniteFloat { location, .. } => format!(
            "the value at line {}, column {} reads as a number that JSON cannot hold; put it in quotes",
            location.line(),
            location.column()
        ),
        other => other.render_with_formatter(&UserMessageFormatter),
    }
}

/// UTF-8, or UTF-16 with a byte order mark, as PowerShell's `>` writes it.
pub fn text(bytes: &[u8]) -> Result<String, String> {
    let wide = |rest: &[u8], unit: fn([u8; 2]) -> u16| match rest.as_chunks() {
        (units, []) => String::from_utf16(&units.iter().copied().map(unit).collect::<Vec<_>>()).ok(),
        _ => None,
    };
    let text = match bytes {
        [0xff, 0xfe, rest @ ..] => wide(rest, u16::from_le_bytes),
        [0xfe, 0xff, rest @ ..] => wide(rest, u16::from_be_bytes),
        [0xef, 0xbb, 0xbf, rest @ ..] | rest => String::from_utf8(rest.to_vec()).ok(),
    };
    text.ok_or_else(|| "it is not UTF-8 text".to_owned())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn every_way_to_save_a_file_gives_the_same_documents() {
        let plain = "a: {mode: 0644, text: \"ü\"}\nb: {mode: 420, text: \"ü\"}\nc: |\n  x\n  y\n";
        let utf_16 = [0xfeff].into_iter().chain(plain.encode_utf16());
        for bytes in [
            plain.into(),
            format!("\u{feff}{plain}").into(),
            plain.replace('\n', "\r\n").into(),
            format!("# note\n---\n---\n{plain}# note\n...\n---\n\n").into(),
            "a: &shared {mode: 420, text: ü}\nb: {<<: *shared}\nc: \"x\\ny\\n\"".into(),
            "{\n\t\"a\": {\"mode\": 420, \"text\": \"\\u00fc\"},\n\t\"b\": {\"mode\":420,\"text\":\"ü\"}, \"c\": \"x\\ny\\n\"}".into(),
            utf_16.clone().flat_map(u16::to_le_bytes).collect::<Vec<u8>>(),
            utf_16.flat_map(u16::to_be_bytes).collect(),
        ] {
            let both = json!({"mode": 420, "text": "ü"});
            let values: Vec<_> = documents(&bytes).unwrap().into_iter().map(|(_, value)| value).collect();
            assert_eq!(values, [json!({"a": both, "b": both, "c": "x\ny\n"})], "{bytes:?}");
        }
    }

    #[test]
    fn size_nesting_and_aliases_are_bounded() {
        let laughs = (1..30).map(|n| format!("k{n}: &k{n} [*k{0}, *k{0}, *k{0}]\n", n - 1)).collect::<String>();
        let copies = format!("a: &a {}\nb: [{}]", "x".repeat(100_000), "*a,".repeat(1000));
        for text in
            ["a".repeat(MAX_BYTES + 1), "[".repeat(65) + &"]".repeat(65), format!("k0: &k0 x\n{laughs}"), copies]
        {
            assert!(documents(text.as_bytes()).is_err(), "{text:.40}");
        }
    }

    #[test]
    fn a_document_knows_its_line() {
        let found = documents(b"a: 1\r\n---\r\n---\r\n# note\r\nb: 2\r\n");
        assert_eq!(found, Ok(vec![(1, json!({"a": 1})), (5, json!({"b": 2}))]));
    }

    #[test]
    fn an_error_names_its_line() {
        for text in ["a: 1\nb: [\n", "a: 1\na: 2\n"] {
            assert!(documents(text.as_bytes()).unwrap_err().contains("line "), "{text}");
        }
    }
}
