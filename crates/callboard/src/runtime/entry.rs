//! A tool, resource or prompt as the runtime holds it once it is registered.

use std::any::TypeId;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use callboard_protocol::headers::Mirror;
use callboard_protocol::{
    CacheHint, Capability, PromptDefinition, ResourceContents, ResourceDefinition, ToolDefinition,
    UriTemplate,
};
use futures_util::future::BoxFuture;

use super::admission::{Gate, Lane};
use super::scope::Scope;

use crate::isolation::pool::Workers;
use crate::tasks::Policy;
use crate::telemetry::metrics::ToolMetrics;
use crate::{CompletionRequest, Context, HandlerError, Middleware, PromptResult, ToolHandler};
use callboard_schema::{Conversion, Rules};

pub(crate) type Pending<T> = BoxFuture<'static, Result<T, HandlerError>>;
pub(crate) type Handler<T> = Box<dyn Fn(Context) -> Pending<T> + Send + Sync>;
pub(crate) type Completer =
    Box<dyn Fn(Context, CompletionRequest) -> Pending<Vec<String>> + Send + Sync>;

/// Stands for the name of an argument, in a completer that serves them all.
pub(crate) const ANY_ARGUMENT: &str = "";

// Aligned away from its `Arc`'s count, which every call changes.
#[repr(align(64))]
pub(crate) struct Entry {
    /// Grows with each registration, so it also orders lists and makes stable cursors.
    pub(crate) id: u64,
    pub(crate) name: String,
    pub(crate) gate: Gate,
    pub(crate) lane: Lane,
    /// Whether its author set `max_concurrency`, which then also counts calls that wait for an answer.
    pub(crate) keeps_place: bool,
    pub(crate) timeout: Duration,
    pub(crate) requires: Vec<Capability>,
    pub(crate) scopes: Vec<String>,
    pub(crate) rules: Arc<Rules>,
    pub(crate) conversion: Conversion,
    /// By the name of the argument.
    pub(crate) completers: Vec<(String, Completer)>,
    pub(crate) scope: Arc<Scope>,
    /// The types of state that its parameters take.
    pub(crate) states: Vec<TypeId>,
    /// Threads still running for calls that are over.
    pub(crate) stuck: AtomicUsize,
    pub(crate) body: Body,
}

pub(crate) enum Body {
    Tool(Box<ToolBody>),
    Resource(Box<ResourceBody>),
    Prompt(Box<PromptBody>),
    TaskMethods,
}

pub(crate) struct ToolBody {
    pub(crate) definition: ToolDefinition,
    pub(crate) handler: Box<dyn ToolHandler>,
    /// The server's and the tool's own, outermost first.
    pub(crate) middleware: Vec<Arc<dyn Middleware>>,
    pub(crate) mirrors: Vec<Mirror>,
    pub(crate) is_structured: bool,
    pub(crate) is_forwarded: bool,
    /// Present when the output schema promises more than the handler's type does.
    pub(crate) output_rules: Option<Rules>,
    pub(crate) metrics: ToolMetrics,
    pub(crate) workers: Option<Arc<Workers>>,
    pub(crate) memory_limit: Option<u64>,
    pub(crate) token_budget: Option<usize>,
    pub(crate) task: Option<Policy>,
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

impl Entry {
    pub(super) fn for_task_methods(lane: Lane) -> Self {
        Self {
            id: super::next_id(),
            name: "tasks".into(),
            gate: lane.gate(),
            lane,
            keeps_place: false,
            timeout: Duration::MAX,
            requires: Vec::new(),
            scopes: Vec::new(),
            rules: Arc::default(),
            conversion: Conversion::Strict,
            completers: Vec::new(),
            scope: Arc::default(),
            states: Vec::new(),
            stuck: 0.into(),
            body: Body::TaskMethods,
        }
    }

    pub(crate) fn task(&self) -> Option<&Policy> {
        self.tool()?.task.as_ref()
    }

    pub(crate) fn tool(&self) -> Option<&ToolBody> {
        match &self.body {
            Body::Tool(tool) => Some(tool),
            _ => None,
        }
    }

    pub(crate) fn resource(&self) -> Option<&ResourceBody> {
        match &self.body {
            Body::Resource(resource) => Some(resource),
            _ => None,
        }
    }

    pub(crate) fn kind(&self) -> &'static str {
        match self.body {
            Body::Tool(_) => "tool",
            Body::Resource(_) => "resource",
            Body::Prompt(_) => "prompt",
            Body::TaskMethods => "request",
        }
    }

    /// What clients ask for it by.
    pub(crate) fn key(&self) -> &str {
        self.resource().map_or(&self.name, |resource| &resource.definition.uri)
    }

    pub(crate) fn completer(&self, argument: &str) -> Option<&Completer> {
        let serves = |name: &str| name == argument || name == ANY_ARGUMENT;
        self.completers.iter().find(|(name, _)| serves(name)).map(|(_, completer)| completer)
    }

    pub(crate) fn stuck_threads(&self) -> usize {
        self.stuck.load(Ordering::Relaxed)
    }
}
