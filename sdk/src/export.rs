//! What the macros' output calls, and the WIT's exports on top of it.
#![allow(missing_docs)]

use serde::{Deserialize, Serialize};
use wopf_contract::{Handler, HandlerType, Manifest, Millis, Related, Target};

use crate::{
    Context, Error, Next, Result, TypedIndex,
    bindings::exports::wopf::plugin::handlers as wit,
    error::Retry,
    host,
    input::{Input, MaybeGone, Typed},
    report, resource_names,
};

#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a handler",
    note = "mark a function with #[wopf::reconcile] or the like"
)]
pub trait Definition {
    const ID: &'static str;
    const HAS_OBJECT: bool;
    const HAS_CONDITION: bool;
    fn describe(manifest: &mut Manifest);
    fn handle(cx: &Context) -> Result<Next>;
    /// With `None`, the handler itself as an index or a webhook.
    fn query(position: Option<usize>, cx: &Context) -> Result<String>;
}

pub struct Entry {
    id: &'static str,
    has_object: bool,
    describe: fn(&mut Manifest),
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
    /// Whether a handler has a `condition`, or the plugin's manifest function could give it one.
    const MAY_HAVE_CONDITION: bool;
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

/// `refers_to` is an index of the names that each object refers to, and a mapping that looks a name up in it.
pub fn index_of_names(handler: &Handler, id: &str) -> Handler {
    let mut index = Handler::new(id, HandlerType::Index);
    (index.kinds, index.filter, index.metadata_only) =
        (handler.kinds.clone(), handler.filter.clone(), handler.metadata_only);
    index.filter.when = None;
    index
}

pub fn names<K: Typed, N: IntoIterator<Item = String>>(function: fn(&K) -> N, cx: &Context) -> Result<String> {
    entries(Ok(function(&input(cx)?).into_iter().map(|name| (name, ())).collect()))
}

pub fn referrers(index: &str, cx: &Context) -> Result<String> {
    let named = cx.identity().cloned().unwrap_or_default();
    let all = cx.index(index).get::<()>(&named.name)?.into_iter().map(|entry| Target::from(entry.object));
    let near = all.filter(|target| {
        named.namespace.is_none() || target.namespace.is_none() || target.namespace == named.namespace
    });
    Ok(serde_json::to_string(&near.collect::<Vec<_>>())?)
}

/// What an index handler returns.
pub trait Entries {
    type Value;
}

impl<V> Entries for Result<Vec<(String, V)>> {
    type Value = V;
}

pub fn typed_index<'a, V>(cx: &'a Context, id: &'static str) -> TypedIndex<'a, V> {
    TypedIndex::new(cx.index(id))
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

/// A handler's `when`, mapping and `refers_to` functions are named `<id>--<position>`.
fn split(function: &str) -> (&str, Option<usize>) {
    let numbered = function.rsplit_once("--").and_then(|(id, position)| Some((id, Some(position.parse().ok()?))));
    numbered.unwrap_or((function, None))
}

fn entry<P: Plugin>(id: &str) -> Result<&'static Entry> {
    P::HANDLERS
        .iter()
        .find(|entry| entry.id == id)
        .ok_or_else(|| Error::permanent(format_args!("the plugin has no handler {id}")))
}

pub(crate) fn manifest<P: Plugin>(config: &str) -> Result<Manifest> {
    let manifest = resource_names::collect(|| {
        let mut manifest = Manifest::new(&<P as Plugin>::name(), "");
        P::HANDLERS.iter().for_each(|entry| (entry.describe)(&mut manifest));
        P::describe(config, &mut manifest).map(|()| manifest)
    })?;
    for handler in &manifest.handlers {
        if entry::<P>(split(&handler.id).0)?.has_object && handler.kinds.is_empty() {
            return Err(Error::msg(format_args!("the handler {} takes any object, and names no kinds", handler.id)));
        }
    }
    Ok(manifest)
}

/// Runs a handler, and tells the host the reason of its error.
pub(crate) fn handle<P: Plugin>(id: &str) -> Result<Next> {
    let result = (entry::<P>(id)?.handle)(&Context::new());
    // The constant keeps `report-status` out of the imports of other plugins, which so still run on a host without it.
    if P::MAY_HAVE_CONDITION
        && let Some(reason) = result.as_ref().err().and_then(Error::reason)
    {
        // The host refuses this for a handler without an object. The handler's own error is the one that matters.
        _ = report::failure_reason(reason);
    }
    result
}

pub(crate) fn query<P: Plugin>(function: &str) -> Result<String> {
    let (id, position) = split(function);
    (entry::<P>(id)?.query)(position, &Context::new())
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
        manifest::<P>(&config).and_then(|manifest| Ok(serde_json::to_string(&manifest)?)).map_err(|error| error.message)
    }

    fn handle(handler: String) -> wit::Outcome {
        host::connect();
        outcome(handle::<P>(&handler))
    }

    fn query(function: String) -> Result<String, String> {
        host::connect();
        query::<P>(&function).map_err(|error| error.message)
    }
}
