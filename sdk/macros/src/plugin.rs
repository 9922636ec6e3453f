use proc_macro2::{Ident, TokenStream};
use quote::quote;
use syn::{
    LitStr, Path, Token, Type, bracketed,
    parse::{Parse, ParseStream},
};

#[derive(Default)]
pub struct Plugin {
    name: Option<LitStr>,
    handlers: Vec<Path>,
    crds: Vec<Type>,
    config: Option<Type>,
    manifest: Option<Path>,
    takes_over: Vec<LitStr>,
}

fn list<T: Parse>(input: ParseStream) -> syn::Result<Vec<T>> {
    let inner;
    bracketed!(inner in input);
    Ok(inner.parse_terminated(T::parse, Token![,])?.into_iter().collect())
}

impl Parse for Plugin {
    fn parse(input: ParseStream) -> syn::Result<Self> {
        let mut plugin = Self::default();
        while !input.is_empty() {
            let key: Ident = input.parse()?;
            input.parse::<Token![:]>()?;
            match key.to_string().as_str() {
                "name" => plugin.name = Some(input.parse()?),
                "handlers" => plugin.handlers = list(input)?,
                "crds" => plugin.crds = list(input)?,
                "config" => plugin.config = Some(input.parse()?),
                "manifest" => plugin.manifest = Some(input.parse()?),
                "takes_over" => plugin.takes_over = list(input)?,
                _ => {
                    return Err(syn::Error::new(
                        key.span(),
                        "the keys are handlers, crds, config, manifest, takes_over and name",
                    ));
                }
            }
            if !input.is_empty() {
                input.parse::<Token![,]>()?;
            }
        }
        if plugin.handlers.is_empty() {
            return Err(input.error("a plugin lists its handlers, in the order in which they run: `handlers: [a, b]`"));
        }
        Ok(plugin)
    }
}

pub fn expand(Plugin { name, handlers, crds, config, manifest, takes_over }: Plugin) -> TokenStream {
    let name = name.map_or_else(|| quote!(env!("CARGO_PKG_NAME").replace('_', "-")), |name| quote!(#name.to_owned()));
    let config = config.map_or_else(|| quote!(::wopf::__private::NoConfig), |config| quote!(#config));
    let has_manifest_function = manifest.is_some();
    // The underscores keep the parameters from hiding a function that is called `manifest` or `config`.
    let adjust = manifest.map(|function| quote!(#function(__config, __manifest)?;));
    quote! {
        /// The plugin, for `wopf::testing::TestHost`.
        pub struct WopfPlugin;

        impl ::wopf::__private::Plugin for WopfPlugin {
            const HANDLERS: &'static [::wopf::__private::Entry] = &[#(::wopf::__private::Entry::of::<#handlers>()),*];
            const MAY_HAVE_CONDITION: bool =
                #has_manifest_function #(|| <#handlers as ::wopf::__private::Definition>::HAS_CONDITION)*;

            fn name() -> String {
                #name
            }

            fn config_schema() -> String {
                ::wopf::__private::schema_of::<#config>()
            }

            fn describe(__config: &str, __manifest: &mut ::wopf::manifest::Manifest) -> ::wopf::Result<()> {
                let __config: &#config = &::wopf::__private::decode(__config)?;
                __manifest.version = env!("CARGO_PKG_VERSION").into();
                __manifest.takes_over = vec![#(#takes_over.into()),*];
                __manifest.crds = vec![#(::wopf::__private::crd_of::<#crds>()),*];
                #adjust
                Ok(())
            }
        }

        #[cfg(target_arch = "wasm32")]
        ::wopf::__private::bindings::export!(WopfPlugin with_types_in ::wopf::__private::bindings);
    }
}
