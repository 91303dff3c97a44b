//! What becomes of tasks when their server is killed, or asked to stop.

use std::os::unix::process::ExitStatusExt;

use callboard::prelude::*;
use callboard::{Revision, RpcError};
use rustix::process::{Pid, Signal, kill_process};

use super::site::{Site, brief, endless, silent};
use crate::support::messages::{assert_error, call, text_of};
use crate::support::metrics::Scrape;
use crate::support::process::{ANY_PORT, Process, everything, workbench};
use crate::support::stdio::StdioServer;
use crate::support::{assert_has, assert_mentions};

/// Async, blocking and isolated.
const RESUMABLE: [&str; 3] = ["job", "job_blocking", "job_isolated"];

#[test]
fn each_kind_of_tool_runs_as_a_task_to_its_end_or_its_cancellation() {
    let site = Site::new();
    let server = site.workbench();
    for tool in RESUMABLE {
        let id = server.start(tool, json!({ "steps": 3, "step_ms": 1 }));
        let result = &server.outcome(&id)["result"];
        assert_eq!(result["structuredContent"], json!({ "attempt": 1, "resumed_from": 0 }));
        assert_eq!(server.ran(&site.starts(&id)[0]), tool != "job_isolated");

        let id = server.start(tool, endless());
        server.step_reached(&id);
        server.cancel(&id);
        server.process.wait_for_calls(tool, "cancelled", 1);
    }
}

#[test]
fn the_death_of_a_worker_fails_its_task_masked_and_nothing_else() {
    let site = Site::new();
    let server = site.workbench();
    let id = server.start("job_isolated", silent());
    let worker = site.wait_for_start(&id, 1)["process"].as_i64().unwrap();
    kill_process(Pid::from_raw(worker as i32).unwrap(), Signal::KILL).unwrap();
    let error = json!({ "code": -32603, "message": "Error executing tool job_isolated" });
    assert_has(&server.outcome(&id), json!({ "status": "failed", "error": error }));
    server.until_status(&server.start("job_isolated", brief()), "completed");
}

#[test]
fn after_a_kill_each_task_tells_the_truth() {
    let site = Site::new();
    let mut first = site.serve(workbench(&["--max-tasks", "5"]));
    let finished = first.start("job_once", brief());
    let result = first.outcome(&finished);
    let once = first.start("job_once", silent());
    let resumable = RESUMABLE.map(|tool| first.start(tool, endless()));
    let cancelled = first.start("job", silent());
    let steps = resumable.each_ref().map(|id| first.step_reached(id));
    [&once, &cancelled].into_iter().for_each(|id| drop(site.wait_for_start(id, 1)));
    let queued = first.start("job_once", brief());
    first.process.kill();

    let second = site.workbench();
    second.cancel(&cancelled);
    assert_eq!(second.get(&finished), result);
    second.until_status(&queued, "completed");
    let failed = second.until_status(&once, "failed");
    assert_error(&failed, RpcError::INTERRUPTED, &["interrupted", "not run again"]);
    assert_eq!(failed["statusMessage"], failed["error"]["message"]);
    for ((id, step), tool) in resumable.iter().zip(steps).zip(RESUMABLE) {
        let run = &site.wait_for_start(id, 2)["run"];
        assert!(run["attempt"] == 2 && run["resumed_from"].as_u64() >= Some(step), "{run}");
        assert!(second.step_reached(id) > step);
        assert_eq!(second.process.metrics().of_tool("callboard_task_retries_total", tool), 1.0);
    }
    assert_eq!([&once, &queued, &cancelled].map(|id| site.starts(id).len()), [1, 1, 1]);
}

#[test]
fn a_task_that_kills_its_server_does_so_three_times_and_no_more() {
    let site = Site::new();
    let start = || Process::spawn(site.adopt(workbench(&["--http", ANY_PORT, "--admin", "off"])));
    // Queued behind another, so that the first server lives to acknowledge it.
    let first = site.serve(workbench(&["--max-tasks", "1", "--drain-timeout", "0s"]));
    first.start("job_once", silent());
    let id = first.start("job_poison", json!({}));
    first.shut_down();
    for attempt in 1..=3 {
        assert_eq!(start().wait_for_exit().signal(), Some(Signal::ABORT.as_raw()));
        assert_eq!(site.wait_for_start(&id, attempt)["run"]["attempt"], attempt);
    }
    let last = site.workbench();
    assert_error(&last.outcome(&id), RpcError::INTERRUPTED, &["3 attempts", "not run again"]);
    assert_eq!(site.starts(&id).len(), 3);
}

#[test]
fn a_graceful_stop_hands_resumable_tasks_over_and_costs_no_attempt() {
    let site = Site::new();
    let mut server = site.workbench();
    let ids = RESUMABLE.map(|tool| server.start(tool, endless()));
    // More often than a task has attempts.
    for number in 2..=5 {
        let steps = ids.each_ref().map(|id| server.step_reached(id));
        server.shut_down();
        server = site.workbench();
        for (id, step) in ids.iter().zip(steps) {
            let run = &site.wait_for_start(id, number)["run"];
            assert!(run["attempt"] == 1 && run["resumed_from"].as_u64() >= Some(step), "{run}");
        }
    }
    assert_eq!(server.process.metrics().value("callboard_task_retries_total", &[]), 0.0);
}

#[test]
fn a_handover_in_a_later_attempt_is_not_another_retry() {
    let site = Site::new();
    let mut first = site.workbench();
    let id = first.start("job", silent());
    site.wait_for_start(&id, 1);
    first.process.kill();
    for (start, retries) in [(2, 1.0), (3, 0.0)] {
        let server = site.workbench();
        assert_eq!(site.wait_for_start(&id, start)["run"]["attempt"], 2);
        assert_eq!(server.process.metrics().value("callboard_task_retries_total", &[]), retries);
        server.shut_down();
    }
}

#[test]
fn a_graceful_stop_lets_other_tasks_finish_until_the_drain_is_over() {
    let site = Site::new();
    let patient = site.serve(workbench(&["--drain-timeout", "1h"]));
    let finishing = patient.start("job_once", json!({ "steps": 2, "step_ms": 500 }));
    patient.shut_down();
    let hasty = site.serve(workbench(&["--drain-timeout", "10ms"]));
    assert_eq!(hasty.get(&finishing)["status"], "completed");
    let cut_off = hasty.start("job_once", silent());
    hasty.shut_down();
    assert_error(&site.workbench().outcome(&cut_off), RpcError::INTERRUPTED, &["interrupted"]);
}

#[test]
fn a_stop_does_not_wait_for_an_answer_that_cannot_come() {
    let site = Site::new();
    let server = site.serve(everything(&["--drain-timeout", "1h"]));
    let id = server.start("confirm_delete", json!({ "filename": "a" }));
    server.questions(&id, 1);
    server.shut_down();
    let ended = site.serve(everything(&[])).outcome(&id);
    assert_has(
        &ended,
        json!({ "error": { "code": RpcError::INTERRUPTED }, "inputRequests": null }),
    );
}

#[test]
fn a_host_that_leaves_gets_a_handle_which_works_with_its_next_server() {
    let site = Site::new();
    let connect = |flags| StdioServer::connect(site.adopt(workbench(flags)), Revision::LEGACY);
    let mut first = connect(&["--handle-after", "1h"]);
    first.send(call(1, "job", endless()));
    first.process.wait_for_in_flight("job", 1);
    let handle = first.finish().pop().unwrap()["result"]["structuredContent"].take();
    let arguments = json!({ "task_id": handle["task_id"] });

    let mut second = connect(&["--handle-after", "50ms"]);
    second.process.wait_for_in_flight("job", 1);
    assert_mentions(
        text_of(&second.ask(call(2, "wait_for_task", arguments.clone()))),
        &["job has not"],
    );
    assert_eq!(text_of(&second.ask(call(3, "cancel_task", arguments))), "The task is cancelled.");
}
