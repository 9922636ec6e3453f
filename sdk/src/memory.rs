//! The memo, the store and indexes. Past a quota a call fails with [`QUOTA`](crate::CallError::QUOTA), and what was
//! there stays.

use std::{marker::PhantomData, time::Duration};

use serde::{Serialize, de::DeserializeOwned};
use wopf_contract::{IndexEntry, IndexPage, Millis};

use crate::{
    Context, Result,
    host::{
        checked,
        memory::{self, Expect, MemoScope},
    },
    input::decode,
};

/// Volatile key-value memory.
///
/// ```
/// # use wopf::{prelude::*, testing::Test};
/// # let test = Test::of_plugin();
/// # let cx = &test.cx();
/// let lock = cx.plugin_memo().expiring(Duration::from_secs(60));
/// assert!(lock.compare_and_swap("migration", None, Some(&true))?);
/// assert!(!lock.compare_and_swap("migration", None, Some(&true))?);
/// # test.advance(Duration::from_secs(60));
/// # assert_eq!(lock.get::<bool>("migration")?, None);
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Copy)]
pub struct Memo<'a> {
    scope: MemoScope,
    expiry: Option<u64>,
    cx: PhantomData<&'a Context>,
}

/// Maps are written with sorted keys, so that equal values compare equal.
pub fn encode(value: &impl Serialize) -> Result<String> {
    let mut value = serde_json::to_value(value)?;
    value.sort_all_objects();
    Ok(value.to_string())
}

impl<'a> Memo<'a> {
    pub(crate) fn new(_: &'a Context, scope: MemoScope) -> Self {
        Self { scope, expiry: None, cx: PhantomData }
    }

    /// Values set through the result go after this long.
    pub fn expiring(self, after: Duration) -> Self {
        Self { expiry: Some(Millis::from(after).0), ..self }
    }

    /// The value under a key.
    pub fn get<T: DeserializeOwned>(&self, key: &str) -> Result<Option<T>> {
        checked(memory::memo_get(self.scope, key))?.as_deref().map(decode).transpose()
    }

    /// Sets a value.
    pub fn set(&self, key: &str, value: &impl Serialize) -> Result<()> {
        self.write(key, &Expect::Anything, Some(&encode(value)?)).map(drop)
    }

    /// Removes a value.
    pub fn remove(&self, key: &str) -> Result<()> {
        self.write(key, &Expect::Anything, None).map(drop)
    }

    /// Sets or removes a value if the present one is `expected`, and says whether it was.
    pub fn compare_and_swap<T: Serialize>(&self, key: &str, expected: Option<&T>, value: Option<&T>) -> Result<bool> {
        let expect = expected.map(encode).transpose()?.map_or(Expect::Absent, Expect::Value);
        self.write(key, &expect, value.map(encode).transpose()?.as_deref())
    }

    fn write(&self, key: &str, expect: &Expect, value: Option<&str>) -> Result<bool> {
        checked(memory::memo_set(self.scope, key, expect, value, self.expiry))
    }
}

/// Key-value state in the object's state annotation. Whoever can edit the object can read and change it.
#[derive(Clone, Copy)]
pub struct Store<'a>(PhantomData<&'a Context>);

impl<'a> Store<'a> {
    pub(crate) fn new(_: &'a Context) -> Self {
        Self(PhantomData)
    }

    /// The value under a key.
    pub fn get<T: DeserializeOwned>(&self, key: &str) -> Result<Option<T>> {
        checked(memory::store_get(key))?.as_deref().map(decode).transpose()
    }

    /// Sets a value. It is on the object when this returns.
    pub fn set(&self, key: &str, value: &impl Serialize) -> Result<()> {
        checked(memory::store_set(key, Some(&encode(value)?)))
    }

    /// Removes a value.
    pub fn remove(&self, key: &str) -> Result<()> {
        checked(memory::store_set(key, None))
    }
}

/// What an index handler returned for each object. It answers once the handler has been called for all of them. An
/// object for which that call fails, or whose entries pass the quota, keeps the entries that it had before, if any.
#[derive(Clone, Copy)]
pub struct Index<'a>(&'a str);

impl<'a> Index<'a> {
    pub(crate) fn new(_: &'a Context, id: &'a str) -> Self {
        Self(id)
    }

    /// The entries under one key.
    pub fn get<V: DeserializeOwned>(&self, key: &str) -> Result<Vec<IndexEntry<V>>> {
        decode(&checked(memory::index_get(self.0, Some(key)))?)
    }

    /// All entries, by key.
    pub fn scan<V: DeserializeOwned>(&self) -> Result<Vec<IndexEntry<V>>> {
        self.entries().collect()
    }

    /// The same entries, read a page at a time, so that a large index need not fit into the instance's memory. They are
    /// those of the moment at which the first page is read.
    pub fn entries<V: DeserializeOwned>(&self) -> impl Iterator<Item = Result<IndexEntry<V>>> + use<'a, V> {
        let index = *self;
        let mut page = Vec::new().into_iter();
        let mut position = Position::Start;
        std::iter::from_fn(move || {
            loop {
                if let Some(entry) = page.next() {
                    return Some(Ok(entry));
                }
                let next = match std::mem::replace(&mut position, Position::End) {
                    Position::Start => None,
                    Position::Before(next) => Some(next),
                    Position::End => return None,
                };
                match index.page(next) {
                    Ok(read) => {
                        page = read.entries.into_iter();
                        position = read.next.map_or(Position::End, Position::Before);
                    }
                    Err(error) => return Some(Err(error)),
                }
            }
        })
    }

    fn page<V: DeserializeOwned>(&self, next: Option<u64>) -> Result<IndexPage<V>> {
        decode(&checked(memory::index_page(self.0, next))?)
    }
}

/// An [`Index`] whose values have the type that its handler returns. For an index handler `by_image`, it is
/// `by_image::index(cx)`.
///
/// ```
/// # use wopf::{k8s_openapi::api::core::v1::Pod, prelude::*, testing::Test};
/// #[wopf::index]
/// fn by_node(pod: Pod) -> Result<Vec<(String, i32)>> {
///     let spec = pod.spec.unwrap_or_default();
///     Ok(Vec::from_iter(spec.node_name.map(|node| (node, spec.priority.unwrap_or(0)))))
/// }
///
/// # let test = Test::of_plugin();
/// # let cx = &test.indexed("by_node", "node-1", json!({"metadata": {"name": "a"}}), 7).cx();
/// let highest_priority = by_node::index(cx).get("node-1")?.iter().map(|entry| entry.value).max();
/// # assert_eq!(highest_priority, Some(7));
/// # Ok::<(), Error>(())
/// ```
pub struct TypedIndex<'a, V> {
    index: Index<'a>,
    value: PhantomData<V>,
}

impl<'a, V> TypedIndex<'a, V> {
    pub(crate) fn new(index: Index<'a>) -> Self {
        Self { index, value: PhantomData }
    }
}

impl<'a, V: DeserializeOwned> TypedIndex<'a, V> {
    /// The entries under one key.
    pub fn get(&self, key: &str) -> Result<Vec<IndexEntry<V>>> {
        self.index.get(key)
    }

    /// All entries, by key.
    pub fn scan(&self) -> Result<Vec<IndexEntry<V>>> {
        self.index.scan()
    }

    /// The same entries a page at a time, as [`Index::entries`] reads them.
    pub fn entries(&self) -> impl Iterator<Item = Result<IndexEntry<V>>> + use<'a, V> {
        self.index.entries()
    }
}

/// How far a scan has come.
enum Position {
    Start,
    Before(u64),
    End,
}
