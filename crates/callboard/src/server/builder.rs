//! Putting a server together.

use std::any::{Any, TypeId, type_name};
use std::sync::Arc;
use std::time::Duration;

use callboard_protocol::{CacheHint, Icon, Implementation};
use futures_util::FutureExt;
use futures_util::future::{BoxFuture, OptionFuture};

use crate::auth::Verifier;
use crate::authoring::Lifespan;
use crate::primitives::builder_methods;
use crate::recorder::Recorder;
use crate::runtime::{
    Catalog, IntoPrompt, IntoResource, IntoTool, Middleware, Prompt, Resource, ServerHandle, State,
    Tool,
};
use crate::settings::{LogFormat, Rate, Settings, setters};
use crate::telemetry::TokenCounter;

pub(crate) type Hook = Box<dyn FnOnce(ServerHandle) -> BoxFuture<'static, ()> + Send>;
pub(crate) type Preparation =
    Box<dyn FnOnce(ServerHandle) -> BoxFuture<'static, Result<(), String>> + Send>;

/// An MCP server, before it starts. [`run`](Self::run) is the usual last step.
#[must_use = "a server does nothing until it is run"]
pub struct Server {
    pub(crate) implementation: Implementation,
    pub(crate) catalog: Catalog,
    pub(crate) settings: Settings,
    pub(crate) contents: Contents,
    pub(crate) recorder: Recorder,
    pub(crate) token_counter: Option<Box<dyn TokenCounter>>,
    pub(crate) verifier: Option<Box<dyn Verifier>>,
    /// Under the test client.
    pub(crate) rig: Option<super::Rig>,
}

/// What a server brings along when it is mounted in another.
#[derive(Default)]
pub(crate) struct Contents {
    pub(crate) prefix: String,
    pub(crate) tools: Vec<Tool>,
    pub(crate) resources: Vec<Resource>,
    pub(crate) prompts: Vec<Prompt>,
    pub(crate) middleware: Vec<Arc<dyn Middleware>>,
    pub(crate) stages: Stages,
    pub(crate) mounted: Vec<Contents>,
}

/// What runs as a server starts and stops, in this order.
#[derive(Default)]
pub(crate) struct Stages {
    pub(crate) states: Vec<StateSource>,
    pub(crate) before_ready: Vec<Preparation>,
    pub(crate) on_start: Vec<Hook>,
    pub(crate) on_shutdown: Vec<(TypeId, &'static str, Hook)>,
}

pub(crate) struct StateSource {
    pub(crate) kind: TypeId,
    pub(crate) name: &'static str,
    pub(crate) value: BoxFuture<'static, Result<Arc<dyn Any + Send + Sync>, String>>,
}

impl Server {
    /// A server with this name and nothing to offer yet.
    pub fn new(name: impl Into<String>) -> Self {
        let implementation = Implementation { name: name.into(), ..Default::default() };
        let (catalog, settings, contents, token_counter, verifier, rig) = Default::default();
        let recorder = Recorder::new();
        Self { implementation, catalog, settings, contents, recorder, token_counter, verifier, rig }
    }

    /// The recorder whose series are on `/metrics`. [`run`](Self::run) makes it the program's
    /// own, unless there is one. With your own `main`, give it to [`metrics::set_global_recorder`].
    pub fn recorder(&self) -> impl metrics::Recorder + Send + Sync + use<> {
        self.recorder.clone()
    }

    builder_methods! { self;
        /// Sets the version that clients are told, such as `env!("CARGO_PKG_VERSION")`.
        version(version: impl Into<String>) => self.implementation.version = version.into();
        /// Sets the name that hosts show to people.
        title(title: impl Into<String>) => self.implementation.title = Some(title.into());
        /// Sets what hosts and `--help` say that the server does.
        description(description: impl Into<String>) =>
            self.implementation.description = Some(description.into());
        /// Sets the server's home page.
        website(url: impl Into<String>) => self.implementation.website_url = Some(url.into());
        /// Adds an icon, from an `https:` or `data:` URI or an [`Icon`].
        icon(icon: impl Into<Icon>) =>
            self.implementation.icons.get_or_insert_default().push(icon.into());
        /// Tells the model how to use the server as a whole.
        instructions(instructions: impl Into<String>) =>
            *self.catalog.instructions.get_mut() = vec![instructions.into()];
        /// Lets clients reuse the server's description and its lists.
        list_cache(hint: CacheHint) => self.catalog.list_cache = hint;
        /// Counts tokens for the metrics with `counter`, rather than by the built-in estimate.
        token_counter(counter: impl TokenCounter) => self.token_counter = Some(Box::new(counter));
        /// Demands a bearer token of every HTTP request, and has `verifier` check it.
        verifier(verifier: impl Verifier) => self.verifier = Some(Box::new(verifier));
        /// Adds middleware around every tool, mounted ones included. The first added is outermost.
        middleware(middleware: impl Middleware) =>
            self.contents.middleware.push(Arc::new(middleware));
    }

    /// Adds a tool.
    pub fn tool<M>(mut self, tool: impl IntoTool<M>) -> Self {
        self.contents.tools.push(tool.into_tool());
        self
    }

    /// Adds a resource or a template. Templates are tried in the order that they were added.
    pub fn resource<M>(mut self, resource: impl IntoResource<M>) -> Self {
        self.contents.resources.push(resource.into_resource());
        self
    }

    /// Adds a prompt.
    pub fn prompt<M>(mut self, prompt: impl IntoPrompt<M>) -> Self {
        self.contents.prompts.push(prompt.into_prompt());
        self
    }

    /// Shares a value with the handlers that take [`State<T>`].
    pub fn state<T: Send + Sync + 'static>(self, value: T) -> Self {
        self.lifespan(async || Ok::<_, String>(value))
    }

    /// Shares what `open` returns. It runs once, before any request is served, and its error
    /// stops the start. The value is dropped at exit, after the last call.
    pub fn lifespan<T: Send + Sync + 'static, M>(mut self, open: impl Lifespan<T, M>) -> Self {
        let value = open.start().map(|value| value.map(|value| Arc::new(value) as _)).boxed();
        let source = StateSource { kind: TypeId::of::<T>(), name: type_name::<T>(), value };
        self.contents.stages.states.push(source);
        self
    }

    /// Runs `prepare` after the lifespans and before any request is served, to add the handlers
    /// that are only known at run time. Readiness waits for it, and its error stops the start.
    pub fn before_ready<F, Preparing>(mut self, prepare: F) -> Self
    where
        F: FnOnce(ServerHandle) -> Preparing + Send + 'static,
        Preparing: Future<Output = Result<(), String>> + Send + 'static,
    {
        self.contents.stages.before_ready.push(Box::new(|server| prepare(server).boxed()));
        self
    }

    /// Runs `task` in the background once the state is ready, until shutdown.
    pub fn on_start<F, Running>(mut self, task: F) -> Self
    where
        F: FnOnce(ServerHandle) -> Running + Send + 'static,
        Running: Future<Output = ()> + Send + 'static,
    {
        self.contents.stages.on_start.push(Box::new(|server| task(server).boxed()));
        self
    }

    /// Runs `close` at exit, after the last call, for clean-up that `Drop` cannot do.
    pub fn on_shutdown<T, F, Closing>(mut self, close: F) -> Self
    where
        T: Send + Sync + 'static,
        F: FnOnce(State<T>) -> Closing + Send + 'static,
        Closing: Future<Output = ()> + Send + 'static,
    {
        let hook: Hook = Box::new(|server| {
            Box::pin(async move { _ = OptionFuture::from(server.state().map(close)).await })
        });
        self.contents.stages.on_shutdown.push((TypeId::of::<T>(), type_name::<T>(), hook));
        self
    }

    /// Offers all that `other` has, with `prefix` and `_` before its names. URIs stay as they
    /// are. It keeps its own state and middleware, and takes this server's settings.
    pub fn mount(mut self, prefix: &str, mut other: Self) -> Self {
        if !prefix.is_empty() {
            other.contents.prefix = format!("{prefix}_");
        }
        self.catalog.instructions.get_mut().append(other.catalog.instructions.get_mut());
        self.contents.mounted.push(other.contents);
        self
    }

    /// Like [`mount`](Self::mount), with no prefix.
    pub fn merge(self, other: Self) -> Self {
        self.mount("", other)
    }
}

/// Settings. Under [`run`](Self::run), the flag of the same name overrides the `CALLBOARD_*`
/// variable, which overrides what is set here.
impl Server {
    setters!();
}
