//! Noticing that the Kopf operator which a plugin has replaced is still at work, or that its work is not taken over.

use wopf_object::Object;

use super::{RecordUpdate, data::Notice};
use crate::{
    plan::kopf_prefix_on,
    state::{Edit, State},
};

pub(super) fn warn_if_ignored(update: &mut RecordUpdate, object: &Object, state: Option<&State>) {
    let plan = update.plan;
    let replaces_kopf = plan.kopf.is_some() || plan.manifest.takes_over.iter().any(|name| name.contains("kopf"));
    if !replaces_kopf || !update.record.existed_at_start() || state.is_some_and(State::has_history) {
        return;
    }
    let is_read = plan.kopf.as_ref().is_some_and(|kopf| kopf.last_handled(object).is_some());
    if let Some(prefix) = kopf_prefix_on(object).filter(|_| !is_read && keeps_state(update)) {
        let message = format!(
            "Kopf has handled this object, and {} takes it for new; to carry on from Kopf, use --take-over-kopf with \
             the prefix {prefix}",
            plan.name
        );
        update.notice_once(Notice::Kopf, "KopfStateIgnored", message);
    }
}

fn keeps_state(update: &RecordUpdate) -> bool {
    update.kind.slots().any(|(slot, handler)| handler.rules.is_stateful && update.slot(slot).is_matched())
}

/// Returns the edit that notes what Kopf has written, so that it is reported only once.
pub(super) fn warn_if_running(update: &mut RecordUpdate, object: &Object, state: Option<&State>) -> Option<Edit> {
    let plan = update.plan;
    let kopf = plan.kopf.as_ref().filter(|_| !object.is_deleting())?;
    // The host replaces a former finalizer by its own in one write, so it never leaves both.
    let has = |name: &String| object.meta.finalizers.contains(name);
    let has_finalizer_again = has(&plan.finalizer) && plan.manifest.takes_over.iter().any(has);
    let is_new = keeps_state(update) && kopf.has_written(object);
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
