//! What `/metrics` says of tasks.

use std::time::{Duration, Instant};

use callboard::Revision;
use callboard::prelude::*;

use super::lab::{Lab, named, server};
use crate::support::memory::clients;
use crate::support::metrics::Scrape;
use crate::support::{ERAS, wait_until};

const STATUSES: [&str; 3] = ["completed", "failed", "cancelled"];

#[test]
fn the_series_start_at_zero_and_count_each_task_once() {
    for era in ERAS {
        let (lab, client) = Lab::with_client(server(), era);
        let before = lab.metrics();
        for name in ["tasks", "tasks_created_total", "tasks_finished_total", "task_retries_total"] {
            assert_eq!(before.of_tool(&format!("callboard_{name}"), "ends"), 0.0);
        }
        for how in ["well", "well", "panic"] {
            client.outcome(&client.start("ends", json!({ "how": how })));
        }
        client.cancel(&client.start("held", named("a")));

        let finished = |tool| STATUSES.map(|status| lab.metrics().tasks_finished(tool, status));
        wait_until("the counts", || finished("ends") == [2, 1, 0] && finished("held") == [0, 0, 1]);
        lab.wait_for_calls("held", "cancelled", 1);
        wait_until("no task to run", || lab.metrics().value("callboard_tasks", &[]) == 0.0);
        let after = lab.metrics();
        assert_eq!(after.of_tool("callboard_tasks_created_total", "ends"), 3.0);
        assert_eq!(after.of_tool("mcp_tool_calls_total", "ends"), 3.0);
        assert_eq!((after.calls("ends", "ok"), after.calls("ends", "crash")), (2, 1));
    }
}

#[test]
fn a_call_that_waits_for_its_task_is_counted_once_too() {
    for mut client in clients(server) {
        client.call("ends", json!({ "how": "well" }));
        for name in ["calls_total", "duration_seconds_count", "output_tokens_count"] {
            assert_eq!(
                client.metrics().of_tool(&format!("mcp_tool_{name}"), "ends"),
                1.0,
                "{name}"
            );
        }
    }
}

#[test]
fn latency_is_the_time_that_a_task_ran_and_its_wait_is_apart() {
    const HELD_FOR: Duration = Duration::from_millis(500);
    let (lab, client) = Lab::with_client(server().max_tasks(1), Revision::MODERN);
    client.start("held", named("a"));
    lab.journal.wait_for("start a");
    let queued = client.start("tasks_only", json!({}));
    let submitted = lab.metrics();
    assert_eq!(submitted.of_tool("mcp_tool_duration_seconds_count", "held"), 0.0);
    assert_eq!((submitted.calls("held", "ok"), submitted.in_flight("held")), (0, 1));

    std::thread::sleep(HELD_FOR);
    let released = Instant::now();
    lab.journal.note("end a");
    client.until_status(&queued, "completed");
    let since_release = released.elapsed().as_secs_f64();
    let metrics = lab.metrics();
    let seconds = |name, tool| metrics.of_tool(&format!("mcp_tool_{name}_seconds_sum"), tool);
    // Each of these follows from the order of events, however slow the machine is.
    assert!(seconds("duration", "held") >= HELD_FOR.as_secs_f64());
    assert!(seconds("queue_wait", "tasks_only") >= HELD_FOR.as_secs_f64());
    assert!(seconds("duration", "tasks_only") <= since_release);
    assert_eq!(seconds("queue_wait", "held"), 0.0);
}
