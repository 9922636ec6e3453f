//! Noticing that the Kopf operator which a plugin has replaced is still at work.

use wopf_object::Object;

use super::{RecordUpdate, data::Notice};
use crate::state::{Edit, State};

/// Returns the edit that notes what Kopf has written, so that it is reported only once.
pub(super) fn warn_if_running(update: &mut RecordUpdate, object: &Object, state: Option<&State>) -> Option<Edit> {
    let plan = update.plan;
    let kopf = plan.kopf.as_ref().filter(|_| !object.is_deleting())?;
    let keeps_state =
        update.kind.slots().any(|(slot, handler)| handler.rules.is_stateful && update.slot(slot).is_matched());
    // The host replaces a former finalizer by its own in one write, so it never leaves both.
    let has = |name: &String| object.meta.finalizers.contains(name);
    let has_finalizer_again = has(&plan.finalizer) && plan.manifest.takes_over.iter().any(has);
    let is_new = keeps_state && kopf.has_written(object);
    // Before there is any state, the annotation awaits its import, or has come with a manifest or a copy.
    let has_history = state.is_some_and(State::has_history);
    let is_left_over =
        state.is_some_and(|state| state.origin.is_some()) || !kopf.may_import(object, update.record.existed_at_start());
    let has_written = is_new && has_history;
    if has_written || has_finalizer_again {
        let sign = if has_written { "has handled this object" } else { "has put its finalizer back" };
        let message = format!("Kopf seems to be still running: it {sign} since {} took over; stop it", plan.name);
        update.notice_once(Notice::Kopf, "KopfStillRunning", message);
    }
    (is_new && (has_history || is_left_over)).then(|| Edit::mark(kopf.mark_for(object)))
}
