//! The macros of wopf-sdk. Use them through that crate, which documents their options.

mod cel;
mod data;
mod handler;
mod options;
mod plugin;
mod webhook;

use proc_macro::TokenStream;
use wopf_contract::HandlerType;

macro_rules! handlers {
    ($($(#[$doc:meta])* $name:ident => $type:ident,)*) => {$(
        $(#[$doc])*
        #[proc_macro_attribute]
        pub fn $name(options: TokenStream, function: TokenStream) -> TokenStream {
            handler::expand(HandlerType::$type, options.into(), function.into()).into()
        }
    )*};
}

handlers! {
    /// Runs at start, on any change to the object or to an owned or mapped one, and when it asked to.
    reconcile => Reconcile,
    /// Runs once for each matching object, for as long as it likes.
    daemon => Daemon,
    /// Runs by `interval` or `cron`, or once the object has been `idle`.
    timer => Timer,
    /// Runs when the object has no stored state.
    create => Create,
    /// Runs when the object's essence, or a `path`, has changed.
    update => Update,
    /// Runs before the object goes, which a finalizer ensures unless the handler is `optional`.
    delete => Delete,
    /// Runs once for each object that exists when the plugin starts.
    resume => Resume,
    /// Runs on watch events, which may coalesce. It is not retried.
    event => Event,
    /// Maps an object to keys and values that other handlers can look up, as in `by_image::index(cx).get(key)`.
    index => Index,
    /// Runs when the plugin starts. No other handler runs until it has succeeded.
    startup => Startup,
    /// Runs when the plugin stops.
    cleanup => Cleanup,
    /// Decides whether the API server admits a request. An error, or `admission.reject(...)`, refuses it.
    validate => Validate,
    /// Changes an object before the API server stores it. It takes the object as `&mut`.
    mutate => Mutate,
    /// Makes one API version of a kind from another, as in `fn(v1::Thing) -> Result<v2::Thing>`.
    convert => Convert,
}

/// Makes a struct the spec of a custom resource. It takes the options of kube's `CustomResource` derive.
///
/// `validation = "..."` among them is a CEL rule for the whole object. The struct and its fields take `#[x_kube(...)]` as
/// with `data`.
#[proc_macro_attribute]
pub fn resource(options: TokenStream, item: TokenStream) -> TokenStream {
    expand(data::resource(options.into(), item.into()))
}

/// Makes a struct or an enum part of a custom resource or a config: JSON in camelCase, with a schema.
///
/// On the type or on a field, `#[x_kube(validation = "self >= 0")]` adds a CEL rule to the schema. As in kube, the value may
/// also be a rule with a message: `Rule::new("self >= 0").message("must not be negative")`. `merge_strategy` works too.
#[proc_macro_attribute]
pub fn data(options: TokenStream, item: TokenStream) -> TokenStream {
    expand(data::data(options.into(), item.into(), false))
}

/// Like `data`, and an unknown key is an error.
#[proc_macro_attribute]
pub fn config(options: TokenStream, item: TokenStream) -> TokenStream {
    expand(data::data(options.into(), item.into(), true))
}

/// Makes the crate a plugin: `plugin! { handlers: [a, b], crds: [Thing], config: Config }`.
#[proc_macro]
pub fn plugin(input: TokenStream) -> TokenStream {
    expand(syn::parse(input).map(plugin::expand))
}

fn expand(result: syn::Result<proc_macro2::TokenStream>) -> TokenStream {
    result.unwrap_or_else(syn::Error::into_compile_error).into()
}

/// Errors point at the tokens, while names such as `cx` still resolve when those come from a `macro_rules!`.
fn at(tokens: &impl syn::spanned::Spanned) -> proc_macro2::Span {
    tokens.span().resolved_at(proc_macro2::Span::call_site())
}
