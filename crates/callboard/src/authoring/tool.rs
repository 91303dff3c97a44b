//! Defining a tool.

use std::sync::Arc;
use std::time::Duration;

use callboard_protocol::ToolDefinition;
use callboard_schema::{Direction, Rules, portable};
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::common::common_options;
use super::signature::ParameterList;
use super::{Signature, ToolOutput};
use crate::admission::Lane;
use crate::outcome::HandlerError;
use crate::primitives::builder_methods;
use crate::runtime::{
    Common, Context, Executor, Middleware, Parameters, Tool, ToolBody, ToolCall, ToolHandler,
    ToolOptions, arguments_as, on_thread,
};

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
            let arguments = arguments_as(&call.context().call, call.raw_arguments());
            let running = arguments.map(|arguments| function(call.context().clone(), arguments));
            async move { running?.await?.into_result(plan.layout) }
        };
        Self::assemble(name.into(), Parameters::of::<A>(), handler, plan.schema)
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
            async move { on_thread(&context.call, move || function(inner, arguments)).await }
        });
        tool.common.executor = Executor::ThreadPool;
        tool
    }

    /// A tool with a hand-written input schema, which clients get untouched. Arguments are
    /// checked against it before `handler` runs.
    #[cfg(feature = "json-schema")]
    pub fn with_schema(name: impl Into<String>, schema: Value, handler: impl ToolHandler) -> Self {
        let mut parameters = Parameters::default();
        match Rules::hand_written(&schema) {
            Ok(rules) => parameters.rules = Arc::new(rules),
            Err(mistake) => parameters.mistakes.push(mistake),
        }
        parameters.schema = schema;
        let checked = move |mut call: ToolCall| {
            let running = call.arguments().map(|arguments| {
                call.set_arguments(arguments);
                handler.call(call)
            });
            async { running?.await }
        };
        Self::assemble(name.into(), parameters, checked, None)
    }

    /// Sets a hand-written output schema. A result that breaks it becomes an error.
    #[cfg(feature = "json-schema")]
    #[must_use]
    pub fn output_schema(mut self, schema: Value) -> Self {
        match Rules::hand_written(&schema) {
            Ok(rules) => self.body.output_rules = Some(rules),
            Err(mistake) => self.common.parameters.mistakes.push(mistake),
        }
        (self.body.definition.output_schema, self.body.options.is_forwarded) =
            (Some(schema), false);
        self
    }

    /// A tool that is defined and served elsewhere. Clients get its schemas untouched, however
    /// odd, and neither its [arguments](ToolCall::raw_arguments) nor its results are checked.
    pub fn forwarded(definition: ToolDefinition, handler: impl ToolHandler) -> Self {
        let mut tool = Self::assemble(String::new(), Parameters::default(), handler, None);
        tool.body.definition = ToolDefinition { execution: None, ..definition };
        tool.body.options.is_forwarded = true;
        tool
    }

    /// `output` is the schema that schemars derived for its result.
    fn assemble(
        name: String,
        mut parameters: Parameters,
        handler: impl ToolHandler,
        output: Option<Value>,
    ) -> Self {
        let rules = output.as_ref().map(Rules::derived).transpose();
        let rules = rules.map_err(|mistake| parameters.mistakes.push(mistake)).unwrap_or_default();
        let input_schema = parameters.schema.take();
        let output_schema = output.map(|schema| portable(schema, Direction::Output));
        let body = ToolBody {
            definition: ToolDefinition { name, input_schema, output_schema, ..Default::default() },
            handler: Box::new(handler),
            middleware: Vec::new(),
            finishers: Vec::new(),
            mirrors: Vec::new(),
            output_rules: rules.filter(Rules::has_limits),
            options: ToolOptions::default(),
        };
        Self { common: Common { parameters, ..Common::default() }, body }
    }

    common_options!();

    builder_methods! { self;
        /// Hints whether the tool changes nothing.
        read_only(is_so: bool) => self.hints().read_only_hint = Some(is_so);
        /// Hints whether the tool may delete or overwrite.
        destructive(is_so: bool) => self.hints().destructive_hint = Some(is_so);
        /// Hints whether a repeated call has no further effect.
        idempotent(is_so: bool) => self.hints().idempotent_hint = Some(is_so);
        /// Hints whether the tool reaches things outside the server's own data.
        open_world(is_so: bool) => self.hints().open_world_hint = Some(is_so);
        /// Adds middleware for this tool. It runs inside the server's, the first added outermost.
        middleware(middleware: impl Middleware) => self.body.middleware.push(Arc::new(middleware));
        /// With `false`, results are text alone and the tool has no `outputSchema`.
        structured(is_structured: bool) => self.body.options.is_text_only = !is_structured;
        /// Gives a result of over this many tokens in pages: the model gets the first, and a tool to
        /// read the rest. The tool then has no `outputSchema`. The default is the server's.
        token_budget(tokens: usize) => self.body.options.token_budget = Some(Some(tokens));
        /// Runs the tool in worker processes, so that a segfault, an abort or an endless loop fails
        /// one call and nothing else. A program that does not use [`Server::run`](crate::Server::run)
        /// must call [`worker_entry`](crate::worker_entry).
        isolated(is_isolated: bool) => self.body.options.is_isolated = is_isolated;
        /// Kills an isolated tool's worker when its resident memory passes this many bytes.
        memory_limit(bytes: u64) => self.body.options.memory_limit = Some(bytes);
        /// Runs each call as a durable task, which outlives its client. If the server dies, the task
        /// fails and says so. It has no deadline unless [`timeout`](Self::timeout) sets one, and
        /// [`max_concurrency`](Self::max_concurrency) and [`max_queue`](Self::max_queue) count tasks.
        task(is_task: bool) => self.body.options.is_task = is_task;
        /// Makes it a [`task`](Self::task) that starts again after a restart, with its finished
        /// [steps](crate::Context::step) and its last [`checkpoint`](crate::Context::checkpoint).
        resumable(is_resumable: bool) => self.body.options.is_resumable = is_resumable;
        /// Makes this argument the task's key, or part of it if it is given several times. A caller who
        /// repeats a key joins the task that has it. With other arguments, that is an error.
        key(argument: impl Into<String>) => self.body.options.key.push(argument.into());
        /// Sets how many times a resumable task may start, not counting graceful restarts. A step that
        /// finishes begins the count again.
        /// The default is 3.
        max_attempts(attempts: u32) => self.body.options.max_attempts = Some(attempts);
        /// Fails a task that goes this long with no progress, log message or checkpoint. Time spent
        /// waiting for an answer does not count.
        stall_timeout(timeout: Duration) => self.body.options.stall_timeout = Some(timeout);
        #[doc(hidden)]
        __resolves(resolves: bool) => self.body.options.resolves = resolves;
        #[doc(hidden)]
        __has_steps(has_steps: bool) => self.body.options.has_steps = has_steps;
    }

    fn hints(&mut self) -> &mut callboard_protocol::ToolAnnotations {
        self.body.definition.annotations.get_or_insert_default()
    }

    /// For an extension's own tool, whose result is never paged.
    pub(crate) fn built_in(mut self, lane: Lane) -> Self {
        (self.common.lane, self.body.options.token_budget) = (lane, Some(None));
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
    let mut tool = Tool::assemble(name.into(), input, handler, plan.schema);
    tool.common.executor = executor;
    tool
}
