//! A user is not asked again what they have answered, whatever becomes of the server.

use callboard::prelude::*;

use super::client::accept;
use super::site::{Member, Site, brief};
use crate::support::messages::text_of;
use crate::support::process::workbench;

fn yes() -> Value {
    accept(json!({ "ok": true }))
}

/// Waits for the one open question, and gives its key and its words.
#[track_caller]
fn question(server: &Member, id: &str) -> (String, String) {
    let task = server.until_status(id, "input_required");
    let (key, question) = task["inputRequests"].as_object().unwrap().iter().next().unwrap();
    (key.clone(), question["params"]["message"].as_str().unwrap().into())
}

#[track_caller]
fn outcome_with_no_question(server: &Member, id: &str) -> String {
    let task = server.until(id, |task| task["status"] != "working");
    text_of(&task).into()
}

#[test]
fn an_acknowledged_answer_survives_a_kill() {
    let site = Site::new();
    let mut first = site.workbench();
    let ids = [(); 2].map(|()| first.start("approve", json!({ "step_ms": 3000 })));
    for (id, answer) in ids.iter().zip([yes(), json!({ "action": "decline" })]) {
        first.update(id, json!({ question(&first, id).0: answer }));
    }
    first.process.kill();
    let second = site.workbench();
    assert_eq!(ids.map(|id| outcome_with_no_question(&second, &id)), ["approved", "refused"]);
}

#[test]
fn an_answer_that_comes_while_no_run_waits_for_it_is_kept_and_the_first_stands() {
    for is_killed in [true, false] {
        let site = Site::new();
        let mut first = site.workbench();
        let id = first.start("approve", json!({ "step_ms": 0 }));
        let (key, _) = question(&first, &id);
        if is_killed {
            first.process.kill()
        } else {
            first.shut_down()
        }

        let bystander = site.serve(workbench(&["--deployment", "bystander"]));
        bystander.update(&id, json!({ &key: yes() }));
        bystander.update(&id, json!({ key: { "action": "decline" } }));
        assert_eq!(outcome_with_no_question(&site.workbench(), &id), "approved");
    }
}

#[test]
fn a_resumed_run_asks_an_open_question_under_its_old_key_and_never_reuses_a_spent_answer() {
    let site = Site::new();
    let first = site.workbench();
    let id = first.start("approve_each", json!({ "steps": 3 }));
    for words in ["Begin?", "Go on?"] {
        let (key, asked) = question(&first, &id);
        assert_eq!(asked, words);
        first.update(&id, json!({ key: yes() }));
    }
    let open = question(&first, &id);
    first.shut_down();

    let second = site.workbench();
    assert_eq!(question(&second, &id), open);
    assert_eq!(site.wait_for_start(&id, 2)["run"]["resumed_from"], 1);
    second.update(&id, json!({ &open.0: yes() }));
    let last = question(&second, &id);
    assert!(last.0 != open.0 && last.1 == "Go on?");
    second.update(&id, json!({ last.0: yes() }));
    assert_eq!(outcome_with_no_question(&second, &id), "3");
}

#[test]
fn an_answer_that_cannot_be_stored_is_not_acknowledged() {
    let site = Site::new();
    let server = site.workbench();
    let id = server.start("approve", json!({ "step_ms": 0 }));
    let answers = json!({ question(&server, &id).0: yes() });
    let lock = site.lock();
    let refused = server.ask("tasks/update", json!({ "taskId": id, "inputResponses": answers }));
    assert_eq!(refused["error"]["data"]["reason"], "store_busy");
    drop(lock);
    server.update(&id, answers);
    assert_eq!(outcome_with_no_question(&server, &id), "approved");
}

#[test]
fn tasks_that_wait_for_an_answer_hold_up_no_other() {
    let site = Site::new();
    let server = site.serve(workbench(&["--max-tasks", "1"]));
    let ids = [(); 3].map(|()| server.start("approve", json!({ "step_ms": 0 })));
    let keys = ids.each_ref().map(|id| question(&server, id).0);
    server.until_status(&server.start("job", brief()), "completed");
    for (id, key) in ids.iter().zip(keys) {
        server.update(id, json!({ key: yes() }));
        assert_eq!(outcome_with_no_question(&server, id), "approved");
    }
}
