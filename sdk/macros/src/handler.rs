//! A handler stays a plain function. Beside it stands a type of the same name, by which `plugin!` finds it.

use proc_macro2::{TokenStream, TokenTree};
use quote::{format_ident, quote, quote_spanned};
use syn::{FnArg, ItemFn, ReturnType, Type, ext::IdentExt, parse::Parser, spanned::Spanned};
use wopf_contract::HandlerType;

use crate::{at, options::Options, webhook};

pub fn expand(r#type: HandlerType, options: TokenStream, function: TokenStream) -> TokenStream {
    // The function is kept even after an error, so that the error is the only one.
    let definition = syn::parse2(function.clone()).and_then(|function| define(r#type, options, &function));
    let definition = definition.unwrap_or_else(syn::Error::into_compile_error);
    quote!(#function #definition)
}

fn define(r#type: HandlerType, tokens: TokenStream, function: &ItemFn) -> syn::Result<TokenStream> {
    let mut options = Options::default();
    syn::meta::parser(|meta| options.parse(r#type, &meta)).parse2(tokens)?;
    let (signature, visibility) = (&function.sig, &function.vis);
    if signature.asyncness.is_some() || !signature.generics.params.is_empty() {
        return Err(syn::Error::new(
            signature.span(),
            "a handler is neither async nor generic; the host suspends it on calls",
        ));
    }
    let webhook = r#type.is_webhook().then(|| webhook::define(r#type, function)).transpose()?;
    let (object, arguments) = if webhook.is_some() { (None, Vec::new()) } else { arguments(r#type, function)? };
    let name = &signature.ident;
    let id = options.id.map_or_else(|| name.unraw().to_string(), |id| id.value());
    let variant = format_ident!("{type:?}");
    let may_be_gone = r#type == HandlerType::Event || options.optional;
    let describe = if may_be_gone { quote!(takes_last) } else { quote!(takes) };
    let takes =
        object.map(|object| quote_spanned!(at(object)=> ::wopf::__private::#describe::<#object>(&mut handler);));
    let takes = takes.or(webhook.as_ref().map(|webhook| webhook.describe.clone()));
    let has_object = takes.is_some();
    let has_condition = options.has_condition;
    let call = quote!(#name(#(#arguments),*));
    let (handle, index) = match webhook.map(|webhook| webhook.answer) {
        Some(answer) => (quote!(Ok(::wopf::Next::Done)), Some(quote!(None => #answer,))),
        None if r#type == HandlerType::Index => {
            (quote!(Ok(::wopf::Next::Done)), Some(quote!(None => ::wopf::__private::entries(#call),)))
        }
        None => (quote_spanned!(at(&signature.output)=> ::wopf::__private::Ending::end(#call)), None),
    };
    let (statements, queries, indexes) = (&options.statements, &options.queries, &options.indexes);
    let index_handle = (r#type == HandlerType::Index).then(|| index_handle(function));
    let positions = 0..queries.len();
    Ok(quote! {
        #[doc(hidden)]
        #[allow(non_camel_case_types)]
        #visibility struct #name {}

        #index_handle

        #[allow(unused_mut, unused_variables)]
        impl ::wopf::__private::Definition for #name {
            const ID: &'static str = #id;
            const HAS_OBJECT: bool = #has_object;
            const HAS_CONDITION: bool = #has_condition;

            fn describe(manifest: &mut ::wopf::manifest::Manifest) {
                let mut handler = ::wopf::manifest::Handler::new(Self::ID, ::wopf::manifest::HandlerType::#variant);
                #takes
                #(#statements)*
                #(manifest.handlers.push(::wopf::__private::index_of_names(&handler, &#indexes));)*
                manifest.handlers.push(handler);
            }

            fn handle(cx: &::wopf::Context) -> ::wopf::Result<::wopf::Next> {
                #handle
            }

            fn query(position: Option<usize>, cx: &::wopf::Context) -> ::wopf::Result<String> {
                match position {
                    #index
                    #(Some(#positions) => #queries,)*
                    _ => Err(::wopf::Error::msg("the plugin has no such function")),
                }
            }
        }
    })
}

/// `by_image::index(cx)`. There is none if the return type has an `impl Trait`, since that cannot be named again.
fn index_handle(function: &ItemFn) -> Option<TokenStream> {
    let ReturnType::Type(_, output) = &function.sig.output else { return None };
    if has_impl_trait(quote!(#output)) {
        return None;
    }
    let (name, visibility) = (&function.sig.ident, &function.vis);
    Some(quote! {
        impl #name {
            /// The entries of this index.
            #[allow(dead_code)]
            #visibility fn index(cx: &::wopf::Context) -> ::wopf::TypedIndex<'_, <#output as ::wopf::__private::Entries>::Value> {
                ::wopf::__private::typed_index(cx, <Self as ::wopf::__private::Definition>::ID)
            }
        }
    })
}

fn has_impl_trait(tokens: TokenStream) -> bool {
    tokens.into_iter().any(|token| match token {
        TokenTree::Group(group) => has_impl_trait(group.stream()),
        TokenTree::Ident(word) => word == "impl",
        _ => false,
    })
}

/// The type of the object, if the function takes one, and the arguments to call it with.
fn arguments(r#type: HandlerType, function: &ItemFn) -> syn::Result<(Option<&Type>, Vec<TokenStream>)> {
    use HandlerType::*;
    let (mut object, mut arguments) = (None, Vec::new());
    for input in &function.sig.inputs {
        let refuse = |why: &str| Err(syn::Error::new(input.span(), why));
        let FnArg::Typed(typed) = input else { return refuse("a handler is a free function") };
        arguments.push(match &*typed.ty {
            Type::Reference(_) => quote_spanned!(at(&typed.ty)=> cx),
            _ if matches!(r#type, Startup | Cleanup) => {
                return refuse("this handler has no object; it takes `cx: &Context`");
            }
            _ if object.replace(&*typed.ty).is_some() => {
                return refuse("a handler takes one object, and `cx: &Context`");
            }
            _ => quote_spanned!(at(&typed.ty)=> ::wopf::__private::input(cx)?),
        });
    }
    if object.is_none() && !matches!(r#type, Reconcile | Timer | Startup | Cleanup) {
        return Err(syn::Error::new(
            function.sig.paren_token.span.join(),
            format!("a {type} handler takes its object, by value"),
        ));
    }
    Ok((object, arguments))
}
