//! What the console shows that the metrics cannot: calls, failures and the tree.
//!
//! No argument, result or cause is in it. A call's id leads to those in the log.

use std::collections::HashMap;
use std::sync::Arc;

use callboard_protocol::excerpt;
use serde_json::{Value, json};

use super::Admin;
use crate::observer::ActorKind;
use crate::outcome::{RpcResult, Stop, Stoppable};
use crate::runtime::{Call, Holdings, Runtime};
use crate::supervision::ActorInfo;
use crate::telemetry::Telemetry;

/// More than a person reads. The filter finds the others.
const MOST_CALLS: usize = 200;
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

/// `?find=` keeps the calls whose name has this text, or whose id it is.
pub(super) struct Filter(String);

impl Filter {
    pub(super) fn new(text: &str) -> Self {
        Self(text.trim().to_lowercase())
    }

    fn keeps(&self, call: &Call) -> bool {
        self.0.parse() == Ok(call.id) || call.entry.info.name.to_lowercase().contains(&self.0)
    }
}

pub(super) fn state(admin: &Admin, filter: &Filter) -> String {
    let runtime = &admin.server.runtime;
    let mut calls = runtime.calls.all();
    // Those that only wait for a task are shown as the task.
    calls.retain(|call| call.input.is_for_handler() && call.stop_reason().is_none());
    let running = calls.len();
    calls.retain(|call| filter.keeps(call));
    calls.sort_unstable_by_key(|call| call.id);
    let (about, Telemetry { failures, watchdog, started, .. }) =
        (&runtime.responder.implementation, &admin.telemetry);
    json!({
        "server": {
            "name": about.name,
            "version": about.version,
            "isReady": runtime.lifecycle.is_ready(),
            "stall": watchdog.hold_up.lock().describe(),
            "seconds": started.elapsed().unwrap_or_default().as_secs(),
        },
        "running": running,
        "matching": calls.len(),
        "calls": calls.iter().take(MOST_CALLS).map(describe_call).collect::<Value>(),
        "failures": failures.newest_first(),
        "tree": describe_tree(&admin.server.actors()),
    })
    .to_string()
}

fn describe_call(call: &Arc<Call>) -> Value {
    let (run, progress) = (call.input.task_run(), call.conversation.lock().progress.clone());
    let state = match &*call.holdings.lock() {
        Holdings { open_questions: 1.., .. } => "asking",
        holdings if holdings.permits.handler.is_some() => "running",
        _ => "queued",
    };
    json!({
        "id": call.id,
        "kind": run.map_or(call.entry.info.kind, |_| "task"),
        "name": call.entry.info.name,
        "state": state,
        "seconds": call.started.elapsed().as_secs_f64(),
        "attempt": run.map(|run| run.number),
        "client": call.input.client_info().map(|client| excerpt(&client.name).into_owned()),
        "done": progress.as_ref().map(|progress| progress.done),
        "total": progress.as_ref().and_then(|progress| progress.total),
        "message": progress.as_ref().and_then(|it| it.message.as_deref()).map(excerpt),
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
    use ActorKind::*;
    [Router, Pool, Background, Worker, Upstream, Session].map(group).into()
}

/// Says whether the call was running.
pub(super) async fn cancel(runtime: &Runtime, id: u64) -> RpcResult<bool> {
    let Some(call) = runtime.calls.get(id) else { return Ok(false) };
    tracing::info!(tool = call.entry.info.name, call = id, "cancelled from the console");
    match call.input.relay().and_then(|relay| relay.cancel()) {
        Some(cancelling) => cancelling.await?,
        None => call.stop(Stop::ByOperator),
    }
    Ok(true)
}
