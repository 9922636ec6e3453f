//! What holds for every record between two inputs. The simulation checks it after each of its steps.

use super::{Filtering, Progress, RecordView, Slot, data::ActiveJob, life::Assessment};
use crate::{
    Key,
    plan::{Baseline, DeleteMode, HandlerPlan, Trigger},
    queue::{Lane, Need, Queue},
};

/// Panics if the record is in a state that no input should lead to. Returns the number of its places in the queue.
pub(crate) fn check(view: RecordView, queue: &Queue) -> usize {
    let RecordView { key, record, kind, .. } = view;
    assert!(key == Key::PLUGIN || record.is_needed(), "{key:?} has a record for nothing");
    assert!(!record.is_gone() || !record.has_edits(), "{key:?} is gone, and has edits to write");
    if let Assessment::Asking(slot) = record.assessment() {
        assert!(kind.handler(slot).filter.when().is_some(), "{key:?} asks a `when` function that does not exist");
    }
    for (slot, handler) in kind.slots() {
        check_slot(record.slot(slot), handler);
    }

    let calls = view.phases_in(Lane::Handlers).filter(|phase| phase.is_running()).count();
    assert!(calls <= usize::from(record.job() == Some(ActiveJob::ReadOrCall)), "{key:?} has runs beside its one job");

    let mut places = 0;
    for lane in Lane::ALL {
        let place = record.place(lane);
        let is_queued = place.is_some_and(|place| !place.is_held());
        // The converse need not hold: a record can lose its body after it was queued, and then be unable to read it.
        assert!(is_queued || !matches!(view.need(lane), Need::Job(..)), "{key:?} has a job, and is not queued");
        assert!(place.is_none_or(|place| queue.key_at(place) == Some(key)), "{key:?} has another's place");
        places += usize::from(place.is_some());
    }
    places
}

fn check_slot(slot: &Slot, handler: &HandlerPlan) {
    let (name, trigger) = (&handler.name, &handler.trigger);
    let has_fitting_progress = match slot.progress() {
        Progress::None => true,
        Progress::Change(_) => handler.rules.is_stateful,
        Progress::Baseline(_) => matches!(trigger, Trigger::Update { baseline: Baseline::InMemory, .. }),
        Progress::FirstStart(_) => matches!(trigger, Trigger::Timer(_)),
        Progress::Generation(_) => matches!(trigger, Trigger::Reconcile { on_generation: true, .. }),
        Progress::EventSeen => matches!(trigger, Trigger::Event),
    };
    assert!(has_fitting_progress, "{name} has the progress of another trigger");
    assert!(!slot.has_left() || matches!(trigger, Trigger::Delete(DeleteMode::OnUnmatch)), "{name} cannot clean up");
    let involves_when = !matches!(slot.filtering(), Filtering::Excluded | Filtering::Passed);
    assert!(!involves_when || handler.filter.when().is_some(), "{name} has an answer and no `when` function");
}
