//! Defining a tool that runs as a task.

use std::time::Duration;

use callboard_protocol::{Capability, Revision, ToolDefinition};
use serde_json::json;

use crate::Tool;
use crate::authoring::common::{Common, Executor, THREADS_FOR_ONE_HANDLER};
use crate::runtime::Runtime;
use crate::runtime::admission::Places;
use crate::runtime::entry::ToolBody;
use crate::tasks::Policy;

/// Survives a deploy that goes wrong twice, and lets a task that kills its server do so no more.
const ATTEMPTS: u32 = 3;

#[derive(Default)]
pub(super) struct TaskOptions {
    is_task: bool,
    is_resumable: bool,
    max_attempts: Option<u32>,
    stall_timeout: Option<Duration>,
    resolves: bool,
}

/// Tasks.
impl Tool {
    /// Runs each call as a durable task, which outlives its client. If the server dies, the task
    /// fails and says so. It has no deadline unless [`timeout`](Self::timeout) sets one, and
    /// [`max_concurrency`](Self::max_concurrency) and [`max_queue`](Self::max_queue) count tasks.
    #[must_use]
    pub fn task(mut self, is_task: bool) -> Self {
        self.task.is_task = is_task;
        self
    }

    /// Makes it a [`task`](Self::task) that starts again after a restart, to continue from its
    /// last [`checkpoint`](crate::Context::checkpoint). What it did after that is done twice.
    #[must_use]
    pub fn resumable(mut self, is_resumable: bool) -> Self {
        self.task.is_resumable = is_resumable;
        self
    }

    /// Sets how many times a resumable task may start, not counting graceful restarts.
    /// The default is 3.
    #[must_use]
    pub fn max_attempts(mut self, attempts: u32) -> Self {
        self.task.max_attempts = Some(attempts);
        self
    }

    /// Fails a task that goes this long with no progress, log message or checkpoint. Time spent
    /// waiting for an answer does not count.
    #[must_use]
    pub fn stall_timeout(mut self, timeout: Duration) -> Self {
        self.task.stall_timeout = Some(timeout);
        self
    }

    #[doc(hidden)]
    #[must_use]
    pub fn __resolves(mut self) -> Self {
        self.task.resolves = true;
        self
    }
}

impl TaskOptions {
    /// Takes the tool's limits for its tasks, and leaves the defaults to the calls that submit them.
    pub(super) fn into_policy(
        self,
        common: &mut Common,
        runtime: &Runtime,
    ) -> Result<Option<Policy>, String> {
        let is_required = common.requires.extract_if(.., |it| *it == Capability::Tasks).count() > 0;
        match self.max_attempts {
            Some(_) if !self.is_resumable => return Err("`max_attempts` needs `resumable`".into()),
            Some(0) => return Err("`max_attempts` must be at least 1".into()),
            _ => {}
        }
        if !self.is_task && !self.is_resumable {
            return match self.stall_timeout.is_some() || is_required {
                true => Err("`stall_timeout` and `requires(tasks)` need `task`".into()),
                false => Ok(None),
            };
        }
        if runtime.isolation.is_worker() {
            return Ok(None);
        }
        let most = runtime.settings.max_tasks;
        let max_running = common.max_concurrency.take().unwrap_or(match common.executor {
            Executor::EventLoop => most - most / 4,
            Executor::ThreadPool => THREADS_FOR_ONE_HANDLER,
        });
        common.executor = Executor::EventLoop;
        common.timeout.get_or_insert(Duration::MAX);
        Ok(Some(Policy {
            is_required,
            is_resumable: self.is_resumable,
            max_attempts: if self.is_resumable { self.max_attempts.unwrap_or(ATTEMPTS) } else { 1 },
            stall_timeout: self.stall_timeout,
            resolves: self.resolves,
            running: Places::new(max_running),
            max_queue: common.max_queue.take().unwrap_or(usize::MAX),
            has_backlog: false.into(),
            has_suspects: false.into(),
            metrics: runtime.metrics.task(&common.name),
        }))
    }
}

impl ToolBody {
    /// The definition for a client with or without the tasks extension.
    pub(crate) fn definition_for(&self, revision: Revision, has_tasks: bool) -> ToolDefinition {
        let mut definition = self.definition.clone();
        // Neither a page of a long result nor a handle fits the schema, and each is a success.
        definition.output_schema.take_if(|_| self.token_budget.is_some());
        let Some(policy) = &self.task else { return definition };

        definition.output_schema.take_if(|_| !has_tasks && !policy.is_required);
        let support = if policy.is_required { "required" } else { "optional" };
        definition.execution = revision.has_core_tasks().then(|| json!({ "taskSupport": support }));
        definition
    }
}
