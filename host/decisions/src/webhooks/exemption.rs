//! The updates that no webhook is called for.
//!
//! An object can then be released while the host is down. And one that was stored before a validator would have refused it
//! still gets its finalizer and state, without which no handler runs for it.

use super::cel::{all, equal_except, literal};
use crate::names;

/// The prefixes of wopf's own annotations.
const MARKS: [&str; 4] = [names::STATE_PREFIX, names::APPLIED_PREFIX, names::CONTENT_PREFIX, names::OWNED_BY];
/// The server changes these by itself.
const OF_THE_SERVER: [&str; 3] = ["managedFields", "resourceVersion", "generation"];

/// True unless the request is an update that only removes finalizers or wopf's marks, or sets wopf's finalizers or state.
pub fn is_more_than_bookkeeping() -> String {
    let (new, old) = ("object.metadata", "oldObject.metadata");
    let annotations = |metadata: &str| format!("(has({metadata}.annotations) ? {metadata}.annotations : {{}})");
    let (new_annotations, old_annotations) = (annotations(new), annotations(old));
    let (finalizer, state, marks) = (literal(names::finalizer("")), literal(names::STATE_PREFIX), literal(MARKS));
    let had_finalizer = format!("has({old}.finalizers) && f in {old}.finalizers");
    let had_annotation = format!("k in {old_annotations} && {new}.annotations[k] == {old}.annotations[k]");
    let is_bookkeeping = all([
        "request.operation == 'UPDATE'".to_owned(),
        equal_except("object", "oldObject", &["metadata"]),
        equal_except(new, old, &[&OF_THE_SERVER[..], &["finalizers", "annotations"]].concat()),
        format!("!has({new}.finalizers) || {new}.finalizers.all(f, f.startsWith({finalizer}) || ({had_finalizer}))"),
        format!("{new_annotations}.all(k, k.startsWith({state}) || ({had_annotation}))"),
        format!("{old_annotations}.all(k, k in {new_annotations} || {marks}.exists(p, k.startsWith(p)))"),
    ]);
    format!("!({is_bookkeeping})")
}
