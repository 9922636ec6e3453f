//! Whether a real run does what its plan said, and nothing else.

use crate::*;

/// The objects of some kinds in some namespaces, as they were before a run.
pub struct Before<'a> {
    scenes: &'a [&'a Scene],
    kinds: &'a [&'a str],
    objects: BTreeMap<[String; 3], Value>,
}

impl<'a> Before<'a> {
    pub fn of(scenes: &'a [&'a Scene], kinds: &'a [&'a str]) -> Self {
        let objects = scenes.iter().flat_map(|scene| kinds.iter().flat_map(|kind| scene.list(kind)));
        let address =
            |object: &Value| [&object["kind"], &object["metadata"]["namespace"], &object["metadata"]["name"]].map(text);
        Self { scenes, kinds, objects: objects.map(|object| (address(&object), object)).collect() }
    }

    /// The values of fields whose path has one of `varying` may differ, since they are times or are random.
    #[track_caller]
    pub fn assert_changed_as(&self, plan: &Value, varying: &[&str]) {
        let after = Self::of(self.scenes, self.kinds).objects;
        let (mut made, mut planned) = (BTreeMap::new(), BTreeMap::new());
        for address in self.objects.keys().chain(after.keys()) {
            let action = match (self.objects.get(address), after.get(address)) {
                (None, _) => "create",
                (_, None) => "delete",
                (Some(old), Some(new)) if content(old) != content(new) => "update",
                _ => continue,
            };
            made.insert(address.clone(), action.to_owned());
        }
        for change in plan["changes"].as_array().unwrap() {
            let address = ["kind", "namespace", "name"].map(|key| text(&change[key]));
            for field in change["fields"].as_array().unwrap() {
                let path = text(&field["path"]);
                let [old, new] =
                    [&self.objects, &after].map(|all| all.get(&address).map_or(&Value::Null, |one| at(one, &path)));
                if field["new"] == "[redacted]" || varying.iter().any(|part| path.contains(part)) {
                    assert_ne!(old, new, "{address:?} {path}");
                } else {
                    assert_eq!([old, new], [&field["old"], &field["new"]], "{address:?} {path}");
                }
            }
            planned.insert(address, text(&change["action"]));
        }
        assert_eq!(made, planned);
    }
}

/// Without the server's and the host's bookkeeping.
fn content(object: &Value) -> Value {
    let mut object = object.clone();
    let metadata = object["metadata"].take();
    let annotations = metadata["annotations"].as_object().into_iter().flatten();
    let annotations: Vec<_> = annotations.filter(|(name, _)| !name.starts_with("state.wopf.dev/")).collect();
    let rest = ["labels", "finalizers", "ownerReferences", "deletionTimestamp"].map(|key| &metadata[key]);
    json!([object, annotations, rest])
}

/// The value at a path such as `a.b[name=x]["k.y"][0]`.
fn at<'a>(value: &'a Value, path: &str) -> &'a Value {
    let path = path.trim_start_matches('.');
    if path.is_empty() {
        return value;
    }
    let Some(inside) = path.strip_prefix('[') else {
        let (name, rest) = path.split_at(path.find(['.', '[']).unwrap_or(path.len()));
        return at(&value[name], rest);
    };
    let (selector, rest) = inside.split_once(']').unwrap();
    let mut items = value.as_array().into_iter().flatten();
    let next = match (selector.parse::<usize>(), selector.split_once('=')) {
        (Ok(position), _) => &value[position],
        (_, Some((key, wanted))) => items.find(|item| text(&item[key]) == wanted).unwrap_or(&Value::Null),
        _ => &value[selector.trim_matches('"')],
    };
    at(next, rest)
}
