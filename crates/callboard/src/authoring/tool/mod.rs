//! Defining a tool.

mod register;
mod task;

use std::sync::Arc;

use callboard_protocol::{ToolAnnotations, ToolDefinition};
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::common::{Common, Executor, Unmarked, common_options};
use super::output::ToolOutput;
use super::signature::{Input, ParameterList, Signature};
use crate::runtime::admission::Lane;
use crate::{Context, HandlerError, Middleware, ToolCall, ToolHandler};
use task::TaskOptions;

/// A tool, made by [`#[tool]`](macro@crate::tool) or at run time. Each of the attribute's options
/// is the method of the same name.
pub struct Tool {
    common: Common,
    handler: Box<dyn ToolHandler>,
    annotations: Option<ToolAnnotations>,
    output: OutputSchema,
    is_structured: bool,
    middleware: Vec<Arc<dyn Middleware>>,
    is_isolated: bool,
    memory_limit: Option<u64>,
    /// `Some(None)` overrides the server's budget with none.
    token_budget: Option<Option<usize>>,
    task: TaskOptions,
}

enum OutputSchema {
    Derived(Option<Value>),
    #[cfg(feature = "json-schema")]
    HandWritten(Value, Result<Box<callboard_schema::Rules>, String>),
    /// Another server's promise, which is that server's to keep.
    Forwarded(Option<Value>),
}

/// A [`Tool`], or a function marked [`#[tool]`](macro@crate::tool).
#[diagnostic::on_unimplemented(
    message = "this is not a tool",
    label = "expected a `Tool` or a function marked `#[tool]`"
)]
pub trait IntoTool<Marker> {
    /// The tool.
    fn into_tool(self) -> Tool;
}

impl IntoTool<()> for Tool {
    fn into_tool(self) -> Tool {
        self
    }
}

#[diagnostic::do_not_recommend]
impl<F: FnOnce() -> Tool> IntoTool<Tool> for F {
    fn into_tool(self) -> Tool {
        self()
    }
}

#[doc(hidden)]
#[diagnostic::do_not_recommend]
impl<F: Unmarked> IntoTool<[(); 0]> for F {
    fn into_tool(self) -> Tool {
        self.never()
    }
}

macro_rules! hints {
    ($($(#[$doc:meta])* $option:ident => $hint:ident,)*) => {$(
        $(#[$doc])*
        #[must_use]
        pub fn $option(mut self, is_so: bool) -> Self {
            self.annotations.get_or_insert_default().$hint = Some(is_so);
            self
        }
    )*};
}

impl Tool {
    /// An async tool whose arguments are the fields of the struct `A`.
    pub fn new<A, F, Running, T, M>(name: impl Into<String>, function: F) -> Self
    where
        A: DeserializeOwned + JsonSchema,
        F: Fn(Context, A) -> Running + Send + Sync + 'static,
        Running: Future<Output = Result<T, HandlerError>> + Send + 'static,
        T: ToolOutput<M>,
    {
        let plan = T::plan();
        let handler = move |call: ToolCall| {
            let arguments = call.context().call.arguments_as(call.raw_arguments());
            let running = arguments.map(|arguments| function(call.context().clone(), arguments));
            async move { running?.await?.into_result(plan.layout) }
        };
        Self::assemble(
            Common::new(name, Executor::EventLoop, Input::of::<A>()),
            handler,
            plan.schema,
        )
    }

    /// Like [`new`](Self::new), for a function that blocks. It runs on the thread pool.
    pub fn blocking<A, F, T, M>(name: impl Into<String>, function: F) -> Self
    where
        A: DeserializeOwned + JsonSchema + Send + 'static,
        F: Fn(Context, A) -> Result<T, HandlerError> + Send + Sync + 'static,
        T: ToolOutput<M>,
    {
        let function = Arc::new(function);
        let mut tool = Self::new(name, move |context: Context, arguments| {
            let (function, inner) = (function.clone(), context.clone());
            async move { context.call.on_thread(move || function(inner, arguments)).await }
        });
        tool.common.executor = Executor::ThreadPool;
        tool
    }

    /// A tool with a hand-written input schema, which clients get untouched. Arguments are
    /// checked against it before `handler` runs.
    #[cfg(feature = "json-schema")]
    pub fn with_schema(name: impl Into<String>, schema: Value, handler: impl ToolHandler) -> Self {
        let mut input = Input::default();
        match callboard_schema::Rules::hand_written(&schema) {
            Ok(rules) => input.rules = Arc::new(rules),
            Err(mistake) => input.mistakes.push(mistake),
        }
        input.schema = schema;
        let checked = move |mut call: ToolCall| {
            let running = call.arguments().map(|arguments| {
                call.set_arguments(arguments);
                handler.call(call)
            });
            async { running?.await }
        };
        Self::assemble(Common::new(name, Executor::EventLoop, input), checked, None)
    }

    /// Sets a hand-written output schema. A result that breaks it becomes an error.
    #[cfg(feature = "json-schema")]
    #[must_use]
    pub fn output_schema(mut self, schema: Value) -> Self {
        let rules = callboard_schema::Rules::hand_written(&schema).map(Box::new);
        self.output = OutputSchema::HandWritten(schema, rules);
        self
    }

    /// A tool that is defined and served elsewhere. Clients get its schemas untouched, however
    /// odd, and neither its [arguments](ToolCall::raw_arguments) nor its results are checked.
    pub fn forwarded(definition: ToolDefinition, handler: impl ToolHandler) -> Self {
        let ToolDefinition { name, title, description, icons, meta, annotations, .. } = definition;
        let input = Input { schema: definition.input_schema, ..Input::default() };
        let common = Common { name, title, description, icons, meta, input, ..Common::default() };
        let output = OutputSchema::Forwarded(definition.output_schema);
        Self { annotations, output, ..Self::assemble(common, handler, None) }
    }

    fn assemble(common: Common, handler: impl ToolHandler, output: Option<Value>) -> Self {
        Self {
            common,
            handler: Box::new(handler),
            annotations: None,
            output: OutputSchema::Derived(output),
            is_structured: true,
            middleware: Vec::new(),
            is_isolated: false,
            memory_limit: None,
            token_budget: None,
            task: TaskOptions::default(),
        }
    }

    common_options!();

    hints! {
        /// Hints whether the tool changes nothing.
        read_only => read_only_hint,
        /// Hints whether the tool may delete or overwrite.
        destructive => destructive_hint,
        /// Hints whether a repeated call has no further effect.
        idempotent => idempotent_hint,
        /// Hints whether the tool reaches things outside the server's own data.
        open_world => open_world_hint,
    }

    /// With `false`, results are text alone and the tool has no `outputSchema`.
    #[must_use]
    pub fn structured(mut self, is_structured: bool) -> Self {
        self.is_structured = is_structured;
        self
    }

    /// Gives a result of over this many tokens in pages: the model gets the first, and a tool to
    /// read the rest. The tool then has no `outputSchema`. The default is the server's.
    #[must_use]
    pub fn token_budget(mut self, tokens: usize) -> Self {
        self.token_budget = Some(Some(tokens));
        self
    }

    pub(crate) fn in_lane(mut self, lane: Lane) -> Self {
        self.common.lane = lane;
        self
    }

    pub(crate) fn without_budget(mut self) -> Self {
        self.token_budget = Some(None);
        self
    }

    /// Adds middleware for this tool. It runs inside the server's, the first added outermost.
    #[must_use]
    pub fn middleware(mut self, middleware: impl Middleware) -> Self {
        self.middleware.push(Arc::new(middleware));
        self
    }

    /// Runs the tool in worker processes, so that a segfault, an abort or an endless loop fails
    /// one call and nothing else. A program that does not use [`Server::run`](crate::Server::run)
    /// must call [`worker_entry`](crate::worker_entry).
    #[must_use]
    pub fn isolated(mut self, is_isolated: bool) -> Self {
        self.is_isolated = is_isolated;
        self
    }

    /// Kills an isolated tool's worker when its resident memory passes this many bytes.
    #[must_use]
    pub fn memory_limit(mut self, bytes: u64) -> Self {
        self.memory_limit = Some(bytes);
        self
    }
}

/// What `#[tool]` expands to.
#[doc(hidden)]
pub fn from_function<L, F, Running, T, M>(
    name: &str,
    signature: Signature<L>,
    executor: Executor,
    function: F,
) -> Tool
where
    L: ParameterList,
    F: Fn(Context, L) -> Running + Send + Sync + 'static,
    Running: Future<Output = Result<T, HandlerError>> + Send + 'static,
    T: ToolOutput<M>,
{
    let ((input, reader), plan) = (signature.finish(), T::plan());
    let handler = move |call: ToolCall| {
        let running = reader.invoke(call.context(), call.raw_arguments(), &function);
        async move { running?.await?.into_result(plan.layout) }
    };
    Tool::assemble(Common::new(name, executor, input), handler, plan.schema)
}
