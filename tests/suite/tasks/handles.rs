//! Task tools for a client that has no tasks: an ordinary call, and then a handle.

use std::time::Duration;

use callboard::prelude::*;
use callboard::testing::TestClient;
use callboard::{Revision, RpcError};

use super::client::{NO_SUCH_TASK, accept};
use super::lab::{Lab, Named, cue, held, named, ordinary, server};
use crate::support::memory::{Journal, assert_fails, assert_refused, begin, client, clients};
use crate::support::messages::call;
use crate::support::metrics::Scrape;
use crate::support::{ERAS, assert_has, assert_mentions, wait_for, wait_until};

fn impatient() -> Server {
    server().handle_after(Duration::from_millis(50))
}

/// Asserts that a result is a handle, and gives the arguments that use it.
#[track_caller]
fn handle_in(result: &ToolResult) -> Value {
    let text = result.text();
    let id = text.split('"').find(|part| part.len() == NO_SUCH_TASK.len());
    assert!(!result.is_error && id.is_some(), "{text}");
    assert_mentions(&text, &["not finished", "wait_for_task", "cancel_task"]);
    json!({ "task_id": id })
}

/// Waits as a model would: again and again.
fn final_result(client: &mut TestClient, handle: &Value) -> ToolResult {
    let is_final = |result: &ToolResult| !result.text().contains("not finished");
    wait_for("a result", || Some(client.call("wait_for_task", handle.clone())).filter(is_final))
}

#[test]
fn work_that_ends_in_time_is_an_ordinary_call_with_progress() {
    for mut client in clients(server) {
        Journal::of(&client).note("end a");
        assert_eq!(client.call("held", named("a")).structured(), named("a"));
        let progress = json!({ "progressToken": "held", "progress": 1.0, "message": "Halfway" });
        assert_has(&json!(client.take_notifications()), json!([{ "params": progress }]));

        assert_fails(&client.call("ends", json!({ "how": "tool_error" })), &["a smaller one"]);
        let crashed = client.call("ends", json!({ "how": "panic" }));
        assert_eq!((crashed.is_error, &*crashed.text()), (true, "Error executing tool ends"));
        let on_purpose = begin(&mut client, "ends", json!({ "how": "protocol" }));
        assert_refused(client.response(on_purpose), 7, &["on purpose"]);
    }
}

#[test]
fn longer_work_gives_a_handle_that_leads_to_its_result_in_every_revision() {
    for revision in Revision::ALL {
        let mut client = client(impatient(), revision);
        let journal = Journal::of(&client);
        let handle = handle_in(&client.call("held", named("a")));
        journal.wait_for("start a");
        let again = client.call("wait_for_task", handle.clone());
        assert_eq!(handle_in(&again), handle);
        assert_mentions(&again.text(), &["Halfway"]);

        journal.note("end a");
        let result = final_result(&mut client, &handle);
        assert_eq!(result.text(), named("a").to_string());
        if revision >= Revision::V2025_06_18 {
            assert_eq!(again.structured()["task_id"], handle["task_id"]);
            assert_eq!(result.structured(), named("a"));
        }
        assert_mentions(&client.call("cancel_task", handle.clone()).text(), &["already ended"]);
        assert_eq!(client.call("wait_for_task", handle).text(), result.text());
        assert_eq!(journal.events(), ["start a", "end a"]);
    }
}

#[test]
fn the_model_cancels_by_the_handle_and_is_told_of_a_wrong_one() {
    for mut client in clients(impatient) {
        let journal = Journal::of(&client);
        let handle = handle_in(&client.call("held", named("a")));
        journal.wait_for("start a");
        assert_eq!(client.call("cancel_task", handle.clone()).text(), "The task is cancelled.");
        journal.wait_for("stopped before end a");
        assert_fails(&client.call("wait_for_task", handle), &["cancelled"]);
        for tool in ["wait_for_task", "cancel_task"] {
            assert_fails(&client.call(tool, json!({ "task_id": "7" })), &["Unknown or expired"]);
        }
    }
}

#[test]
fn cancelling_the_call_before_it_gave_a_handle_cancels_the_task() {
    for mut client in clients(server) {
        let call = begin(&mut client, "held", named("a"));
        Journal::of(&client).wait_for("start a");
        client.cancel(call);
        Journal::of(&client).wait_for("stopped before end a");
        wait_until("the count", || client.metrics().tasks_finished("held", "cancelled") == 1);
    }
    let (lab, client) = Lab::with_client(server(), Revision::MODERN);
    let connection = client.http.begin(call(1, "held", named("a")));
    lab.journal.wait_for("start a");
    drop(connection);
    lab.journal.wait_for("stopped before end a");
}

#[test]
fn giving_up_on_a_wait_leaves_the_task_running() {
    let (lab, client) = Lab::with_client(server(), Revision::MODERN);
    let id = client.start("held", named("a"));
    let connection = client.http.begin(call(1, "wait_for_task", json!({ "task_id": id })));
    lab.wait_for_in_flight("wait_for_task", 1);
    drop(connection);
    lab.wait_for_calls("wait_for_task", "cancelled", 1);
    lab.journal.note("end a");
    client.until_status(&id, "completed");
}

#[test]
fn questions_reach_the_user_through_the_call_and_the_body_runs_once() {
    for client in clients(server) {
        let mut client = client.on_elicit(|asked| accept(json!({ "name": asked["message"] })));
        assert_eq!(client.call("asks_twice", json!({})).text(), "First? and Second?");
        assert_eq!(client.call("resolves", json!({})).text(), "Hello, Who?");
        assert_eq!(Journal::of(&client).events(), ["start asking", "start greeting"]);
    }
}

#[test]
fn a_question_after_the_handle_comes_through_the_wait() {
    #[tool(task)]
    async fn asks_late(context: Context) -> Result<String, ToolError> {
        cue(&context, "go").await?;
        Ok(context.elicit::<Named>("Who?").await?.accepted()?.name)
    }
    for client in clients(|| impatient().tool(asks_late)) {
        let mut client = client.on_elicit(|_| accept(named("Ada")));
        let handle = handle_in(&client.call("asks_late", json!({})));
        Journal::of(&client).note("go");
        assert_eq!(final_result(&mut client, &handle).text(), "Ada");
    }
}

#[test]
fn a_tool_that_may_give_a_handle_promises_no_output_schema() {
    for mut client in clients(server) {
        let promising = client.tools().into_iter().filter(|tool| tool.output_schema.is_some());
        assert_eq!(promising.map(|it| it.name).collect::<Vec<_>>(), ["tasks_only", "ordinary"]);
    }
}

#[test]
fn a_tool_that_requires_tasks_gives_no_handle() {
    let mut client = client(server(), Revision::V2025_06_18);
    let refused = client.request("tools/call", named("tasks_only"));
    assert_refused(refused, RpcError::METHOD_NOT_FOUND, &["must be called as a task"]);
}

#[test]
fn a_server_shows_no_sign_of_tasks_until_it_has_a_task_tool() {
    for era in ERAS {
        let mut client = client(Server::new("s").state(Journal::default()).tool(ordinary), era);
        let names = |client: &mut TestClient| -> Vec<_> {
            client.tools().into_iter().map(|tool| tool.name).collect()
        };
        let offered = &client.server_description()["capabilities"];
        assert_has(offered, json!({ "tasks": null, "extensions": null }));
        assert_eq!(names(&mut client), ["ordinary"]);

        client.server().add_tool(held).unwrap();
        client.server().add_tool(held().name("held_too")).unwrap();
        let mut all = names(&mut client);
        all.sort();
        assert_eq!(all, ["cancel_task", "held", "held_too", "ordinary", "wait_for_task"]);
    }
}
