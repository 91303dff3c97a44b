//! One parameter of a handler function.

use proc_macro2::{Span, TokenStream, TokenTree};
use quote::{ToTokens, quote, quote_spanned};
use syn::ext::IdentExt;
use syn::spanned::Spanned;
use syn::{Expr, FnArg, Ident, Pat, Type};

use crate::mistakes::Mistakes;
use crate::options::{self, Options};

pub(crate) struct Parameter {
    /// The name on the wire.
    pub(crate) name: String,
    /// The variable that holds its value until the function is called.
    pub(crate) variable: Ident,
    /// The type of that variable, which owns what the function may only borrow.
    pub(crate) owned: TokenStream,
    /// The expression that passes the variable to the function.
    pub(crate) passed: TokenStream,
    pub(crate) source: Source,
}

pub(crate) enum Source {
    /// An argument or an injected value, with the expression that makes its `Spec`.
    Signature(TokenStream),
    /// The answer to the question that this expression makes.
    Question(Box<Expr>),
}

impl Parameter {
    /// Reads a parameter, and strips the attributes that the compiler would not take.
    pub(crate) fn take(input: &mut FnArg, index: usize, mistakes: &mut Mistakes) -> Option<Self> {
        let FnArg::Typed(input) = input else {
            mistakes.at(input, "a handler is a free function: share data with `State<T>`");
            return None;
        };
        let description = options::description_from_docs(&input.attrs);
        let (mut options, mut question) = (None::<Options>, None);
        input.attrs.retain(|attribute| {
            if attribute.path().is_ident("arg") {
                let more = mistakes.note(attribute.parse_args()).unwrap_or_default();
                options.get_or_insert_default().extend(more);
            } else if attribute.path().is_ident("resolve") {
                question = mistakes.note(attribute.parse_args());
            } else {
                return !attribute.path().is_ident("doc");
            }
            false
        });

        let variable = match &*input.pat {
            Pat::Ident(pattern) => pattern.ident.clone(),
            Pat::Wild(_) => Ident::new(&format!("unnamed_{index}"), Span::mixed_site()),
            pattern => {
                mistakes.at(pattern, "a parameter needs a plain name, which clients call it by");
                return None;
            }
        };
        let (owned, passed) = match &*input.ty {
            Type::Reference(reference) if reference.mutability.is_none() => {
                (owner_of(&reference.elem), quote!(&#variable))
            }
            Type::Reference(_) | Type::ImplTrait(_) => {
                mistakes.at(&input.ty, "a parameter needs a concrete type, owned or behind `&`");
                return None;
            }
            owned => (owned.to_token_stream(), quote!(#variable)),
        };

        // A leading underscore only says that the body does not use the value.
        let name = variable.unraw().to_string().trim_start_matches('_').to_owned();
        let renamed = options.as_ref().and_then(|options| options.literal("rename"));
        let source = match (question, options) {
            (Some(question), None) => Source::Question(question),
            (Some(question), Some(_)) => {
                mistakes.at(question, "a parameter is either `#[resolve]`d or an `#[arg]`");
                return None;
            }
            (None, options) => {
                let calls = options.unwrap_or_default().calls(&[options::ARG], mistakes);
                Source::Signature(quote_spanned! {input.ty.span()=>
                    ::callboard::__private::Spec::<#owned>::new(#name) #description #calls
                })
            }
        };
        Some(Self { name: renamed.unwrap_or(name), variable, owned, passed, source })
    }

    pub(crate) fn spec(&self) -> Option<&TokenStream> {
        match &self.source {
            Source::Signature(spec) => Some(spec),
            Source::Question(_) => None,
        }
    }

    /// Whether this parameter's question uses the variable of `other`.
    pub(crate) fn depends_on(&self, other: &Self) -> bool {
        let name = other.variable.to_string();
        matches!(&self.source, Source::Question(asked) if mentions(asked.to_token_stream(), &name))
    }
}

fn owner_of(borrowed: &Type) -> TokenStream {
    match borrowed {
        Type::Path(path) if path.path.is_ident("str") => quote!(::std::string::String),
        Type::Slice(slice) => {
            let item = &slice.elem;
            quote!(::std::vec::Vec<#item>)
        }
        other => other.to_token_stream(),
    }
}

fn mentions(tokens: TokenStream, name: &str) -> bool {
    tokens.into_iter().any(|token| match token {
        TokenTree::Ident(ident) => ident == name,
        TokenTree::Group(group) => mentions(group.stream(), name),
        // A format string can capture a variable.
        TokenTree::Literal(text) => {
            ['}', ':'].iter().any(|end| text.to_string().contains(&format!("{{{name}{end}")))
        }
        TokenTree::Punct(_) => false,
    })
}
