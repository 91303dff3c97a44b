//! The call of a task tool: committing the task, and answering as its client expects.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use callboard_protocol::incoming::Request;
use callboard_protocol::{Capability, ClientCapabilities, Raw, Revision, RpcError};
use callboard_store::NewTask;
use tokio::sync::oneshot;

use super::attempt::{self, Seats, Start};
use super::push::StatusPusher;
use super::queue::Limits;
use super::task::{State, Status, Task};
use super::wait::Waiter;
use super::{Policy, handles};
use crate::authoring::error::Failure;
use crate::runtime::admission::Refusal;
use crate::runtime::call::Call;
use crate::runtime::ending::{Ending, Output};
use crate::runtime::entry::Entry;
use crate::runtime::{Phase, Runtime, random_id};
use crate::{Context, HandlerError, Next};

/// Enough to fetch a result in, however little a client asks for.
const SHORTEST_TTL: Duration = Duration::from_secs(1);

/// What a client gets for calling a task tool.
#[derive(Clone, Copy)]
pub(crate) enum Form {
    /// A task of the extension to 2026-07-28.
    Extension,
    /// A task of 2025-11-25, which the client asked to be kept for so long.
    Core(Option<Duration>),
    /// The result if it comes soon, and else a handle.
    Handle,
}

impl Form {
    /// `None` for an ordinary call.
    pub(crate) fn of(
        runtime: &Runtime,
        entry: &Entry,
        request: &Request<'_>,
        revision: Revision,
    ) -> Result<Option<Self>, RpcError> {
        let asked = request.params.task.filter(|_| revision.has_core_tasks());
        let wrong_way = |how: &str| {
            RpcError::new(RpcError::METHOD_NOT_FOUND, format!("The tool {} {how}", entry.name))
        };
        match (entry.task(), asked) {
            (None, Some(_)) if runtime.tasks.are_offered() => Err(wrong_way("cannot be a task")),
            (None, _) => Ok(None),
            (Some(_), Some(task)) => requested_ttl(task).map(Self::Core).map(Some),
            (Some(_), None) if are_declared(request, revision) => Ok(Some(Self::Extension)),
            (Some(policy), None) if !policy.is_required => Ok(Some(Self::Handle)),
            _ if revision.is_modern() => Err(RpcError::missing_capabilities(&[Capability::Tasks])),
            _ => Err(wrong_way("must be called as a task, with `params.task` in 2025-11-25")),
        }
    }
}

/// Whether a request declares the tasks extension.
pub(crate) fn are_declared(request: &Request<'_>, revision: Revision) -> bool {
    (request.params.meta.client_capabilities)
        .is_some_and(|json| ClientCapabilities::parse(json.get(), revision).has(Capability::Tasks))
}

fn requested_ttl(task: Raw<'_>) -> Result<Option<Duration>, RpcError> {
    let read =
        |ttl: Raw<'_>| Duration::try_from_secs_f64(ttl.get().parse::<f64>().ok()? / 1e3).ok();
    match task.member("ttl").map(read) {
        Some(None) => Err(RpcError::invalid_params("`params.task.ttl` must be milliseconds")),
        _ if !task.get().starts_with('{') => {
            Err(RpcError::invalid_params("`params.task` must be an object"))
        }
        ttl => Ok(ttl.flatten()),
    }
}

pub(crate) async fn submit(call: &Arc<Call>, form: Form) -> Ending {
    let revision = call.input.revision;
    // The protocol wants these questions settled before there is a task.
    if revision.is_modern() && call.entry.task().is_some_and(|policy| policy.resolves) {
        match Next::start(Context::new(call.clone())).await.map_err(HandlerError::into_failure) {
            Err(Failure::Rehearsed) => {}
            ended => return Ok(Output::Tool(ended?)),
        }
    }
    // On a task of its own, so that a commit that is under way is never left with no owner.
    let (sender, submitted) = oneshot::channel();
    let committing = call.clone();
    tokio::spawn(async move { _ = sender.send(commit(&committing, form).await) });
    let submitted = submitted.await?.map_err(HandlerError::protocol)?;
    let Submitted { task, waiter, mut unannounced } = submitted;

    let output = match (form, waiter) {
        (_, Some(waiter)) => handles::result_or_handle(call, waiter).await.map(Output::Tool),
        (Form::Core(_), _) => Ok(Output::members("complete", |result| {
            result.object("task", |members| task.write(revision, members));
        })),
        _ => Ok(Output::members("task", |result| task.write(revision, result))),
    };
    if call.stop_reason().is_none() && output.is_ok() {
        unannounced.0 = None;
    }
    output
}

struct Submitted {
    task: Arc<Task>,
    waiter: Option<Waiter>,
    unannounced: Unannounced,
}

/// Cancels a task whose id never reached its client, since no one could ever read it.
struct Unannounced(Option<(Arc<Runtime>, Arc<Task>)>);

impl Drop for Unannounced {
    fn drop(&mut self) {
        if let Some((runtime, task)) = self.0.take()
            && let Ok(event_loop) = tokio::runtime::Handle::try_current()
        {
            event_loop.spawn(async move { runtime.cancel_task(&task.stored).await });
        }
    }
}

async fn commit(call: &Arc<Call>, form: Form) -> Result<Submitted, RpcError> {
    let (runtime, tasks) = (&call.runtime, &call.runtime.tasks);
    let policy = call.entry.task().ok_or_else(|| RpcError::internal("This is not a task tool"))?;
    // Held until the task counts as running or queued, so that a burst cannot slip past.
    let share =
        runtime.quota_of(call.caller(), |quota| (quota.running_tasks(), quota.tasks.clone()));
    let is_full = |(running, _): &(usize, _)| {
        running + tasks.queue.of_caller(call.caller().key()) >= runtime.settings.caller_concurrency
    };
    if share.as_ref().is_some_and(is_full) {
        return Err(runtime.refuse(Refusal::CallerFull));
    }
    let brief = call.brief(call.input.arguments());
    let seats = Seats::try_take(runtime, policy).filter(|_| may_start_now(runtime, policy));
    let ttl = runtime.settings.task_ttl;
    let status = match seats {
        Some(_) => Status::default(),
        None => Status::saying(State::Working, "Queued"),
    };
    let new = NewTask {
        id: random_id(),
        caller: call.caller().key().into(),
        tool: call.entry.name.clone(),
        input: (policy.is_resumable || seats.is_none()).then(|| brief.to_json()),
        home: runtime.storage.home().map(Into::into),
        status: status.to_json(),
        max_attempts: policy.max_attempts.into(),
        keep: match form {
            Form::Core(Some(asked)) => asked.max(SHORTEST_TTL).min(ttl),
            _ => ttl,
        },
        queue_for: seats.is_none().then_some(ttl),
    };
    let id = new.id.clone();
    let created = async {
        if seats.is_none() {
            let most =
                Limits { all: runtime.settings.max_queued_tasks, for_tool: policy.max_queue };
            return tasks.queue.add(runtime.storage.store()?, new, most).await;
        }
        tasks.attempts.insert(id.clone(), None);
        runtime.storage.leased().await?.create(new).await.map(Some)
    };
    let created = created.await.map_err(|cause| {
        // Its client is told that nothing was run, so that must stay true.
        if runtime.storage.is_shared() {
            tasks.unwritten.add_doubtful(&id);
        }
        tasks.attempts.remove(&id);
        tasks.note_unsure();
        runtime.store_failed(&cause)
    });
    let stored = created?.ok_or_else(|| runtime.refuse(Refusal::TasksFull))?;
    policy.metrics.created.increment(1);
    call.state.lock().has_made_task = true;

    // Watchers come before the start, so that they miss nothing.
    let task = Arc::new(Task { stored: stored.clone(), status });
    let waiter = matches!(form, Form::Handle).then(|| Waiter::new(call, &task));
    if let (Form::Core(_), Some(pusher)) = (form, StatusPusher::to_client_of(call, &id)) {
        tasks.watchers.add(&task, pusher);
    }
    match seats {
        Some(seats) => {
            let start =
                Start { stored, brief, checkpoint: None, dock: None, waited: Duration::ZERO };
            attempt::start(runtime, &call.entry, seats, start);
        }
        None => {
            policy.has_backlog.store(true, SeqCst);
            tasks.wake.notify_one();
        }
    }
    Ok(Submitted { unannounced: Unannounced(Some((runtime.clone(), task.clone()))), task, waiter })
}

fn may_start_now(runtime: &Runtime, policy: &Policy) -> bool {
    let is_for_another = match runtime.storage.is_shared() {
        true => runtime.has_reached(Phase::Leaving),
        false => policy.is_resumable && runtime.has_reached(Phase::Draining),
    };
    !policy.has_backlog.load(SeqCst) && !is_for_another
}
