//! Tasks for clients that have none: a handle, and two tools with which the model uses it.

use std::sync::Arc;
use std::time::Duration;

use callboard_protocol::{RpcError, ToolResult};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use super::task::{Outcome, Task};
use super::wait::Waiter;
use crate::authoring::error::Failure;
use crate::hosting::settings::Settings;
use crate::runtime::admission::Lane;
use crate::runtime::call::Call;
use crate::{Context, HandlerError, Tool};

const WAIT: &str = "wait_for_task";
const CANCEL: &str = "cancel_task";

#[derive(Deserialize, JsonSchema)]
struct Handle {
    /// The id that a long-running tool gave.
    task_id: String,
}

/// The deadline of a call that waits for a task. It matters only while a question is open.
pub(crate) fn time_to_wait(settings: &Settings) -> Duration {
    settings.handle_after.saturating_add(settings.timeout)
}

/// The tools that come with the first task tool.
pub(crate) fn tools(settings: &Settings) -> [Tool; 2] {
    let waiting = "Wait for a long-running tool that gave a task_id, and get its result. If it \
        is still running after a while, call this again.";
    let wait =
        Tool::new(WAIT, wait).description(waiting).read_only(true).timeout(time_to_wait(settings));
    let cancel =
        Tool::new(CANCEL, cancel).description("Stop a tool that gave a task_id.").idempotent(true);
    [wait.in_lane(Lane::Wait), cancel.in_lane(Lane::Steer)].map(Tool::without_budget)
}

/// Whether a tool is one of these two, for which a client with tasks has no use.
pub(crate) fn is_for_handles(tool: &str) -> bool {
    [WAIT, CANCEL].contains(&tool)
}

async fn wait(context: Context, handle: Handle) -> Result<ToolResult, HandlerError> {
    let waiter = Waiter::find(&context.call, handle.task_id.trim()).await.map_err(for_the_model)?;
    result_or_handle(&context.call, waiter).await
}

async fn cancel(context: Context, handle: Handle) -> Result<&'static str, HandlerError> {
    let (runtime, caller) = (&context.call.runtime, context.call.caller());
    let cancelled = runtime.cancel_own_task(handle.task_id.trim(), caller);
    Ok(match cancelled.await.map_err(HandlerError::protocol).map_err(for_the_model)? {
        Some(_) => "The task is cancelled.",
        None => "The task had already ended. `wait_for_task` says how.",
    })
}

/// The model chose the id, so it is the one to be told that there is no such task.
fn for_the_model(error: HandlerError) -> HandlerError {
    match error.into_failure() {
        Failure::Protocol(error) if error.code == RpcError::INVALID_PARAMS => {
            HandlerError::not_found(error.message)
        }
        other => other.into(),
    }
}

pub(super) async fn result_or_handle(
    call: &Arc<Call>,
    waiter: Waiter,
) -> Result<ToolResult, HandlerError> {
    let task = waiter.wait(call, call.runtime.settings.handle_after).await?;
    if !task.is_over() {
        return Ok(handle(&call.runtime.tasks.freshened(task)));
    }
    match task.outcome() {
        Outcome::Result(result) => Ok(result),
        Outcome::Error(error) => match error.code {
            // As an ordinary call would have ended.
            RpcError::INTERNAL_ERROR | RpcError::TIMED_OUT | RpcError::INTERRUPTED => {
                Ok(ToolResult::error(error.message))
            }
            _ => Err(HandlerError::protocol(error)),
        },
    }
}

fn handle(task: &Task) -> ToolResult {
    let (id, tool) = (&task.stored.id, &task.stored.tool);
    let state = task.status.message.as_ref().map(|it| format!(" ({it})")).unwrap_or_default();
    let text = format!(
        "{tool} has not finished yet{state}. It goes on in the background, so do not call it \
         again. For its result, call {WAIT} with {{\"task_id\": \"{id}\"}}. To stop it, call \
         {CANCEL} with the same."
    );
    // Some hosts show the model only the structured part.
    let structured = json!({ "status": "working", "task_id": id, "message": text });
    ToolResult::new([text]).with_structured(&structured)
}
