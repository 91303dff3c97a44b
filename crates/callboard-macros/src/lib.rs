//! The attributes of Callboard. Use them through the `callboard` crate, which documents them.

mod expand;
mod mistakes;
mod options;
mod parameter;

use proc_macro::TokenStream;
use quote::quote;

use expand::Kind;

/// Turns a function into a constructor of a `Tool`.
#[proc_macro_attribute]
pub fn tool(options: TokenStream, item: TokenStream) -> TokenStream {
    expand::handler(Kind::Tool, options.into(), item.into()).into()
}

/// Turns a function into a constructor of a `Resource`.
#[proc_macro_attribute]
pub fn resource(options: TokenStream, item: TokenStream) -> TokenStream {
    expand::handler(Kind::Resource, options.into(), item.into()).into()
}

/// Turns a function into a constructor of a `Prompt`.
#[proc_macro_attribute]
pub fn prompt(options: TokenStream, item: TokenStream) -> TokenStream {
    expand::handler(Kind::Prompt, options.into(), item.into()).into()
}

/// Derives `Serialize`, `Deserialize` and `JsonSchema` through Callboard's own copies of serde
/// and schemars, so that a struct or enum can be an argument or a result.
///
/// Write it above any `#[serde]` and `#[schemars]` attributes, which work as usual.
#[proc_macro_attribute]
pub fn data(options: TokenStream, item: TokenStream) -> TokenStream {
    syn::parse_macro_input!(options as syn::parse::Nothing);
    let item = syn::parse_macro_input!(item as syn::DeriveInput);
    quote! {
        #[derive(
            ::callboard::serde::Serialize,
            ::callboard::serde::Deserialize,
            ::callboard::schemars::JsonSchema,
        )]
        #[serde(crate = "::callboard::serde")]
        #[schemars(crate = "::callboard::schemars")]
        #item
    }
    .into()
}
