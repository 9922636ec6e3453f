//! What passes from a plugin to its next version in the same host.
//!
//! Most handlers find all that they need on the objects. Those that store nothing would miss what happened between
//! the old version's last event and the new one's first list.

use wopf_contract::{HandlerType, Kind};

use super::{
    Key, Scheduler, TableId,
    record::{Phase, Record},
};
use crate::{Digest, Uid, plan::Spec};

#[derive(Debug, Default)]
pub struct Handover(Vec<Left>);

/// Of one table.
#[derive(Debug)]
struct Left {
    kind: Kind,
    namespace: Option<String>,
    /// Each with its name.
    objects: Vec<(Uid, Box<str>, Marks)>,
}

/// For each handler that matched, its identity and its mark.
type Marks = Vec<(Digest, u64)>;

/// A mark means the same to a handler of the same identity.
fn identity(spec: &Spec) -> Option<Digest> {
    let handler = &spec.handler;
    (handler.optional || handler.stateless || spec.is(HandlerType::Event))
        .then(|| Digest::of([handler.id.clone(), handler.r#type.to_string(), spec.scope.definition("").to_string()]))
}

impl Scheduler {
    /// After it has stopped.
    pub fn into_handover(self) -> Handover {
        let left = self.tables.iter().enumerate().skip(1).map(|(index, table)| {
            let identities: Vec<_> = table.plan.specs.iter().map(|spec| identity(&self.plan.specs[*spec])).collect();
            let objects = self.keys_in(TableId(index as u16)).filter_map(|(key, record)| {
                let finished = |phase| {
                    phase == Phase::Done || (record.gone && matches!(phase, Phase::Idle | Phase::Failed | Phase::Off))
                };
                let open =
                    record.slots.iter().zip(&identities).filter(|(slot, _)| slot.matched && !finished(slot.phase));
                let marks: Vec<_> = open.filter_map(|(slot, identity)| Some(((*identity)?, slot.mark))).collect();
                (!marks.is_empty()).then(|| (key.uid, record.name.clone(), marks))
            });
            Left { kind: table.plan.kind.clone(), namespace: table.namespace.clone(), objects: objects.collect() }
        });
        // A version that never had these tables passes on what it was given.
        let left: Vec<_> = left.collect();
        Handover(left.into_iter().chain(self.handover.0).collect())
    }

    /// Before any table is added.
    pub fn inherit(&mut self, handover: Handover) {
        self.handover = handover;
    }

    /// The first list then shows which of these objects changed or went.
    pub(super) fn restore(&mut self, id: TableId) {
        let table = &self.tables[id.index()];
        let (plan, specs) = (self.plan.clone(), table.plan.specs.clone());
        let identities: Vec<_> = specs.iter().map(|spec| identity(&plan.specs[*spec])).collect();
        let is_mapped = specs.iter().any(|spec| !plan.specs[*spec].handler.related.is_empty());
        let same =
            self.handover.0.extract_if(.., |left| left.kind == table.plan.kind && left.namespace == table.namespace);
        for (uid, name, marks) in same.flat_map(|left| left.objects) {
            let mut record = Record { name, existing: true, ..Record::new(specs.len()) };
            for ((slot, own), spec) in record.slots.iter_mut().zip(&identities).zip(&specs) {
                let Some((_, mark)) = marks.iter().find(|(identity, _)| Some(*identity) == *own) else { continue };
                (slot.declared, slot.matched) = (true, true);
                if plan.specs[*spec].handler.stateless {
                    (slot.phase, slot.mark) = (Phase::Idle, *mark);
                }
            }
            if record.is_needed() {
                self.by_name.extend(is_mapped.then(|| (Digest::of([&*record.name]), Key { table: id, uid })));
                self.records.insert(Key { table: id, uid }, Box::new(record));
            }
        }
    }
}
