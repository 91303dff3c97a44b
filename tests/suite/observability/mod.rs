//! What an operator sees, and what keeps a result from flooding the model.

mod collector;
mod reader;

mod admin;
mod budgets;
mod counters;
mod export;
mod logs;
mod metrics;
mod own_telemetry;
mod pages;
mod traces;

use std::process::Command;

use callboard::prelude::*;

use crate::support::process::workbench;

const TRACE: &str = "4bf92f3577b34da6a3ce929d0e0e4736";
const PARENT: &str = "00f067aa0ba902b7";

/// One tool for each place where a handler runs.
const OBSERVERS: [&str; 4] = ["observe", "observe_blocking", "observe_isolated", "observe_task"];

/// The workbench with all of [`OBSERVERS`].
fn with_observers(flags: &[&str]) -> Command {
    let mut command = workbench(flags);
    command.env("WORKBENCH_OBSERVE_ISOLATED", "1");
    command
}

/// A sampled `traceparent` under [`PARENT`].
fn traceparent(trace: &str) -> String {
    format!("00-{trace}-{PARENT}-01")
}

fn trace_id(number: usize) -> String {
    format!("{:032x}", number + 1)
}

fn in_trace(trace: &str, mut request: Value) -> Value {
    request["params"]["_meta"]["traceparent"] = json!(traceparent(trace));
    request
}
