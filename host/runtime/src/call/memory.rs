//! The memo and the indexes, which the scheduler holds.

use std::time::Duration;

use wopf_contract::{Expect, MemoScope};
use wopf_decisions::Key;
use wopf_sandbox::HostResult;

use super::caller::Caller;

pub async fn memo_get(caller: &Caller, scope: MemoScope, name: String) -> HostResult<Option<String>> {
    let owner = memo_owner(caller, scope)?;
    caller.ask(move |scheduler, _, now| scheduler.memo().get(owner, name, now)).await
}

/// Returns whether the present value was the expected one.
pub async fn memo_set(
    caller: &Caller,
    scope: MemoScope,
    name: String,
    expect: Expect,
    value: Option<String>,
    expiry: Option<Duration>,
) -> HostResult<bool> {
    let owner = memo_owner(caller, scope)?;
    let value = value.map(|value| (value, expiry.map(Into::into)));
    caller.ask(move |scheduler, _, now| scheduler.memo().set(owner, name, &expect, value, now)).await?
}

pub async fn index_get(caller: &Caller, index: String, key: Option<String>) -> HostResult<String> {
    caller.ask(move |scheduler, _, _| scheduler.look_up(&index, key.as_deref())).await?
}

fn memo_owner(caller: &Caller, scope: MemoScope) -> HostResult<Key> {
    match scope {
        MemoScope::Object => Ok(caller.subject()?.key),
        MemoScope::Plugin => Ok(Key::PLUGIN),
    }
}
