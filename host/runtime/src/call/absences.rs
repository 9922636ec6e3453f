//! The objects that a call has taken for absent on the word of the cache alone.
//!
//! A watch may be late, so the server must confirm each absence before anything is deleted on its account.

use std::collections::BTreeSet;

use wopf_contract::{CallError, ObjectRef};

/// A call that has found more objects absent cannot delete.
const MAX_ABSENCES: usize = 1024;

#[derive(Default)]
pub struct Absences {
    unconfirmed: BTreeSet<ObjectRef>,
    /// There were too many to keep.
    has_lost_some: bool,
}

impl Absences {
    pub fn note(&mut self, object: ObjectRef) {
        if self.unconfirmed.len() < MAX_ABSENCES {
            self.unconfirmed.insert(object);
        } else {
            self.has_lost_some |= !self.unconfirmed.contains(&object);
        }
    }

    /// The server has shown that the object was absent: by saying so, or by letting the call create it.
    pub fn confirm(&mut self, object: &ObjectRef) {
        if !self.unconfirmed.is_empty() {
            self.unconfirmed.remove(&ObjectRef::new(&object.to_kind(), object.namespace.as_deref(), &object.name, ""));
        }
    }

    pub fn next_unconfirmed(&self) -> Result<Option<ObjectRef>, CallError> {
        if self.has_lost_some {
            let message = format!("a run that deletes may find {MAX_ABSENCES} objects absent from the cache");
            return Err(CallError::new(CallError::QUOTA, message));
        }
        Ok(self.unconfirmed.first().cloned())
    }
}
