//! What the console shows that the metrics cannot: calls, failures and the tree.
//!
//! No argument, result or cause is in it. A call's id leads to those in the log.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::time::SystemTime;

use callboard_protocol::{RpcError, excerpt};
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::metrics::Outcome;
use crate::runtime::Runtime;
use crate::runtime::call::Call;
use crate::runtime::ending::Stop;
use crate::runtime::outbox::Stoppable;
use crate::{ActorInfo, ActorKind, ServerHandle};

/// More than a person reads. The filter finds the others.
const MOST_CALLS: usize = 200;
const MOST_FAILURES: usize = 100;
const MOST_BRANCHES: usize = 30;

/// A file of the page, with its type.
pub(super) fn asset(path: &str) -> Option<(&'static str, &'static str)> {
    macro_rules! scripts {
        ($($name:literal)*) => {
            match path.strip_suffix(".js")? {
                $($name => include_str!(concat!("page/", $name, ".js")),)*
                _ => return None,
            }
        };
    }
    Some(match path {
        "" => ("text/html; charset=utf-8", include_str!("page/index.html")),
        "style.css" => ("text/css; charset=utf-8", include_str!("page/style.css")),
        "icon.svg" => ("image/svg+xml", include_str!("page/icon.svg")),
        _ => (
            "text/javascript; charset=utf-8",
            scripts! {
                "api" "calls" "chart" "dom" "failures" "format" "history" "main" "metrics"
                "notice" "overview" "rows" "tools" "tree"
            },
        ),
    })
}

/// The latest failures, oldest first.
#[derive(Default)]
pub(crate) struct Failures(Mutex<VecDeque<Failure>>);

struct Failure {
    at: SystemTime,
    kind: &'static str,
    name: String,
    outcome: &'static str,
    call: Option<(u64, f64, Option<opentelemetry::TraceId>)>,
}

impl Failures {
    pub(crate) fn note_call(&self, call: &Call, outcome: Outcome) {
        if !matches!(outcome, Outcome::Ok | Outcome::InputRequired | Outcome::Cancelled) {
            let facts = (call.id, call.started.elapsed().as_secs_f64(), call.trace_id);
            self.note(call.entry.kind(), &call.entry.name, outcome.label(), Some(facts));
        }
    }

    pub(crate) fn note_actor(&self, kind: ActorKind) {
        // An Execution's failure is its call's.
        if kind != ActorKind::Execution {
            self.note("actor", kind.label(), "failed", None);
        }
    }

    fn note(
        &self,
        kind: &'static str,
        name: &str,
        outcome: &'static str,
        call: Option<(u64, f64, Option<opentelemetry::TraceId>)>,
    ) {
        let failure = Failure { at: SystemTime::now(), kind, name: name.into(), outcome, call };
        let mut failures = self.0.lock();
        if failures.len() == MOST_FAILURES {
            failures.pop_front();
        }
        failures.push_back(failure);
    }

    fn describe(&self) -> Value {
        let describe = |failure: &Failure| {
            json!({
                "at": humantime::format_rfc3339_millis(failure.at).to_string(),
                "kind": failure.kind,
                "name": failure.name,
                "outcome": failure.outcome,
                "call": failure.call.map(|(id, ..)| id),
                "seconds": failure.call.map(|(_, seconds, _)| seconds),
                "traceId": failure.call.and_then(|(.., trace)| trace).map(|id| id.to_string()),
            })
        };
        self.0.lock().iter().rev().map(describe).collect()
    }
}

/// `?find=` keeps the calls whose name has this text, or whose id it is.
pub(super) struct Filter(String);

impl Filter {
    pub(super) fn parse(query: &str) -> Self {
        let text = query.split('&').find_map(|pair| pair.strip_prefix("find=")).unwrap_or_default();
        Self(percent_encoding::percent_decode_str(text).decode_utf8_lossy().trim().to_lowercase())
    }

    fn keeps(&self, call: &Call) -> bool {
        self.0.parse() == Ok(call.id) || call.entry.name.to_lowercase().contains(&self.0)
    }
}

pub(super) fn state(server: &ServerHandle, filter: &Filter) -> String {
    let runtime = &server.runtime;
    let mut calls = runtime.waiting_calls();
    // Those that only wait for a task are shown as the task.
    calls.retain(|call| {
        !call.is_submission() && !call.is_about_tasks() && call.stop_reason().is_none()
    });
    let running = calls.len();
    calls.retain(|call| filter.keeps(call));
    calls.sort_unstable_by_key(|call| call.id);
    let about = &runtime.identity.implementation;
    json!({
        "server": {
            "name": about.name,
            "version": about.version,
            "isReady": runtime.is_ready(),
            "stall": runtime.hold_up.lock().describe(),
            "seconds": runtime.started.elapsed().unwrap_or_default().as_secs(),
        },
        "running": running,
        "matching": calls.len(),
        "calls": calls.iter().take(MOST_CALLS).map(describe_call).collect::<Value>(),
        "failures": runtime.failures.describe(),
        "tree": describe_tree(&server.actors()),
    })
    .to_string()
}

fn describe_call(call: &Arc<Call>) -> Value {
    let attempt = call.attempt();
    let is_asking = call.awaits_client()
        || attempt
            .and_then(|it| call.runtime.tasks.attempt(&it.task))
            .is_some_and(|it| it.is_asking());
    let client = call.client_info().map(|client| excerpt(&client.name).into_owned());
    let state = call.state.lock();
    json!({
        "id": call.id,
        "kind": attempt.map_or(call.entry.kind(), |_| "task"),
        "name": call.entry.name,
        "state": if is_asking { "asking" } else if state.permit.is_some() { "running" } else { "queued" },
        "seconds": call.started.elapsed().as_secs_f64(),
        "attempt": attempt.map(|attempt| attempt.number),
        "client": client,
        "done": state.progress.as_ref().map(|progress| progress.done),
        "total": state.progress.as_ref().and_then(|progress| progress.total),
        "message": state.progress.as_ref().and_then(|it| it.message.as_deref()).map(excerpt),
    })
}

/// The router's children other than Executions, each with a count of its own.
fn describe_tree(actors: &[ActorInfo]) -> Value {
    let mut executions = HashMap::<Option<u64>, usize>::new();
    for actor in actors.iter().filter(|actor| actor.kind == ActorKind::Execution) {
        *executions.entry(actor.supervisor).or_default() += 1;
    }
    let under = |actor: &ActorInfo| executions.get(&Some(actor.id)).copied().unwrap_or(0);
    let group = |kind: ActorKind| {
        let mut members: Vec<_> = actors.iter().filter(|actor| actor.kind == kind).collect();
        members.sort_by_key(|actor| (std::cmp::Reverse(under(actor)), actor.id));
        let shown = members.iter().take(MOST_BRANCHES);
        let shown: Value =
            shown.map(|it| json!({ "id": it.id, "executions": under(it) })).collect();
        json!({ "kind": kind.label(), "count": members.len(), "busiest": shown })
    };
    [ActorKind::Router, ActorKind::Pool, ActorKind::Worker, ActorKind::Session].map(group).into()
}

/// Says whether the call was running.
pub(super) async fn cancel(runtime: &Runtime, id: u64) -> Result<bool, RpcError> {
    let Some(call) = runtime.waiting.get(&id).map(|call| call.clone()) else { return Ok(false) };
    tracing::info!(tool = call.entry.name, call = id, "cancelled from the console");
    match call.attempt().and_then(|attempt| runtime.tasks.attempt(&attempt.task)) {
        Some(attempt) => {
            runtime
                .cancel_task(&attempt.stored)
                .await
                .map_err(|cause| runtime.store_failed(&cause))?;
        }
        None => call.stop(Stop::ByOperator),
    }
    Ok(true)
}
