//! What passes from a plugin to its next version in the same host.
//!
//! Most handlers find all that they need on the objects. Those that store nothing would miss what happened between
//! the old version's last event and the new one's first list.

use wopf_contract::Kind;
use wopf_object::{Digest, Uid};

use crate::{
    Key, ShardSet, TableId,
    key::FullName,
    plan::{HandlerPlan, Trigger},
    record::{Phase, Progress, Record, Records, Slot},
    tables::{Table, Tables},
};

#[derive(Debug, Default)]
pub struct Handover(Vec<SavedTable>);

#[derive(Debug)]
struct SavedTable {
    kind: Kind,
    namespace: Option<String>,
    objects: Vec<SavedObject>,
}

#[derive(Debug)]
struct SavedObject {
    uid: Uid,
    name: FullName,
    /// For each handler that matched and has not finished, its [`identity`] and its progress.
    slots: Vec<(Digest, Progress)>,
}

/// Progress means the same to a handler of the same identity. `None` for a handler that needs no handover.
fn identity(handler: &HandlerPlan) -> Option<Digest> {
    let scope = match &handler.trigger {
        Trigger::Update { scope, .. } => scope.definition(""),
        _ => Digest::default(),
    };
    handler.rules.must_see_changes.then(|| Digest::of([&handler.name, &handler.type_name, &scope.to_string()]))
}

impl Handover {
    /// Adds what a stopped plugin knows. A plugin that never had some table passes on what it was given for it.
    pub(crate) fn with(self, tables: &Tables, records: &Records) -> Self {
        let saved = tables.iter().map(|(id, table)| save(id, table, records));
        Self(saved.chain(self.0).collect())
    }

    /// Gives a new table the records that were saved for it. Its first list then shows which have changed or gone.
    pub(crate) fn restore(&mut self, id: TableId, table: &Table, held: ShardSet, records: &mut Records) {
        let plan = table.plan();
        let identities: Vec<_> = plan.slots().map(|(_, handler)| identity(handler)).collect();
        let is_for_table =
            |saved: &mut SavedTable| saved.kind == plan.kind && saved.namespace.as_deref() == table.namespace();
        for object in self.0.extract_if(.., is_for_table).flat_map(|saved| saved.objects) {
            let slots = identities.iter().map(|own| {
                let saved = object.slots.iter().find(|(identity, _)| Some(*identity) == *own);
                saved.map_or_else(Slot::default, |(_, progress)| Slot::inherited(*progress))
            });
            let record = Record::from_parts(object.name.clone(), slots.collect());
            if record.is_needed() && held.contains(object.uid) {
                records.insert(Key { table: id, uid: object.uid }, record, plan.is_mapped_to());
            }
        }
    }
}

fn save(id: TableId, table: &Table, records: &Records) -> SavedTable {
    let identities: Vec<_> = table.plan().slots().map(|(_, handler)| identity(handler)).collect();
    let mut objects = Vec::new();
    for (key, record) in records.in_table(id) {
        let is_open = |slot: &Slot| {
            let has_finished = slot.phase() == Phase::Done || (record.is_gone() && slot.phase().is_at_rest());
            slot.is_matched() && !has_finished
        };
        let open = record.slots().iter().zip(&identities).filter(|(slot, _)| is_open(slot));
        let slots: Vec<_> = open.filter_map(|(slot, identity)| Some(((*identity)?, slot.progress()))).collect();
        if !slots.is_empty() {
            objects.push(SavedObject { uid: key.uid, name: record.name().clone(), slots });
        }
    }
    SavedTable { kind: table.plan().kind.clone(), namespace: table.namespace().map(str::to_owned), objects }
}
