//! Tasks for clients that have none: a handle, and two tools with which the model uses it.

use std::sync::Arc;
use std::time::Duration;

use callboard_protocol::{RpcError, ToolResult};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use super::ledger::Ledger;
use super::task::{Task, TaskResult};
use super::wait::Waiter;
use crate::admission::Lane;
use crate::outcome::{HandlerError, HandlerResult};
use crate::runtime::{Call, Context, Tool};
use crate::settings::Settings;

const WAIT: &str = "wait_for_task";
const CANCEL: &str = "cancel_task";
/// A client with tasks has no use for these.
pub(super) const NAMES: [&str; 2] = [WAIT, CANCEL];

#[derive(Deserialize, JsonSchema)]
struct Handle {
    /// The id that a long-running tool gave.
    task_id: String,
}

/// The deadline of a call that waits for a task. It matters only while a question is open.
pub(crate) fn time_to_wait(settings: &Settings) -> Duration {
    settings.handle_after.saturating_add(settings.timeout)
}

pub(super) fn tools(ledger: &Arc<Ledger>, settings: &Settings) -> Vec<Tool> {
    let waiting = "Wait for a long-running tool that gave a task_id, and get its result. If it \
        is still running after a while, call this again.";
    let [waits, cancels] = [ledger; 2].map(Arc::clone);
    let wait = Tool::new(WAIT, move |context, handle| wait(waits.clone(), context, handle));
    let wait = wait.description(waiting).read_only(true).timeout(time_to_wait(settings));
    let cancel = Tool::new(CANCEL, move |context, handle| cancel(cancels.clone(), context, handle));
    let cancel = cancel.description("Stop a tool that gave a task_id.").idempotent(true);
    vec![wait.built_in(Lane::Wait), cancel.built_in(Lane::Steer)]
}

async fn wait(ledger: Arc<Ledger>, context: Context, it: Handle) -> HandlerResult<ToolResult> {
    let waiter = Waiter::find(&ledger, &context.call, it.task_id.trim()).await;
    result_or_handle(&context.call, waiter.map_err(for_the_model)?).await
}

async fn cancel(ledger: Arc<Ledger>, context: Context, it: Handle) -> HandlerResult<&'static str> {
    let cancelled = ledger.cancel_own_task(it.task_id.trim(), &context.call.input.caller);
    Ok(match cancelled.await.map_err(for_the_model)? {
        Some(_) => "The task is cancelled.",
        None => "The task had already ended. `wait_for_task` says how.",
    })
}

/// The model chose the id, so it is the one to be told that there is no such task.
fn for_the_model(error: RpcError) -> HandlerError {
    match error.code {
        RpcError::INVALID_PARAMS => HandlerError::not_found(error.message),
        _ => HandlerError::protocol(error),
    }
}

pub(super) async fn result_or_handle(
    call: &Arc<Call>,
    waiter: Waiter,
) -> HandlerResult<ToolResult> {
    let ledger = waiter.watch.ledger.clone();
    let task = waiter.wait(call, call.runtime.settings.handle_after).await?;
    if !task.is_over() {
        return Ok(handle(&ledger.freshened(task)));
    }
    match task.outcome() {
        TaskResult::Result(result) => Ok(result),
        TaskResult::Error(error) => match error.code {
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
