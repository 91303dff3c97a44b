//! The tasks extension of 2026-07-28.

use std::time::Duration;

use callboard::prelude::*;
use callboard::{Revision, RpcError};

use super::client::{NO_SUCH_TASK, TaskClient, accept, id_in, is_over, listen};
use super::lab::{Lab, named, server};
use crate::support::http::Response;
use crate::support::messages::*;
use crate::support::metrics::Scrape;
use crate::support::process::everything;
use crate::support::served::HttpServer;
use crate::support::{ERAS, assert_has, column, wait_for};

fn lab() -> (Lab, TaskClient) {
    Lab::with_client(server(), Revision::MODERN)
}

#[test]
fn a_task_is_there_at_once_says_how_far_it_is_and_keeps_its_result() {
    let (lab, client) = lab();
    let created = client.submit("held", named("a"));
    let flat =
        json!({ "resultType": "task", "status": "working", "ttlMs": 86_400_000, "ttl": null });
    assert_has(&created["result"], flat);
    assert!(created["result"]["pollIntervalMs"].is_u64());
    let id = id_in(&created);
    assert_has(&client.get(&id), json!({ "resultType": "complete", "status": "working" }));
    client.until(&id, |task| task["statusMessage"] == "Halfway");

    lab.journal.note("end a");
    let ended = client.until_status(&id, "completed");
    assert_eq!(ended["result"]["structuredContent"], named("a"));
    assert_eq!(ended["result"]["_meta"][RELATED_TASK], Value::Null);
    assert_has(
        &ended,
        json!({ "createdAt": created["result"]["createdAt"], "statusMessage": null }),
    );
    assert!(ended["lastUpdatedAt"].as_str() >= ended["createdAt"].as_str());
    client.cancel(&id);
    assert_eq!(lab.client(Revision::MODERN).get(&id), ended);
}

#[test]
fn only_the_extension_is_advertised_and_the_server_decides_what_is_a_task() {
    let (_lab, client) = lab();
    let offered = json!({ "extensions": { TASKS: {} }, "tasks": null });
    assert_has(&client.ask("server/discover", json!({}))["result"]["capabilities"], offered);
    for (tool, kind) in [("ordinary", "complete"), ("tasks_only", "task")] {
        let called =
            client.ask("tools/call", json!({ "name": tool, "task": { "ttl": "ignored" } }));
        assert_eq!(called["result"]["resultType"], kind);
    }
    for method in ["tasks/list", "tasks/result"] {
        assert_error(&client.about(method, NO_SUCH_TASK), RpcError::METHOD_NOT_FOUND, &[]);
    }
}

#[test]
fn its_client_gets_output_schemas_and_no_tools_for_handles() {
    let (_lab, client) = lab();
    let listed = &client.ask("tools/list", json!({}))["result"];
    let names = ["held", "ends", "asks_twice", "resolves", "tasks_only", "ordinary"];
    assert_eq!(column(&listed["tools"], "name"), names);
    assert_has(&listed["tools"][0], json!({ "outputSchema": {}, "execution": null }));
    // A shared cache would give this list to a client without tasks.
    assert_eq!(listed["cacheScope"], "private");
}

#[test]
fn a_tool_error_completes_and_a_crash_fails_masked() {
    let (_lab, client) = lab();
    let outcome = |arguments| client.outcome(&client.start("ends", arguments));
    for (arguments, phrase) in [(json!({ "how": "tool_error" }), "smaller"), (json!({}), "`how`")] {
        let ended = outcome(arguments);
        assert_has(&ended, json!({ "status": "completed", "result": { "isError": true } }));
        assert!(text_of(&ended).contains(phrase), "{ended}");
    }
    let error = json!({ "code": 7, "message": "on purpose" });
    assert_has(
        &outcome(json!({ "how": "protocol" })),
        json!({ "status": "failed", "error": error }),
    );
    for how in ["panic", "foreign"] {
        let ended = outcome(json!({ "how": how }));
        let error = json!({ "code": -32603, "message": "Error executing tool ends" });
        assert_has(&ended, json!({ "status": "failed", "error": error, "result": null }));
        assert!(!ended.to_string().contains("hunter2"));
    }
}

#[test]
fn cancelling_stops_the_body_and_is_final() {
    let (lab, client) = lab();
    let id = client.start("held", named("a"));
    lab.journal.wait_for("start a");
    let acknowledged = client.about("tasks/cancel", &id);
    assert_has(&acknowledged["result"], json!({ "resultType": "complete", "status": null }));
    let cancelled = client.get(&id);
    assert_has(&cancelled, json!({ "status": "cancelled", "result": null, "error": null }));
    lab.journal.wait_for("stopped before end a");
    client.cancel(&id);
    assert_eq!(client.get(&id), cancelled);
}

#[test]
fn a_request_that_does_not_declare_it_is_refused() {
    let (_lab, client) = lab();
    let id = client.start("held", named("a"));
    let params = json!({ "taskId": id, "inputResponses": {} });
    let about =
        ["tasks/get", "tasks/update", "tasks/cancel"].map(|it| request(1, it, params.clone()));
    for message in about.into_iter().chain([listen(&[&id]), call(1, "tasks_only", json!({}))]) {
        let refused = client.http.post(message).answer();
        assert_error(&refused, RpcError::MISSING_CAPABILITY, &[]);
        assert_has(
            &refused["error"]["data"]["requiredCapabilities"],
            json!({ "extensions": { TASKS: {} } }),
        );
    }
    assert_eq!(client.get(&id)["status"], "working");
}

#[test]
fn an_unknown_id_is_invalid() {
    let (_lab, client) = lab();
    for method in ["tasks/get", "tasks/update", "tasks/cancel"] {
        for id in [NO_SUCH_TASK, "x", &"f".repeat(1000)] {
            let refused = client.ask(method, json!({ "taskId": id, "inputResponses": {} }));
            assert_error(&refused, RpcError::INVALID_PARAMS, &["Unknown or expired task"]);
        }
    }
}

#[test]
fn a_task_is_kept_from_its_end_for_its_time_to_live_and_no_longer() {
    for era in ERAS {
        let (lab, client) = Lab::with_client(server().task_ttl(Duration::from_millis(50)), era);
        let wait_until_gone = |id: &str| {
            let gone = |response: &Value| response["error"].is_object();
            let refused = wait_for("expiry", || Some(client.about("tasks/get", id)).filter(gone));
            assert_error(&refused, RpcError::INVALID_PARAMS, &["expired"]);
        };
        let older = client.start("held", named("a"));
        wait_until_gone(&client.start("tasks_only", json!({})));
        assert_eq!(client.get(&older)["status"], "working");
        lab.journal.note("end a");
        wait_until_gone(&older);
    }
}

#[test]
fn questions_in_mid_task_have_fresh_keys_and_stale_answers_are_passed_over() {
    let (lab, client) = lab();
    let id = client.start("asks_twice", json!({}));
    let first = client.questions(&id, 1).remove(0);
    let question = json!({ "method": "elicitation/create", "params": { "message": "First?" } });
    let asking = json!({ "status": "input_required", "inputRequests": { &first: question } });
    let malformed = json!({ "taskId": id, "inputResponses": { &first: "Ada" } });
    assert_error(&client.ask("tasks/update", malformed), RpcError::INVALID_PARAMS, &[&first]);
    assert_error(&client.about("tasks/update", &id), RpcError::INVALID_PARAMS, &["inputResponses"]);
    client.update(&id, json!({ "made up": 7 }));
    assert_has(&client.get(&id), asking);

    client.update(&id, json!({ &first: accept(named("Ada")) }));
    let second = client.questions(&id, 1).remove(0);
    assert_ne!(first, second);
    client.update(&id, json!({ &first: accept(named("Stale")) }));
    client.update(&id, json!({ &second: accept(named("Grace")) }));
    let ended = client.outcome(&id);
    assert_eq!((text_of(&ended), &ended["inputRequests"]), ("Ada and Grace", &Value::Null));
    client.update(&id, json!({ &second: accept(named("Late")) }));
    assert_eq!((client.get(&id), lab.started()), (ended, vec!["asking".into()]));
}

#[test]
fn some_questions_may_be_answered_before_the_others() {
    let server = HttpServer::start(everything(&[]));
    let client = TaskClient::connect(server.address, Revision::MODERN);
    let id = client.start("multi_input", json!({}));
    let keys = client.questions(&id, 2);
    let both = accept(json!({ "name": "Ada", "confirm": true }));
    client.update(&id, json!({ &keys[1]: both }));
    assert_eq!(client.questions(&id, 1), keys[..1]);
    client.update(&id, json!({ &keys[0]: both }));
    assert_eq!(text_of(&client.outcome(&id)), "Ada: true");
}

#[test]
fn a_question_may_be_declined_and_is_withdrawn_by_a_cancel() {
    let (_lab, client) = lab();
    let [declined, cancelled] = [(); 2].map(|()| client.start("asks_twice", json!({})));
    let key = client.questions(&declined, 1).remove(0);
    client.update(&declined, json!({ key: { "action": "decline" } }));
    assert_has(&client.outcome(&declined), json!({ "result": { "isError": true } }));
    client.questions(&cancelled, 1);
    client.cancel(&cancelled);
    assert_has(&client.get(&cancelled), json!({ "status": "cancelled", "inputRequests": null }));
}

#[test]
fn resolved_questions_are_settled_before_there_is_a_task() {
    let (lab, client) = lab();
    let asked = client.submit("resolves", json!({}))["result"].take();
    assert_has(&asked, json!({ "resultType": "input_required", "taskId": null }));
    assert_eq!(lab.metrics().of_tool("callboard_tasks_created_total", "resolves"), 0.0);

    let key = asked["inputRequests"].as_object().unwrap().keys().next().unwrap();
    let mut again = json!({ "name": "resolves", "inputResponses": { key: accept(named("Ada")) } });
    asked.get("requestState").inspect(|&state| again["requestState"] = state.clone());
    let created = client.ask("tools/call", again);
    assert_has(&created["result"], json!({ "resultType": "task", "requestState": null }));
    assert_eq!(text_of(&client.outcome(&id_in(&created))), "Hello, Ada");
    assert_eq!(lab.started(), ["greeting"]);
}

#[test]
fn a_listener_gets_each_task_as_it_stands_and_then_its_changes() {
    let (lab, client) = lab();
    let [followed, other] = ["a", "b"].map(|name| client.start("held", named(name)));
    let (mut stream, acknowledged) = client.listen(&[&followed, NO_SUCH_TASK, &followed]);
    assert_eq!(acknowledged, json!([followed]));
    let next = |stream: &mut Response| {
        let mut message = stream.message();
        let params = json!({ "taskId": followed, "_meta": { SUBSCRIPTION_ID: "listen" } });
        assert_has(&message, json!({ "method": "notifications/tasks", "params": params }));
        message["params"].take()
    };
    while next(&mut stream)["statusMessage"] != "Halfway" {}
    client.cancel(&other);
    lab.journal.note("end a");
    let ended = std::iter::repeat_with(|| next(&mut stream)).find(is_over).unwrap();
    assert_eq!(ended["result"], client.get(&followed)["result"]);
    assert_eq!(next(&mut client.listen(&[&followed]).0), ended);
}
