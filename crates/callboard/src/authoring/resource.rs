//! Defining a resource.

use std::sync::Arc;

use callboard_protocol::{
    Annotations, CacheHint, ResourceContents, ResourceDefinition, UriTemplate,
};
use futures_util::FutureExt;

use super::common::{Common, Executor, Unmarked, common_options, completion_option};
use super::error::DefinitionError;
use super::output::ResourceOutput;
use super::signature::{ParameterList, Signature};
use crate::auth::claims::check_scope;
use crate::runtime::Runtime;
use crate::runtime::entry::{Body, Entry, Handler, ResourceBody};
use crate::runtime::scope::Scope;
use crate::{Context, HandlerError};

/// A resource or a template of resources, made by [`#[resource]`](macro@crate::resource) or at
/// run time. Each of the attribute's options is the method of the same name.
pub struct Resource {
    common: Common,
    definition: ResourceDefinition,
    cache: CacheHint,
    allows_any_path: bool,
    subscription_scopes: Vec<String>,
    handler: Handler<Vec<ResourceContents>>,
}

/// A [`Resource`], or a function marked [`#[resource]`](macro@crate::resource).
#[diagnostic::on_unimplemented(
    message = "this is not a resource",
    label = "expected a `Resource` or a function marked `#[resource]`"
)]
pub trait IntoResource<Marker> {
    /// The resource.
    fn into_resource(self) -> Resource;
}

impl IntoResource<()> for Resource {
    fn into_resource(self) -> Resource {
        self
    }
}

#[diagnostic::do_not_recommend]
impl<F: FnOnce() -> Resource> IntoResource<Resource> for F {
    fn into_resource(self) -> Resource {
        self()
    }
}

#[doc(hidden)]
#[diagnostic::do_not_recommend]
impl<F: Unmarked> IntoResource<[(); 0]> for F {
    fn into_resource(self) -> Resource {
        self.never()
    }
}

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
        let ResourceDefinition { name, title, description, icons, meta, .. } = definition.clone();
        Self {
            common: Common { name, title, description, icons, meta, ..Common::default() },
            definition,
            cache: CacheHint::default(),
            allows_any_path: true,
            subscription_scopes: Vec::new(),
            handler: Box::new(move |context| read(context).boxed()),
        }
    }

    common_options!();
    completion_option!();

    /// Sets the type of the contents. The default follows the return type.
    #[must_use]
    pub fn mime_type(mut self, mime_type: impl Into<String>) -> Self {
        self.definition.mime_type = Some(mime_type.into());
        self
    }

    /// Sets hints for the host.
    #[must_use]
    pub fn annotations(mut self, annotations: Annotations) -> Self {
        self.definition.annotations = Some(annotations);
        self
    }

    /// Lets clients reuse what they read.
    #[must_use]
    pub fn cache(mut self, hint: CacheHint) -> Self {
        self.cache = hint;
        self
    }

    /// Lets a template's variables be absolute paths or have `..` segments. By default such a
    /// URI is refused, so that a variable can be joined to a folder safely.
    #[must_use]
    pub fn any_path(mut self, is_allowed: bool) -> Self {
        self.allows_any_path = is_allowed;
        self
    }

    /// Refuses a subscription by a caller whose token lacks this scope. It suits a resource whose
    /// handler decides who may read, since a subscription does not run the handler.
    #[must_use]
    pub fn subscription_scope(mut self, scope: impl Into<String>) -> Self {
        self.subscription_scopes.push(scope.into());
        self
    }

    pub(crate) fn register(
        self,
        runtime: &Runtime,
        scope: &Arc<Scope>,
    ) -> Result<Entry, DefinitionError> {
        self.common.register("resource", (runtime, scope), |common| {
            self.subscription_scopes.iter().try_for_each(|scope| check_scope(scope))?;
            let uri = &self.definition.uri;
            let template =
                UriTemplate::parse(uri).map_err(|error| format!("in {uri:?}, {error}"))?;
            let scheme = uri.split_once(':').map_or("", |(scheme, _)| scheme);
            if !scheme.starts_with(|c: char| c.is_ascii_alphabetic() || c == '{') {
                return Err(format!("{uri:?} must start with a scheme, as in `notes://all`"));
            }
            let arguments = common.input.schema["properties"].as_object().into_iter().flatten();
            for (name, _) in arguments {
                if !template.variables().any(|variable| variable == name) {
                    return Err(format!("{uri:?} has no `{{{name}}}` for the parameter `{name}`"));
                }
            }
            let is_template = template.variables().next().is_some();
            Ok(Body::Resource(Box::new(ResourceBody {
                definition: ResourceDefinition {
                    name: common.name.clone(),
                    title: common.title.take(),
                    description: common.description.take(),
                    icons: common.icons.take(),
                    meta: common.meta.take(),
                    ..self.definition
                },
                template: is_template.then_some(template),
                allows_any_path: self.allows_any_path,
                subscription_scopes: self.subscription_scopes,
                cache: self.cache,
                handler: self.handler,
            })))
        })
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
    Resource {
        common: Common::new(name, executor, input),
        definition: ResourceDefinition { uri: uri.into(), mime_type, ..Default::default() },
        cache: CacheHint::default(),
        allows_any_path: false,
        subscription_scopes: Vec::new(),
        handler: Box::new(handler),
    }
}
