//! Derives that reach serde, schemars and kube through the SDK, so that a plugin needs no other dependency.

use proc_macro2::TokenStream;
use quote::quote;
use syn::{Data, DeriveInput, parse::Nothing};

pub fn data(options: TokenStream, item: TokenStream, strict: bool) -> syn::Result<TokenStream> {
    syn::parse2::<Nothing>(options)?;
    let item: DeriveInput = syn::parse2(item)?;
    let derives = derives(&item);
    let strict = strict.then(|| quote!(#[serde(deny_unknown_fields)]));
    Ok(quote!(#derives #strict #item))
}

pub fn resource(options: TokenStream, item: TokenStream) -> syn::Result<TokenStream> {
    let item: DeriveInput = syn::parse2(item)?;
    let derives = derives(&item);
    Ok(quote! {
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
        #item
    })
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
