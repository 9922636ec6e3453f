//! Reads from the host's cache.

use std::marker::PhantomData;

use serde::de::DeserializeOwned;
use wopf_contract::{CallError, Kind, Read};

use crate::{
    Context, Result,
    host::{self, MAX_BATCH, checked},
    input::decode,
};

/// Cached reads of one kind, which the handler must list in `reads(...)`.
///
/// A read subscribes the handler: it runs again when the object appears, changes or is deleted. A read always sees the
/// plugin's own writes, and costs no request while the host has the object's current version.
///
/// ```
/// # use wopf::{k8s_openapi::api::core::v1::Secret, prelude::*, testing::Test};
/// # let test = Test::of_plugin();
/// # test.given(json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "b", "namespace": "vault"}}));
/// # let cx = &test.cx();
/// let secrets = cx.cached::<Secret>().namespace("vault").get_all(["a", "b"])?;
/// # assert!(secrets[0].is_none() && secrets[1].is_some());
/// # Ok::<(), Error>(())
/// ```
pub struct Cached<'a, K> {
    kind: Kind,
    namespace: Option<String>,
    object: PhantomData<(&'a Context, K)>,
}

impl<'a, K: DeserializeOwned> Cached<'a, K> {
    pub(crate) fn new(cx: &'a Context, kind: Kind) -> Self {
        Self { kind, namespace: cx.identity().and_then(|own| own.namespace.clone()), object: PhantomData }
    }

    /// Reads in this namespace, in place of that of the handler's object.
    pub fn namespace(self, namespace: &str) -> Self {
        Self { namespace: Some(namespace.to_owned()), ..self }
    }

    /// The object, or `None` if there is none of that name.
    pub fn get(&self, name: &str) -> Result<Option<K>> {
        self.optional(name).read()
    }

    /// The object. If there is none of that name, the error is [`NOT_FOUND`](CallError::NOT_FOUND).
    pub fn require(&self, name: &str) -> Result<K> {
        self.required(name).read()
    }

    /// Reads several objects at once, and returns them in the order of their names.
    pub fn get_all(&self, names: impl IntoIterator<Item = impl AsRef<str>>) -> Result<Vec<Option<K>>> {
        names.into_iter().map(|name| self.optional(name.as_ref())).collect::<Vec<_>>().read()
    }

    /// A [`Cached::get`] that is not sent yet, for [`Context::read_all`].
    pub fn optional(&self, name: &str) -> Lookup<Option<K>> {
        Lookup { read: self.read_of(name), finish: |_, found| found.as_deref().map(decode).transpose() }
    }

    /// A [`Cached::require`] that is not sent yet, for [`Context::read_all`].
    pub fn required(&self, name: &str) -> Lookup<K> {
        let mut read = self.read_of(name);
        read.required = true;
        Lookup { read, finish: |read, found| decode(&found.ok_or_else(|| not_found(read))?) }
    }

    fn read_of(&self, name: &str) -> Read {
        Read::new(self.kind.clone(), self.namespace.as_deref(), name)
    }
}

fn not_found(read: &Read) -> CallError {
    CallError::new(CallError::NOT_FOUND, format!("{} {:?} not found", read.kind.kind, read.name))
}

/// A cached read that yields a `T` once it is given to [`Context::read_all`].
#[must_use]
pub struct Lookup<T> {
    read: Read,
    /// Turns the object's JSON, or its absence, into the result.
    finish: fn(&Read, Option<String>) -> Result<T>,
}

impl<T> Lookup<T> {
    fn take_reply(&self, replies: &mut Replies) -> Result<T> {
        let reply = replies.next().ok_or_else(host::missing_reply)?;
        (self.finish)(&self.read, checked(reply)?)
    }
}

/// What [`Context::read_all`] takes: a tuple of up to six [`Lookup`]s of any types, or a `Vec` of one type.
pub trait Lookups {
    /// The results, in the same shape.
    type Found;

    #[doc(hidden)]
    fn read(self) -> Result<Self::Found>;
}

impl<T> Lookups for Lookup<T> {
    type Found = T;

    fn read(self) -> Result<T> {
        self.take_reply(&mut send(&[&self.read])?)
    }
}

impl<T> Lookups for Vec<Lookup<T>> {
    type Found = Vec<T>;

    fn read(self) -> Result<Vec<T>> {
        let mut found = Vec::with_capacity(self.len());
        for batch in self.chunks(MAX_BATCH) {
            let mut replies = send(&batch.iter().map(|lookup| &lookup.read).collect::<Vec<_>>())?;
            for lookup in batch {
                found.push(lookup.take_reply(&mut replies)?);
            }
        }
        Ok(found)
    }
}

macro_rules! tuple_of_lookups {
    ($($type:ident $position:tt),*) => {
        impl<$($type),*> Lookups for ($(Lookup<$type>,)*) {
            type Found = ($($type,)*);

            fn read(self) -> Result<Self::Found> {
                let mut replies = send(&[$(&self.$position.read),*])?;
                Ok(($(self.$position.take_reply(&mut replies)?,)*))
            }
        }
    };
}

tuple_of_lookups!(A 0);
tuple_of_lookups!(A 0, B 1);
tuple_of_lookups!(A 0, B 1, C 2);
tuple_of_lookups!(A 0, B 1, C 2, D 3);
tuple_of_lookups!(A 0, B 1, C 2, D 3, E 4);
tuple_of_lookups!(A 0, B 1, C 2, D 3, E 4, F 5);

/// One reply for each read of a host call, in their order.
type Replies = std::vec::IntoIter<Result<Option<String>, host::types::Error>>;

fn send(reads: &[&Read]) -> Result<Replies> {
    let reads = reads.iter().map(serde_json::to_string).collect::<Result<Vec<_>, _>>()?;
    Ok(checked(host::kubernetes::read_cached(&reads))?.into_iter())
}
