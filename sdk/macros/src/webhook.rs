//! The calls of the handlers that the API server asks.

use proc_macro2::TokenStream;
use quote::{quote, quote_spanned};
use syn::{FnArg, ItemFn, Type, spanned::Spanned};
use wopf_contract::HandlerType;

use crate::at;

pub struct Webhook {
    /// Fills in the kinds of `handler`.
    pub describe: TokenStream,
    /// Gives the answer to the host's query.
    pub answer: TokenStream,
}

pub fn define(r#type: HandlerType, function: &ItemFn) -> syn::Result<Webhook> {
    let (signature, name) = (&function.sig, &function.sig.ident);
    let mut types = Vec::new();
    for input in &signature.inputs {
        let FnArg::Typed(typed) = input else {
            return Err(syn::Error::new(input.span(), "a handler is a free function"));
        };
        types.push(&*typed.ty);
    }
    let refuse = |why: &str| Err(syn::Error::new(signature.paren_token.span.join(), why));
    if r#type == HandlerType::Convert {
        if types.len() != 1 || matches!(types[0], Type::Reference(_)) {
            return refuse("a convert handler takes one version of its object, by value, and nothing else");
        }
        return Ok(Webhook {
            describe: quote_spanned!(at(signature)=> ::wopf::__private::converts(#name, &mut handler);),
            answer: quote_spanned!(at(signature)=> ::wopf::__private::convert(#name)),
        });
    }
    let (object, first) = match (r#type, types.first()) {
        (HandlerType::Mutate, Some(Type::Reference(to))) if to.mutability.is_some() => (&*to.elem, quote!(object)),
        (HandlerType::Mutate, _) => return refuse("a mutate handler first takes its object, as in `pod: &mut Pod`"),
        (_, Some(Type::Reference(to))) if to.mutability.is_none() => (&*to.elem, quote!(&object)),
        (_, Some(Type::Reference(_)) | None) => {
            return refuse("a validate handler first takes its object, as in `pod: &Pod`");
        }
        (_, Some(by_value)) => (*by_value, quote!(object)),
    };
    let others =
        types[1..].iter().map(|other| quote_spanned!(at(other)=> ::wopf::__private::Argument::pick(admission, cx)));
    let call = quote_spanned!(at(&signature.output)=> ::wopf::__private::Verdict::end(#name(#first, #(#others),*)));
    let run = if r#type == HandlerType::Mutate { quote!(mutate) } else { quote!(validate) };
    Ok(Webhook {
        describe: quote_spanned!(at(object)=> ::wopf::__private::takes::<#object>(&mut handler);),
        answer: quote_spanned!(at(object)=> ::wopf::__private::#run::<#object>(|object, admission| #call)),
    })
}
