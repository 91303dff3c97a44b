//! Tasks can be watched and stopped whatever else is refused.

use callboard::prelude::*;
use callboard::{Revision, RpcError};

use super::client::id_in;
use super::site::{Site, brief, endless, silent};
use crate::support::FOREVER_MS;
use crate::support::messages::*;
use crate::support::metrics::Scrape;
use crate::support::process::workbench;
use crate::support::served::HttpClient;
use crate::support::stdio::StdioServer;

fn about(method: &str, id: &str) -> Value {
    with_tasks(request(method, method, json!({ "taskId": id })))
}

#[test]
fn a_limit_on_work_does_not_stop_anyone_watching_or_cancelling() {
    const KEY: &str = "ada-0123456789abcdef";
    let site = Site::new();
    std::fs::write(site.folder().join("keys"), format!("{KEY} ada")).unwrap();
    let limits = [
        ["--rate-limit", "3/h"],
        ["--caller-rate", "3/h"],
        ["--caller-concurrency", "2"],
        ["--max-concurrency", "2"],
        ["--max-buffered", "100KiB"],
    ];
    for limit in limits {
        let mut command =
            workbench(&["--api-keys", "keys", "--max-queue", "0", "--store", "memory"]);
        command.args(limit).args(["--handle-after", "1ms"]);
        let server = site.serve(command);
        let client = HttpClient::connect_as(server.address, Revision::MODERN, KEY);
        let ids = [(); 2].map(|()| id_in(&client.ask(with_tasks(call(1, "job_once", silent())))));
        // Each is a stream after a second, unless it is refused.
        let sleep = call(2, "sleep", json!({ "ms": FOREVER_MS, "stray": "x".repeat(40_000) }));
        let work = std::iter::repeat_with(|| client.post(sleep.clone()));
        let _running: Vec<_> = work.take_while(|response| response.status == 200).collect();

        assert_eq!(client.ask(about("tasks/get", &ids[0]))["result"]["status"], "working");
        let by_tool = |tool| client.ask(call(3, tool, json!({ "task_id": ids[1] })));
        assert!(text_of(&by_tool("wait_for_task")).contains("not finished"), "at {limit:?}");
        assert!(client.ask(about("tasks/cancel", &ids[0]))["result"].is_object());
        assert_eq!(text_of(&by_tool("cancel_task")), "The task is cancelled.");
        server.process.wait_for_calls("job_once", "cancelled", 2);
    }
}

#[test]
fn on_stdio_a_cancel_does_not_queue_behind_calls() {
    let mut server = StdioServer::connect(workbench(&["--max-concurrency", "1"]), Revision::MODERN);
    let id = id_in(&server.ask(with_tasks(call(0, "job_once", silent()))));
    (1..20).for_each(|id| server.send(call(id, "sleep", json!({ "ms": FOREVER_MS }))));
    assert_eq!(server.ask(about("tasks/cancel", &id))["id"], "tasks/cancel");
    assert_eq!(server.ask(about("tasks/get", &id))["result"]["status"], "cancelled");
}

#[cfg(target_os = "linux")]
#[test]
fn on_a_full_disk_a_cancel_takes_effect_at_once_and_is_stored_later() {
    use rustix::process::{Resource, Rlimit, getrlimit, prlimit};

    let site = Site::new();
    let server = site.serve(workbench(&["--max-tasks", "1"]));
    let (running, queued) = (server.start("job", endless()), server.start("job", brief()));
    site.wait_for_start(&running, 1);
    let usual = getrlimit(Resource::Fsize);
    let limit = |limit| prlimit(Some(server.process.id()), Resource::Fsize, limit).unwrap();
    limit(Rlimit { current: Some(0), ..usual });
    for id in [&queued, &running] {
        server.cancel(id);
        assert_eq!(server.get(id)["status"], "cancelled");
    }
    server.process.wait_for_calls("job", "cancelled", 1);

    limit(usual);
    server.until_status(&server.start("job", brief()), "completed");
    server.shut_down();
    let next = site.workbench();
    assert_eq!([&running, &queued].map(|id| next.get(id)["status"].clone()), ["cancelled"; 2]);
    assert_eq!([&running, &queued].map(|id| site.starts(id).len()), [1, 0]);
}

#[test]
fn a_task_that_outwaits_the_queue_fails_and_says_so() {
    let site = Site::new();
    let server = site.serve(workbench(&["--max-tasks", "1", "--task-ttl", "3s"]));
    server.start("job_once", silent());
    let id = server.start("job", brief());
    assert_error(&server.outcome(&id), RpcError::TIMED_OUT, &["--task-ttl"]);
    assert!(server.process.wait_for_log("a task failed").contains(&id));
}

#[test]
fn a_run_can_tell_a_handover_from_a_cancel_and_its_lines_name_its_task() {
    let site = Site::new();
    let mut server = site.workbench();
    let [cancelled, handed_over] = [(); 2].map(|()| server.start("job_tidy", json!({})));
    [&cancelled, &handed_over].into_iter().for_each(|id| drop(site.wait_for_start(id, 1)));
    server.cancel(&cancelled);
    let undone = server.process.wait_for_log("[tidy] undone");
    assert!(undone.contains(&cancelled), "{undone}");
    server.process.signal(rustix::process::Signal::TERM);
    server.process.wait_for_exit();
    let kept = server.process.wait_for_log("[tidy] kept");
    assert!(kept.contains(&handed_over), "{kept}");

    let next = site.workbench();
    site.wait_for_start(&handed_over, 2);
    next.cancel(&handed_over);
    let call_in = |line: &str| {
        line.split(' ').find_map(|word| word.strip_prefix("call=")?.parse::<u64>().ok())
    };
    let later = call_in(&next.process.wait_for_log("[tidy] undone")).unwrap();
    assert!(later.abs_diff(call_in(&kept).unwrap()) > 100_000, "ids begin anew at each start");
}

#[test]
fn a_run_that_loses_its_lease_to_another_is_handed_over() {
    let site = Site::new();
    let server = site.workbench();
    let id = server.start("job_tidy", json!({}));
    site.wait_for_start(&id, 1);
    let take = "UPDATE callboard_tasks SET owner = 'another', fence = fence + 1";
    site.database().execute(take, []).unwrap();
    assert_eq!(server.process.wait_for_log("[tidy] ").split(' ').next(), Some("kept"));
}
