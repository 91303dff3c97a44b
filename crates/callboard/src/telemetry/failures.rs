//! The latest failures, for the console. No argument, result or cause is among them.

use std::collections::VecDeque;
use std::time::SystemTime;

use parking_lot::Mutex;
use serde::Serialize;

use crate::observer::{ActorKind, Event, Observer};
use crate::outcome::Outcome;

const MOST: usize = 100;

/// Oldest first.
#[derive(Default)]
pub(crate) struct Failures(Mutex<VecDeque<Noted>>);

#[derive(Clone, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Noted {
    at: String,
    kind: &'static str,
    name: String,
    outcome: &'static str,
    call: Option<u64>,
    seconds: Option<f64>,
    trace_id: Option<String>,
}

impl Failures {
    pub(crate) fn newest_first(&self) -> Vec<Noted> {
        self.0.lock().iter().rev().cloned().collect()
    }
}

impl Observer for Failures {
    #[inline(always)]
    fn observe(&self, event: &Event<'_>) {
        use Outcome::{Cancelled, InputRequired};
        let noted = match *event {
            Event::CallEnded(call)
                if !matches!(call.outcome, Outcome::Ok | InputRequired | Cancelled) =>
            {
                Noted {
                    kind: call.handler.kind,
                    name: call.handler.name.clone(),
                    outcome: call.outcome.label(),
                    call: Some(call.id),
                    seconds: Some(call.elapsed.as_secs_f64()),
                    trace_id: call.trace.id.map(|id| id.to_string()),
                    ..Noted::default()
                }
            }
            // An Execution's failure is its call's.
            Event::ActorFailed(kind) if kind != ActorKind::Execution => Noted {
                kind: "actor",
                name: kind.label().into(),
                outcome: "failed",
                ..Noted::default()
            },
            _ => return,
        };
        let at = humantime::format_rfc3339_millis(SystemTime::now()).to_string();
        let mut failures = self.0.lock();
        (failures.len() == MOST).then(|| failures.pop_front());
        failures.push_back(Noted { at, ..noted });
    }
}
