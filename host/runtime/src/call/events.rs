//! A guest's own Events.

use wopf_contract::{CallError, Event};
use wopf_sandbox::HostResult;

use super::caller::{Caller, parse};

/// The JSON of an object's identity is never longer than this.
const MAX_REFERENCE: usize = 1024;

pub fn emit(caller: &Caller, event: &str) -> HostResult<()> {
    caller.check_may_write()?;
    let mut event: Event = parse("Event", event)?;
    let object = match event.regarding.take() {
        Some(object) => object,
        None => caller.subject()?.reference.clone(),
    };
    if serde_json::json!(object).to_string().len() > MAX_REFERENCE {
        return Err(CallError::bad_call("the object of an Event has an identity longer than any object's"));
    }
    if event.warning {
        event.message = caller.hide_secrets(event.message);
    }
    caller.plugin.events.emit(object, event)
}
