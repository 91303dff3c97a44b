//! Tools, resources and prompts: as their authors define them, and once they are registered.

use std::any::TypeId;
use std::sync::Arc;
use std::time::Duration;

use callboard_protocol::headers::Mirror;
use callboard_protocol::{
    CacheHint, Capability, PromptDefinition, PromptMessage, ResourceContents, ResourceDefinition,
    ToolDefinition, ToolResult, UriTemplate,
};
use callboard_schema::{Conversion, Rules};
use serde_json::Value;

use super::{Call, CompletionRequest, Context, Middleware, Mount, ToolFuture, ToolHandler};
use crate::admission::{Gate, Lane};
use crate::caller::Caller;
use crate::observer::HandlerInfo;
use crate::outcome::{HandlerError, HandlerResult, Pending, RpcResult};
use crate::primitives::{Attachments, next_id};
use crate::settings::Rate;
use crate::supervision::offload;

pub(crate) type Handler<T> = Box<dyn Fn(Context) -> Pending<T> + Send + Sync>;
pub(crate) type Completer =
    Box<dyn Fn(Context, CompletionRequest) -> Pending<Vec<String>> + Send + Sync>;
/// Has the last word on a tool's result, after the middleware and the check of its schema.
pub(crate) type Finisher =
    Box<dyn Fn(Arc<Call>, Result<ToolResult, HandlerError>) -> ToolFuture + Send + Sync>;

/// Stands for the name of an argument, in a completer that serves them all.
pub(crate) const ANY_ARGUMENT: &str = "";

/// A tool, made by [`#[tool]`](macro@crate::tool) or at run time. Each of the attribute's options
/// is the method of the same name.
pub struct Tool {
    pub(crate) common: Common,
    pub(crate) body: ToolBody,
}

/// A resource or a template of resources, made by [`#[resource]`](macro@crate::resource) or at
/// run time. Each of the attribute's options is the method of the same name.
pub struct Resource {
    pub(crate) common: Common,
    pub(crate) body: ResourceBody,
}

/// A prompt, made by [`#[prompt]`](macro@crate::prompt) or at run time. Each of the attribute's
/// options is the method of the same name.
pub struct Prompt {
    pub(crate) common: Common,
    pub(crate) body: PromptBody,
}

/// What an author can say of any kind of handler.
#[derive(Default)]
pub(crate) struct Common {
    pub(crate) timeout: Option<Duration>,
    pub(crate) max_concurrency: Option<usize>,
    pub(crate) max_queue: Option<usize>,
    pub(crate) rate_limit: Option<Rate>,
    pub(crate) requires: Vec<Capability>,
    pub(crate) scopes: Vec<String>,
    pub(crate) executor: Executor,
    pub(crate) lane: Lane,
    pub(crate) parameters: Parameters,
    /// What extensions keep with it.
    pub(crate) attachments: Attachments,
}

/// Where a handler's body runs.
#[doc(hidden)]
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Executor {
    #[default]
    EventLoop,
    ThreadPool,
}

/// What registering a handler needs to know of its parameters.
#[derive(Default)]
pub(crate) struct Parameters {
    pub(crate) schema: Value,
    pub(crate) rules: Arc<Rules>,
    /// The types of state that it takes, with their names.
    pub(crate) states: Vec<(TypeId, &'static str)>,
    /// By the name of the argument.
    pub(crate) completers: Vec<(String, Completer)>,
    pub(crate) mistakes: Vec<String>,
}

/// A handler that is registered.
// Aligned away from its `Arc`'s count, which every call changes.
#[repr(align(64))]
pub(crate) struct Entry {
    pub(crate) info: Arc<HandlerInfo>,
    pub(crate) gate: Gate,
    /// Whether its author set `max_concurrency`, which then also counts calls that wait for an answer.
    pub(crate) keeps_permit: bool,
    pub(crate) timeout: Duration,
    pub(crate) requires: Vec<Capability>,
    pub(crate) scopes: Vec<String>,
    pub(crate) parameters: Parameters,
    pub(crate) conversion: Conversion,
    pub(crate) mount: Arc<Mount>,
    pub(crate) body: Body,
}

pub(crate) enum Body {
    Tool(Box<ToolBody>),
    Resource(Box<ResourceBody>),
    Prompt(Box<PromptBody>),
    /// An extension's methods, each of which brings its own [`Operation`].
    Methods,
}

pub(crate) struct ToolBody {
    pub(crate) definition: ToolDefinition,
    pub(crate) handler: Box<dyn ToolHandler>,
    /// The server's and the tool's own, outermost first.
    pub(crate) middleware: Vec<Arc<dyn Middleware>>,
    pub(crate) finishers: Vec<Finisher>,
    pub(crate) mirrors: Vec<Mirror>,
    /// Present when the output schema promises more than the handler's type does.
    pub(crate) output_rules: Option<Rules>,
    pub(crate) options: ToolOptions,
}

/// What only a tool's author can say. Extensions act on all but the first two.
#[derive(Default)]
pub(crate) struct ToolOptions {
    pub(crate) is_text_only: bool,
    /// Its schemas are another server's promise, which is that server's to keep.
    pub(crate) is_forwarded: bool,
    pub(crate) is_isolated: bool,
    pub(crate) memory_limit: Option<u64>,
    /// `Some(None)` overrides the server's budget with none.
    pub(crate) token_budget: Option<Option<usize>>,
    pub(crate) is_task: bool,
    /// Whether clients without tasks are refused, rather than given a handle.
    pub(crate) is_task_required: bool,
    pub(crate) is_resumable: bool,
    pub(crate) max_attempts: Option<u32>,
    pub(crate) stall_timeout: Option<Duration>,
    /// Whether it has `#[resolve]` parameters.
    pub(crate) resolves: bool,
    /// Whether its function is known to use steps, and so expects to be run again from its first line.
    pub(crate) has_steps: bool,
    /// The arguments that make up its tasks' key.
    pub(crate) key: Vec<String>,
}

pub(crate) struct ResourceBody {
    pub(crate) definition: ResourceDefinition,
    pub(crate) template: Option<UriTemplate>,
    pub(crate) allows_any_path: bool,
    pub(crate) subscription_scopes: Vec<String>,
    pub(crate) cache: CacheHint,
    pub(crate) handler: Handler<Vec<ResourceContents>>,
}

pub(crate) struct PromptBody {
    pub(crate) definition: PromptDefinition,
    pub(crate) handler: Handler<PromptResult>,
}

/// The whole result of getting a prompt.
#[derive(Clone, Debug, serde::Deserialize)]
pub struct PromptResult {
    /// What it is for.
    pub description: Option<String>,
    /// The conversation to start with.
    pub messages: Vec<PromptMessage>,
}

impl Entry {
    /// For the methods of an extension, in a lane other than that of work.
    pub(crate) fn for_methods(name: &str, lane: Lane) -> Arc<Self> {
        let (name, attachments) = (name.into(), Attachments::default());
        Arc::new(Self {
            info: Arc::new(HandlerInfo { id: next_id(), kind: "request", name, attachments }),
            gate: Gate::beside_work(lane),
            keeps_permit: false,
            timeout: Duration::MAX,
            requires: Vec::new(),
            scopes: Vec::new(),
            parameters: Parameters::default(),
            conversion: Conversion::Strict,
            mount: Arc::default(),
            body: Body::Methods,
        })
    }

    pub(crate) fn tool(&self) -> Option<&ToolBody> {
        if let Body::Tool(tool) = &self.body { Some(tool) } else { None }
    }

    pub(crate) fn resource(&self) -> Option<&ResourceBody> {
        if let Body::Resource(resource) = &self.body { Some(resource) } else { None }
    }

    /// What clients ask for it by.
    pub(crate) fn key(&self) -> &str {
        self.resource().map_or(&self.info.name, |resource| &resource.definition.uri)
    }

    pub(crate) fn completer(&self, argument: &str) -> Option<&Completer> {
        let serves = |(name, _): &&(String, _)| name == argument || name == ANY_ARGUMENT;
        self.parameters.completers.iter().find(serves).map(|(_, completer)| completer)
    }

    pub(crate) fn check_scopes(&self, caller: &Caller) -> RpcResult<()> {
        caller.demand(self.info.kind, &self.scopes)
    }
}

impl ToolBody {
    /// Holds a result to what the tool's definition promises.
    pub(crate) fn checked(&self, mut result: ToolResult) -> HandlerResult<ToolResult> {
        result.structured_content.take_if(|_| self.options.is_text_only);
        if result.is_error || self.options.is_forwarded || self.definition.output_schema.is_none() {
            return Ok(result);
        }
        let broken =
            |cause| HandlerError::internal(format!("the result breaks its schema: {cause}"));
        let json = result.structured_content.as_ref().map(|json| json.get());
        let json = json.ok_or_else(|| broken("it has no structured content".into()))?;
        if let Some(rules) = &self.output_rules {
            let checked = offload(json.len(), || rules.check(json, Conversion::Strict));
            let problems = match rules.is_hand_written() {
                true => rules.judge(&checked.json.parse()?, checked.problems),
                false => checked.problems,
            };
            problems.into_result().map_err(|problems| broken(problems.to_string()))?;
        }
        Ok(result)
    }
}
