//! What the writes of a rehearsal would have stored.
//!
//! A plan can touch more objects than the body budget holds, so their text lies in a temporary file that has no name.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs::File,
    io,
    ops::Bound,
    os::unix::fs::FileExt,
    sync::Mutex,
};

use serde_json::Value;
use wopf_contract::{CallError, Kind, ObjectRef, Request, Selector};
use wopf_object::lock;

/// The reason of an error which says only that a rehearsal cannot tell what would happen.
pub const NOT_REHEARSED: &str = "NotRehearsed";
const MAX_OBJECTS: usize = 1_000_000;
/// A dry run makes no new resourceVersion. Those that stand in are later than any real one.
const FIRST_VERSION: u64 = 1 << 62;

pub(crate) fn not_rehearsed(why: impl Into<String>) -> CallError {
    CallError::new(NOT_REHEARSED, why)
}

/// An object's name, whatever its API version.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Name {
    pub group: String,
    pub kind: String,
    pub namespace: Option<String>,
    pub name: String,
}

impl Name {
    pub fn new(kind: &Kind, namespace: Option<&str>, name: &str) -> Self {
        let (group, namespace) = (kind.group().to_owned(), namespace.map(str::to_owned));
        Self { group, kind: kind.kind.clone(), namespace, name: name.to_owned() }
    }
}

/// One object that has been written. `None` stands for no object.
#[derive(Clone, Debug, Default)]
pub struct Change {
    /// As it is on the server.
    pub before: Option<Value>,
    /// As it would be.
    pub after: Option<Value>,
    /// The field managers whose fields the server would now know otherwise.
    pub(crate) managers: Vec<String>,
}

/// A place in the file.
#[derive(Clone, Copy)]
struct Span {
    start: u64,
    length: usize,
}

struct Entry {
    api_version: String,
    before: Option<Span>,
    after: Option<Span>,
    managers: Vec<String>,
}

pub struct Ledger {
    file: File,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    entries: BTreeMap<Name, Entry>,
    /// The group and kind of each CRD that would have been created.
    new_kinds: BTreeSet<(String, String)>,
    end: u64,
    writes: u64,
}

fn file_failed(error: impl std::fmt::Display) -> CallError {
    not_rehearsed(format!("the plan's temporary file cannot be used: {error}"))
}

impl Ledger {
    pub(crate) fn new() -> io::Result<Self> {
        Ok(Self { file: tempfile::tempfile()?, state: Mutex::default() })
    }

    /// Every object that has been written, by kind and name. They are read one at a time.
    pub fn changes(&self) -> impl Iterator<Item = Result<(ObjectRef, Change), CallError>> {
        let mut last = Name::default();
        std::iter::from_fn(move || {
            let state = lock(&self.state);
            let (name, entry) = state.entries.range((Bound::Excluded(&last), Bound::Unbounded)).next()?;
            let kind = Kind::new(&entry.api_version, &name.kind);
            let object = ObjectRef::new(&kind, name.namespace.as_deref(), &name.name, "");
            last = name.clone();
            Some(self.read(entry).map(|change| (object, change)))
        })
    }

    /// `None` if the object has not been written.
    pub(crate) fn get(&self, name: &Name, api_version: &str) -> Result<Option<Change>, CallError> {
        match lock(&self.state).entries.get(name) {
            Some(entry) if entry.api_version != api_version && entry.after.is_some() => Err(not_rehearsed(format!(
                "it uses a {} in {api_version} that was written in {}",
                name.kind, entry.api_version
            ))),
            entry => entry.map(|entry| self.read(entry)).transpose(),
        }
    }

    /// Whether the object would have been created.
    pub(crate) fn is_new(&self, name: &Name) -> bool {
        lock(&self.state).entries.get(name).is_some_and(|entry| entry.before.is_none() && entry.after.is_some())
    }

    pub(crate) fn has_new_kind(&self, kind: &Kind) -> bool {
        lock(&self.state).new_kinds.contains(&(kind.group().to_owned(), kind.kind.clone()))
    }

    pub(crate) fn next_version(&self) -> String {
        let mut state = lock(&self.state);
        state.writes += 1;
        (FIRST_VERSION + state.writes).to_string()
    }

    pub(crate) fn put(&self, name: Name, api_version: &str, change: Change) -> Result<(), CallError> {
        let mut state = lock(&self.state);
        let before = match state.entries.get(&name) {
            Some(earlier) => earlier.before,
            None if state.entries.len() < MAX_OBJECTS => self.append(&mut state, change.before.as_ref())?,
            None => return Err(not_rehearsed(format!("a plan follows writes to {MAX_OBJECTS} objects"))),
        };
        let after = self.append(&mut state, change.after.as_ref())?;
        if let Some(crd) = change.after.filter(|_| name.kind == "CustomResourceDefinition") {
            let text = |pointer| crd.pointer(pointer).and_then(Value::as_str).unwrap_or_default().to_owned();
            state.new_kinds.insert((text("/spec/group"), text("/spec/names/kind")));
        }
        state
            .entries
            .insert(name, Entry { api_version: api_version.to_owned(), before, after, managers: change.managers });
        Ok(())
    }

    /// The first written object after `last` that this list would return, which then becomes `last`.
    pub(crate) fn next_in_list(&self, list: &Request, last: &mut Name) -> Result<Option<Value>, CallError> {
        loop {
            let state = lock(&self.state);
            let later = state.entries.range((Bound::Excluded(&*last), Bound::Unbounded));
            let mut of_kind = later.take_while(|(name, _)| name.group == last.group && name.kind == last.kind);
            let is_inside =
                |name: &Name| name.namespace.is_none() || list.namespace.is_none() || name.namespace == list.namespace;
            let Some(name) = of_kind.find(|(name, _)| is_inside(name)).map(|(name, _)| name.clone()) else {
                return Ok(None);
            };
            drop(state);
            let after = self.get(&name, &list.kind.api_version)?.and_then(|change| change.after);
            *last = name;
            if let Some(object) = after
                && is_selected(list, &object)?
            {
                return Ok(Some(object));
            }
        }
    }

    pub(crate) fn has(&self, name: &Name) -> bool {
        lock(&self.state).entries.contains_key(name)
    }

    fn append(&self, state: &mut State, object: Option<&Value>) -> Result<Option<Span>, CallError> {
        let Some(text) = object.map(Value::to_string) else { return Ok(None) };
        let span = Span { start: state.end, length: text.len() };
        self.file.write_all_at(text.as_bytes(), span.start).map_err(file_failed)?;
        state.end += span.length as u64;
        Ok(Some(span))
    }

    fn read(&self, entry: &Entry) -> Result<Change, CallError> {
        let read = |Span { start, length }| {
            let mut text = vec![0; length];
            self.file.read_exact_at(&mut text, start).map_err(file_failed)?;
            serde_json::from_slice(&text).map_err(file_failed)
        };
        let (before, after) = (entry.before.map(read).transpose()?, entry.after.map(read).transpose()?);
        Ok(Change { before, after, managers: entry.managers.clone() })
    }
}

fn is_selected(list: &Request, object: &Value) -> Result<bool, CallError> {
    let labels = Selector::of_keys(list.label_selector.as_deref().unwrap_or_default()).map_err(not_rehearsed)?;
    let fields = Selector::of_fields(list.field_selector.as_deref().unwrap_or_default()).map_err(not_rehearsed)?;
    // The server takes an absent field as empty.
    let field = |path: &[String]| match path.iter().fold(object, |value, key| &value[key]) {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        other => other.to_string(),
    };
    Ok(labels.0.iter().all(|term| term.accepts(object["metadata"]["labels"][&term.key].as_str()))
        && fields.0.iter().all(|term| term.accepts(Some(&field(term.key.segments())))))
}
