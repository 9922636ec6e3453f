use crate::path::{Path, read_quoted, read_while};

/// Requirements that must all hold, in the grammar of Kubernetes label selectors:
/// `a`, `!a`, `a=b`, `a!=b`, `a in (b, c)`, `a notin (b, c)`. Values may be quoted.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Selector<K>(pub Vec<Requirement<K>>);

/// One term of a [`Selector`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Requirement<K> {
    /// The label, annotation or field that it is about.
    pub key: K,
    /// `None` asks only that the key be present.
    values: Option<Vec<String>>,
    negated: bool,
}

impl<K> Requirement<K> {
    /// The values of which the key must have one. `None` if it need only be present.
    pub fn values(&self) -> Option<&[String]> {
        self.values.as_deref()
    }

    /// Whether the opposite of that must hold.
    pub fn is_negated(&self) -> bool {
        self.negated
    }

    /// Whether a key with this value, or without one, meets the requirement.
    pub fn accepts(&self, value: Option<&str>) -> bool {
        let found = value.is_some_and(|value| self.values.as_ref().is_none_or(|set| set.iter().any(|v| v == value)));
        found != self.negated
    }
}

impl Selector<String> {
    /// Parses a selector over labels or annotations.
    pub fn of_keys(text: &str) -> Result<Self, String> {
        Self::parse(text, |text| read_while(text, |c| c.is_ascii_alphanumeric() || "-_./".contains(c)))
    }
}

impl Selector<Path> {
    /// Parses a selector over fields.
    pub fn of_fields(text: &str) -> Result<Self, String> {
        Self::parse(text, Path::read)
    }
}

type ReadKey<K> = fn(&str) -> Option<(K, &str)>;

impl<K> Selector<K> {
    fn parse(text: &str, read_key: ReadKey<K>) -> Result<Self, String> {
        if text.trim().is_empty() {
            return Ok(Self(Vec::new()));
        }
        match read_list(text, |text| read_requirement(text, read_key)) {
            Some((requirements, "")) => Ok(Self(requirements)),
            _ => Err(format!("{text:?} is not a selector such as `a=b, c in (d, e), !f`")),
        }
    }
}

fn read_list<T>(mut text: &str, read: impl Fn(&str) -> Option<(T, &str)>) -> Option<(Vec<T>, &str)> {
    let mut items = Vec::new();
    loop {
        let (item, rest) = read(text.trim_start())?;
        items.push(item);
        match rest.trim_start().strip_prefix(',') {
            Some(rest) => text = rest,
            None => return Some((items, rest.trim_start())),
        }
    }
}

fn read_requirement<K>(text: &str, read_key: ReadKey<K>) -> Option<(Requirement<K>, &str)> {
    if let Some(text) = text.strip_prefix('!') {
        let (key, rest) = read_key(text.trim_start())?;
        return Some((Requirement { key, values: None, negated: true }, rest));
    }
    let (key, rest) = read_key(text)?;
    let operator = ["==", "=", "!=", "in", "notin"]
        .into_iter()
        .find_map(|operator| Some((operator, rest.trim_start().strip_prefix(operator)?.trim_start())));
    let Some((operator, rest)) = operator else {
        return Some((Requirement { key, values: None, negated: false }, rest));
    };
    let (values, rest) = if operator.ends_with("in") {
        let (values, rest) = read_list(rest.strip_prefix('(')?, read_value)?;
        (values, rest.strip_prefix(')')?)
    } else {
        let (value, rest) = read_value(rest).unwrap_or((String::new(), rest));
        (vec![value], rest)
    };
    Some((Requirement { key, values: Some(values), negated: matches!(operator, "!=" | "notin") }, rest))
}

fn read_value(text: &str) -> Option<(String, &str)> {
    read_quoted(text).or_else(|| read_while(text, |c| !c.is_whitespace() && !",()=!'\"".contains(c)))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn accepts(selector: &str, value: Option<&str>) -> bool {
        Selector::of_keys(selector).unwrap().0.iter().all(|requirement| requirement.accepts(value))
    }

    #[test]
    fn each_operator_means_what_it_does_in_kubernetes() {
        // Whether it accepts: absent, "x", "y".
        for (selector, expected) in [
            ("", [true, true, true]),
            ("a.b/c", [false, true, true]),
            ("!a", [true, false, false]),
            ("a=x", [false, true, false]),
            ("a == 'x'", [false, true, false]),
            ("a!=x", [true, false, true]),
            ("a in (x, y)", [false, true, true]),
            ("a notin (x)", [true, false, true]),
            ("a, a != y", [false, true, false]),
            ("a=", [false, false, false]),
        ] {
            assert_eq!([None, Some("x"), Some("y")].map(|value| accepts(selector, value)), expected, "{selector}");
        }
    }

    #[test]
    fn malformed_selectors_are_refused() {
        for text in ["a,", "a in x", "a in ()", "a in (x", "a b", "=x", "!a=x", "a=x=y", "a > 1"] {
            assert!(Selector::of_keys(text).is_err(), "{text}");
        }
    }

    #[test]
    fn field_keys_are_paths() {
        let selector = Selector::of_fields("data['a.b'] in ('x, y')").unwrap();
        assert_eq!(selector.0[0].key, Path::new(["data", "a.b"]));
        assert!(selector.0[0].accepts(Some("x, y")));
    }
}
