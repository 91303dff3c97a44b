//! The core tasks of 2025-11-25.

use std::collections::BTreeSet;

use callboard::prelude::*;
use callboard::testing::TestClient;
use callboard::{LogLevel, Revision, RpcError};

use super::client::{NO_SUCH_TASK, TaskClient, accept, id_in, is_over};
use super::lab::{Lab, cue, named, server};
use crate::support::memory::{assert_refused, client};
use crate::support::messages::*;
use crate::support::{assert_has, column};

fn lab() -> (Lab, TaskClient) {
    Lab::with_client(server(), Revision::LEGACY)
}

fn as_task(tool: &str, arguments: Value) -> Value {
    json!({ "name": tool, "arguments": arguments, "task": {} })
}

#[test]
fn a_task_outlives_its_session_and_its_result_waits_for_its_end() {
    let (lab, first) = lab();
    let created = first.submit("held", named("a"));
    let task = json!({ "status": "working", "ttl": 86_400_000, "ttlMs": null });
    assert_has(&created["result"], json!({ "task": task, "resultType": null }));
    let id = id_in(&created);
    first.http.delete();

    let client = lab.client(Revision::LEGACY);
    client.until(&id, |task| task["statusMessage"] == "Halfway");
    // The response begins only once the request has waited for a while.
    let mut waiting = client.post(request(2, "tasks/result", json!({ "taskId": id })));
    lab.journal.note("end a");
    let result = waiting.answer()["result"].take();
    let tag = json!({ RELATED_TASK: { "taskId": id } });
    assert_has(&result, json!({ "structuredContent": named("a"), "_meta": tag }));
    assert_eq!(client.outcome(&id)["result"], result);
    assert_has(&client.get(&id), json!({ "status": "completed", "result": null }));
}

#[test]
fn it_is_advertised_in_its_own_revision_and_lists_only_for_a_known_caller() {
    let offered = json!({ "requests": { "tools": { "call": {} } }, "cancel": {}, "list": {} });
    let described = client(server(), Revision::LEGACY).server_description();
    assert_has(&described["capabilities"], json!({ "tasks": offered, "extensions": null }));

    let (_lab, anonymous) = lab();
    let hello = anonymous.http.request(initialize(Revision::LEGACY)).without("Mcp-Session-Id");
    let described = hello.send(anonymous.address).answer();
    assert_has(
        &described["result"]["capabilities"]["tasks"],
        json!({ "cancel": {}, "list": null }),
    );
    for method in ["tasks/list", "tasks/update"] {
        assert_error(&anonymous.about(method, NO_SUCH_TASK), RpcError::METHOD_NOT_FOUND, &[]);
    }

    let mut older = client(server(), Revision::V2025_06_18);
    assert_has(&older.server_description()["capabilities"], json!({ "tasks": null }));
    assert!(older.tools().iter().all(|tool| tool.execution.is_none()));
    let called = older.request("tools/call", as_task("ends", json!({ "how": "well" }))).unwrap();
    assert_has(&called, json!({ "task": null, "content": [{ "text": "done" }] }));
    let get = older.request("tasks/get", json!({ "taskId": NO_SUCH_TASK }));
    assert_refused(get, RpcError::METHOD_NOT_FOUND, &[]);
}

#[test]
fn each_tool_says_whether_it_may_be_a_task_and_is_held_to_that() {
    let mut client = client(server(), Revision::LEGACY);
    let tools = client.tools();
    let support = |name| json!(tools.iter().find(|it| it.name == name).unwrap().execution);
    assert_eq!(support("held"), json!({ "taskSupport": "optional" }));
    assert_eq!(support("tasks_only"), json!({ "taskSupport": "required" }));
    assert_eq!(support("ordinary"), Value::Null);
    for (params, phrase) in
        [(as_task("ordinary", json!({})), "cannot"), (named("tasks_only"), "must")]
    {
        assert_refused(client.request("tools/call", params), RpcError::METHOD_NOT_FOUND, &[phrase]);
    }
    let created = client.request("tools/call", as_task("tasks_only", json!({}))).unwrap();
    let result = client.request("tasks/result", json!({ "taskId": created["task"]["taskId"] }));
    assert_eq!(result.unwrap()["structuredContent"], json!({ "result": 7 }));
}

#[test]
fn a_requested_time_to_live_is_granted_within_bounds() {
    let (_lab, client) = lab();
    let ask = |task| client.ask("tools/call", json!({ "name": "tasks_only", "task": task }));
    for (asked, granted) in [(60_000, 60_000), (0, 1000), (1_u64 << 53, 86_400_000)] {
        assert_eq!(ask(json!({ "ttl": asked }))["result"]["task"]["ttl"], granted);
    }
    assert_eq!(ask(json!({ "ttl": null }))["result"]["task"]["ttl"], 86_400_000);
    for wrong in [json!({ "ttl": -1 }), json!({ "ttl": "1h" }), json!(true), json!([])] {
        assert_error(&ask(wrong), RpcError::INVALID_PARAMS, &["params.task"]);
    }
}

#[test]
fn a_failed_task_gives_its_original_result_or_error() {
    let (_lab, client) = lab();
    let masked = json!({ "code": -32603, "message": "Error executing tool ends" });
    for (how, outcome, message) in [
        ("tool_error", json!({ "result": { "isError": true } }), "ends: try a smaller one"),
        ("protocol", json!({ "error": { "code": 7, "message": "on purpose" } }), "on purpose"),
        ("panic", json!({ "error": masked }), "Error executing tool ends"),
    ] {
        let id = client.start("ends", json!({ "how": how }));
        assert_has(&client.outcome(&id), outcome);
        let task = client.get(&id);
        assert_eq!(task["status"], "failed");
        assert!(task["statusMessage"].as_str().unwrap().ends_with(message), "{task}");
    }
}

#[test]
fn cancelling_gives_the_task_and_answers_those_who_wait_but_only_once() {
    let (lab, client) = lab();
    let id = client.start("held", named("a"));
    lab.journal.wait_for("start a");
    let mut waiting = client.post(request(2, "tasks/result", json!({ "taskId": id })));
    let cancelled = client.about("tasks/cancel", &id);
    assert_has(&cancelled["result"], json!({ "taskId": id, "status": "cancelled" }));
    assert_error(&waiting.answer(), RpcError::INTERRUPTED, &["cancelled"]);
    lab.journal.wait_for("stopped before end a");
    assert_error(&client.about("tasks/cancel", &id), RpcError::INVALID_PARAMS, &["already ended"]);
    for method in ["tasks/get", "tasks/result", "tasks/cancel"] {
        assert_error(&client.about(method, NO_SUCH_TASK), RpcError::INVALID_PARAMS, &["Unknown"]);
    }
}

#[test]
fn the_list_comes_in_pages_that_miss_and_repeat_nothing() {
    let mut client = client(server(), Revision::LEGACY);
    let mut create = || client.request("tools/call", as_task("tasks_only", json!({}))).unwrap();
    let made: BTreeSet<_> = (0..200).map(|_| create()["task"]["taskId"].to_string()).collect();
    let first = client.request("tasks/list", json!({})).unwrap();
    let second = client.request("tasks/list", json!({ "cursor": first["nextCursor"] })).unwrap();
    assert_eq!(second["nextCursor"], Value::Null);
    let listed = [&first, &second].map(|page| column(&page["tasks"], "taskId")).concat();
    assert_eq!(listed.len(), 200);
    assert_eq!(listed.iter().map(ToString::to_string).collect::<BTreeSet<_>>(), made);
    for cursor in [json!("made up"), json!("1-z"), json!(7)] {
        let listed = client.request("tasks/list", json!({ "cursor": cursor }));
        assert_refused(listed, RpcError::INVALID_PARAMS, &["cursor"]);
    }
}

#[test]
fn the_session_hears_of_progress_logs_and_status_after_the_call_is_answered() {
    #[tool(task)]
    async fn chatty(context: Context) -> Result<(), ToolError> {
        cue(&context, "go").await?;
        context.progress(1, 2);
        context.log(LogLevel::Error, "oh dear");
        Ok(())
    }
    let (lab, client) = Lab::with_client(server().tool(chatty), Revision::LEGACY);
    let mut stream = client.http.stream();
    let call = with_progress(request(1, "tools/call", as_task("chatty", json!({}))));
    let id = id_in(&client.post(call).answer());
    lab.journal.note("go");
    let tag = json!({ RELATED_TASK: { "taskId": id } });
    let progress = json!({ "progressToken": "token", "progress": 1.0, "_meta": tag });
    assert_has(&stream.message(), notification("notifications/progress", progress));
    let log = json!({ "data": "oh dear", "_meta": tag });
    assert_has(&stream.message(), notification("notifications/message", log));
    let last = std::iter::repeat_with(|| stream.message()).find(|it| is_over(&it["params"]));
    assert_eq!(last.unwrap(), notification("notifications/tasks/status", client.get(&id)));
}

#[test]
fn questions_come_on_the_stream_of_the_result_and_wait_for_a_client_that_returns() {
    let (lab, first) = lab();
    let id = first.start("asks_twice", json!({}));
    first.until_status(&id, "input_required");
    let wait = request(2, "tasks/result", json!({ "taskId": id }));
    let unanswered = first.post(wait.clone()).message();
    assert_eq!(unanswered["params"]["message"], "First?");
    first.http.delete();

    let client = lab.client(Revision::LEGACY);
    let mut stream = client.post(wait);
    for (message, name) in [("First?", "Ada"), ("Second?", "Grace")] {
        let question = stream.message();
        let params = json!({ "message": message, "_meta": { RELATED_TASK: { "taskId": id } } });
        assert_has(&question, json!({ "method": "elicitation/create", "params": params }));
        client.post(answer(&question, accept(named(name)))).expect(202);
    }
    assert_eq!(text_of(&stream.answer()), "Ada and Grace");
    assert_eq!(lab.started(), ["asking"]);
}

#[test]
fn a_resolved_question_is_asked_within_the_task_if_the_client_can_answer() {
    let run = |mut client: TestClient| {
        let created = client.request("tools/call", as_task("resolves", json!({}))).unwrap();
        client.request("tasks/result", json!({ "taskId": created["task"]["taskId"] })).unwrap()
    };
    let able = client(server(), Revision::LEGACY).on_elicit(|_| accept(named("Ada")));
    assert_eq!(run(able)["content"][0]["text"], "Hello, Ada");
    assert_eq!(run(client(server(), Revision::LEGACY))["isError"], true);
}
