//! Several reads or applies in one `HostCall`, whose requests are sent side by side.

use futures_util::{StreamExt, stream};
use wopf_contract::{CallError, Kind};
use wopf_sandbox::HostResult;

use super::caller::Caller;
use crate::account::Part;

const MAX_ITEMS: usize = 256;
const AT_ONCE: usize = 8;
/// A result is held as it was found, and once more as it is handed on.
const COPIES_OF_A_RESULT: usize = 2;

pub fn check_size(items: usize) -> HostResult<()> {
    if items > MAX_ITEMS {
        let message = format!("one call may read or apply {MAX_ITEMS} objects, and this one has {items}");
        return Err(CallError::new(CallError::QUOTA, message));
    }
    Ok(())
}

/// The results, in the order of the items. An item that fails holds back no other.
pub async fn run<Item, Work: Future>(items: Vec<Item>, work: impl FnMut(Item) -> Work) -> Vec<Work::Output> {
    let all: Vec<_> = items.into_iter().map(work).collect();
    stream::iter(all).buffered(AT_ONCE).collect().await
}

/// Charges for an object that is held until the whole reply is ready.
pub async fn gather(caller: &Caller, kind: &Kind, text: &str) -> HostResult<()> {
    caller.note_content(kind, text);
    caller.tab.add(Part::Gathered, COPIES_OF_A_RESULT * text.len()).await
}
