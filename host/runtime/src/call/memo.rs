//! The memo, which the scheduler holds.

use std::time::Duration;

use wopf_contract::{CallError, Expect, MemoScope};
use wopf_decisions::{Key, MemoOwner};
use wopf_sandbox::HostResult;

use super::caller::Caller;

pub async fn get(caller: &Caller, scope: MemoScope, name: String) -> HostResult<Option<String>> {
    let owner = memo_owner(caller, scope)?;
    caller.ask(move |scheduler, _, now| scheduler.memo().get(owner, name, now)).await
}

/// Returns whether the present value was the expected one.
pub async fn set(
    caller: &Caller,
    scope: MemoScope,
    name: String,
    expect: Expect,
    value: Option<String>,
    expiry: Option<Duration>,
) -> HostResult<bool> {
    let owner = memo_owner(caller, scope)?;
    if scope == MemoScope::Plugin && !matches!(expect, Expect::Anything) && caller.plugin.is_spread() {
        return Err(CallError::bad_call(
            "with several shards, each replica has a plugin memo of its own, so a compare-and-swap in it would exclude \
             nobody; update an object on the API server instead, or run the operator with one shard",
        ));
    }
    let value = value.map(|value| (value, expiry.map(Into::into)));
    caller.ask(move |scheduler, _, now| scheduler.memo().set(owner, name, &expect, value, now)).await?
}

fn memo_owner(caller: &Caller, scope: MemoScope) -> HostResult<MemoOwner> {
    match scope {
        MemoScope::Object => {
            caller.subject().map(|subject| MemoOwner::new(subject.key, subject.reference.namespace.as_deref()))
        }
        MemoScope::Plugin => Ok(MemoOwner::new(Key::PLUGIN, None)),
    }
}
