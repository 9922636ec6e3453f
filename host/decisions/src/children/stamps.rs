//! What each handler last applied to a child, and whether the child still is so.
//!
//! An apply leaves the digest of its content in an annotation. Whoever changes one of the applied fields afterwards takes
//! it out of the handler's entry in `managedFields`. So the metadata tells of drift, but for the order of a list.

use std::{
    collections::BTreeMap,
    sync::{Arc, Weak},
};

use wopf_object::{Digest, Object};

use crate::{
    names,
    writes::{Evidence, Writer},
};

/// For all field sets that await their check. A child whose set does not fit is applied again.
const MAX_FIELD_SET_BYTES: usize = 4 * 1024 * 1024;
const MAX_STAMPS: usize = 64;

/// One handler's last apply to one child.
#[derive(Clone, Debug)]
pub(super) struct Stamp {
    pub manager: Digest,
    pub content: Digest,
    /// Of the manager's field set.
    fields: Digest,
    pub evidence: Evidence,
}

/// Most children of a handler have the same field set, so they share one copy while they await their check.
#[derive(Debug, Default)]
pub(super) struct FieldSets {
    by_digest: BTreeMap<Digest, (Weak<str>, usize)>,
    bytes: usize,
    /// Since the last time that unused sets were freed.
    checks: usize,
}

impl FieldSets {
    /// The stamps on a new version of a child. `keeps_order` says that its generation is that of the version before.
    pub fn stamps_of(&mut self, child: &Object, owner: &str, before: &[Stamp], keeps_order: bool) -> Box<[Stamp]> {
        let mut stamps = Vec::new();
        for writer in Writer::all_of(child).into_iter().filter(Writer::is_apply).take(MAX_STAMPS) {
            let annotation = child.meta.annotations.get(&names::content_of(&writer.manager));
            let Some(content) = annotation.and_then(|text| Digest::try_from(text.clone()).ok()) else { continue };
            let field_set = shared_form(&writer, owner);
            let (manager, fields) = (Digest::of([&*writer.manager]), Digest::of([&field_set]));
            let same = before.iter().find(|old| (old.manager, old.content, old.fields) == (manager, content, fields));
            let evidence = match same.map(|same| &same.evidence) {
                Some(&(Evidence::Applied { has_order } | Evidence::Checked { has_order }))
                    if keeps_order || !has_order =>
                {
                    Some(Evidence::Checked { has_order })
                }
                _ => self.share(fields, &field_set).map(Evidence::Unchecked),
            };
            stamps.extend(evidence.map(|evidence| Stamp { manager, content, fields, evidence }));
        }
        stamps.into()
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// A child has given up its share of a set.
    pub fn count_check(&mut self) {
        self.checks += 1;
        if self.checks > self.by_digest.len() / 4 {
            self.shrink();
        }
    }

    /// Frees the sets that no child awaits a check with.
    fn shrink(&mut self) {
        self.checks = 0;
        self.by_digest.retain(|_, (set, _)| set.strong_count() > 0);
        self.bytes = self.by_digest.values().map(|(_, bytes)| bytes).sum();
    }

    fn share(&mut self, digest: Digest, text: &str) -> Option<Arc<str>> {
        if let Some(set) = self.by_digest.get(&digest).and_then(|(set, _)| set.upgrade()) {
            return Some(set);
        }
        let is_time = self.by_digest.len().is_power_of_two() || self.bytes + text.len() > MAX_FIELD_SET_BYTES;
        if is_time {
            self.shrink();
        }
        if self.bytes + text.len() > MAX_FIELD_SET_BYTES {
            return None;
        }
        let set = Arc::from(text);
        let replaced = self.by_digest.insert(digest, (Arc::downgrade(&set), text.len()));
        self.bytes = self.bytes + text.len() - replaced.map_or(0, |(_, bytes)| bytes);
        Some(set)
    }
}

fn shared_form(writer: &Writer, owner: &str) -> String {
    writer.fields().replace(owner, names::OWNER_UID)
}

/// Whether the manager's stamp is still the one that the `earlier` version of the child had.
pub(super) fn is_as_in(stamps: &[Stamp], earlier: &Object, owner: &str, manager: Digest, content: Digest) -> bool {
    let is_own = |writer: &Writer| writer.is_apply() && Digest::of([&*writer.manager]) == manager;
    let fields = Writer::all_of(earlier).into_iter().find(is_own).map(|own| Digest::of([shared_form(&own, owner)]));
    stamps.iter().any(|stamp| (stamp.manager, stamp.content, Some(stamp.fields)) == (manager, content, fields))
}

/// Notes that the child is known to have this content, whatever its metadata shows.
pub(super) fn confirm(stamps: &mut Box<[Stamp]>, manager: Digest, content: Digest, evidence: Evidence) {
    let is_own = |stamp: &&Stamp| stamp.manager == manager;
    let fields = stamps.iter().find(is_own).map(|stamp| stamp.fields).unwrap_or_default();
    let others = stamps.iter().filter(|stamp| !is_own(stamp)).cloned();
    *stamps = others.chain([Stamp { manager, content, fields, evidence }]).collect();
}
