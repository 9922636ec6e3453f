//! An object's JSON, cut into its members in one pass. Their values stay text, so they may be of any depth.

use std::{
    borrow::{Borrow, Cow},
    collections::BTreeMap,
    fmt,
};

use serde::{
    Deserialize, Deserializer, Serialize,
    de::{MapAccess, Visitor},
};
use serde_json::value::RawValue;

#[derive(Serialize, Deserialize, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Name<'a>(#[serde(borrow)] pub Cow<'a, str>);

impl Borrow<str> for Name<'_> {
    fn borrow(&self) -> &str {
        &self.0
    }
}

pub(crate) type Fields<'a> = BTreeMap<Name<'a>, &'a RawValue>;

/// What an `Object` is made from.
#[derive(Default)]
pub struct Members<'a> {
    pub(crate) metadata: Metadata<'a>,
    /// All but the metadata.
    pub(crate) others: Fields<'a>,
}

#[derive(Default, Serialize)]
pub(crate) struct Metadata<'a> {
    #[serde(flatten)]
    pub others: Fields<'a>,
    /// These entries are most of a small object, and are slow to read.
    #[serde(rename = "managedFields", skip_serializing_if = "Option::is_none")]
    pub managed_fields: Option<Vec<&'a RawValue>>,
}

impl<'de: 'a, 'a> Deserialize<'de> for Members<'a> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let (metadata, others) = deserializer.deserialize_map(OneAndOthers::named("metadata"))?;
        Ok(Self { metadata, others })
    }
}

impl<'de: 'a, 'a> Deserialize<'de> for Metadata<'a> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let (managed_fields, others) = deserializer.deserialize_map(OneAndOthers::named("managedFields"))?;
        Ok(Self { others, managed_fields })
    }
}

/// Reads one member of a map as a `T`, and the others as text. serde's `flatten` cannot keep values as text.
struct OneAndOthers<T> {
    name: &'static str,
    one: T,
}

impl<T: Default> OneAndOthers<T> {
    fn named(name: &'static str) -> Self {
        Self { name, one: T::default() }
    }
}

impl<'de, T: Deserialize<'de>> Visitor<'de> for OneAndOthers<T> {
    type Value = (T, Fields<'de>);

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("a map")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self::Value, A::Error> {
        let mut others = Fields::new();
        while let Some(name) = map.next_key::<Name>()? {
            if name.0 == self.name {
                self.one = map.next_value()?;
            } else {
                others.insert(name, map.next_value()?);
            }
        }
        Ok((self.one, others))
    }
}
