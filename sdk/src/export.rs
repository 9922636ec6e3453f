//! What the macros' output calls, and the WIT's exports on top of it.
#![allow(missing_docs)]

use serde::{Deserialize, Serialize};
use wopf_contract::{Handler, Manifest, Millis, Permission, Related, Target};

use crate::{
    Context, Error, Next, Result,
    error::Retry,
    host::{self, bindings::exports::wopf::plugin::handlers as wit},
    input::{Input, MaybeGone, Typed},
};

#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a handler",
    note = "mark a function with #[wopf::reconcile] or the like"
)]
pub trait Definition {
    const ID: &'static str;
    const HAS_OBJECT: bool;
    fn describe(permissions: &mut Vec<Permission>) -> Handler;
    fn handle(cx: &Context) -> Result<Next>;
    /// With `None`, the handler itself as an index.
    fn query(position: Option<usize>, cx: &Context) -> Result<String>;
}

pub struct Entry {
    id: &'static str,
    has_object: bool,
    describe: fn(&mut Vec<Permission>) -> Handler,
    handle: fn(&Context) -> Result<Next>,
    query: fn(Option<usize>, &Context) -> Result<String>,
}

impl Entry {
    pub const fn of<D: Definition>() -> Self {
        Self { id: D::ID, has_object: D::HAS_OBJECT, describe: D::describe, handle: D::handle, query: D::query }
    }
}

pub trait Plugin {
    const HANDLERS: &'static [Entry];
    fn name() -> String;
    fn config_schema() -> String;
    fn describe(config: &str, manifest: &mut Manifest) -> Result<()>;
}

#[derive(Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NoConfig {}

#[diagnostic::on_unimplemented(message = "a handler returns `Result<()>`, `Result<Next>` or nothing, not `{Self}`")]
pub trait Ending {
    fn end(self) -> Result<Next>;
}

impl Ending for () {
    fn end(self) -> Result<Next> {
        Ok(Next::Done)
    }
}

impl Ending for Next {
    fn end(self) -> Result<Next> {
        Ok(self)
    }
}

impl<T: Ending> Ending for Result<T> {
    fn end(self) -> Result<Next> {
        self?.end()
    }
}

pub fn takes<K: Typed>(handler: &mut Handler) {
    let (kind, metadata_only) = K::shape();
    (handler.kinds, handler.metadata_only) = (kind.into_iter().collect(), metadata_only);
}

pub fn takes_last<L: MaybeGone>(handler: &mut Handler) {
    takes::<L::Object>(handler);
}

pub fn related<K: Typed, R>(_: fn(&K, &Context) -> R, name: &str) -> Related {
    let (kind, metadata_only) = K::shape();
    let mut related = Related::new(kind.into_iter().collect(), name);
    related.metadata_only = metadata_only;
    related
}

pub fn input<I: Input>(cx: &Context) -> Result<I> {
    I::read(&host::context::take_object().ok_or_else(|| Error::permanent("the host gave no object"))?, cx)
}

pub fn when<K: Typed>(function: fn(&K, &Context) -> Result<bool>, cx: &Context) -> Result<String> {
    Ok(function(&input(cx)?, cx)?.to_string())
}

pub fn map<K: Typed>(function: fn(&K, &Context) -> Result<Vec<Target>>, cx: &Context) -> Result<String> {
    Ok(serde_json::to_string(&function(&input(cx)?, cx)?)?)
}

pub fn entries<V: Serialize>(entries: Result<Vec<(String, V)>>) -> Result<String> {
    Ok(serde_json::to_string(&entries?)?)
}

pub fn schema_of<T: schemars::JsonSchema>() -> String {
    schemars::schema_for!(T).to_value().to_string()
}

pub fn crd_of<K: kube::CustomResourceExt>() -> serde_json::Value {
    serde_json::json!(K::crd())
}

fn entry<P: Plugin>(id: &str) -> Result<&'static Entry> {
    P::HANDLERS
        .iter()
        .find(|entry| entry.id == id)
        .ok_or_else(|| Error::permanent(format_args!("the plugin has no handler {id}")))
}

fn manifest<P: Plugin>(config: &str) -> Result<String> {
    let mut manifest = Manifest::new(&<P as Plugin>::name(), "");
    manifest.handlers = P::HANDLERS.iter().map(|entry| (entry.describe)(&mut manifest.permissions)).collect();
    P::describe(config, &mut manifest)?;
    for handler in &manifest.handlers {
        if entry::<P>(&handler.id)?.has_object && handler.kinds.is_empty() {
            return Err(Error::msg(format_args!("the handler {} takes any object, and names no kinds", handler.id)));
        }
    }
    Ok(serde_json::to_string(&manifest)?)
}

fn outcome(result: Result<Next>) -> wit::Outcome {
    // Rounded up, so that nothing runs early.
    let at = |time: jiff::Timestamp| {
        Some(wit::Due::AtUnixMilliseconds(time.as_millisecond() + i64::from(time.subsec_nanosecond() % 1_000_000 > 0)))
    };
    let (due, on_change) = match result {
        Ok(Next::Done) => return wit::Outcome::Done,
        Ok(Next::After(delay)) => (Some(wit::Due::AfterMilliseconds(Millis::from(delay).0)), false),
        Ok(Next::At(time)) => (at(time), false),
        Ok(Next::OnChange) => (None, true),
        Ok(Next::OnChangeOrAt(time)) => (at(time), true),
        Err(Error { message, retry, .. }) => {
            return match retry {
                Retry::Never => wit::Outcome::Failed(message),
                Retry::Backoff => wit::Outcome::Retry(wit::Retry { message, after_milliseconds: None }),
                Retry::After(delay) => {
                    wit::Outcome::Retry(wit::Retry { message, after_milliseconds: Some(Millis::from(delay).0) })
                }
            };
        }
    };
    wit::Outcome::Again(wit::Again { due, on_change })
}

impl<P: Plugin> wit::Guest for P {
    fn name() -> String {
        <P as Plugin>::name()
    }

    fn config_schema() -> String {
        host::connect();
        <P as Plugin>::config_schema()
    }

    fn manifest(config: String) -> Result<String, String> {
        host::connect();
        manifest::<P>(&config).map_err(|error| error.message)
    }

    fn handle(handler: String) -> wit::Outcome {
        host::connect();
        outcome(entry::<P>(&handler).and_then(|entry| (entry.handle)(&Context::new())))
    }

    fn query(function: String) -> Result<String, String> {
        host::connect();
        let (id, position) =
            function.split_once('/').map_or((function.as_str(), None), |(id, position)| (id, position.parse().ok()));
        entry::<P>(id).and_then(|entry| (entry.query)(position, &Context::new())).map_err(|error| error.message)
    }
}
