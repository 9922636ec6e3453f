//! An essence in bounded space: values where they fit, else digests, as finely as fits.

use std::{
    borrow::Cow,
    collections::{BTreeMap, BTreeSet},
};

use serde::{Deserialize, Serialize};
use serde_json::Value;
use wopf_contract::{FieldChange, FieldValue, Path};
use wopf_object::{Digest, guard_is_off};

use super::json::{MAX_DEPTH, depth, json_len};

/// The state holds two snapshots, each of at most this size.
pub(super) const BUDGET: usize = 4608;
/// A quoted digest.
const DIGEST_LEN: usize = 18;

/// All three forms of one value have the same [`Snapshot::digest`], so any two snapshots can be compared.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub(crate) enum Snapshot {
    Digest(Digest),
    /// In a list of one, to tell it from the other forms.
    Value([Value; 1]),
    Fields(BTreeMap<String, Snapshot>),
}

impl Snapshot {
    /// An essence in full, but for a Secret's data.
    pub fn whole(mut essence: Value, salt: &str, secret: bool) -> Self {
        let data = essence.as_object_mut().filter(|_| secret).and_then(|fields| fields.remove("data"));
        let whole = Self::Value([essence]);
        let Some(data) = data else { return whole };
        let mut fields = whole.fields().unwrap_or_default().into_owned();
        fields.insert("data".to_owned(), Self::Digest(digest(&data, salt)));
        Self::Fields(fields)
    }

    pub fn bounded(&self, salt: &str, keep_values: bool) -> Self {
        self.fit(if guard_is_off("26") { usize::MAX / 2 } else { BUDGET }, 0, salt, keep_values)
    }

    fn fit(&self, budget: usize, level: usize, salt: &str, keep_values: bool) -> Self {
        if let Self::Value([value]) = self
            && keep_values
            && json_len(self) <= budget
            && depth(value) <= MAX_DEPTH
        {
            return self.clone();
        }
        let least =
            |fields: &BTreeMap<String, _>| 2 + fields.keys().map(|k| json_len(k) + 2 + DIGEST_LEN).sum::<usize>();
        let Some(fields) = self.fields().filter(|fields| level < MAX_DEPTH && least(fields) <= budget) else {
            return Self::Digest(self.digest(salt));
        };
        // Small fields go first, and leave what they do not use to the large ones.
        let mut spare = budget - least(&fields);
        let mut by_size: Vec<_> = fields.iter().collect();
        by_size.sort_by_cached_key(|(_, field)| json_len(field));
        let fitted = by_size.into_iter().map(|(name, field)| {
            let field = field.fit(spare + DIGEST_LEN, level + 1, salt, keep_values);
            spare = spare + DIGEST_LEN - json_len(&field);
            (name.clone(), field)
        });
        Self::Fields(fitted.collect())
    }

    fn fields(&self) -> Option<Cow<'_, BTreeMap<String, Snapshot>>> {
        match self {
            Self::Fields(fields) => Some(Cow::Borrowed(fields)),
            Self::Value([Value::Object(fields)]) => {
                Some(Cow::Owned(fields.iter().map(|(name, v)| (name.clone(), Self::Value([v.clone()]))).collect()))
            }
            Self::Value(_) | Self::Digest(_) => None,
        }
    }

    pub fn digest(&self, salt: &str) -> Digest {
        match self {
            Self::Digest(digest) => *digest,
            Self::Value([value]) => digest(value, salt),
            Self::Fields(fields) => combine("object", fields.iter().map(|(name, f)| (name.as_str(), f.digest(salt)))),
        }
    }

    fn value(&self) -> Option<Value> {
        match self {
            Self::Digest(_) => None,
            Self::Value([value]) => Some(value.clone()),
            Self::Fields(fields) => fields.iter().map(|(name, field)| Some((name, field.value()?))).collect(),
        }
    }

    /// This snapshot, with the detail of `fuller` wherever the two agree.
    pub fn enriched(&self, fuller: &Snapshot, salt: &str) -> Self {
        match (self, fuller.fields()) {
            _ if self.digest(salt) == fuller.digest(salt) => fuller.clone(),
            (Self::Fields(fields), Some(others)) => {
                let enrich =
                    |name, field: &Self| others.get(name).map_or_else(|| field.clone(), |o| field.enriched(o, salt));
                Self::Fields(fields.iter().map(|(name, field)| (name.clone(), enrich(name, field))).collect())
            }
            _ => self.clone(),
        }
    }

    pub fn value_at(&self, path: &[String]) -> FieldValue {
        let Some((name, rest)) = path.split_first() else { return describe(Some(self)) };
        let inner = match self {
            Self::Digest(_) => return FieldValue::Unknown,
            Self::Fields(fields) => fields.get(name).cloned(),
            Self::Value([value]) => {
                value.get(name).or_else(|| value.get(name.parse::<usize>().ok()?)).map(|v| Self::Value([v.clone()]))
            }
        };
        inner.map_or(FieldValue::Absent, |inner| inner.value_at(rest))
    }

    pub fn diff(&self, new: &Snapshot, salt: &str) -> Vec<FieldChange> {
        let mut changes = Vec::new();
        diff(Some(self), Some(new), Path::default(), salt, &mut changes);
        changes
    }
}

fn diff(old: Option<&Snapshot>, new: Option<&Snapshot>, path: Path, salt: &str, changes: &mut Vec<FieldChange>) {
    if old.map(|old| old.digest(salt)) == new.map(|new| new.digest(salt)) {
        return;
    }
    // A map that came or went is reported by its leaves, so the first label reads like the second.
    let fields =
        |side: Option<&Snapshot>| side.map_or(Some(BTreeMap::new()), |side| side.fields().map(Cow::into_owned));
    if let (Some(old), Some(new)) = (fields(old), fields(new))
        && !(old.is_empty() && new.is_empty())
    {
        for name in old.keys().chain(new.keys()).collect::<BTreeSet<_>>() {
            diff(old.get(name), new.get(name), path.join(name), salt, changes);
        }
    } else if let (Some(Snapshot::Value([Value::Array(old)])), Some(Snapshot::Value([Value::Array(new)]))) = (old, new)
        && old.len() == new.len()
    {
        for (position, (old, new)) in old.iter().zip(new).enumerate() {
            let [old, new] = [old, new].map(|item| Snapshot::Value([item.clone()]));
            diff(Some(&old), Some(&new), path.join(&position.to_string()), salt, changes);
        }
    } else {
        changes.push(FieldChange::new(path, describe(old), describe(new)));
    }
}

fn describe(snapshot: Option<&Snapshot>) -> FieldValue {
    snapshot.map_or(FieldValue::Absent, |snapshot| snapshot.value().map_or(FieldValue::Unknown, FieldValue::Known))
}

fn digest(value: &Value, salt: &str) -> Digest {
    match value {
        Value::Object(fields) => {
            let sorted: BTreeMap<_, _> =
                fields.iter().map(|(name, field)| (name.as_str(), digest(field, salt))).collect();
            combine("object", sorted)
        }
        Value::Array(items) => combine("list", items.iter().map(|item| ("", digest(item, salt)))),
        scalar => Digest::of([salt, &scalar.to_string()]),
    }
}

fn combine<'a>(tag: &str, parts: impl IntoIterator<Item = (&'a str, Digest)>) -> Digest {
    let parts = parts.into_iter().flat_map(|(name, digest)| [name.to_owned(), digest.to_string()]);
    Digest::of([tag.to_owned()].into_iter().chain(parts))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn stored(essence: &Value, keep_values: bool) -> Snapshot {
        let text = serde_json::to_string(&Snapshot::whole(essence.clone(), "uid", false).bounded("uid", keep_values));
        serde_json::from_str(&text.unwrap()).unwrap()
    }

    fn changes(old: &Snapshot, new: Value) -> Vec<(String, FieldValue, FieldValue)> {
        let changes = old.diff(&Snapshot::whole(new, "uid", false), "uid");
        changes.into_iter().map(|change| (change.path.to_string(), change.old, change.new)).collect()
    }

    #[test]
    fn small_values_are_kept_beside_a_large_one() {
        let old = stored(&json!({"data": {"big": "a".repeat(9000), "small": 1, "list": [1, 2]}}), true);
        let known = |value: Value| FieldValue::Known(value);
        assert_eq!(
            changes(&old, json!({"data": {"big": "b", "list": [1, 3]}, "metadata": {"labels": {"a": "b"}}})),
            [
                ("data.big".into(), FieldValue::Unknown, known(json!("b"))),
                ("data.list[1]".into(), known(json!(2)), known(json!(3))),
                ("data.small".into(), known(json!(1)), FieldValue::Absent),
                ("metadata.labels.a".into(), FieldValue::Absent, known(json!("b"))),
            ]
        );
    }

    #[test]
    fn a_secret_leaves_one_digest_that_depends_on_its_uid() {
        let essence = json!({"data": {"password": "aHVudGVyMg=="}, "type": "Opaque"});
        let [a, b] = ["a", "b"].map(|uid| json!(Snapshot::whole(essence.clone(), uid, true).bounded(uid, true)));
        assert!(a["data"].is_string());
        assert_ne!(a["data"], b["data"]);
        assert!(!a.to_string().contains("password"));
    }

    #[test]
    fn a_deep_essence_can_be_read_back() {
        let essence = (0..120).fold(json!(1), |inner, _| json!({"a": inner}));
        assert_eq!(changes(&stored(&essence, true), essence), []);
    }
}
