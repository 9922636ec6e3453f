//! Estimates of memory, for the reports of who holds it.

/// The bytes of so many entries of a B-tree, whose nodes are about two thirds full.
pub(crate) fn in_tree<Entry>(entries: usize) -> usize {
    entries * (size_of::<Entry>() * 3 / 2 + 2)
}
