//! Defining a prompt.

use std::sync::Arc;

use callboard_protocol::{PromptArgument, PromptDefinition, PromptMessage};
use futures_util::FutureExt;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::common::{Common, Executor, Unmarked, common_options, completion_option};
use super::error::DefinitionError;
use super::output::PromptOutput;
use super::signature::{Input, ParameterList, Signature};
use crate::runtime::Runtime;
use crate::runtime::entry::{Body, Entry, Handler, PromptBody};
use crate::runtime::scope::Scope;
use crate::{Context, HandlerError};

/// A prompt, made by [`#[prompt]`](macro@crate::prompt) or at run time. Each of the attribute's
/// options is the method of the same name.
pub struct Prompt {
    common: Common,
    arguments: Option<Vec<PromptArgument>>,
    handler: Handler<PromptResult>,
}

/// The whole result of getting a prompt.
#[derive(Clone, Debug, serde::Deserialize)]
pub struct PromptResult {
    /// What it is for.
    pub description: Option<String>,
    /// The conversation to start with.
    pub messages: Vec<PromptMessage>,
}

/// A [`Prompt`], or a function marked [`#[prompt]`](macro@crate::prompt).
#[diagnostic::on_unimplemented(
    message = "this is not a prompt",
    label = "expected a `Prompt` or a function marked `#[prompt]`"
)]
pub trait IntoPrompt<Marker> {
    /// The prompt.
    fn into_prompt(self) -> Prompt;
}

impl IntoPrompt<()> for Prompt {
    fn into_prompt(self) -> Prompt {
        self
    }
}

#[diagnostic::do_not_recommend]
impl<F: FnOnce() -> Prompt> IntoPrompt<Prompt> for F {
    fn into_prompt(self) -> Prompt {
        self()
    }
}

#[doc(hidden)]
#[diagnostic::do_not_recommend]
impl<F: Unmarked> IntoPrompt<[(); 0]> for F {
    fn into_prompt(self) -> Prompt {
        self.never()
    }
}

impl Prompt {
    /// An async prompt whose arguments are the fields of the struct `A`.
    pub fn new<A, F, Making, T>(name: &str, function: F) -> Self
    where
        A: DeserializeOwned + JsonSchema,
        F: Fn(Context, A) -> Making + Send + Sync + 'static,
        Making: Future<Output = Result<T, HandlerError>> + Send + 'static,
        T: PromptOutput,
    {
        Self::assemble(Common::new(name, Executor::EventLoop, Input::of::<A>()), move |context| {
            let arguments = context.call.arguments_as(context.call.input.arguments())?;
            Ok(function(context.clone(), arguments))
        })
    }

    /// A prompt that is defined and served elsewhere. `get` is given the arguments' JSON as it
    /// was sent, unchecked.
    pub fn forwarded<F, Getting>(definition: PromptDefinition, get: F) -> Self
    where
        F: Fn(Context, String) -> Getting + Send + Sync + 'static,
        Getting: Future<Output = Result<PromptResult, HandlerError>> + Send + 'static,
    {
        let PromptDefinition { name, title, description, arguments, icons, meta } = definition;
        let handler = move |context: Context| {
            let arguments = context.call.input.arguments().to_owned();
            get(context, arguments).boxed()
        };
        let common = Common { name, title, description, icons, meta, ..Common::default() };
        Self { common, arguments, handler: Box::new(handler) }
    }

    fn assemble<Making, T>(
        common: Common,
        start: impl Fn(&Context) -> Result<Making, HandlerError> + Send + Sync + 'static,
    ) -> Self
    where
        Making: Future<Output = Result<T, HandlerError>> + Send + 'static,
        T: PromptOutput,
    {
        let handler = move |context: Context| {
            let making = start(&context);
            let description = match &context.call.entry.body {
                Body::Prompt(prompt) => prompt.definition.description.clone(),
                _ => None,
            };
            async { Ok(PromptResult { description, messages: making?.await?.into_messages() }) }
                .boxed()
        };
        let arguments = Some(arguments_of(&common.input.schema));
        Self { common, arguments, handler: Box::new(handler) }
    }

    common_options!();
    completion_option!();

    pub(crate) fn register(
        self,
        runtime: &Runtime,
        scope: &Arc<Scope>,
    ) -> Result<Entry, DefinitionError> {
        self.common.register("prompt", (runtime, scope), |common| {
            let definition = PromptDefinition {
                name: common.name.clone(),
                arguments: self.arguments,
                title: common.title.take(),
                description: common.description.take(),
                icons: common.icons.take(),
                meta: common.meta.take(),
            };
            Ok(Body::Prompt(Box::new(PromptBody { definition, handler: self.handler })))
        })
    }
}

fn arguments_of(schema: &Value) -> Vec<PromptArgument> {
    let required = schema["required"].as_array().map_or(&[][..], Vec::as_slice);
    (schema["properties"].as_object().into_iter().flatten())
        .map(|(name, property)| PromptArgument {
            name: name.clone(),
            required: required.iter().any(|required| required == name),
            title: property["title"].as_str().map(Into::into),
            description: property["description"].as_str().map(Into::into),
        })
        .collect()
}

/// What `#[prompt]` expands to.
#[doc(hidden)]
pub fn from_function<L, F, Making, T>(
    name: &str,
    signature: Signature<L>,
    executor: Executor,
    function: F,
) -> Prompt
where
    L: ParameterList,
    F: Fn(Context, L) -> Making + Send + Sync + 'static,
    Making: Future<Output = Result<T, HandlerError>> + Send + 'static,
    T: PromptOutput,
{
    let (input, reader) = signature.finish();
    Prompt::assemble(Common::new(name, executor, input), move |context| {
        reader.invoke(context, context.call.input.arguments(), &function)
    })
}
