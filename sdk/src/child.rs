use std::marker::PhantomData;

use serde::{Serialize, de::DeserializeOwned};
use wopf_contract::ApplyOptions;

use crate::{
    Context, Result,
    host::{self, MAX_BATCH, checked},
    input::decode,
};

/// A child with options for applying it. [`Context::ensure`] and [`Context::apply_owned`] are the short forms without any.
///
/// ```
/// # use wopf::{prelude::*, testing::Test};
/// # let test = Test::of(json!({"metadata": {"name": "a"}}));
/// # let cx = &test.cx();
/// let claim = json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": "data"}});
/// cx.child(&claim).retain(true).apply()?;
/// # assert_eq!(test.applied()[0].name(), "data");
/// # Ok::<(), Error>(())
/// ```
#[must_use]
pub struct Child<'a, T> {
    body: &'a T,
    options: ApplyOptions,
    cx: PhantomData<&'a Context>,
}

impl<'a, T: Serialize> Child<'a, T> {
    pub(crate) fn new(_: &'a Context, body: &'a T) -> Self {
        Self { body, options: ApplyOptions::default(), cx: PhantomData }
    }

    /// Whether to take an existing object that nothing controls.
    pub fn adopt(mut self, adopt: bool) -> Self {
        self.options.adopt = adopt;
        self
    }

    /// Whether the child stays when its owner is deleted. It then has no owner reference, and can still be pruned.
    pub fn retain(mut self, retain: bool) -> Self {
        self.options.retain = retain;
        self
    }

    /// Whether to remove the fields that someone has added to the child with kubectl.
    pub fn undo_kubectl(mut self, undo: bool) -> Self {
        self.options.undo_kubectl = undo;
        self
    }

    /// Whether the child may be cluster-scoped or in another namespace, as with [`Context::ensure_anywhere`].
    pub fn anywhere(mut self, anywhere: bool) -> Self {
        self.options.anywhere = anywhere;
        self
    }

    /// Creates or updates the child and returns it as it is on the server, as [`Context::ensure`] does.
    pub fn ensure(self) -> Result<T>
    where
        T: DeserializeOwned,
    {
        ensure_all(std::slice::from_ref(self.body), &self.options)?.pop().ok_or_else(host::missing_reply)
    }

    /// Creates or updates the child, as [`Context::apply_owned`] does.
    pub fn apply(self) -> Result<()> {
        checked(host::object::apply_owned(&serde_json::to_string(self.body)?, &serde_json::to_string(&self.options)?))
    }

    pub(crate) fn keep(mut self) -> Result<()> {
        self.options.keep = true;
        self.apply()
    }
}

/// Tries every child, and returns the first error.
///
/// [`Child::apply`] must not lead here: the host watches whole children, and not just their metadata, for a plugin that
/// imports `ensure-owned`.
pub fn ensure_all<T: Serialize + DeserializeOwned>(children: &[T], options: &ApplyOptions) -> Result<Vec<T>> {
    let options = serde_json::to_string(options)?;
    let mut replies = Vec::with_capacity(children.len());
    for batch in children.chunks(MAX_BATCH) {
        let bodies = batch.iter().map(serde_json::to_string).collect::<Result<Vec<_>, _>>()?;
        replies.extend(checked(host::object::ensure_owned(&bodies, &options))?);
    }
    replies.into_iter().map(|reply| decode(&checked(reply)?)).collect()
}
