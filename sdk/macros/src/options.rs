//! A handler's options, checked at compile time and turned into statements that fill in its manifest entry.

use proc_macro2::{Ident, TokenStream};
use quote::{format_ident, quote, quote_spanned};
use syn::{LitInt, LitStr, Path, Token, meta::ParseNestedMeta, parenthesized, parse::ParseStream, spanned::Spanned};
use wopf_contract::{HandlerType, Kind, Millis, Selector, duration};

use crate::at;

const VERBS: [&str; 6] = ["get", "list", "create", "update", "patch", "delete"];

#[derive(Default)]
pub struct Options {
    pub id: Option<LitStr>,
    pub optional: bool,
    pub has_condition: bool,
    /// They change `handler` and `manifest`.
    pub statements: Vec<TokenStream>,
    /// The `when` and mapping functions. Each is called by its position.
    pub queries: Vec<TokenStream>,
    /// The ids of the indexes that `refers_to` needs.
    pub indexes: Vec<TokenStream>,
}

impl Options {
    pub fn parse(&mut self, r#type: HandlerType, meta: &ParseNestedMeta) -> syn::Result<()> {
        let name = meta.path.require_ident()?;
        let (key, statement) = match name.to_string().as_str() {
            "id" => {
                self.id = Some(meta.value()?.parse()?);
                return Ok(());
            }
            "uses" => {
                ("id".to_owned(), list(meta, permission).map(|all| quote!(manifest.permissions.extend([#(#all),*]);))?)
            }
            "related" => ("related".to_owned(), self.related(meta)?),
            "refers_to" => ("related".to_owned(), self.refers_to(meta)?),
            "attempts" => ("retry".to_owned(), number(meta).map(|value| quote!(handler.retry.#name = #value;))?),
            "backoff" | "max_backoff" | "deadline" => {
                ("retry".to_owned(), millis(meta).map(|value| quote!(handler.retry.#name = #value;))?)
            }
            other => match self.filter(meta, &quote!(handler))? {
                Some(statement) => ("filter".to_owned(), statement),
                None => (camel_case(other), value(meta, other).map(|value| quote!(handler.#name = #value;))?),
            },
        };
        if !r#type.takes(&key) {
            return Err(syn::Error::new(name.span(), format!("a {type} handler has no option `{name}`")));
        }
        self.optional |= name == "optional";
        self.has_condition |= name == "condition";
        self.statements.push(statement);
        Ok(())
    }

    /// The options that handlers and mappings share. `None` for any other.
    fn filter(&mut self, meta: &ParseNestedMeta, target: &TokenStream) -> syn::Result<Option<TokenStream>> {
        let name = meta.path.require_ident()?;
        let value = match name.to_string().as_str() {
            "kinds" => return list(meta, kind).map(|kinds| Some(quote!(#target.kinds = vec![#(#kinds),*];))),
            "metadata_only" => return Ok(Some(quote!(#target.metadata_only = true;))),
            "namespaces" | "exclude_namespaces" => strings(meta)?,
            "labels" | "annotations" => {
                checked(meta.value()?, Selector::of_keys).map(|(text, _)| quote!(#text.into()))?
            }
            "fields" | "unless" => checked(meta.value()?, Selector::of_fields).map(|(text, _)| quote!(#text.into()))?,
            "when" => {
                let function: Path = meta.value()?.parse()?;
                let name = self.query(quote_spanned!(at(&function)=> ::wopf::__private::when(#function, cx)));
                quote!(Some(#name))
            }
            _ => return Ok(None),
        };
        Ok(Some(quote!(#target.filter.#name = #value;)))
    }

    /// Registers a query, and returns an expression for its name.
    fn query(&mut self, call: TokenStream) -> TokenStream {
        let position = self.queries.len();
        self.queries.push(call);
        quote!(format!("{}--{}", Self::ID, #position))
    }

    /// `refers_to(Kind, function)`.
    fn refers_to(&mut self, meta: &ParseNestedMeta) -> syn::Result<TokenStream> {
        let inner;
        parenthesized!(inner in meta.input);
        let (kind, _, function) = (kind(&inner)?, inner.parse::<Token![,]>()?, inner.parse::<Path>()?);
        let index = self.query(quote_spanned!(at(&function)=> ::wopf::__private::names(#function, cx)));
        let mapping = self.query(quote!(::wopf::__private::referrers(&#index, cx)));
        self.indexes.push(index);
        Ok(quote!({
            let mut related = ::wopf::manifest::Related::new(vec![#kind], &#mapping);
            related.metadata_only = true;
            handler.related.push(related);
        }))
    }

    /// `related(function, options...)`.
    fn related(&mut self, meta: &ParseNestedMeta) -> syn::Result<TokenStream> {
        let mut statements = Vec::new();
        meta.parse_nested_meta(|inner| {
            let statement = if statements.is_empty() {
                let function = &inner.path;
                let name = self.query(quote_spanned!(at(function)=> ::wopf::__private::map(#function, cx)));
                quote_spanned!(at(function)=> #[allow(unused_mut)] let mut related = ::wopf::__private::related(#function, &#name);)
            } else {
                self.filter(&inner, &quote!(related))?.ok_or_else(|| inner.error("a mapping takes `kinds`, `metadata_only` and filters"))?
            };
            statements.push(statement);
            Ok(())
        })?;
        Ok(quote!({ #(#statements)* handler.related.push(related); }))
    }
}

/// The value of an option that has the name of its field.
fn value(meta: &ParseNestedMeta, name: &str) -> syn::Result<TokenStream> {
    let path = |input: ParseStream| {
        let (_, path) = checked(input, str::parse::<wopf_contract::Path>)?;
        let segments = path.segments();
        Ok(quote!(::wopf::Path::new::<&str>([#(#segments),*])))
    };
    match name {
        "owns" | "owns_anywhere" | "reads" | "watches" => list(meta, kind).map(|kinds| quote!(vec![#(#kinds),*])),
        "timeout" | "debounce" | "interval" | "initial_delay" | "idle" => millis(meta),
        "concurrency" => number(meta),
        "operations" => list(meta, operation).map(|operations| quote!(vec![#(#operations),*])),
        "failure_policy" => {
            let known = |text: &str| match text {
                "Fail" | "Ignore" => Ok(format_ident!("{text}")),
                _ => Err(r#"a failure policy is "Fail" or "Ignore""#.to_owned()),
            };
            checked(meta.value()?, known).map(|(_, policy)| quote!(Some(::wopf::manifest::FailurePolicy::#policy)))
        }
        "cron" | "time_zone" | "condition" => meta.value()?.parse::<LitStr>().map(|text| quote!(Some(#text.into()))),
        "path" => path(meta.value()?).map(|path| quote!(Some(#path))),
        "include" => list(meta, path).map(|paths| quote!(vec![#(#paths),*])),
        "include_annotations" => strings(meta),
        "fixed_rate" | "once" | "finalizer" | "stateless" | "paths_only" | "optional" | "on_unmatch" | "no_delete"
        | "on_generation" => Ok(quote!(true)),
        _ => Err(meta.error(format!("unknown option `{name}`; docs/options.md lists them"))),
    }
}

fn checked<T>(input: ParseStream, check: impl Fn(&str) -> Result<T, String>) -> syn::Result<(LitStr, T)> {
    let text: LitStr = input.parse()?;
    let parsed = check(&text.value()).map_err(|error| syn::Error::new(text.span(), error))?;
    Ok((text, parsed))
}

fn millis(meta: &ParseNestedMeta) -> syn::Result<TokenStream> {
    let Millis(millis) = checked(meta.value()?, duration::parse)?.1.into();
    Ok(quote!(Some(::wopf::manifest::Millis(#millis))))
}

fn number(meta: &ParseNestedMeta) -> syn::Result<TokenStream> {
    let number = meta.value()?.parse::<LitInt>()?.base10_parse::<std::num::NonZeroU32>()?.get();
    Ok(quote!(Some(#number)))
}

fn strings(meta: &ParseNestedMeta) -> syn::Result<TokenStream> {
    list(meta, |input| input.parse::<LitStr>().map(|text| quote!(#text.into()))).map(|texts| quote!(vec![#(#texts),*]))
}

fn list(meta: &ParseNestedMeta, item: fn(ParseStream) -> syn::Result<TokenStream>) -> syn::Result<Vec<TokenStream>> {
    let inner;
    parenthesized!(inner in meta.input);
    Ok(inner.parse_terminated(item, Token![,])?.into_iter().collect())
}

/// A type, `"apps/v1/Deployment"` or `"*"`.
fn kind(input: ParseStream) -> syn::Result<TokenStream> {
    if input.peek(LitStr) {
        let Kind { api_version, kind, .. } = checked(input, str::parse)?.1;
        return Ok(quote!(::wopf::Kind::new(#api_version, #kind)));
    }
    let r#type = Path::parse_mod_style(input)?;
    Ok(quote_spanned!(r#type.span()=> ::wopf::kind_of::<#r#type>()))
}

fn operation(input: ParseStream) -> syn::Result<TokenStream> {
    let word: Ident = input.parse()?;
    if !["create", "update", "delete"].iter().any(|known| word == known) {
        return Err(syn::Error::new(word.span(), "the operations are create, update and delete"));
    }
    let variant = format_ident!("{}", camel_case(&format!("_{word}")));
    Ok(quote!(::wopf::Operation::#variant))
}

/// `Secret(get, list)` or `Deployment.scale(patch)`.
fn permission(input: ParseStream) -> syn::Result<TokenStream> {
    let kind = kind(input)?;
    let subresource = input.parse::<Option<Token![.]>>()?.map(|_| input.parse::<Ident>()).transpose()?;
    let subresource = subresource.map(|name| name.to_string()).map(|name| quote!(.on_subresource(#name)));
    let inner;
    parenthesized!(inner in input);
    let verb = |input: ParseStream| match input.parse::<Ident>()? {
        verb if VERBS.iter().any(|known| verb == known) => Ok(format_ident!("{}", camel_case(&format!("_{verb}")))),
        other => Err(syn::Error::new(other.span(), format!("the verbs are {}", VERBS.join(", ")))),
    };
    let verbs = inner.parse_terminated(verb, Token![,])?.into_iter();
    Ok(quote!(::wopf::manifest::Permission::new(#kind, [#(::wopf::manifest::Verb::#verbs),*]) #subresource))
}

fn camel_case(snake: &str) -> String {
    let mut words = snake.split('_');
    let first = words.next().unwrap_or_default().to_owned();
    words.fold(first, |text, word| {
        text + &word.get(..1).unwrap_or_default().to_uppercase() + word.get(1..).unwrap_or_default()
    })
}
