//! How one tool's tasks run.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use callboard_protocol::Capability;
use metrics::{Counter, Histogram};

use crate::admission::PermitPool;
use crate::recorder::{Recorder, Series};
use crate::runtime::{Entry, Executor, THREADS_FOR_ONE_HANDLER, Tool, ToolOptions};
use crate::settings::Settings;

/// Survives a deploy that goes wrong twice, and lets a task that kills its server do so no more.
const ATTEMPTS: u32 = 3;

pub(super) struct Policy {
    pub(super) is_resumable: bool,
    pub(super) max_attempts: u32,
    pub(super) stall_timeout: Option<Duration>,
    pub(super) running: PermitPool,
    pub(super) max_queue: usize,
    /// Whether older tasks may be waiting, which new ones must not overtake.
    pub(super) has_backlog: AtomicBool,
    /// Whether a task may be waiting for its trial.
    pub(super) has_suspects: AtomicBool,
    pub(super) metrics: TaskMetrics,
}

pub(super) struct TaskMetrics {
    pub(super) created: Counter,
    pub(super) completed: Counter,
    pub(super) failed: Counter,
    pub(super) cancelled: Counter,
    pub(super) retries: Counter,
    /// Those that succeeded and those that failed, as in the next.
    pub(super) steps: [Counter; 2],
    pub(super) clean_ups: [Counter; 2],
    pub(super) step_retries: Counter,
    pub(super) step_duration: Histogram,
    _series: Arc<Series>,
}

impl Policy {
    pub(super) fn of(entry: &Entry) -> Option<&Arc<Self>> {
        entry.info.attachments.get()
    }

    /// Takes a tool's limits for its tasks, and leaves the defaults to the calls that submit them.
    pub(super) fn take_from(
        tool: &mut Tool,
        settings: &Settings,
        recorder: &Recorder,
    ) -> Result<Option<Arc<Self>>, String> {
        super::keys::check_names(tool)?;
        let Tool { common, body } = tool;
        let required = common.requires.extract_if(.., |it| *it == Capability::Tasks);
        body.options.is_task_required = required.count() > 0;
        body.options.is_task |= body.options.is_resumable;
        let ToolOptions { is_task, is_task_required, is_resumable, stall_timeout, .. } =
            body.options;
        let max_attempts = match body.options.max_attempts {
            Some(_) if !is_resumable => return Err("`max_attempts` needs `resumable`".into()),
            Some(0) => return Err("`max_attempts` must be at least 1".into()),
            given => given.unwrap_or(if is_resumable { ATTEMPTS } else { 1 }),
        };
        if !is_task && (stall_timeout.is_some() || is_task_required) {
            return Err("`stall_timeout` and `requires(tasks)` need `task`".into());
        } else if !is_task && !body.options.key.is_empty() {
            return Err("`key` needs `task` or `resumable`".into());
        } else if !is_task {
            return Ok(None);
        }
        let most = settings.max_tasks;
        let max_running = common.max_concurrency.take().unwrap_or(match common.executor {
            Executor::EventLoop => most - most / 4,
            Executor::ThreadPool => THREADS_FOR_ONE_HANDLER,
        });
        common.executor = Executor::EventLoop;
        common.timeout.get_or_insert(Duration::MAX);
        Ok(Some(Arc::new(Self {
            is_resumable,
            max_attempts,
            stall_timeout,
            running: PermitPool::new(max_running),
            max_queue: common.max_queue.take().unwrap_or(usize::MAX),
            has_backlog: false.into(),
            has_suspects: false.into(),
            metrics: TaskMetrics::new(recorder.series(&body.definition.name)),
        })))
    }
}

impl TaskMetrics {
    fn new(series: Arc<Series>) -> Self {
        let tool = ("tool", &*series.tool);
        let count = |name, help| series.counter(name, help, &[tool]);
        let [completed, failed, cancelled] = ["completed", "failed", "cancelled"].map(|status| {
            let labels = [tool, ("status", status)];
            series.counter("callboard_tasks_finished_total", "Tasks that ended.", &labels)
        });
        let created = count("callboard_tasks_created_total", "Tasks committed to the store.");
        let retries =
            count("callboard_task_retries_total", "Runs of a task after its server died.");
        let by_status = |name, help| {
            ["completed", "failed"].map(|it| series.counter(name, help, &[tool, ("status", it)]))
        };
        let took = "Time from a step's first try to its end.";
        Self {
            steps: by_status("callboard_steps_total", "Steps that ended."),
            clean_ups: by_status("callboard_task_clean_ups_total", "Clean-ups that ended."),
            step_retries: count(
                "callboard_step_retries_total",
                "Tries that failed, with another to follow.",
            ),
            step_duration: series.histogram("callboard_step_duration_seconds", took, &[tool]),
            created,
            completed,
            failed,
            cancelled,
            retries,
            _series: series,
        }
    }
}
