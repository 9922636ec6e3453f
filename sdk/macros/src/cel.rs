//! CEL rules and merge strategies, in kube's syntax.

use proc_macro2::TokenStream;
use quote::quote;
use syn::{Attribute, Data, DeriveInput, Expr, parse_quote};

/// Turns each `#[x_kube(...)]` of a type and of its fields into transforms of their schemas.
///
/// kube's `KubeSchema` derive reads the same attribute, but takes no enums and needs schemars as a direct dependency.
pub fn translate(item: &mut DeriveInput) -> syn::Result<()> {
    translate_attributes(&mut item.attrs)?;
    let fields: Vec<_> = match &mut item.data {
        Data::Struct(data) => data.fields.iter_mut().collect(),
        Data::Enum(data) => data.variants.iter_mut().flat_map(|variant| &mut variant.fields).collect(),
        Data::Union(_) => Vec::new(),
    };
    for field in fields {
        translate_attributes(&mut field.attrs)?;
    }
    Ok(())
}

fn translate_attributes(attributes: &mut [Attribute]) -> syn::Result<()> {
    for attribute in attributes.iter_mut().filter(|attribute| attribute.path().is_ident("x_kube")) {
        let mut statements = Vec::new();
        attribute.parse_nested_meta(|meta| {
            let function = match meta.path.require_ident()?.to_string().as_str() {
                "validation" => quote!(add_validation),
                "merge_strategy" => quote!(add_merge_strategy),
                _ => return Err(meta.error("x_kube takes `validation` and `merge_strategy`")),
            };
            let value: Expr = meta.value()?.parse()?;
            statements.push(quote!(::wopf::__private::#function(schema, #value);));
            Ok(())
        })?;
        *attribute = parse_quote! {
            #[schemars(transform = |schema: &mut ::wopf::schemars::Schema| {
                #[allow(unused_imports)]
                use ::wopf::kube::core::{ListMerge, MapMerge, Message, Reason, Rule, StructMerge};
                #(#statements)*
            })]
        };
    }
    Ok(())
}

/// What a resource with `#[kube(validation = ...)]` needs, since kube then derives `KubeSchema` for the whole object:
/// an import beside the struct, and an attribute on it.
pub fn for_root_rules() -> (TokenStream, TokenStream) {
    let import = quote! {
        #[allow(unused_imports)]
        use ::wopf::__private::for_kube_schema::*;
    };
    let crates = quote!(x_kube(crates(
        kube_core = "::wopf::kube::core",
        schemars = "::wopf::schemars",
        serde = "::wopf::serde",
        serde_json = "::wopf::serde_json",
    )))
    .to_string();
    (import, quote!(#[kube(attr = #crates)]))
}
