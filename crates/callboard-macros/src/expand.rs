//! Replacing a handler function with a constructor of the same name.
//!
//! The constructor stays a function because a constant or a unit struct would turn every
//! variable that shares its name into a pattern.

use proc_macro2::{Span, TokenStream, TokenTree};
use quote::{ToTokens, format_ident, quote, quote_spanned};
use syn::ext::IdentExt;
use syn::parse::{ParseStream, Parser};
use syn::spanned::Spanned;
use syn::{Ident, ItemFn, LitStr, ReturnType, Token};

use crate::mistakes::Mistakes;
use crate::options::{self, Options};
use crate::parameter::{Parameter, Source};

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Kind {
    Tool,
    Resource,
    Prompt,
}

impl Kind {
    /// The attribute's name, the type that it makes, and the options that only it has.
    fn parts(self) -> (&'static str, TokenStream, &'static options::Table) {
        match self {
            Self::Tool => ("tool", quote!(::callboard::Tool), options::TOOL),
            Self::Resource => ("resource", quote!(::callboard::Resource), options::RESOURCE),
            Self::Prompt => ("prompt", quote!(::callboard::Prompt), &[]),
        }
    }
}

pub(crate) fn handler(kind: Kind, options: TokenStream, item: TokenStream) -> TokenStream {
    let (attribute, made, own_options) = kind.parts();
    let Ok(mut function) = syn::parse2::<ItemFn>(item.clone()) else {
        let message = format!("`#[{attribute}]` goes on a function");
        let error = syn::Error::new(Span::call_site(), message).into_compile_error();
        return quote!(#error #item);
    };

    let mut mistakes = Mistakes::default();
    let parsed = (|input: ParseStream<'_>| parse_options(kind, input)).parse2(options);
    let (uri, options) = mistakes.note(parsed).unwrap_or_default();
    let calls = options.calls(&[options::HANDLER, own_options], &mut mistakes);
    let parameters = take_parameters(&mut function, &mut mistakes);
    if let Some(uri) = &uri {
        check_variables(uri, &parameters, &mut mistakes);
    }

    let description = options::description_from_docs(&function.attrs);
    let docs: Vec<_> = function.attrs.extract_if(.., |attr| attr.path().is_ident("doc")).collect();
    let visibility = std::mem::replace(&mut function.vis, syn::Visibility::Inherited);
    let ident = &function.sig.ident;
    // The constructor exists even after a mistake, so that its uses add no errors of their own.
    if let Some(errors) = mistakes.into_errors() {
        return quote!(#errors #visibility fn #ident() -> #made { ::core::unreachable!() });
    }

    let name = ident.unraw().to_string();
    let specs: Vec<_> = parameters.iter().filter_map(Parameter::spec).collect();
    let (original, adapter) = adapter(&function, &parameters);
    let returned = match &function.sig.output {
        ReturnType::Type(_, returned) => returned.span(),
        ReturnType::Default => ident.span(),
    };
    let resolves =
        (kind == Kind::Tool && has_questions(&parameters)).then(|| quote!(.__resolves(true)));
    let has_steps = (kind == Kind::Tool
        && uses_steps(function.block.to_token_stream(), &parameters))
    .then(|| quote!(.__has_steps(true)));
    let assemble = Ident::new("__assemble", returned);
    let assembler = assembler(kind, &assemble, specs.len());
    let uri = uri.into_iter();
    let made_here = quote_spanned!(returned=> #assemble(#(#uri,)* #name, #(#specs,)* #adapter));
    quote! {
        #(#docs)*
        #visibility fn #ident() -> #made {
            #[allow(clippy::too_many_arguments)]
            #function
            #assembler
            let #original = #ident;
            #made_here #description #resolves #has_steps #calls
        }
    }
}

/// A function that calls the library's constructor, with one bound for each parameter. Called
/// directly, the library would have the compiler report a wrong type once for every later step.
fn assembler(kind: Kind, name: &Ident, parameters: usize) -> TokenStream {
    let (attribute, made, _) = kind.parts();
    let constructor = format_ident!("{attribute}");
    let (uri, marker, output) = match kind {
        Kind::Tool => (None, Some(quote!(M)), quote!(ToolOutput<M>)),
        Kind::Resource => (Some(quote!(__uri)), None, quote!(ResourceOutput)),
        Kind::Prompt => (None, None, quote!(PromptOutput)),
    };
    let texts: Vec<_> = uri.into_iter().chain([quote!(__name)]).collect();
    let (specs, types): (Vec<_>, Vec<_>) =
        (0..parameters).map(|n| (format_ident!("__spec_{n}"), format_ident!("P{n}"))).unzip();
    let list = types.iter().fold(quote!(()), |earlier, next| quote!((#earlier, #next)));
    let sendable = quote!(::core::marker::Send + 'static);
    quote! {
        #[allow(clippy::too_many_arguments)]
        fn #name<#(#types: ::callboard::Parameter,)* F, Running, T, #marker>(
            #(#texts: &str,)*
            #(#specs: ::callboard::__private::Spec<#types>,)*
            __executor: ::callboard::__private::Executor,
            __function: F,
        ) -> #made
        where
            F: ::core::ops::Fn(::callboard::Context, #list) -> Running,
            F: ::core::marker::Sync + #sendable,
            Running: ::core::future::Future<
                Output = ::core::result::Result<T, ::callboard::HandlerError>,
            > + #sendable,
            T: ::callboard::#output,
        {
            let __signature = ::callboard::__private::Signature::default() #(.parameter(#specs))*;
            ::callboard::__private::#constructor(#(#texts,)* __signature, __executor, __function)
        }
    }
}

fn parse_options(kind: Kind, input: ParseStream<'_>) -> syn::Result<(Option<LitStr>, Options)> {
    if kind != Kind::Resource {
        return Ok((None, input.parse()?));
    }
    if !input.peek(LitStr) {
        return Err(input.error("a resource starts with its URI: `#[resource(\"notes://{id}\")]`"));
    }
    let uri = input.parse()?;
    if !input.is_empty() {
        input.parse::<Token![,]>()?;
    }
    Ok((Some(uri), input.parse()?))
}

fn take_parameters(function: &mut ItemFn, mistakes: &mut Mistakes) -> Vec<Parameter> {
    let signature = &mut function.sig;
    if signature.generics.type_params().count() + signature.generics.const_params().count() > 0 {
        mistakes.at(&signature.generics, "a handler cannot be generic: its types are its schema");
    }
    let mut parameters = Vec::<Parameter>::new();
    for (index, input) in signature.inputs.iter_mut().enumerate() {
        let Some(parameter) = Parameter::take(input, index, mistakes) else { continue };
        if parameters.iter().any(|earlier| earlier.name == parameter.name) {
            mistakes
                .at(&parameter.variable, format!("two parameters are named `{}`", parameter.name));
        }
        parameters.push(parameter);
    }
    parameters
}

fn check_variables(uri: &LitStr, parameters: &[Parameter], mistakes: &mut Mistakes) {
    let template = uri.value();
    let expressions = template.split('{').skip(1).filter_map(|rest| Some(rest.split_once('}')?.0));
    for variable in expressions.flat_map(|expression| expression.split(',')) {
        let variable = variable.trim_matches(|c: char| !c.is_alphanumeric() && c != '_');
        if !parameters.iter().any(|parameter| parameter.name == variable) {
            mistakes.at(uri, format!("the function has no parameter for `{{{variable}}}`"));
        }
    }
}

/// The closure that the runtime calls, and the variable through which it reaches the function,
/// whose own name a parameter may shadow.
fn adapter(function: &ItemFn, parameters: &[Parameter]) -> (Ident, TokenStream) {
    let [original, context, returned] =
        ["original", "context", "returned"].map(|name| Ident::new(name, Span::mixed_site()));
    let pattern = (parameters.iter())
        .filter(|parameter| parameter.spec().is_some())
        .fold(quote!(()), |earlier, Parameter { variable, .. }| quote!((#earlier, #variable)));
    let questions = questions(&context, parameters);
    let passed = parameters.iter().map(|parameter| &parameter.passed);
    let is_async = function.sig.asyncness.is_some();
    let wait = is_async.then(|| quote!(.await));
    let mut body = quote! {
        use ::callboard::__private::{FallibleReturn as _, PlainReturn as _};
        let #returned = #original(#(#passed),*) #wait;
        (&#returned).callboard_return().into_result(#returned)
    };
    if !is_async {
        body = quote!(#context.__on_thread(move || { #body }).await);
    }
    let executor = if is_async { quote!(EventLoop) } else { quote!(ThreadPool) };
    let adapter = quote! {
        ::callboard::__private::Executor::#executor,
        move |#context, #pattern| async move { #questions #body }
    };
    (original, adapter)
}

/// Asks the `#[resolve]` questions, together unless one needs the answer to another.
fn questions(context: &Ident, parameters: &[Parameter]) -> TokenStream {
    let mut code = TokenStream::new();
    let mut round = Vec::<&Parameter>::new();
    let settle = |round: &mut Vec<&Parameter>| -> TokenStream {
        let answers = round.drain(..).map(|Parameter { variable, owned, .. }| {
            quote_spanned!(owned.span()=> let #variable: #owned = #variable?;)
        });
        answers.collect()
    };
    for parameter in parameters {
        let Parameter { name, variable, source: Source::Question(question), .. } = parameter else {
            continue;
        };
        if round.iter().any(|open| parameter.depends_on(open)) {
            code.extend(settle(&mut round));
        }
        code.extend(quote!(let #variable = #context.__resolve(#name, #question).await;));
        round.push(parameter);
    }
    code.extend(settle(&mut round));
    code.extend(has_questions(parameters).then(|| quote!(#context.__resolved()?;)));
    code
}

/// Whether the code calls `step` or `sleep` on a `Context` parameter. A question that comes before
/// the first such call can then be waited for as a later one is.
fn uses_steps(code: TokenStream, parameters: &[Parameter]) -> bool {
    let tokens: Vec<_> = code.into_iter().collect();
    let is_context = |it: &Parameter| it.owned.to_string().ends_with("Context");
    let calls = |window: &[TokenTree]| match window {
        [TokenTree::Ident(on), TokenTree::Punct(dot), TokenTree::Ident(method)] => {
            dot.as_char() == '.'
                && ["step", "sleep", "sleep_until"].iter().any(|name| method == name)
                && parameters.iter().any(|it| it.variable == *on && is_context(it))
        }
        _ => false,
    };
    let inside =
        |it: &TokenTree| matches!(it, TokenTree::Group(it) if uses_steps(it.stream(), parameters));
    tokens.windows(3).any(calls) || tokens.iter().any(inside)
}

fn has_questions(parameters: &[Parameter]) -> bool {
    parameters.iter().any(|parameter| matches!(parameter.source, Source::Question(_)))
}
