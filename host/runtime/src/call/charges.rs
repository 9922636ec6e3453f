//! What a `HostCall` costs in memory, whichever capability answers it.

use wopf_sandbox::{Answer, HostCall, HostReply, HostResult};

use crate::account::{Estimate, Part, Tab};

/// Arguments and replies up to this size are part of what every instance is charged at its start.
const PREPAID: usize = 4096;
/// Arguments that take more memory than this also take several milliseconds to parse.
pub const SLOW_TO_PARSE: usize = 4 * 1024 * 1024;
/// An instance that has written no more than this is never ended for it.
const HARMLESS_PAGES: usize = 256 * 1024;

/// The host holds an argument as text, as a tree of JSON, and as the text that it sends.
const COPIES_OF_AN_ARGUMENT: usize = 3;
/// In that tree, beside their text.
const VALUE_BYTES: usize = 32;
const OBJECT_BYTES: usize = 640;

/// Settles the call before, whose reply the guest has by now. Returns what is still to be paid before this one is answered.
pub fn begin(tab: &Tab, call: &HostCall) -> Option<usize> {
    tab.release(Part::Reply);
    let texts = call.texts();
    let length = texts.clone().map(str::len).sum::<usize>() + call.binary_bytes();
    if length <= PREPAID {
        tab.release(Part::Arguments);
        return None;
    }
    // The first copy has been made. If that is too much, the wait for the others shows it.
    _ = tab.set(Part::Arguments, length);
    let count = |sign: char| texts.clone().map(|text| text.matches(sign).count()).sum::<usize>();
    Some((COPIES_OF_AN_ARGUMENT - 1) * length + VALUE_BYTES * count(',') + OBJECT_BYTES * count('{'))
}

/// From the answer on, the host holds only the reply.
pub fn with_reply<'a>(tab: &'a Tab, answer: Answer<'a>) -> Answer<'a> {
    let end = |reply: HostResult<HostReply>| {
        tab.release(Part::Arguments);
        tab.release(Part::Gathered);
        // The guest must grow to take a large reply, and that is where it waits.
        _ = tab.set(Part::Reply, beyond_prepaid(reply.as_ref().map_or(0, HostReply::bytes)));
        reply
    };
    match answer {
        Answer::Ready(reply) => Answer::Ready(end(reply)),
        Answer::Pending(reply) => Answer::later(async move { end(reply.await) }),
    }
}

/// The object that a call starts with is in memory already. Its size also shows how much of what was set aside is needed.
pub fn for_input(tab: &Tab, input: Option<&str>) {
    let bytes = input.map_or(0, str::len);
    tab.trim(Part::SetAside, Estimate::for_object(bytes));
    _ = tab.set(Part::Input, beyond_prepaid(bytes));
}

/// Pages cannot be waited for, since they are known only when they have been written.
pub fn for_pages(tab: &Tab, bytes: usize, is_daemon: bool) -> HostResult<()> {
    let charged = tab.set(Part::Occupied, bytes);
    // There can be thousands of daemons, so even their few pages add up.
    if bytes <= HARMLESS_PAGES && !is_daemon { Ok(()) } else { charged }
}

fn beyond_prepaid(bytes: usize) -> usize {
    bytes.saturating_sub(PREPAID)
}
