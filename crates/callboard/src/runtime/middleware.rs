//! A tool call on its way to its handler, and the code that may stand in between.

use std::sync::Arc;

use callboard_protocol::{JsonObject, ToolDefinition, ToolResult};
use futures_util::FutureExt;
use futures_util::future::BoxFuture;

use super::arguments::arguments_as_tree;
use super::{Context, ToolBody};
use crate::outcome::HandlerError;

/// The future of a tool call.
pub type ToolFuture = BoxFuture<'static, Result<ToolResult, HandlerError>>;

/// One call of a tool.
pub struct ToolCall {
    context: Context,
    replaced: Option<Box<str>>,
}

impl ToolCall {
    /// The tool's name, with any prefix.
    pub fn name(&self) -> &str {
        &self.context.call.entry.info.name
    }

    /// The tool's definition, such as its annotations.
    pub fn definition(&self) -> &ToolDefinition {
        &self.tool().definition
    }

    /// The call's context.
    pub fn context(&self) -> &Context {
        &self.context
    }

    /// The arguments, converted and checked. Policy should judge these, since they are what the
    /// handler gets however the client spelled them. Defaults are not filled in.
    pub fn arguments(&self) -> Result<JsonObject, HandlerError> {
        arguments_as_tree(&self.context.call, self.raw_arguments())
    }

    /// The arguments' JSON as it was sent, unchecked.
    pub fn raw_arguments(&self) -> &str {
        self.replaced.as_deref().unwrap_or(self.context.call.input.arguments())
    }

    /// Replaces the arguments for the rest of the call. The new ones are checked in their turn.
    pub fn set_arguments(&mut self, arguments: JsonObject) {
        self.replaced = Some(serde_json::Value::Object(arguments).to_string().into());
    }

    pub(crate) fn tool(&self) -> &ToolBody {
        self.context.call.entry.tool().expect("only a tool's entry gets a ToolCall")
    }
}

/// The body of a tool. `#[tool]` implements this for you, and so does any async closure that
/// takes a [`ToolCall`].
pub trait ToolHandler: Send + Sync + 'static {
    /// Serves one call, on the event loop.
    fn call(&self, call: ToolCall) -> ToolFuture;
}

impl<F, Running> ToolHandler for F
where
    F: Fn(ToolCall) -> Running + Send + Sync + 'static,
    Running: Future<Output = Result<ToolResult, HandlerError>> + Send + 'static,
{
    fn call(&self, call: ToolCall) -> ToolFuture {
        self(call).boxed()
    }
}

/// Code that runs around tool calls, inside their actors and deadlines. Any
/// `async fn(ToolCall, Next) -> Result<ToolResult, ToolError>` is middleware.
pub trait Middleware: Send + Sync + 'static {
    /// Serves one call, usually by way of [`Next::run`].
    fn call(&self, call: ToolCall, next: Next) -> ToolFuture;
}

impl<F, Running> Middleware for F
where
    F: Fn(ToolCall, Next) -> Running + Send + Sync + 'static,
    Running: Future<Output = Result<ToolResult, HandlerError>> + Send + 'static,
{
    fn call(&self, call: ToolCall, next: Next) -> ToolFuture {
        self(call, next).boxed()
    }
}

/// The rest of the middleware and then the tool. It can be run once, so no tool runs twice.
pub struct Next {
    layer: usize,
}

impl Next {
    pub(crate) fn start(tool: &ToolBody, context: Context) -> ToolFuture {
        Self { layer: 0 }.run_in(tool, ToolCall { context, replaced: None })
    }

    /// Passes the call on.
    pub fn run(self, call: ToolCall) -> ToolFuture {
        let entry = Arc::clone(&call.context.call.entry);
        self.run_in(entry.tool().expect("only a tool's entry gets a ToolCall"), call)
    }

    fn run_in(self, tool: &ToolBody, call: ToolCall) -> ToolFuture {
        match tool.middleware.get(self.layer) {
            Some(middleware) => middleware.call(call, Self { layer: self.layer + 1 }),
            None => tool.handler.call(call),
        }
    }
}
