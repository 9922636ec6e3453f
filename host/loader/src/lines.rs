//! Where in a YAML file a key stands, for errors that were found in the parsed value.

use std::{cell::Cell, fmt};

use serde::de::{DeserializeSeed, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_saphyr::Spanned;

/// The line of the deepest key or item on the path that the text has.
pub fn line_of(text: &str, path: &[String]) -> Option<u64> {
    let line = Cell::new(None);
    // The walk ends with an error once it has nothing more to find.
    _ = serde_saphyr::with_deserializer_from_str(text, |deserializer| {
        Walk { path, line: &line }.deserialize(deserializer)
    });
    line.get()
}

#[derive(Clone, Copy)]
struct Walk<'a> {
    path: &'a [String],
    line: &'a Cell<Option<u64>>,
}

impl<'de> DeserializeSeed<'de> for Walk<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Walk<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a map or a list")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        let Some((wanted, path)) = self.path.split_first() else { return Ok(()) };
        while let Some(key) = map.next_key::<Spanned<String>>()? {
            if key.value == *wanted {
                self.line.set(Some(key.referenced.line()));
                return map.next_value_seed(Self { path, ..self });
            }
            map.next_value::<IgnoredAny>()?;
        }
        Ok(())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        let Some((wanted, path)) = self.path.split_first() else { return Ok(()) };
        for _ in 0..wanted.parse().unwrap_or(0_usize) {
            items.next_element::<IgnoredAny>()?;
        }
        if !path.is_empty() {
            return items.next_element_seed(Self { path, ..self }).map(drop);
        }
        self.line.set(items.next_element::<Spanned<IgnoredAny>>()?.map(|item| item.referenced.line()));
        Ok(())
    }
}

#[test]
fn it_finds_keys_and_items() {
    let text = "# note\r\na: 1\r\nb:\r\n  - x\r\n  - a: 1\r\n    c: 2\r\n";
    let line = |path: &str| line_of(text, &path.split('.').map(str::to_owned).collect::<Vec<_>>());
    assert_eq!(["a", "b.0", "b.1.c", "b.1.other", "other"].map(line), [Some(2), Some(4), Some(6), Some(3), None]);
}
