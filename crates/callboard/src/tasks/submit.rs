//! The call of a task tool: committing the task, and answering as its client expects.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use callboard_protocol::incoming::Request;
use callboard_protocol::{Capability, Raw, Revision, RpcError};
use callboard_store::NewTask;

use super::attempt::{self, Start};
use super::keys::Key;
use super::ledger::Ledger;
use super::policy::Policy;
use super::push::StatusPusher;
use super::queue::Bounds;
use super::task::{State, Status, Task};
use super::wait::Waiter;
use super::{Tasks, are_declared, handles};
use crate::admission::{Permits, Quota};
use crate::outcome::{Failure, HandlerError, HandlerResult, Refusal, RpcResult};
use crate::primitives::random_id;
use crate::runtime::{Call, Context, Entry, Invocation, Next, Output};
use crate::storage::{Storage, to_json};
use crate::supervision::{Lifecycle, Phase};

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
    pub(super) fn of(
        entry: &Entry,
        request: &Request<'_>,
        revision: Revision,
    ) -> RpcResult<Option<Self>> {
        let asked = request.params.task.filter(|_| revision.has_core_tasks());
        let wrong_way = |how: &str| {
            RpcError::new(RpcError::METHOD_NOT_FOUND, format!("The tool {} {how}", entry.info.name))
        };
        match (entry.tool().map(|tool| &tool.options).filter(|it| it.is_task), asked) {
            (None, Some(_)) => Err(wrong_way("cannot be a task")),
            (None, _) => Ok(None),
            (Some(_), Some(task)) => requested_ttl(task).map(Self::Core).map(Some),
            (Some(_), None) if are_declared(request, revision) => Ok(Some(Self::Extension)),
            (Some(tool), None) if !tool.is_task_required => Ok(Some(Self::Handle)),
            _ if revision.is_modern() => Err(RpcError::missing_capabilities(&[Capability::Tasks])),
            _ => Err(wrong_way("must be called as a task, with `params.task` in 2025-11-25")),
        }
    }
}

fn requested_ttl(task: Raw<'_>) -> RpcResult<Option<Duration>> {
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

pub(super) async fn submit(
    tasks: Arc<Tasks>,
    call: Arc<Call>,
    form: Form,
) -> HandlerResult<Output> {
    let (revision, call) = (call.input.revision, &call);
    let (ledger, key) = (&tasks.ledger, Key::of(call)?);
    let holder = async || match &key {
        Some(key) => key.holder(ledger, call).await,
        None => Ok(None),
    };
    if let Some(id) = holder().await? {
        return join(ledger, call, form, &id).await;
    }
    // The protocol wants these questions settled before there is a task.
    if let Some(tool) = call.entry.tool().filter(|it| revision.is_modern() && it.options.resolves) {
        let rehearsal = Next::start(tool, Context { call: call.clone() });
        match rehearsal.await.map_err(HandlerError::into_failure) {
            Err(Failure::Rehearsed) => {}
            ended => return Ok(Output::Tool(ended?)),
        }
    }
    let digest = key.as_ref().map(|key| key.digest.clone());
    loop {
        // On a task of its own, so that a commit that is under way is never left with no owner.
        let committing = tokio::spawn(commit(tasks.clone(), call.clone(), form, digest.clone()));
        if let Some(submitted) = committing.await?.map_err(HandlerError::protocol)? {
            return announce(call, form, submitted).await;
        } else if let Some(id) = holder().await? {
            return join(ledger, call, form, &id).await;
        }
        let freed = ledger.storage.store.free_key(digest.as_deref().unwrap_or_default()).await;
        freed.map_err(|cause| HandlerError::protocol(ledger.storage.refuse(cause)))?;
    }
}

/// Answers with a task that an earlier call made.
async fn join(
    ledger: &Arc<Ledger>,
    call: &Arc<Call>,
    form: Form,
    id: &str,
) -> HandlerResult<Output> {
    let task = ledger.find_task(id, &call.input.caller).await.map_err(HandlerError::protocol)?;
    let waiter = match form {
        Form::Handle => Some(Waiter::find(ledger, call, id).await.map_err(HandlerError::protocol)?),
        _ => None,
    };
    let task = ledger.freshened(task).into();
    announce(call, form, Submitted { task, waiter, unannounced: Unannounced(None) }).await
}

async fn announce(call: &Arc<Call>, form: Form, submitted: Submitted) -> HandlerResult<Output> {
    let (Submitted { task, waiter, mut unannounced }, revision) = (submitted, call.input.revision);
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

/// Cancels a task whose id never reached its client, since no one could ever read it. One with a key
/// goes on, since the same call finds it again.
struct Unannounced(Option<(Arc<Ledger>, Arc<Task>)>);

impl Drop for Unannounced {
    fn drop(&mut self) {
        if let Some((ledger, task)) = self.0.take()
            && let Ok(event_loop) = tokio::runtime::Handle::try_current()
        {
            event_loop.spawn(async move { ledger.cancel_task(&task.stored).await });
        }
    }
}

/// Gives `None` if another task has the key.
async fn commit(
    tasks: Arc<Tasks>,
    call: Arc<Call>,
    form: Form,
    key: Option<String>,
) -> RpcResult<Option<Submitted>> {
    let (runtime, ledger, storage) = (&call.runtime, &tasks.ledger, &tasks.ledger.storage);
    let policy =
        Policy::of(&call.entry).ok_or_else(|| RpcError::internal("This is not a task tool"))?;
    // Held until the task counts as running or queued, so that a burst cannot slip past.
    let share = |quota: &Quota| (quota.count_detached(), quota.detached.clone());
    let share = runtime.admission.quotas.with(&call.input.caller, share);
    let is_full = |(running, _): &(usize, _)| {
        running + tasks.queue.of_caller(call.input.caller.key())
            >= runtime.settings.caller_concurrency
    };
    if share.as_ref().is_some_and(is_full) {
        return Err(runtime.admission.refuse(Refusal::CallerFull));
    }
    if ledger.sleepers.are_too_many_for(&call.input.caller) {
        return Err(runtime.admission.refuse(Refusal::TasksFull));
    }
    let parks_after = tasks.parking().await.map_err(|cause| storage.refuse(cause))?;
    let invocation = Invocation::of(&call, call.input.arguments());
    let permits = Permits::try_take(&policy.running, &tasks.running);
    let permits = permits.filter(|_| may_start_now(&runtime.lifecycle, storage, policy));
    let ttl = runtime.settings.task_ttl;
    let status = match permits {
        Some(_) => Status::default(),
        None => Status::saying(State::Working, "Queued"),
    };
    let new = NewTask {
        id: random_id(),
        caller: call.input.caller.key().into(),
        tool: call.entry.info.name.clone(),
        input: Some(to_json(&invocation)),
        runs_once: !policy.is_resumable && permits.is_some(),
        home: storage.home().map(Into::into),
        status: to_json(&status),
        max_attempts: policy.max_attempts.into(),
        keep: match form {
            // A key must hold for as long as it is promised to.
            Form::Core(Some(asked)) if key.is_none() => asked.max(SHORTEST_TTL).min(ttl),
            _ => ttl,
        },
        queue_for: permits.is_none().then_some(ttl),
    };
    let id = new.id.clone();
    let created = async {
        if permits.is_none() {
            let most =
                Bounds { all: runtime.settings.max_queued_tasks, for_tool: policy.max_queue };
            return tasks.queue.add(&storage.store, (new, key.as_deref()), most).await;
        }
        ledger.attempts.insert(id.clone(), None);
        storage.leased().await?.create_keyed(new, key.as_deref()).await.map(Some)
    };
    let created = created.await.map_err(|cause| {
        // Its client is told that nothing was run, so that must stay true. With a key, a retry joins it.
        if storage.is_shared() && key.is_none() {
            ledger.unwritten.add_doubtful(&id);
        }
        ledger.attempts.remove(&id);
        tasks.note_unsure();
        storage.refuse(cause)
    });
    let Some(stored) = created?.ok_or_else(|| runtime.admission.refuse(Refusal::TasksFull))? else {
        ledger.attempts.remove(&id);
        return Ok(None);
    };
    policy.metrics.created.increment(1);
    call.conversation.lock().is_delegated = true;

    // Watchers come before the start, so that they miss nothing.
    let task = Arc::new(Task { stored: stored.clone(), status });
    let waiter = matches!(form, Form::Handle).then(|| Waiter::new(ledger, &call, &task));
    if let (Form::Core(_), Some(pusher)) = (form, StatusPusher::to_client_of(&call, &id)) {
        ledger.watchers.add(&task, pusher);
    }
    match permits {
        Some(permits) => {
            let (checkpoint, has_journal, trial_permit, waited) = Default::default();
            let start = Start {
                stored,
                invocation,
                checkpoint,
                has_journal,
                parks_after,
                permits,
                trial_permit,
                waited,
            };
            attempt::start(&tasks, runtime, &call.entry, start);
        }
        None => {
            policy.has_backlog.store(true, SeqCst);
            ledger.wake.notify_one();
        }
    }
    let unannounced = Unannounced(key.is_none().then(|| (ledger.clone(), task.clone())));
    Ok(Some(Submitted { unannounced, task, waiter }))
}

fn may_start_now(lifecycle: &Lifecycle, storage: &Storage, policy: &Policy) -> bool {
    let is_for_another = match storage.is_shared() {
        true => lifecycle.has_reached(Phase::Leaving),
        false => policy.is_resumable && lifecycle.has_reached(Phase::Draining),
    };
    !policy.has_backlog.load(SeqCst) && !is_for_another
}
