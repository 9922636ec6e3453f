//! Bodies, and the one budget that they all count against.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering::Relaxed},
};

use wopf_contract::Kind;
use wopf_object::{Object, Version};

/// Roughly what a body costs beside its text.
const OVERHEAD: usize = 96;

#[derive(Debug)]
pub struct BodyBudget {
    limit: usize,
    /// By the whole host, and by one plugin.
    used: Arc<AtomicUsize>,
    used_here: AtomicUsize,
}

impl BodyBudget {
    pub fn new(limit: usize) -> Arc<Self> {
        Arc::new(Self { limit, used: Arc::default(), used_here: AtomicUsize::new(0) })
    }

    /// The same budget, with a count of its own.
    pub fn for_plugin(&self) -> Arc<Self> {
        Arc::new(Self { limit: self.limit, used: self.used.clone(), used_here: AtomicUsize::new(0) })
    }

    pub fn used_here(&self) -> usize {
        self.used_here.load(Relaxed)
    }

    pub fn used(&self) -> usize {
        self.used.load(Relaxed)
    }

    /// Always succeeds, since a run cannot do without its body. One that does not fit is an overdraft, and whoever
    /// would keep it for later must drop it instead.
    pub fn charge(self: &Arc<Self>, object: &Object) -> Body {
        let size = object.text.len() + OVERHEAD;
        self.used_here.fetch_add(size, Relaxed);
        let overdraft = self.used.fetch_add(size, Relaxed) + size > self.limit;
        let (text, version, whole) = (object.text.clone(), object.version(), object.whole);
        Body(Arc::new(Charged {
            text,
            version,
            generation: object.meta.generation,
            whole,
            overdraft,
            budget: self.clone(),
        }))
    }

    /// Bodies that are merely convenient leave half of the budget to queued runs.
    pub(crate) fn has_slack(&self) -> bool {
        self.used() <= self.limit / 2
    }
}

/// An object's text, counted until its last holder drops it.
#[derive(Clone, Debug)]
pub struct Body(Arc<Charged>);

#[derive(Debug)]
struct Charged {
    text: Arc<str>,
    version: Version,
    generation: Option<i64>,
    whole: bool,
    overdraft: bool,
    budget: Arc<BodyBudget>,
}

impl Body {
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
        Object::from_text(self.0.text.clone(), self.0.whole)
    }

    pub(crate) fn size(&self) -> usize {
        self.0.text.len() + OVERHEAD
    }

    pub(crate) fn is_overdraft(&self) -> bool {
        self.0.overdraft
    }
}

impl Drop for Charged {
    fn drop(&mut self) {
        self.budget.used.fetch_sub(self.text.len() + OVERHEAD, Relaxed);
        self.budget.used_here.fetch_sub(self.text.len() + OVERHEAD, Relaxed);
    }
}
