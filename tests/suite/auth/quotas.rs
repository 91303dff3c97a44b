//! One caller at its limit leaves the others as they were.

use super::*;
use crate::support::metrics::Scrape;
use crate::support::{FOREVER_MS, wait_until};

#[track_caller]
fn assert_limited(response: Response, reason: &str) {
    let mut response = response.expect(429);
    assert!(response.header("retry-after").is_some());
    let error = response.json()["error"].take();
    assert_eq!((&error["code"], &error["data"]["reason"]), (&json!(-31001), &json!(reason)));
}

#[test]
fn a_caller_has_only_so_many_calls_at_once_whatever_its_token() {
    let rig = Rig::start(&["--caller-concurrency", "2"]);
    let [ada, bob] = ["ada", "bob"].map(|name| rig.client(Revision::MODERN, name, ""));
    let held = [1, 2].map(|id| ada.begin(call(id, "sleep", json!({ "ms": FOREVER_MS }))));
    rig.server.wait_for_in_flight("sleep", 2);
    assert_limited(ada.with_token(&rig.token("ada", "new")).post(whoami()), "caller_full");
    assert_eq!(text_of(&bob.ask(whoami())), "bob");
    drop(held);
    wait_until("her places to be free", || ada.post(whoami()).status == 200);
}

#[test]
fn a_caller_has_its_own_rate() {
    let rig = Rig::start(&["--caller-rate", "2/h"]);
    for name in ["ada", "bob"] {
        for scope in ["one", "two"] {
            present(&rig.server, &rig.token(name, scope)).expect(200);
        }
        let refusal = present(&rig.server, &rig.token(name, "three")).expect(429).json();
        assert_eq!(refusal["error"]["code"], -31001);
    }
}

#[test]
fn a_caller_has_only_so_many_tasks_running_or_queued() {
    let rig = Rig::start(&["--caller-concurrency", "3", "--max-tasks", "1"]);
    let [ada, bob] = ["ada", "bob"].map(|name| rig.client(Revision::MODERN, name, ""));
    let job = || with_tasks(call(1, "job", json!({ "steps": 1, "step_ms": FOREVER_MS })));
    let ids = [(); 3].map(|()| ada.ask(job())["result"]["taskId"].take());
    assert!(ids.iter().all(Value::is_string), "{ids:?}");
    assert_eq!(ada.post(job()).answer()["error"]["data"]["reason"], "caller_full");
    assert!(bob.ask(job())["result"]["taskId"].is_string());

    ada.ask(with_tasks(request(1, "tasks/cancel", json!({ "taskId": ids[2] }))));
    wait_until("room for a task", || ada.post(job()).answer()["result"]["taskId"].is_string());
}

#[test]
fn a_caller_has_a_tenth_of_the_sessions_and_streams() {
    let rig = Rig::start(&["--max-sessions", "20"]);
    let session = rig.client(Revision::LEGACY, "ada", "");
    let filter = json!({ "notifications": { "toolsListChanged": true } });
    let listen = request(1, "subscriptions/listen", filter);
    let ada = rig.client(Revision::MODERN, "ada", "");
    let mut stream = ada.post(listen.clone()).expect(200);
    stream.message();

    let hello = Request::of(&initialize(Revision::LEGACY)).bearer(&rig.token("ada", ""));
    assert_limited(rig.server.send(hello.clone()), "caller_full");
    assert_limited(ada.post(listen), "caller_full");
    assert_eq!(text_of(&rig.client(Revision::LEGACY, "bob", "").ask(whoami())), "bob");
    session.delete().expect(200);
    wait_until("room for a session", || rig.server.send(hello.clone()).status == 200);
}
