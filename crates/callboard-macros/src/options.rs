//! The options inside an attribute. Each becomes a call of the builder method with its name.

use proc_macro2::TokenStream;
use quote::{ToTokens, quote, quote_spanned};
use syn::parse::{Parse, ParseStream};
use syn::punctuated::Punctuated;
use syn::spanned::Spanned;
use syn::{Attribute, Expr, ExprLit, Ident, Lit, Meta, Token};

use crate::mistakes::Mistakes;

/// How an option is written.
#[derive(Clone, Copy)]
pub(crate) enum Form {
    /// `name` or `name = false`.
    Flag,
    /// `name = expression`.
    Value,
    /// `name = expression`, any number of times.
    Repeated,
    /// `name = parameter` or `name = "argument"`, any number of times.
    Argument,
    /// `name = "30s"`.
    Duration,
    /// `name = "10/s"`.
    Rate,
    /// `name = "256MiB"`.
    Size,
    /// `name(sampling, roots)`.
    Capabilities,
    /// `name` or `name = expression`, of the parameter's type.
    Default,
}

pub(crate) type Table = [(&'static str, Form)];

pub(crate) const HANDLER: &Table = &[
    ("name", Form::Value),
    ("title", Form::Value),
    ("description", Form::Value),
    ("icon", Form::Repeated),
    ("meta", Form::Value),
    ("timeout", Form::Duration),
    ("max_concurrency", Form::Value),
    ("max_queue", Form::Value),
    ("rate_limit", Form::Rate),
    ("requires", Form::Capabilities),
    ("scope", Form::Repeated),
];

pub(crate) const TOOL: &Table = &[
    ("read_only", Form::Flag),
    ("destructive", Form::Flag),
    ("idempotent", Form::Flag),
    ("open_world", Form::Flag),
    ("structured", Form::Flag),
    ("token_budget", Form::Value),
    ("middleware", Form::Repeated),
    ("isolated", Form::Flag),
    ("memory_limit", Form::Size),
    ("task", Form::Flag),
    ("resumable", Form::Flag),
    ("key", Form::Argument),
    ("max_attempts", Form::Value),
    ("stall_timeout", Form::Duration),
];

pub(crate) const RESOURCE: &Table = &[
    ("mime_type", Form::Value),
    ("annotations", Form::Value),
    ("cache", Form::Value),
    ("any_path", Form::Flag),
    ("subscription_scope", Form::Repeated),
];

pub(crate) const ARG: &Table = &[
    ("default", Form::Default),
    ("min", Form::Value),
    ("max", Form::Value),
    ("exclusive_min", Form::Value),
    ("exclusive_max", Form::Value),
    ("min_length", Form::Value),
    ("max_length", Form::Value),
    ("pattern", Form::Value),
    ("rename", Form::Value),
    ("description", Form::Value),
    ("header", Form::Value),
    ("complete", Form::Value),
];

const CAPABILITIES: [(&str, &str); 6] = [
    ("elicitation", "Elicitation"),
    ("url_elicitation", "UrlElicitation"),
    ("sampling", "Sampling"),
    ("sampling_tools", "SamplingTools"),
    ("roots", "Roots"),
    ("tasks", "Tasks"),
];

/// The options as they were written.
#[derive(Default)]
pub(crate) struct Options(Vec<Meta>);

impl Parse for Options {
    fn parse(input: ParseStream<'_>) -> syn::Result<Self> {
        Ok(Self(Punctuated::<Meta, Token![,]>::parse_terminated(input)?.into_iter().collect()))
    }
}

impl Options {
    pub(crate) fn extend(&mut self, more: Self) {
        self.0.extend(more.0);
    }

    /// The value of an option that was given a string literal.
    pub(crate) fn literal(&self, name: &str) -> Option<String> {
        let option = self.0.iter().find(|option| option.path().is_ident(name))?;
        string_in(&option.require_name_value().ok()?.value)
    }

    /// The builder calls for these options.
    pub(crate) fn calls(&self, tables: &[&Table], mistakes: &mut Mistakes) -> TokenStream {
        let known = tables.concat();
        let mut calls = TokenStream::new();
        for (index, option) in self.0.iter().enumerate() {
            let method = option.path();
            let written = method.to_token_stream().to_string();
            let Some(&(name, form)) = known.iter().find(|(name, _)| *name == written) else {
                mistakes
                    .at(method, unknown("option", &written, known.iter().map(|(name, _)| *name)));
                continue;
            };
            let is_repeat = self.0[..index].iter().any(|earlier| earlier.path().is_ident(name));
            if is_repeat && !matches!(form, Form::Repeated | Form::Argument) {
                mistakes.at(method, format!("`{name}` is given twice"));
            } else if let Some(arguments) = mistakes.note(arguments(name, form, option)) {
                calls.extend(quote_spanned!(option.span()=> .#method(#arguments)));
            }
        }
        calls
    }
}

fn arguments(name: &str, form: Form, option: &Meta) -> syn::Result<TokenStream> {
    let wrong = |example: &str| {
        syn::Error::new_spanned(option, format!("write this option as `{name}{example}`"))
    };
    let value = option.require_name_value().ok().map(|option| &option.value);
    let text = value.and_then(string_in);
    Ok(match (form, option, value) {
        (Form::Flag, Meta::Path(_), _) => quote!(true),
        (Form::Default, Meta::Path(_), _) => quote!(::core::default::Default::default()),
        (Form::Default, _, Some(value)) if text.is_some() => quote!(#value.into()),
        (Form::Flag | Form::Value | Form::Repeated | Form::Default, _, value) => {
            value.ok_or_else(|| wrong(" = value"))?.to_token_stream()
        }
        (Form::Argument, _, Some(Expr::Path(path))) if let Some(name) = path.path.get_ident() => {
            syn::ext::IdentExt::unraw(name).to_string().to_token_stream()
        }
        (Form::Argument, ..) => text.ok_or_else(|| wrong(" = parameter"))?.to_token_stream(),
        (Form::Duration, ..) => {
            text.as_deref().and_then(duration).ok_or_else(|| wrong(" = \"30s\""))?
        }
        (Form::Rate, ..) => text.as_deref().and_then(rate).ok_or_else(|| wrong(" = \"10/s\""))?,
        (Form::Size, ..) => {
            let size = text.and_then(|text| text.parse::<bytesize::ByteSize>().ok());
            size.ok_or_else(|| wrong(" = \"256MiB\""))?.as_u64().to_token_stream()
        }
        (Form::Capabilities, Meta::List(list), _) => {
            let names = list.parse_args_with(Punctuated::<Ident, Token![,]>::parse_terminated)?;
            let capabilities = names.iter().map(capability).collect::<syn::Result<Vec<_>>>()?;
            quote!([#(#capabilities),*])
        }
        (Form::Capabilities, ..) => return Err(wrong("(sampling)")),
    })
}

fn duration(text: &str) -> Option<TokenStream> {
    let duration = humantime::parse_duration(text).ok()?;
    let (seconds, nanoseconds) = (duration.as_secs(), duration.subsec_nanos());
    Some(quote!(::core::time::Duration::new(#seconds, #nanoseconds)))
}

fn rate(text: &str) -> Option<TokenStream> {
    let (calls, period) = text.split_once('/')?;
    let calls: u32 = calls.trim().parse().ok()?;
    let period = duration(period).or_else(|| duration(&format!("1{}", period.trim())))?;
    Some(quote!(::callboard::Rate::new(#calls, #period)))
}

fn capability(name: &Ident) -> syn::Result<TokenStream> {
    let Some((_, variant)) = CAPABILITIES.iter().find(|(known, _)| name == known) else {
        let known = CAPABILITIES.iter().map(|(known, _)| *known);
        return Err(syn::Error::new(name.span(), unknown("capability", &name.to_string(), known)));
    };
    let variant = Ident::new(variant, name.span());
    Ok(quote!(::callboard::Capability::#variant))
}

fn unknown<'a>(what: &str, written: &str, known: impl Iterator<Item = &'a str>) -> String {
    format!("unknown {what} `{written}`; expected one of: {}", known.collect::<Vec<_>>().join(", "))
}

fn string_in(value: &Expr) -> Option<String> {
    match value {
        Expr::Lit(ExprLit { lit: Lit::Str(text), .. }) => Some(text.value()),
        // What a `macro_rules!` passes on arrives in an invisible group.
        Expr::Group(group) => string_in(&group.expr),
        _ => None,
    }
}

/// The builder call that makes doc comments the description, if there are any.
pub(crate) fn description_from_docs(attributes: &[Attribute]) -> Option<TokenStream> {
    let lines: Vec<_> = (attributes.iter())
        .filter(|attribute| attribute.path().is_ident("doc"))
        .filter_map(|attribute| Some(&attribute.meta.require_name_value().ok()?.value))
        .collect();
    let text = quote!(::core::concat!(#(#lines, "\n"),*));
    (!lines.is_empty()).then(|| quote!(.description(::callboard::__private::unindent(#text))))
}
