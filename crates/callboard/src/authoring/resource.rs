//! Defining a resource.

use callboard_protocol::{Annotations, CacheHint, ResourceContents, ResourceDefinition};
use futures_util::FutureExt;

use super::common::{common_options, completion_option};
use super::signature::ParameterList;
use super::{ResourceOutput, Signature};
use crate::outcome::HandlerError;
use crate::primitives::builder_methods;
use crate::runtime::{Common, Context, Executor, Handler, Resource, ResourceBody};

impl Resource {
    /// A resource that `read` serves on the event loop. If `uri` is a template, `read` finds what
    /// was asked for in [`Context::uri`].
    pub fn new<F, Reading, T>(uri: &str, name: &str, read: F) -> Self
    where
        F: Fn(Context) -> Reading + Send + Sync + 'static,
        Reading: Future<Output = Result<T, HandlerError>> + Send + 'static,
        T: ResourceOutput,
    {
        from_function(uri, name, Signature::default(), Executor::EventLoop, move |cx, ()| read(cx))
    }

    /// A resource or a template that is defined and served elsewhere. `read` finds what was asked
    /// for in [`Context::uri`], whatever path that holds, and its contents pass untouched.
    pub fn forwarded<F, Reading>(definition: ResourceDefinition, read: F) -> Self
    where
        F: Fn(Context) -> Reading + Send + Sync + 'static,
        Reading: Future<Output = Result<Vec<ResourceContents>, HandlerError>> + Send + 'static,
    {
        Self::assemble(definition, Box::new(move |context| read(context).boxed())).any_path(true)
    }

    fn assemble(definition: ResourceDefinition, handler: Handler<Vec<ResourceContents>>) -> Self {
        let body = ResourceBody {
            definition,
            template: None,
            allows_any_path: false,
            subscription_scopes: Vec::new(),
            cache: CacheHint::default(),
            handler,
        };
        Self { common: Common::default(), body }
    }

    common_options!();
    completion_option!();

    builder_methods! { self;
        /// Sets the type of the contents. The default follows the return type.
        mime_type(mime_type: impl Into<String>) =>
            self.body.definition.mime_type = Some(mime_type.into());
        /// Sets hints for the host.
        annotations(annotations: Annotations) =>
            self.body.definition.annotations = Some(annotations);
        /// Lets clients reuse what they read.
        cache(hint: CacheHint) => self.body.cache = hint;
        /// Lets a template's variables be absolute paths or have `..` segments. By default such a
        /// URI is refused, so that a variable can be joined to a folder safely.
        any_path(is_allowed: bool) => self.body.allows_any_path = is_allowed;
        /// Refuses a subscription by a caller whose token lacks this scope. It suits a resource whose
        /// handler decides who may read, since a subscription does not run the handler.
        subscription_scope(scope: impl Into<String>) =>
            self.body.subscription_scopes.push(scope.into());
    }
}

/// What `#[resource]` expands to.
#[doc(hidden)]
pub fn from_function<L, F, Reading, T>(
    uri: &str,
    name: &str,
    signature: Signature<L>,
    executor: Executor,
    function: F,
) -> Resource
where
    L: ParameterList,
    F: Fn(Context, L) -> Reading + Send + Sync + 'static,
    Reading: Future<Output = Result<T, HandlerError>> + Send + 'static,
    T: ResourceOutput,
{
    let (input, reader) = signature.finish();
    let handler = move |context: Context| {
        let reading = reader.invoke(&context, context.call.input.arguments(), &function);
        async move {
            let mut contents = reading?.await?.into_contents(context.uri().unwrap_or_default())?;
            if let Some(declared) = context.call.entry.resource().map(|it| &it.definition) {
                for part in &mut contents {
                    part.mime_type = part.mime_type.take().or_else(|| declared.mime_type.clone());
                    for (key, value) in declared.meta.iter().flatten() {
                        part.meta
                            .get_or_insert_default()
                            .entry(key)
                            .or_insert_with(|| value.clone());
                    }
                }
            }
            // The protocol forbids empty contents, which a client could not tell from a miss.
            if contents.is_empty() {
                return Err(HandlerError::not_found("there is no such resource"));
            }
            Ok(contents)
        }
        .boxed()
    };
    let mime_type = T::MIME_TYPE.map(Into::into);
    let (uri, name) = (uri.into(), name.into());
    let definition = ResourceDefinition { uri, name, mime_type, ..Default::default() };
    let common = Common { executor, parameters: input, ..Common::default() };
    Resource { common, ..Resource::assemble(definition, Box::new(handler)) }
}
