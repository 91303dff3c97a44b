//! `/api/tasks` on the admin address: every caller's tasks, with their true causes.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use callboard_protocol::{RawJson, excerpt};
use callboard_store::{STATUSES, Stage, StoreError};
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use http::{Method, StatusCode};
use serde_json::{Value, json};

use super::ledger::Ledger;
use super::sequels::{input_in, is_clean_up};
use super::task::{State, Task, TaskResult, is_an_id};
use crate::outcome::HandlerError;
use crate::runtime::{AdminRequest, AdminResponse, JournalEntry, StepKind};

const PAGE: usize = 100;
const LARGEST_PAGE: usize = 1000;

type Query = HashMap<String, String>;

pub(super) fn route(
    ledger: &Arc<Ledger>,
    request: &AdminRequest<'_>,
) -> Option<BoxFuture<'static, AdminResponse>> {
    let (ledger, mut query) = (ledger.clone(), request.query.clone());
    query.retain(|_, value| !value.is_empty());
    let words: Vec<_> = request.path.split('/').collect();
    let id = words.get(1).map(|id| id.to_lowercase()).unwrap_or_default();
    Some(match (request.method, &words[..]) {
        (&Method::GET, ["tasks"]) => async move { list(&ledger, &query).await }.boxed(),
        (&Method::GET, ["tasks", _]) => async move { show(&ledger, &id, &query).await }.boxed(),
        (&Method::POST, ["tasks", _, "retry"]) => async move { retry(&ledger, &id).await }.boxed(),
        (&Method::POST, ["tasks", _, "cancel"]) => {
            async move { cancel(&ledger, &id).await }.boxed()
        }
        _ => return None,
    })
}

fn unavailable(cause: StoreError) -> (StatusCode, String) {
    (StatusCode::SERVICE_UNAVAILABLE, cause.to_string())
}

fn bad(message: impl Into<String>) -> (StatusCode, String) {
    (StatusCode::BAD_REQUEST, message.into())
}

fn number(query: &Query, name: &str) -> Result<Option<usize>, (StatusCode, String)> {
    let parsed = query.get(name).map(|text| text.parse()).transpose();
    parsed.map_err(|_| bad(format!("`{name}` must be a whole number")))
}

fn limit(query: &Query) -> Result<usize, (StatusCode, String)> {
    Ok(number(query, "limit")?.unwrap_or(PAGE).clamp(1, LARGEST_PAGE))
}

async fn find(ledger: &Ledger, id: &str) -> Result<Task, (StatusCode, String)> {
    let found = if is_an_id(id) { ledger.read(id).await.map_err(unavailable)? } else { None };
    let unknown = || (StatusCode::NOT_FOUND, format!("Unknown or expired task: {}", excerpt(id)));
    let mut task = found.ok_or_else(unknown)?.into();
    ledger.drop_answered(&mut task).await.map_err(unavailable)?;
    Ok(ledger.freshened(task.into()))
}

async fn list(ledger: &Ledger, query: &Query) -> AdminResponse {
    let [status, tool, cursor] =
        ["status", "tool", "cursor"].map(|it| query.get(it).map(String::as_str));
    if status.is_some_and(|status| !STATUSES.contains(&status)) {
        return Err(bad(format!("`status` must be one of {}", STATUSES.join(", "))));
    } else if tool.is_some_and(|tool| tool.contains(char::is_control)) {
        return Err(bad("`tool` must be a tool's name"));
    }
    let before = cursor.map_or(Some((u64::MAX, "")), |cursor| {
        let (created, id) = cursor.split_once('-').filter(|(_, id)| is_an_id(id))?;
        Some((created.parse().ok()?, id))
    });
    let (before, most) =
        (before.ok_or_else(|| bad("`cursor` is not one that a list gave"))?, limit(query)?);
    let found =
        ledger.storage.store.browse((status, tool), before, most + 1).await.map_err(unavailable)?;
    let next =
        found.get(most).map(|_| format!("{}-{}", found[most - 1].created, found[most - 1].id));
    let describe = |stored| summary(&ledger.freshened(Arc::new(Task::from(stored))));
    Ok(
        json!({ "tasks": found.into_iter().take(most).map(describe).collect::<Value>(), "nextCursor": next }),
    )
}

fn time(milliseconds: u64) -> Option<String> {
    let time = SystemTime::UNIX_EPOCH + Duration::from_millis(milliseconds);
    // Past the year 9999 there is no such text.
    (milliseconds < 253_402_300_800_000).then(|| humantime::format_rfc3339_millis(time).to_string())
}

fn summary(Task { stored, status }: &Task) -> Value {
    json!({
        "id": stored.id,
        "tool": stored.tool,
        "status": match status.state {
            State::Working if status.questions.is_empty() => "working",
            State::Working => "input_required",
            State::Succeeded => "completed",
            State::ToolError | State::Failed => "failed",
            State::Cancelled => "cancelled",
        },
        "stage": format!("{:?}", stored.stage).to_lowercase(),
        "message": status.message,
        "isCleanUp": is_clean_up(stored),
        "createdAt": time(stored.created),
        "updatedAt": time(stored.updated),
    })
}

async fn show(ledger: &Ledger, id: &str, query: &Query) -> AdminResponse {
    let (task, store) = (find(ledger, id).await?, &ledger.storage.store);
    let (history, journal) =
        tokio::try_join!(store.history(id), store.journal(id)).map_err(unavailable)?;
    let (Task { stored, status }, input, shown) = (&task, input_in(&history), summary(&task));

    let earlier =
        history.earlier.iter().map(|(started, ended, how)| (*started, Some(*ended), json!(how)));
    let latest = history.started.map(|started| match task.is_over() {
        true => (started, Some(stored.updated), shown["status"].clone()),
        false => (started, None, Value::Null),
    });
    let attempt = |(started, ended, outcome): (u64, Option<u64>, Value)| json!({ "startedAt": time(started), "endedAt": ended.and_then(time), "outcome": outcome });
    let steps = steps_in(journal.iter().filter_map(|it| serde_json::from_str(&it.body).ok()));
    let most = limit(query)?;
    let from = number(query, "from")?.unwrap_or(steps.len().saturating_sub(most));
    let is_waiting = stored.stage == Stage::Waiting || !status.questions.is_empty();
    let until = history.due.filter(|_| stored.stage == Stage::Waiting).and_then(time);
    let outcome = task.is_over().then(|| task.outcome());
    let cause = history.parts.get("cause").and_then(|json| serde_json::from_str(json).ok());
    let has_failed = matches!(status.state, State::Failed | State::ToolError);
    let more = json!({
        "caller": input.as_ref().and_then(|it| it.caller.claims()).map_or(&*stored.caller, |it| it.subject()),
        "deployment": stored.deployment,
        "arguments": input.as_ref().and_then(|it| as_json(&it.arguments)),
        "attempts": earlier.chain(latest).map(attempt).collect::<Value>(),
        "stepCount": steps.len(),
        "steps": steps.iter().skip(from).take(most).map(describe_step).collect::<Value>(),
        "checkpoint": history.parts.get("checkpoint").and_then(|json| as_json(json)),
        "waitingFor": is_waiting.then(|| json!({ "until": until, "questions": status.questions })),
        "result": if let Some(TaskResult::Result(result)) = &outcome { Some(result) } else { None },
        "cause": cause.or(status.message.clone()).filter(|_| has_failed),
        "follows": input.as_ref().and_then(|it| it.lineage.follows.as_ref()),
        "retry": history.parts.get("retry"),
        "cleanUp": history.parts.get("clean_up"),
    });
    let members =
        [shown, more].into_iter().filter_map(|mut it| it.as_object_mut().map(std::mem::take));
    Ok(members.flatten().collect())
}

/// A value as a tree, or the start of its text if that would be large.
fn as_json(json: &str) -> Option<Value> {
    const LARGEST: usize = 64 << 10;
    let start = || format!("{}… ({} bytes)", &json[..json.floor_char_boundary(1024)], json.len());
    if json.len() > LARGEST { Some(start().into()) } else { serde_json::from_str(json).ok() }
}

/// Each step as it last stood, in the order in which they were first written.
fn steps_in(entries: impl Iterator<Item = JournalEntry>) -> Vec<JournalEntry> {
    let (mut steps, mut positions) = (Vec::<JournalEntry>::new(), HashMap::new());
    for mut entry in entries {
        match *positions.entry(entry.path()).or_insert(steps.len()) {
            new if new == steps.len() => steps.push(entry),
            known => std::mem::swap(&mut steps[known], &mut entry),
        }
    }
    steps
}

fn describe_step(step: &JournalEntry) -> Value {
    json!({
        "name": if step.kind == StepKind::Question { "question" } else { &step.name },
        "number": step.number,
        "kind": step.kind,
        "status": match (step.ended, step.due, &step.error) {
            (Some(_), _, None) => "completed",
            (Some(_), ..) => "failed",
            (None, Some(_), _) => "waiting",
            (None, None, _) => "started",
        },
        "tries": step.tries,
        "startedAt": time(step.started),
        "endedAt": step.ended.and_then(time),
        "dueAt": step.due.and_then(time),
        "value": step.value.as_ref().map(RawJson::get).and_then(as_json),
        "cause": step.error.clone().map(|error| HandlerError::from(error).cause()),
    })
}

async fn retry(ledger: &Ledger, id: &str) -> AdminResponse {
    let task = find(ledger, id).await?;
    let retried = ledger.retry(&task).await.map_err(unavailable)?;
    let retry = retried.map_err(|why| (StatusCode::CONFLICT, why.into()))?;
    tracing::info!(tool = task.stored.tool, task = id, retry, "retried by the operator");
    Ok(json!({ "id": retry }))
}

async fn cancel(ledger: &Ledger, id: &str) -> AdminResponse {
    let task = find(ledger, id).await?;
    let cancelled = ledger.cancel_task(&task.stored).await;
    match cancelled.map_err(|error| (StatusCode::SERVICE_UNAVAILABLE, error.message))? {
        Some(_) => tracing::info!(tool = task.stored.tool, task = id, "cancelled by the operator"),
        None if task.status.state == State::Cancelled => {}
        None => return Err((StatusCode::CONFLICT, "The task has already ended".into())),
    }
    Ok(json!({ "id": id }))
}
