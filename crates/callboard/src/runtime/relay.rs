//! Calls that run away from their client's request: in a worker process, or as a task.

use std::future::pending;
use std::sync::Arc;
use std::time::Duration;

use callboard_protocol::{
    ClientCapabilities, Implementation, JsonObject, LogLevel, RawJson, Revision,
};
use futures_util::future::BoxFuture;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{
    Arguments, Call, Commit, Input, JournalEntry, Limits, Output, Progress, Purpose, RawQuestion,
};
use crate::caller::Caller;
use crate::outcome::{HandlerResult, Pending, RpcResult};
use crate::trace::Carrier;

/// Stands in for the client of such a call.
pub(crate) trait Relay: Send + Sync {
    fn tell(&self, notice: Notice);

    fn request(self: Arc<Self>, request: Demand) -> Pending<Value>;

    fn conclude(self: Arc<Self>, call: &Call, result: HandlerResult<Output>);

    /// Work of its own that the Execution actor does for as long as the handler waits.
    fn attend<'a>(&'a self, _: &'a Call) -> BoxFuture<'a, ()> {
        Box::pin(pending())
    }

    /// Where the call's permits are from, if it gives them up while it waits for an answer.
    fn limits(&self) -> Option<Limits<'_>> {
        None
    }

    /// The way to cancel the call for good, if stopping it is not enough.
    fn cancel(&self) -> Option<BoxFuture<'_, RpcResult<()>>> {
        None
    }
}

/// What a handler says without waiting.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Notice {
    Progress(Progress),
    Log(LogLevel, Value),
    /// What it is doing now, and for how long it means to say no more.
    Step(String, Duration),
    /// That silence is over.
    Awake,
    /// It only waits: for so long, or until one of so many questions is answered.
    Park {
        wait: Duration,
        questions: usize,
        shown: String,
    },
}

/// What a handler waits for.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Demand {
    Question(RawQuestion, Origin),
    Checkpoint(String),
    /// The JSON of each entry of its journal.
    Journal,
    Commit(Commit),
}

/// Where in a handler a question is asked.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Origin {
    /// By the `#[resolve]` parameter with this name.
    Parameter(String),
    /// Before any use of a checkpoint.
    Prologue,
    Body,
    /// As a step, whose entry will keep the answer.
    Step(Box<JournalEntry>),
}

/// All that such a call knows of its request. As a task's input, it is part of the store's format.
#[derive(Serialize, Deserialize)]
pub(crate) struct Invocation {
    revision: Revision,
    pub(crate) arguments: Box<str>,
    pub(crate) capabilities: ClientCapabilities,
    pub(crate) client: Option<Implementation>,
    pub(crate) meta: RawJson,
    pub(crate) caller: Caller,
    /// The answers to `#[resolve]` questions that were settled before a task was made.
    pub(crate) resolved: JsonObject,
    pub(crate) attempt: Option<TaskRun>,
    pub(crate) trace: Carrier,
    #[serde(default)]
    pub(crate) lineage: Lineage,
}

/// What a task has from the one that it retries or cleans up after.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Lineage {
    /// That task's id.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) follows: Option<String>,
    /// In a clean-up, the id of the task whose steps it undoes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) undoes: Option<String>,
    /// What its steps' keys are made from, in place of its own id.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) key_seed: Option<String>,
}

/// What a handler knows of the task that it runs for.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct TaskRun {
    pub(crate) task: String,
    pub(crate) number: u64,
    pub(crate) checkpoint: Option<String>,
    pub(crate) is_resumable: bool,
    pub(crate) has_journal: bool,
    pub(crate) lineage: Lineage,
    /// The shortest wait for which the run ends, if it ever does.
    pub(crate) parks_after: Option<Duration>,
}

pub(crate) struct Relayed {
    pub(crate) invocation: Invocation,
    pub(crate) relay: Arc<dyn Relay>,
}

impl Invocation {
    pub(crate) fn of(call: &Call, arguments: &str) -> Self {
        let (input, conversation) = (&call.input, call.conversation.lock());
        let resolved = conversation.rounds.as_ref().map(|it| it.answers()).unwrap_or_default();
        drop(conversation);
        Self {
            revision: input.revision,
            arguments: arguments.into(),
            capabilities: input.capabilities(),
            client: input.client_info(),
            meta: input.raw_meta().map_or_else(RawJson::empty_object, RawJson::copy_of),
            caller: input.caller.clone(),
            resolved,
            attempt: input.task_run().cloned(),
            trace: call.trace.carrier(),
            lineage: Lineage::default(),
        }
    }

    pub(crate) fn into_input(mut self, purpose: Purpose, relay: Arc<dyn Relay>) -> Input {
        let message = std::mem::take(&mut self.arguments);
        Input {
            revision: self.revision,
            caller: self.caller.clone(),
            session: None,
            purpose,
            arguments: Arguments::InMessage(0..message.len()),
            message,
            relayed: Some(Box::new(Relayed { invocation: self, relay })),
        }
    }
}
