//! The text of objects, charged to their plugin for as long as the host holds it.

use std::sync::Arc;

use wopf_contract::Kind;
use wopf_object::{Object, Version};

use crate::{Budget, Reach};

/// Roughly what a body costs beside its text.
const OVERHEAD: usize = 96;

/// An object's text, counted until its last holder drops it.
#[derive(Clone, Debug)]
pub struct Body(Arc<Charged>);

#[derive(Debug)]
struct Charged {
    text: Arc<str>,
    writers: Option<Arc<str>>,
    version: Version,
    generation: Option<i64>,
    whole: bool,
    overdraft: bool,
    budget: Arc<Budget>,
}

impl Body {
    /// Always succeeds, since a run cannot do without its body. One that does not fit is an overdraft, and whoever
    /// would keep it for later must drop it instead.
    pub(crate) fn charge(budget: &Arc<Budget>, object: &Object) -> Self {
        let fits = budget.bodies.take_anyway(Self::size_of(object), Reach::ALL);
        Self(Arc::new(Charged {
            text: object.text.clone(),
            writers: object.writers.clone(),
            version: object.version(),
            generation: object.meta.generation,
            whole: object.whole,
            overdraft: !fits,
            budget: budget.clone(),
        }))
    }

    pub fn text(&self) -> &Arc<str> {
        &self.0.text
    }

    /// The text that a handler is given.
    pub fn text_for(&self, kind: &Kind, metadata_only: bool) -> Arc<str> {
        let stripped =
            (metadata_only && self.0.whole).then(|| Object::decode(kind, &self.0.text, false).ok()).flatten();
        stripped.map_or_else(|| self.0.text.clone(), |object| object.text)
    }

    pub fn version(&self) -> Version {
        self.0.version
    }

    pub fn generation(&self) -> Option<i64> {
        self.0.generation
    }

    pub fn is_whole(&self) -> bool {
        self.0.whole
    }

    pub fn parse(&self) -> Object {
        Object { writers: self.0.writers.clone(), ..Object::from_text(self.0.text.clone(), self.0.whole) }
    }

    pub(crate) fn size(&self) -> usize {
        bytes(&self.0.text, self.0.writers.as_deref())
    }

    /// What it would be charged.
    pub(crate) fn size_of(object: &Object) -> usize {
        bytes(&object.text, object.writers.as_deref())
    }

    pub(crate) fn is_overdraft(&self) -> bool {
        self.0.overdraft
    }
}

impl Drop for Charged {
    fn drop(&mut self) {
        self.budget.bodies.give_back(bytes(&self.text, self.writers.as_deref()));
    }
}

fn bytes(text: &str, writers: Option<&str>) -> usize {
    text.len() + writers.map_or(0, str::len) + OVERHEAD
}
