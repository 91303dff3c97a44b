//! Defining a prompt.

use callboard_protocol::{PromptArgument, PromptDefinition};
use futures_util::FutureExt;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::common::{common_options, completion_option};
use super::signature::ParameterList;
use super::{PromptOutput, Signature};
use crate::outcome::HandlerError;
use crate::runtime::{
    Body, Common, Context, Executor, Parameters, Prompt, PromptBody, PromptResult, arguments_as,
};

impl Prompt {
    /// An async prompt whose arguments are the fields of the struct `A`.
    pub fn new<A, F, Making, T>(name: &str, function: F) -> Self
    where
        A: DeserializeOwned + JsonSchema,
        F: Fn(Context, A) -> Making + Send + Sync + 'static,
        Making: Future<Output = Result<T, HandlerError>> + Send + 'static,
        T: PromptOutput,
    {
        Self::assemble(name, Executor::EventLoop, Parameters::of::<A>(), move |context| {
            let arguments = arguments_as(&context.call, context.call.input.arguments())?;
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
        let handler = move |context: Context| {
            let arguments = context.call.input.arguments().to_owned();
            get(context, arguments).boxed()
        };
        Self {
            common: Common::default(),
            body: PromptBody { definition, handler: Box::new(handler) },
        }
    }

    fn assemble<Making, T>(
        name: &str,
        executor: Executor,
        parameters: Parameters,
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
        let arguments = Some(arguments_of(&parameters.schema));
        let definition = PromptDefinition { name: name.into(), arguments, ..Default::default() };
        let common = Common { executor, parameters, ..Common::default() };
        Self { common, body: PromptBody { definition, handler: Box::new(handler) } }
    }

    common_options!();
    completion_option!();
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
    Prompt::assemble(name, executor, input, move |context| {
        reader.invoke(context, context.call.input.arguments(), &function)
    })
}
