//! Derives that reach serde, schemars and kube through the SDK, so that a plugin needs no other dependency.

use proc_macro2::{TokenStream, TokenTree};
use quote::quote;
use syn::{Attribute, Data, DeriveInput, Field, Type, parse::Nothing, parse_quote};

use crate::cel;

pub fn data(options: TokenStream, item: TokenStream, strict: bool) -> syn::Result<TokenStream> {
    syn::parse2::<Nothing>(options)?;
    let item = prepare(item)?;
    let derives = derives(&item);
    let strict = strict.then(|| quote!(#[serde(deny_unknown_fields)]));
    Ok(quote!(#derives #strict #item))
}

pub fn resource(options: TokenStream, item: TokenStream) -> syn::Result<TokenStream> {
    let item = prepare(item)?;
    let derives = derives(&item);
    let has_root_rules = names(&options, "validation") || has_option(&item.attrs, "kube", "validation");
    let (import, root_attribute) = has_root_rules.then(cel::for_root_rules).unzip();
    Ok(quote! {
        #import
        #[derive(::wopf::kube::CustomResource)]
        #derives
        #[kube(#options)]
        #[kube(crates(
            kube = "::wopf::kube",
            kube_core = "::wopf::kube::core",
            k8s_openapi = "::wopf::k8s_openapi",
            schemars = "::wopf::schemars",
            serde = "::wopf::serde",
            serde_json = "::wopf::serde_json",
        ))]
        #root_attribute
        #item
    })
}

fn prepare(item: TokenStream) -> syn::Result<DeriveInput> {
    let mut item: DeriveInput = syn::parse2(item)?;
    cel::translate(&mut item)?;
    if let Data::Struct(data) = &mut item.data {
        for field in data.fields.iter_mut().filter(|field| is_condition_list(field)) {
            make_optional(field);
        }
    }
    Ok(item)
}

fn is_condition_list(field: &Field) -> bool {
    let Type::Path(r#type) = &field.ty else { return false };
    field.ident.is_some() && r#type.path.segments.last().is_some_and(|segment| segment.ident == "ConditionList")
}

/// Otherwise the schema would require the conditions, and the server would refuse a status without any.
fn make_optional(field: &mut Field) {
    if !has_option(&field.attrs, "serde", "default") {
        field.attrs.push(parse_quote!(#[serde(default)]));
    }
    if !has_option(&field.attrs, "serde", "skip_serializing_if") {
        field.attrs.push(parse_quote!(#[serde(skip_serializing_if = "::wopf::ConditionList::is_empty")]));
    }
}

fn has_option(attributes: &[Attribute], attribute: &str, option: &str) -> bool {
    let mut lists = attributes.iter().filter_map(|attribute| attribute.meta.require_list().ok());
    lists.any(|list| list.path.is_ident(attribute) && names(&list.tokens, option))
}

fn names(options: &TokenStream, option: &str) -> bool {
    options.clone().into_iter().any(|token| matches!(token, TokenTree::Ident(name) if name == option))
}

fn derives(item: &DeriveInput) -> TokenStream {
    // Kubernetes spells fields in camelCase, and the values of an enum in PascalCase.
    let rename = matches!(item.data, Data::Struct(_)).then(|| quote!(#[serde(rename_all = "camelCase")]));
    quote! {
        #[derive(Clone, Debug, ::wopf::serde::Serialize, ::wopf::serde::Deserialize, ::wopf::schemars::JsonSchema)]
        #[serde(crate = "::wopf::serde")]
        #[schemars(crate = "::wopf::schemars")]
        #rename
    }
}
