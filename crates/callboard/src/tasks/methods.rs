//! The `tasks/*` methods of both eras. Each runs as an Execution, since it waits for the store.

use std::sync::Arc;
use std::time::Duration;

use callboard_protocol::incoming::{Request, required_text};
use callboard_protocol::tasks::RELATED_TASK;
use callboard_protocol::{Capability, Revision, RpcError, excerpt};
use serde_json::json;

use super::Answers;
use super::submit::are_declared;
use super::task::{Outcome, Task};
use super::wait::Waiter;
use crate::HandlerError;
use crate::questions::rounds::malformed_response;
use crate::runtime::admission::{Lane, Refusal};
use crate::runtime::call::Call;
use crate::runtime::caller::Caller;
use crate::runtime::ending::{Ending, Output};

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
    ) -> Result<Self, RpcError> {
        let id = || {
            if revision.is_modern() && !are_declared(request, revision) {
                return Err(RpcError::missing_capabilities(&[Capability::Tasks]));
            }
            required_text("taskId", request.params.task_id).map(|id| excerpt(&id).into_owned())
        };
        let (is_core, has_tasks) = (revision.has_core_tasks(), revision >= Revision::V2025_11_25);
        match &*request.method {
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
            other => Err(RpcError::method_not_found(other)),
        }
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

    pub(crate) async fn perform(&self, call: &Arc<Call>) -> Ending {
        let output = match self {
            Self::Get(id) => get(call, id).await,
            Self::Cancel(id) => cancel(call, id).await,
            Self::Update(id, answers) => update(call, id, answers).await,
            Self::List(created, id) => list(call, (*created, id)).await,
            Self::Result(id) => {
                let task = Waiter::find(call, id).await?.wait(call, Duration::MAX).await?;
                result(call, &task)
            }
        };
        output.map_err(HandlerError::protocol)
    }
}

async fn get(call: &Call, id: &str) -> Result<Output, RpcError> {
    let task = call.runtime.tasks.freshened(call.runtime.find_task(id, call.caller()).await?);
    Ok(Output::members("complete", |result| task.write_in_full(call.input.revision, result)))
}

async fn cancel(call: &Call, id: &str) -> Result<Output, RpcError> {
    let (runtime, revision) = (&call.runtime, call.input.revision);
    match runtime.cancel_own_task(id, call.caller()).await? {
        _ if revision.is_modern() => Ok(Output::members("complete", |_| {})),
        Some(task) => Ok(Output::members("complete", |result| task.write(revision, result))),
        None => {
            Err(RpcError::invalid_params("The task has already ended, and cannot be cancelled"))
        }
    }
}

async fn update(call: &Call, id: &str, given: &str) -> Result<Output, RpcError> {
    let given = call.parse_responses(given)?;
    let task = call.runtime.find_task(id, call.caller()).await?;
    let failed = |cause| call.runtime.store_failed(&cause);
    let (open, mut answers) =
        (call.runtime.open_keys(&task).await.map_err(failed)?, Answers::new());
    // Whatever is under a key that is stale or unknown is passed over unread.
    for (key, answer) in given.into_iter().filter(|(key, _)| open.contains(key)) {
        if !answer.is_object() {
            return Err(malformed_response(&key));
        }
        answers.insert(key, Ok(answer));
    }
    call.runtime.answer_task(&task, answers).await.map_err(failed)?;
    Ok(Output::members("complete", |_| {}))
}

fn result(call: &Call, task: &Task) -> Result<Output, RpcError> {
    if !task.is_over() && call.lapsed.level() > 0 {
        let advice = "The token is no longer good. The task goes on: ask again with a new one";
        return Err(RpcError::new(RpcError::FORBIDDEN, advice));
    }
    if !task.is_over() {
        return Err(call.runtime.refuse(Refusal::ShuttingDown));
    }
    match task.outcome() {
        Outcome::Error(error) => Err(error),
        Outcome::Result(result) => {
            Ok(Output::Tool(result.with_meta(RELATED_TASK, json!({ "taskId": task.stored.id }))))
        }
    }
}

async fn list(call: &Call, after: (u64, &str)) -> Result<Output, RpcError> {
    let (runtime, caller) = (&call.runtime, call.caller());
    let found = async { runtime.storage.store()?.list(caller.key(), after, PAGE + 1).await };
    let found = found.await.map_err(|cause| runtime.store_failed(&cause))?;
    let last = found.get(PAGE).map(|_| &found[PAGE - 1]);
    let cursor = last.map(|last| format!("{}-{}", last.created, last.id));
    Ok(Output::members("complete", |result| {
        let as_it_stands = |stored: callboard_store::StoredTask| {
            let cancelled = runtime.tasks.unwritten.acknowledged.get(&stored.id);
            cancelled.map_or_else(|| stored.into(), |task| Task::clone(&task))
        };
        let tasks = found.into_iter().take(PAGE).map(as_it_stands);
        result.objects("tasks", tasks, |task, members| task.write(call.input.revision, members));
        result.optional("nextCursor", cursor.as_ref());
    }))
}
