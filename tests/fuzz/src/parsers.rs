//! The grammars, and the cutting of the API server's lists.

use serde_json::Value;
use wopf_contract::{Kind, Millis, Path, Selector};
use wopf_object::{Object, Splitter, text};

pub fn duration(text: &str) -> Option<()> {
    let parsed = wopf_contract::duration::parse(text).ok()?;
    assert!(parsed <= Millis::from(parsed).into());
    Some(())
}

pub fn path(text: &str) -> Option<()> {
    _ = text.parse::<Kind>();
    let path = text.parse::<Path>().ok()?;
    assert_eq!(path.to_string().parse(), Ok(path));
    Some(())
}

pub fn selector(text: &str) -> Option<()> {
    _ = Selector::of_keys(text);
    Selector::of_fields(text).ok().map(drop)
}

/// Wherever the pieces end, the items are those that serde_json finds.
pub fn list(text: &str) -> Option<()> {
    let split = |size: usize| {
        let (mut splitter, mut items) = (Splitter::items(), Vec::new());
        for mut piece in text.as_bytes().chunks(size) {
            items.extend(std::iter::from_fn(|| splitter.next(&mut piece).unwrap()));
        }
        items
    };
    let items = split(text.len() + 1);
    assert_eq!(items, split(text.len() % 7 + 1));
    for object in items.iter().filter_map(|item| Object::decode(&Kind::new("v1", "Secret"), item, true).ok()) {
        assert_eq!(Object::decode(&Kind::new("v1", "Secret"), &object.text, true).unwrap().text, object.text);
        let mut secrets = wopf_decisions::Secrets::default();
        secrets.note(&object.text);
        assert!(!text::one_line(&text::shorten(&secrets.hide(text.to_owned()), 9)).contains('\n'));
    }
    let inner = text.strip_prefix(r#"{"items":"#)?.strip_suffix('}')?;
    let expected = serde_json::from_str::<Vec<serde_json::Map<String, Value>>>(inner).ok()?;
    assert_eq!(
        expected,
        items.iter().map(|item| serde_json::from_str(item).unwrap()).collect::<Vec<serde_json::Map<_, _>>>()
    );
    Some(())
}
