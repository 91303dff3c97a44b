//! The `tasks/*` methods of both eras. Each runs as an Execution, since it waits for the store.

use std::sync::Arc;
use std::time::Duration;

use callboard_protocol::incoming::{Request, required_text};
use callboard_protocol::tasks::RELATED_TASK;
use callboard_protocol::{Capability, Revision, RpcError, excerpt};
use serde_json::json;

use super::answers::Answers;
use super::are_declared;
use super::ledger::Ledger;
use super::task::{Task, TaskResult};
use super::wait::Waiter;
use crate::admission::Lane;
use crate::caller::Caller;
use crate::outcome::{HandlerError, HandlerResult, Refusal, RpcResult};
use crate::runtime::{Call, Output, malformed_response, parse_responses};

const PAGE: usize = 100;

/// Each but the list has a task's id.
pub(crate) enum Method {
    Get(String),
    Cancel(String),
    /// With the JSON of its answers.
    Update(String, String),
    Result(String),
    /// After the task with this time of creation and id.
    List(u64, String),
}

impl Method {
    pub(crate) fn parse(
        request: &Request<'_>,
        revision: Revision,
        caller: &Caller,
    ) -> RpcResult<Option<Self>> {
        let id = || {
            if revision.is_modern() && !are_declared(request, revision) {
                return Err(RpcError::missing_capabilities(&[Capability::Tasks]));
            }
            required_text("taskId", request.params.task_id).map(|id| excerpt(&id).into_owned())
        };
        let (is_core, has_tasks) = (revision.has_core_tasks(), revision >= Revision::V2025_11_25);
        let method = match &*request.method {
            "tasks/get" if has_tasks => id().map(Self::Get),
            "tasks/cancel" if has_tasks => id().map(Self::Cancel),
            "tasks/update" if revision.is_modern() => {
                let (id, json) = (id()?, request.params.input_responses.map_or("", |it| it.get()));
                Ok(Self::Update(id, json.into()))
            }
            "tasks/result" if is_core => id().map(Self::Result),
            "tasks/list" if is_core && caller.may_list() => {
                let cursor = request.params.cursor.map(|it| required_text("cursor", Some(it)));
                match cursor.transpose()?.filter(|it| !it.is_empty()) {
                    Some(cursor) => Self::list_after(&cursor).ok_or_else(RpcError::invalid_cursor),
                    None => Ok(Self::List(0, String::new())),
                }
            }
            _ => return Ok(None),
        };
        method.map(Some)
    }

    pub(crate) fn lane(&self) -> Lane {
        match self {
            Self::Get(_) | Self::List(..) => Lane::Watch,
            Self::Result(_) => Lane::Wait,
            Self::Cancel(_) | Self::Update(..) => Lane::Steer,
        }
    }

    fn list_after(cursor: &str) -> Option<Self> {
        let (created, id) = cursor.split_once('-')?;
        let is_an_id = id.bytes().all(|it| it.is_ascii_hexdigit());
        is_an_id.then_some(Self::List(created.parse().ok()?, id.into()))
    }

    pub(super) async fn perform(
        self: Arc<Self>,
        ledger: Arc<Ledger>,
        call: Arc<Call>,
    ) -> HandlerResult<Output> {
        let (ledger, call) = (&ledger, &call);
        let output = match &*self {
            Self::Get(id) => get(ledger, call, id).await,
            Self::Cancel(id) => cancel(ledger, call, id).await,
            Self::Update(id, answers) => update(ledger, call, id, answers).await,
            Self::List(created, id) => list(ledger, call, (*created, id)).await,
            Self::Result(id) => {
                let waiter =
                    Waiter::find(ledger, call, id).await.map_err(HandlerError::protocol)?;
                result(call, &*waiter.wait(call, Duration::MAX).await?)
            }
        };
        output.map_err(HandlerError::protocol)
    }
}

async fn get(ledger: &Ledger, call: &Call, id: &str) -> RpcResult<Output> {
    let task = ledger.freshened(ledger.find_task(id, &call.input.caller).await?);
    Ok(Output::members("complete", |result| task.write_in_full(call.input.revision, result)))
}

async fn cancel(ledger: &Ledger, call: &Call, id: &str) -> RpcResult<Output> {
    let revision = call.input.revision;
    match ledger.cancel_own_task(id, &call.input.caller).await? {
        _ if revision.is_modern() => Ok(Output::members("complete", |_| {})),
        Some(task) => Ok(Output::members("complete", |result| task.write(revision, result))),
        None => {
            Err(RpcError::invalid_params("The task has already ended, and cannot be cancelled"))
        }
    }
}

async fn update(ledger: &Ledger, call: &Call, id: &str, given: &str) -> RpcResult<Output> {
    let given = parse_responses(call, given)?;
    let task = ledger.find_task(id, &call.input.caller).await?;
    let failed = |cause| ledger.storage.refuse(cause);
    let (open, mut answers) = (ledger.open_keys(&task).await.map_err(failed)?, Answers::new());
    // Whatever is under a key that is stale or unknown is passed over unread.
    for (key, answer) in given.into_iter().filter(|(key, _)| open.contains(key)) {
        if !answer.is_object() {
            return Err(malformed_response(&key));
        }
        answers.insert(key, Ok(answer));
    }
    ledger.answer_task(&task, answers).await.map_err(failed)?;
    Ok(Output::members("complete", |_| {}))
}

fn result(call: &Call, task: &Task) -> RpcResult<Output> {
    if !task.is_over() && call.signals.lapsed.level() > 0 {
        let advice = "The token is no longer good. The task goes on: ask again with a new one";
        return Err(RpcError::new(RpcError::FORBIDDEN, advice));
    }
    if !task.is_over() {
        return Err(call.runtime.admission.refuse(Refusal::ShuttingDown));
    }
    match task.outcome() {
        TaskResult::Error(error) => Err(error),
        TaskResult::Result(result) => {
            Ok(Output::Tool(result.with_meta(RELATED_TASK, json!({ "taskId": task.stored.id }))))
        }
    }
}

async fn list(ledger: &Ledger, call: &Call, after: (u64, &str)) -> RpcResult<Output> {
    let caller = &call.input.caller;
    let found = ledger.storage.store.list(caller.key(), after, PAGE + 1);
    let found = found.await.map_err(|cause| ledger.storage.refuse(cause))?;
    let last = found.get(PAGE).map(|_| &found[PAGE - 1]);
    let cursor = last.map(|last| format!("{}-{}", last.created, last.id));
    Ok(Output::members("complete", |result| {
        let as_it_stands = |stored: callboard_store::StoredTask| {
            let cancelled = ledger.unwritten.acknowledged.get(&stored.id);
            cancelled.map_or_else(|| stored.into(), |task| Task::clone(&task))
        };
        let tasks = found.into_iter().take(PAGE).map(as_it_stands);
        result.objects("tasks", tasks, |task, members| task.write(call.input.revision, members));
        result.optional("nextCursor", cursor.as_ref());
    }))
}
