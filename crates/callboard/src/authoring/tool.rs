//! Defining a tool.

use std::sync::Arc;

use callboard_protocol::headers::Mirror;
use callboard_protocol::{Definition, Revision, ToolAnnotations, ToolDefinition, ToolResult};
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::common::{Common, Executor, common_options};
use super::error::DefinitionError;
use super::output::ToolOutput;
use super::signature::{Input, ParameterList, Signature};
use super::task::TaskOptions;
use crate::isolation::pool::Workers;
use crate::output::SMALLEST_BUDGET;
use crate::runtime::Runtime;
use crate::runtime::entry::{Body, Entry, ToolBody};
use crate::runtime::scope::Scope;
use crate::schema::{Conversion, Direction, Rules, portable};
use crate::{Context, HandlerError, Middleware, ToolCall, ToolHandler};

/// Hosts put the server's name in front of a tool's, and cut the whole at 64 characters.
const LONG_NAME: usize = 48;
/// Codex strips the descriptions from a larger schema.
const LARGE_SCHEMA: usize = 5000;
/// Each is a process with its own copy of the state. A machine with more cores gets one for each.
const WORKERS_FOR_ONE_TOOL: usize = 8;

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
    pub(super) task: TaskOptions,
}

enum OutputSchema {
    Derived(Option<Value>),
    #[cfg(feature = "json-schema")]
    HandWritten(Value),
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
            let arguments = call.context().call.entry.parse(call.raw_arguments());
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
        match Rules::hand_written(&schema) {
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
        self.output = OutputSchema::HandWritten(schema);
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

    pub(crate) fn register(
        self,
        runtime: &Runtime,
        scope: &Arc<Scope>,
    ) -> Result<Entry, DefinitionError> {
        self.common.register("tool", (runtime, scope), |common| {
            check_name(&common.name)?;
            if self.memory_limit.is_some() && !self.is_isolated {
                return Err("`memory_limit` needs `isolated`".into());
            }
            let mut middleware: Vec<_> =
                scope.middleware.iter().cloned().chain(self.middleware).collect();
            let mut workers = None;
            if runtime.isolation.is_worker() {
                // The server has already run the middleware, and sends one call at a time.
                (common.max_concurrency, middleware) = (Some(1), Vec::new());
            } else if self.is_isolated {
                let cores = std::thread::available_parallelism().map_or(1, usize::from);
                common.max_concurrency.get_or_insert(cores.max(WORKERS_FOR_ONE_TOOL));
                workers = Workers::for_tool(runtime, &common.name)?;
            }
            let task = self.task.into_policy(common, runtime)?;
            let token_budget = self.token_budget.unwrap_or(runtime.settings.token_budget);
            if token_budget.is_some_and(|budget| budget < SMALLEST_BUDGET) {
                return Err(format!("a token budget must be at least {SMALLEST_BUDGET}"));
            }
            let input_schema = std::mem::take(&mut common.input.schema);
            let is_forwarded = matches!(self.output, OutputSchema::Forwarded(_));
            let (output_schema, output_rules) =
                if self.is_structured { self.output.compile()? } else { (None, None) };
            if !is_forwarded
                && [Some(&input_schema), output_schema.as_ref()]
                    .iter()
                    .flatten()
                    .any(|s| s["type"] != "object")
            {
                return Err("the root of a schema must have `\"type\": \"object\"`".into());
            }
            let definition = ToolDefinition {
                name: common.name.clone(),
                input_schema,
                output_schema,
                title: common.title.take(),
                description: common.description.take(),
                annotations: self.annotations,
                execution: None,
                icons: common.icons.take(),
                meta: common.meta.take(),
            };
            let mirrors = Mirror::all_in(&definition.input_schema)?;
            warn_of_host_limits(&definition);
            let metrics = runtime.metrics.tool(&definition.name);
            let tool = ToolBody {
                definition,
                handler: workers.clone().map_or(self.handler, |workers| Box::new(workers)),
                middleware,
                workers,
                memory_limit: self.memory_limit,
                token_budget: token_budget.filter(|_| !runtime.isolation.is_worker()),
                task,
                mirrors,
                is_structured: self.is_structured,
                is_forwarded,
                output_rules,
                metrics,
            };
            let json = tool.definition_for(Revision::MODERN, false).to_json(Revision::MODERN);
            runtime.tokens.record_definition(&json, &tool.metrics.definition_tokens);
            Ok(Body::Tool(Box::new(tool)))
        })
    }
}

impl OutputSchema {
    fn compile(self) -> Result<(Option<Value>, Option<Rules>), String> {
        Ok(match self {
            Self::Derived(None) => (None, None),
            Self::Forwarded(schema) => (schema, None),
            Self::Derived(Some(schema)) => {
                let rules = Some(Rules::derived(&schema)?).filter(Rules::has_limits);
                (Some(portable(schema, Direction::Output)), rules)
            }
            #[cfg(feature = "json-schema")]
            Self::HandWritten(schema) => {
                (Some(schema.clone()), Some(Rules::hand_written(&schema)?))
            }
        })
    }
}

impl ToolBody {
    /// Holds a result to what the tool's definition promises.
    pub(crate) fn checked(&self, mut result: ToolResult) -> Result<ToolResult, HandlerError> {
        if !self.is_structured {
            result.structured_content = None;
        }
        if result.is_error || self.is_forwarded || self.definition.output_schema.is_none() {
            return Ok(result);
        }
        let broken =
            |cause| HandlerError::internal(format!("the result breaks its schema: {cause}"));
        let json = result.structured_content.as_ref().map(|json| json.get());
        let json = json.ok_or_else(|| broken("it has no structured content".into()))?;
        if let Some(rules) = &self.output_rules {
            let problems =
                rules.check(&mut serde_json::from_str(json)?, Conversion::Strict, json.len());
            problems.into_result().map_err(|problems| broken(problems.to_string()))?;
        }
        Ok(result)
    }
}

fn check_name(name: &str) -> Result<(), String> {
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || "_-.".contains(c);
    if name.len() > 128 || !name.chars().all(is_allowed) {
        return Err("a tool's name must be 1 to 128 ASCII letters, digits, `_`, `-` and `.`".into());
    }
    Ok(())
}

fn warn_of_host_limits(definition: &ToolDefinition) {
    let tool = definition.name.as_str();
    if tool.len() > LONG_NAME {
        tracing::warn!(tool, "long name: hosts add a prefix and cut it at 64 characters");
    }
    let bytes = definition.input_schema.to_string().len();
    if bytes > LARGE_SCHEMA {
        tracing::warn!(
            tool,
            bytes,
            "large schema: some hosts strip its descriptions past 5000 bytes"
        );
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
