//! Several processes on one store.

use callboard::prelude::*;
use callboard::{Revision, RpcError};
use rustix::process::{Signal, WaitOptions, waitpid};

use super::client::{TaskClient, accept, id_in, is_over};
use super::site::{Site, brief, endless, silent};
use crate::support::messages::*;
use crate::support::metrics::Scrape;
use crate::support::process::{everything, workbench};
use crate::support::stdio::StdioServer;
use crate::support::{assert_has, column};

#[test]
fn a_task_is_read_followed_and_cancelled_through_another_process() {
    let site = Site::new();
    let (owner, other) = (site.workbench(), site.workbench());
    let id = owner.start("job", endless());
    assert_eq!(other.get(&id)["status"], "working");
    other.step_reached(&id);
    let (mut stream, _) = other.listen(&[&id]);
    owner.cancel(&id);
    let last = std::iter::repeat_with(|| stream.message()["params"].take()).find(is_over);
    assert_eq!(last.unwrap()["status"], "cancelled");

    // It writes nothing, so its owner has to look.
    let id = owner.start("job_once", silent());
    other.cancel(&id);
    assert_eq!(owner.get(&id)["status"], "cancelled");
    owner.process.wait_for_calls("job_once", "cancelled", 1);
}

#[test]
fn a_question_is_answered_through_another_process_in_each_form() {
    let site = Site::new();
    let [owner, other] = [(); 2].map(|()| site.serve(everything(&["--handle-after", "1h"])));
    let start = || owner.start("confirm_delete", json!({ "filename": "a" }));
    let yes = accept(json!({ "confirm": true }));
    let id = start();
    other.update(&id, json!({ other.questions(&id, 1).remove(0): yes }));
    assert_eq!(text_of(&other.outcome(&id)), "Deleted a");

    let legacy = TaskClient::connect(other.address, Revision::LEGACY);
    let by_method = request(1, "tasks/result", json!({ "taskId": start() }));
    for wait in [by_method, call(2, "wait_for_task", json!({ "task_id": start() }))] {
        let mut stream = legacy.post(wait);
        legacy.post(answer(&stream.message(), yes.clone())).expect(202);
        assert_eq!(text_of(&stream.answer()), "Deleted a");
    }
}

#[test]
fn queued_tasks_are_shared_out_and_each_runs_once() {
    let site = Site::new();
    let busy = site.serve(workbench(&["--max-tasks", "1"]));
    busy.start("job_once", silent());
    let ids = [(); 30].map(|()| busy.start("job_once", brief()));
    let _others = [(); 2].map(|()| site.serve(workbench(&["--max-tasks", "2"])));
    for id in ids {
        busy.until_status(&id, "completed");
        assert_eq!(site.starts(&id).len(), 1);
    }
}

#[test]
fn an_owner_that_stalls_loses_its_tasks_and_cannot_write_to_them() {
    let site = Site::new();
    let stalled = site.workbench();
    let resumable = stalled.start("job", endless());
    let once = stalled.start("job_once", silent());
    site.wait_for_start(&resumable, 1);
    site.wait_for_start(&once, 1);
    // Stopped in the middle of a commit, it would keep the whole file locked.
    let lock = site.lock();
    stalled.process.signal(Signal::STOP);
    waitpid(Some(stalled.process.id()), WaitOptions::UNTRACED).unwrap();
    drop(lock);

    let heir = site.workbench();
    let failed = heir.until_status(&once, "failed");
    assert_error(&failed, RpcError::INTERRUPTED, &["interrupted"]);
    assert!(heir.ran(&site.wait_for_start(&resumable, 2)));
    stalled.process.signal(Signal::CONT);
    stalled.process.wait_for_calls("job", "cancelled", 1);
    // It tries to store how each run ended, and does not exit before that.
    stalled.shut_down();
    assert_eq!(heir.get(&once), failed);
    assert_eq!(heir.get(&resumable)["status"], "working");
    assert_eq!((heir.process.metrics().in_flight("job"), site.starts(&resumable).len()), (1, 2));
}

#[test]
fn an_owner_that_was_only_locked_out_keeps_its_tasks() {
    let site = Site::new();
    let (owner, other) = (site.workbench(), site.workbench());
    let id = owner.start("job_once", silent());
    let lock = site.lock();
    // Long enough for the other to notice, and too short for it to give up on the lock.
    site.wait_out_leases(1000);
    drop(lock);
    // A queued write of the other's comes before this one.
    other.until_status(&other.start("job_once", brief()), "completed");
    assert_eq!(other.get(&id)["status"], "working");
}

#[test]
fn only_the_deployment_that_made_a_task_runs_it() {
    let with = |flags: &[&str], name: &str, value: &str| {
        let mut command = workbench(flags);
        command.env(name, value);
        command
    };
    let (blue, green) = (["--deployment", "blue"], ["--deployment", "green"]);
    // Its maker, a stranger and its heir.
    let by_environment = [with(&[], "DATA", "a"), with(&[], "DATA", "b"), {
        let mut heir = with(&["--max-tasks", "9"], "DATA", "a");
        heir.env("TERM", "incidental").env("CALLBOARD_LOG", "debug");
        heir
    }];
    let by_name = [with(&blue, "DATA", "a"), with(&green, "DATA", "a"), with(&blue, "DATA", "b")];
    for [maker, stranger, heir] in [by_environment, by_name] {
        let site = Site::new();
        let maker = site.serve(maker);
        let id = maker.start("job", endless());
        site.wait_for_start(&id, 1);
        maker.shut_down();

        let mut stranger = stranger;
        stranger.args(["--max-tasks", "1"]);
        let stranger = site.serve(stranger);
        // Its own task comes out of the queue, where the older one would have been first.
        let blocker = stranger.start("job", silent());
        let queued = stranger.start("job", brief());
        stranger.cancel(&blocker);
        stranger.until_status(&queued, "completed");
        assert_eq!(site.starts(&id).len(), 1);
        let heir = site.serve(heir);
        assert!(heir.ran(&site.wait_for_start(&id, 2)));
    }
}

#[test]
fn a_task_is_hidden_from_other_callers_and_other_servers() {
    let site = Site::new();
    let store = format!("sqlite://{}", site.store().display());
    let anonymous = site.workbench();
    let theirs = anonymous.start("job_once", silent());
    let mut local = StdioServer::connect(site.adopt(workbench(&[])), Revision::LEGACY);
    let params = json!({ "name": "job_once", "arguments": silent(), "task": {} });
    let own = id_in(&local.ask(request(1, "tools/call", params)));
    let listed = local.ask(request(2, "tasks/list", json!({})));
    assert_eq!(column(&listed["result"]["tasks"], "taskId"), [&own]);

    let other_server = site.serve(everything(&["--store", &store]));
    for method in ["tasks/get", "tasks/cancel"] {
        let by_local = local.ask(request(3, method, json!({ "taskId": theirs })));
        for refused in
            [by_local, anonymous.about(method, &own), other_server.about(method, &theirs)]
        {
            assert_error(&refused, RpcError::INVALID_PARAMS, &["Unknown or expired task"]);
        }
    }
    assert_eq!(anonymous.listen(&[&own]).1, json!([]));
    let waited = local.ask(call(4, "wait_for_task", json!({ "task_id": theirs })));
    assert_has(&waited["result"], json!({ "isError": true }));
    assert_eq!(anonymous.get(&theirs)["status"], "working");
}
