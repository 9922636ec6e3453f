use std::marker::PhantomData;

use serde::Serialize;
use wopf_contract::ApplyOptions;

use crate::{
    Context, Result,
    host::{self, checked},
};

/// A child with options for applying it. [`Context::apply_owned`] is the short form without any.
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

    /// Creates or updates the child, as [`Context::apply_owned`] does.
    pub fn apply(self) -> Result<()> {
        checked(host::object::apply_owned(&serde_json::to_string(self.body)?, &serde_json::to_string(&self.options)?))
    }

    pub(crate) fn keep(mut self) -> Result<()> {
        self.options.keep = true;
        self.apply()
    }
}
