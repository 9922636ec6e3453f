use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};

/// A place in an object: `spec.replicas`, `spec.containers[0].image`, `metadata.labels["app.kubernetes.io/name"]`.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(try_from = "String", into = "String")]
pub struct Path(Vec<String>);

impl Path {
    /// A path from its keys and list positions.
    pub fn new<S: Into<String>>(segments: impl IntoIterator<Item = S>) -> Self {
        Self(segments.into_iter().map(Into::into).collect())
    }

    /// The keys and list positions, outermost first.
    pub fn segments(&self) -> &[String] {
        &self.0
    }

    /// This path, one level deeper.
    pub fn join(&self, segment: &str) -> Self {
        Self::new(self.0.iter().map(String::as_str).chain([segment]))
    }

    /// Whether this path is `other` or lies inside it.
    pub fn starts_with(&self, other: &Path) -> bool {
        self.0.starts_with(&other.0)
    }

    /// Reads a path from the start of `text`, and returns what follows it.
    pub(crate) fn read(mut text: &str) -> Option<(Self, &str)> {
        let mut segments = Vec::new();
        loop {
            let (segment, rest) = if let Some(inner) = text.strip_prefix('[') {
                let (segment, rest) = read_quoted(inner).or_else(|| read_while(inner, |c| c.is_ascii_digit()))?;
                (segment, rest.strip_prefix(']')?)
            } else if segments.is_empty() {
                read_while(text, is_plain)?
            } else if let Some(inner) = text.strip_prefix('.') {
                read_while(inner, is_plain)?
            } else {
                return Some((Self(segments), text));
            };
            segments.push(segment);
            text = rest;
        }
    }
}

fn is_plain(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_' || c == '-'
}

pub(crate) fn read_while(text: &str, accept: impl Fn(char) -> bool) -> Option<(String, &str)> {
    let (word, rest) = text.split_at(text.find(|c| !accept(c)).unwrap_or(text.len()));
    (!word.is_empty()).then(|| (word.to_owned(), rest))
}

/// A JSON string, or `'text'` without escapes, which reads better inside a Rust string.
pub(crate) fn read_quoted(text: &str) -> Option<(String, &str)> {
    if let Some(inner) = text.strip_prefix('\'') {
        return inner.split_once('\'').map(|(word, rest)| (word.to_owned(), rest));
    }
    text.strip_prefix('"')?;
    let mut strings = serde_json::Deserializer::from_str(text).into_iter::<String>();
    let word = strings.next()?.ok()?;
    Some((word, &text[strings.byte_offset()..]))
}

impl FromStr for Path {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match Self::read(text) {
            Some((path, "")) => Ok(path),
            _ if text == "." => Ok(Self::default()),
            _ => Err(format!("{text:?} is not a path such as spec.replicas or metadata.labels['example.com/key']")),
        }
    }
}

impl fmt::Display for Path {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.0.is_empty() {
            return f.write_str(".");
        }
        for (position, segment) in self.0.iter().enumerate() {
            if segment.is_empty() || !segment.chars().all(is_plain) {
                write!(f, "[{}]", serde_json::Value::from(segment.as_str()))?;
            } else if segment.bytes().all(|b| b.is_ascii_digit()) {
                write!(f, "[{segment}]")?;
            } else {
                write!(f, "{}{segment}", if position == 0 { "" } else { "." })?;
            }
        }
        Ok(())
    }
}

impl TryFrom<String> for Path {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<Path> for String {
    fn from(path: Path) -> Self {
        path.to_string()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_keys_survive_printing_and_parsing() {
        for segments in [vec![], vec!["spec", "ports", "0", "name"], vec!["a.b/c", "", "q\"']", "ü\n"]] {
            let path = Path::new(segments);
            assert_eq!(path.to_string().parse(), Ok(path));
        }
    }

    #[test]
    fn malformed_paths_are_refused() {
        for text in ["", "a.", ".a", "a..b", "a[", "a[b]", "a['b", "a b"] {
            assert!(text.parse::<Path>().is_err(), "{text}");
        }
    }
}
