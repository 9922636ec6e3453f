//! A file of Kubernetes objects, read as `kubectl apply -f` reads it.

use std::fmt;

use serde::de::{self, Deserialize, Deserializer, MapAccess, SeqAccess};
use serde_json::{Map, Value};
use serde_saphyr::{DuplicateKeyPolicy, Spanned};

/// The objects, each with its place in the file, such as `line 7, item 2`.
///
/// Lists such as `List` and `ConfigMapList` are replaced by their items. Of a repeated key the last value counts.
pub fn objects(bytes: &[u8]) -> Result<Vec<(String, Value)>, String> {
    let mut objects = Vec::new();
    for (line, Node(document)) in crate::yaml::read(bytes, DuplicateKeyPolicy::PassThrough)? {
        if !document.is_null() {
            expand(format!("line {line}"), document, &mut objects)?;
        }
    }
    Ok(objects)
}

fn expand(place: String, mut document: Value, objects: &mut Vec<(String, Value)>) -> Result<(), String> {
    let item_kind = document["kind"].as_str().and_then(|kind| kind.strip_suffix("List")).map(str::to_owned);
    // A custom kind may end in List too. Its objects have names.
    let is_list = |kind: &String| kind.is_empty() || document["metadata"]["name"].is_null();
    let Some(item_kind) = item_kind.filter(is_list) else {
        objects.push((place, document));
        return Ok(());
    };
    let mut keys = document.as_object().into_iter().flat_map(Map::keys);
    if let Some(key) = keys.find(|key| !matches!(key.as_str(), "apiVersion" | "kind" | "metadata" | "items")) {
        return Err(format!("the list at {place} has the key {key:?}; its objects go under `items`"));
    }
    let items = match document["items"].take() {
        Value::Array(items) => items,
        Value::Null => Vec::new(),
        _ => return Err(format!("the items of the list at {place} must each start with `- `")),
    };
    for (mut item, number) in items.into_iter().zip(1..) {
        // The items that the API server lists do not name their kind.
        if let Some(fields) = item.as_object_mut().filter(|_| !item_kind.is_empty()) {
            fields.entry("apiVersion").or_insert_with(|| document["apiVersion"].clone());
            fields.entry("kind").or_insert_with(|| item_kind.as_str().into());
        }
        expand(format!("{place}, item {number}"), item, objects)?;
    }
    Ok(())
}

/// A JSON value whose mappings may repeat keys, unless that hides a whole object.
struct Node(Value);

impl<'de> Deserialize<'de> for Node {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(NodeVisitor).map(Node)
    }
}

struct NodeVisitor;

macro_rules! scalars {
    ($($method:ident: $type:ty),*) => {$(
        fn $method<E>(self, value: $type) -> Result<Value, E> {
            Ok(value.into())
        }
    )*};
}

impl<'de> de::Visitor<'de> for NodeVisitor {
    type Value = Value;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("a value that JSON can hold")
    }

    scalars!(visit_bool: bool, visit_i64: i64, visit_u64: u64, visit_f64: f64, visit_str: &str);

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_none<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut access: A) -> Result<Value, A::Error> {
        let mut items = Vec::new();
        while let Some(Node(item)) = access.next_element()? {
            items.push(item);
        }
        Ok(items.into())
    }

    /// kubectl would silently lose the first of two objects that run together, and a sync would then prune it.
    fn visit_map<A: MapAccess<'de>>(self, mut access: A) -> Result<Value, A::Error> {
        let mut fields = Map::new();
        while let Some((key, Node(value))) = access.next_entry::<Spanned<String>, Node>()? {
            let (line, key) = (key.referenced.line(), key.value);
            let starts_another_object = fields.get(&key).is_some_and(|earlier: &Value| match key.as_str() {
                "metadata" => earlier["name"].is_string() && earlier["name"] != value["name"],
                "kind" | "items" => fields.contains_key("apiVersion") && *earlier != value,
                _ => false,
            });
            if starts_another_object {
                let message = format!(
                    "two objects run together, since a `---` or a `- ` is missing: line {line} has a second `{key}`"
                );
                return Err(de::Error::custom(message));
            }
            fields.insert(key, value);
        }
        Ok(fields.into())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn read(text: &str) -> Result<Vec<Value>, String> {
        objects(text.as_bytes()).map(|objects| objects.into_iter().map(|(_, object)| object).collect())
    }

    const FIRST: &str = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: a}\n";

    #[test]
    fn every_shape_of_list_gives_its_items() {
        let item = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "a"}});
        let list = |kind: &str, items: Value| json!({"apiVersion": "v1", "kind": kind, "items": items});
        for text in [
            list("List", json!([item])),
            list("ConfigMapList", json!([item])),
            list("ConfigMapList", json!([{"metadata": {"name": "a"}}])),
            list("List", json!([list("ConfigMapList", json!([item])), list("SecretList", Value::Null)])),
        ] {
            assert_eq!(read(&text.to_string()), Ok(vec![item.clone()]), "{text}");
        }
        let custom = json!({"apiVersion": "a.io/v1", "kind": "AllowList", "metadata": {"name": "a"}, "items": [1]});
        assert_eq!(read(&custom.to_string()), Ok(vec![custom]));
    }

    #[test]
    fn the_last_of_a_repeated_key_counts_and_merges_still_work() {
        let text = format!(
            "{FIRST}kind: ConfigMap\nx: &x {{a: old, m: 0644}}\ndata:\n  <<: *x\n  a: b\n  80: c\n  a: d\n  e:\n"
        );
        assert_eq!(read(&text).unwrap()[0]["data"], json!({"a": "d", "m": 420, "80": "c", "e": null}));
    }

    #[test]
    fn a_typing_mistake_that_would_hide_an_object_names_its_line_and_the_cure() {
        for (text, cure) in [
            (format!("{FIRST}{}", FIRST.replace("a}", "b}")), "`---`"),
            (format!("{FIRST}{}", FIRST.replace("ConfigMap", "Secret")), "`---`"),
            ("kind: List\nitems:\n- metadata: {name: a}\n  metadata: {name: b}\n".to_owned(), "`- `"),
            ("kind: List\nitem: []\n".to_owned(), "under `items`"),
            ("kind: List\nitems: {kind: Secret}\n".to_owned(), "`- `"),
            (format!("{FIRST}data: {{commit: 41e7093}}\n"), "line 4, column 16 reads as a number"),
        ] {
            let error = read(&text).unwrap_err();
            assert!(error.contains(cure) && error.contains("line "), "{error}");
        }
    }
}
