//! A caller's things survive a new token, and are absent for everyone else.

use super::api_keys::{ADA, replace};
use super::*;
use crate::support::{FOREVER_MS, assert_mentions, column};

/// Ada, and two who are not: another subject, and her subject from another issuer.
struct Callers {
    rig: Rig,
    refreshed: String,
    others: [String; 2],
    folder: tempfile::TempDir,
}

impl Callers {
    fn start(flags: &[&str]) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("keys");
        replace(&path, format!("{ADA} ada"));
        let rig = Rig::start(&[&["--api-keys", path.to_str().unwrap()], flags].concat());
        let (refreshed, others) =
            (rig.token("ada", "new"), [rig.token("bob", "admin"), ADA.into()]);
        Self { rig, refreshed, others, folder }
    }

    /// Asserts that the others are answered for `id` as for one that never was.
    #[track_caller]
    fn assert_absent(&self, revision: Revision, id: &str, message: impl Fn(&str) -> Value) {
        let unused = format!("{}{}", if id.starts_with('0') { '1' } else { '0' }, &id[1..]);
        for token in &self.others {
            let other = HttpClient::connect_as(self.rig.server.address, revision, token);
            let [real, absent] = [id, &unused].map(|id| {
                let mut response = other.post(message(id));
                let answer = response.answer();
                assert!(
                    answer["error"].is_object() || answer["result"]["isError"] == true,
                    "{answer}"
                );
                (response.status, answer.to_string().replace(id, "ID"))
            });
            assert_eq!(real, absent);
        }
    }
}

fn long_job() -> Value {
    call(1, "job", json!({ "steps": 1, "step_ms": FOREVER_MS }))
}

#[test]
fn a_session_is_its_callers_alone_before_and_after_a_restart() {
    let folder = tempfile::tempdir().unwrap();
    let store = format!("sqlite://{}/store", folder.path().display());
    let mut callers = Callers::start(&["--store", &store]);
    let mut ada = callers.rig.client(Revision::LEGACY, "ada", "");
    for is_restarted in [false, true] {
        if is_restarted {
            let keys = callers.folder.path().join("keys");
            let flags = ["--store", &store, "--api-keys", keys.to_str().unwrap()];
            callers.rig.server.process.kill();
            callers.rig.server = HttpServer::start(trusting(&callers.rig.issuer.url, &flags));
            ada = ada.at(callers.rig.server.address);
        }
        for token in &callers.others {
            let (other, mut lost) = (ada.with_token(token), ada.with_token(token));
            lost.session = Some("f".repeat(32));
            let [real, absent] = [other, lost].map(|it| {
                [it.post(whoami()), it.post(cancel(1)), it.resume("1"), it.delete()]
                    .map(|response| response.expect(404).text())
            });
            assert_eq!(real, absent);
        }
        assert_eq!(text_of(&ada.with_token(&callers.refreshed).ask(whoami())), "ada");
    }
}

#[test]
fn a_task_is_its_callers_alone() {
    let callers = Callers::start(&[]);
    let ada = callers.rig.client(Revision::MODERN, "ada", "");
    let made = ada.ask(with_tasks(long_job()));
    let id = made["result"]["taskId"].as_str().unwrap();
    let about =
        |method, id: &str| request(1, method, json!({ "taskId": id, "inputResponses": {} }));
    for method in ["tasks/get", "tasks/update", "tasks/cancel"] {
        callers.assert_absent(Revision::MODERN, id, |id| with_tasks(about(method, id)));
    }
    for method in ["tasks/get", "tasks/result", "tasks/cancel"] {
        callers.assert_absent(Revision::LEGACY, id, |id| about(method, id));
    }
    let [bob, namesake] = &callers.others;
    for (token, is_hers) in [(bob, false), (namesake, false), (&callers.refreshed, true)] {
        let legacy = HttpClient::connect_as(callers.rig.server.address, Revision::LEGACY, token);
        let listed = legacy.ask(request(1, "tasks/list", json!({})));
        assert_eq!(column(&listed["result"]["tasks"], "taskId").len(), usize::from(is_hers));
        let filter = json!({ "notifications": { "taskIds": [id] } });
        let listen = with_tasks(request(1, "subscriptions/listen", filter));
        let acknowledged = ada.with_token(token).post(listen).expect(200).message();
        assert_eq!(acknowledged.to_string().contains(id), is_hers, "{acknowledged}");
    }
    let state = ada.with_token(&callers.refreshed).ask(with_tasks(about("tasks/get", id)));
    assert_eq!(state["result"]["status"], "working");
}

#[test]
fn a_handle_is_its_callers_alone() {
    let callers = Callers::start(&["--handle-after", "10ms"]);
    let ada = callers.rig.client(Revision::MODERN, "ada", "");
    let handle = ada.ask(long_job());
    let id = handle["result"]["structuredContent"]["task_id"].as_str().unwrap();
    for tool in ["wait_for_task", "cancel_task"] {
        callers.assert_absent(Revision::MODERN, id, |id| call(1, tool, json!({ "task_id": id })));
    }
    let stop = call(1, "cancel_task", json!({ "task_id": id }));
    assert_mentions(text_of(&ada.with_token(&callers.refreshed).ask(stop)), &["is cancelled"]);
}

#[test]
fn kept_output_is_its_callers_alone() {
    let callers = Callers::start(&["--token-budget", "300"]);
    let ada = callers.rig.client(Revision::MODERN, "ada", "");
    let first = ada.ask(echo(1, &"Some private words.\n".repeat(200)));
    let note = first["result"]["content"].as_array().unwrap().last().unwrap()["text"].as_str();
    let (_, next) = note.unwrap().rsplit_once("call read_output with ").unwrap();
    let next = next.trim_end_matches(".]");
    let arguments: Value = next.parse().unwrap();
    let id = arguments.as_object().unwrap().values().find_map(Value::as_str).unwrap();
    let read = |wanted: &str| call(1, "read_output", next.replace(id, wanted).parse().unwrap());
    callers.assert_absent(Revision::MODERN, id, read);
    assert_mentions(text_of(&ada.with_token(&callers.refreshed).ask(read(id))), &["private"]);
}

#[test]
fn a_parked_question_and_a_sealed_state_are_their_callers_alone() {
    let callers = Callers::start(&[]);
    let ada = callers.rig.client(Revision::MODERN, "ada", "");
    for (tool, result) in [("confirm", "1"), ("agree", "ada")] {
        let asked = ada.ask(call(1, tool, json!({})))["result"].take();
        let retry = |state: &str| {
            let mut retry = call(2, tool, json!({}));
            let keys = asked["inputRequests"].as_object().unwrap().keys();
            let yes = json!({ "action": "accept", "content": { "ok": true } });
            retry["params"]["inputResponses"] =
                keys.map(|key| (key.clone(), yes.clone())).collect();
            retry["params"]["requestState"] = state.into();
            retry
        };
        let state = asked["requestState"].as_str().unwrap();
        callers.assert_absent(Revision::MODERN, state, retry);
        assert_eq!(text_of(&ada.with_token(&callers.refreshed).ask(retry(state))), result);
    }
}
