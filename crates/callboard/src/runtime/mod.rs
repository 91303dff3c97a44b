//! Handlers and their calls: the catalog, the Execution actor, and the `Context` that it gives.

mod arguments;
mod call;
mod catalog;
mod context;
mod ending;
mod entry;
mod execution;
mod extension;
mod handle;
mod input;
mod middleware;
mod mount;
mod permits;
mod progress;
mod questions;
mod register;
mod relay;
mod workflow;

use std::sync::Arc;

use crate::admission::Admission;
use crate::observer::Observers;
use crate::primitives::Clock;
use crate::session::{Responder, Sessions};
use crate::settings::Settings;
use crate::supervision::{Lifecycle, Pool, Processes, Supervisor};
pub(crate) use arguments::{arguments_as, arguments_as_tree, room_for_arguments};
pub(crate) use call::{Call, WaitingCalls};
pub(crate) use catalog::{Catalog, LONGEST_URI, Registry};
pub use context::{CompletionRequest, Context, SessionWatch};
pub(crate) use ending::{Output, account, judge, tool_error, write_completion};
pub(crate) use entry::{
    ANY_ARGUMENT, Body, Common, Completer, Entry, Handler, Parameters, PromptBody, ResourceBody,
    ToolBody, ToolOptions,
};
pub use entry::{Executor, Prompt, PromptResult, Resource, Tool};
pub(crate) use execution::{execute, launch};
pub(crate) use extension::{
    AdminRequest, AdminResponse, Audience, Claim, Extension, Extensions, Feed, FindFeed, Operation,
};
pub use handle::{IntoPrompt, IntoResource, IntoTool, ServerHandle};
pub(crate) use input::{Arguments, Input, Purpose, introduction};
pub use middleware::{Middleware, Next, ToolCall, ToolFuture, ToolHandler};
pub(crate) use mount::Mount;
pub use mount::State;
pub(crate) use permits::{Holdings, Limits, on_thread};
pub use progress::Progress;
pub use questions::{
    Answer, Form, ListRoots, OpenUrl, Question, RawQuestion, Root, Sample, SampleResult,
};
pub(crate) use questions::{
    Round, Seal, ask_raw, digest, malformed_response, parked_call_is_gone, parse_responses,
    read_round,
};
pub(crate) use register::THREADS_FOR_ONE_HANDLER;
pub(crate) use relay::{Demand, Invocation, Notice, Origin, Relay, TaskRun};
pub use workflow::Step;
pub(crate) use workflow::{Commit, JournalEntry, StepKind};

/// The parts of the core that a call can reach. It has no methods, and no service is in it.
// Aligned away from its `Arc`'s count, which every call changes.
#[repr(align(64))]
pub(crate) struct Runtime {
    pub(crate) settings: Arc<Settings>,
    pub(crate) lifecycle: Arc<Lifecycle>,
    pub(crate) observers: Observers,
    pub(crate) supervisor: Arc<Supervisor>,
    pub(crate) pool: Arc<Pool>,
    pub(crate) processes: Arc<Processes>,
    pub(crate) admission: Arc<Admission>,
    pub(crate) sessions: Arc<Sessions>,
    pub(crate) responder: Arc<Responder>,
    pub(crate) catalog: Arc<Catalog>,
    pub(crate) extensions: Extensions,
    pub(crate) calls: WaitingCalls,
    pub(crate) clock: Clock,
}
