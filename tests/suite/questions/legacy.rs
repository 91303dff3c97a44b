//! Questions as requests from the server.

use std::time::Duration;

use callboard::prelude::*;
use callboard::testing::TestClient;

use super::*;
use crate::support::assert_has;
use crate::support::memory::begin;
use crate::support::messages::{answer, text_of};

/// Starts a call, and gives its id and its question.
fn asked(client: &mut TestClient, tool: &str) -> (u64, Value) {
    let id = begin(client, tool, json!({}));
    let question = client.receive();
    assert_eq!(question["method"], "elicitation/create");
    (id, question)
}

fn withdrawal(question: &Value) -> Value {
    json!({ "method": "notifications/cancelled", "params": { "requestId": question["id"] } })
}

#[test]
fn answers_find_their_calls_in_any_order() {
    let mut client = by_hand(server(), Revision::LEGACY);
    let calls = GREETERS.map(|tool| (tool, asked(&mut client, tool)));
    for (tool, (id, question)) in calls.into_iter().rev() {
        client.send_line(answer(&question, named(tool)).to_string());
        let response = client.receive();
        assert_eq!((&response["id"], text_of(&response)), (&json!(id), &*format!("Hello, {tool}")));
    }
}

#[test]
fn a_clients_error_is_told_to_the_model() {
    let mut client = by_hand(server(), Revision::LEGACY);
    let (_, question) = asked(&mut client, "parked");
    let error = json!({ "code": -1, "message": "no screen" });
    client.send_line(json!({ "jsonrpc": "2.0", "id": question["id"], "error": error }).to_string());
    let response = client.receive();
    assert_eq!(response["result"]["isError"], true);
    assert!(text_of(&response).contains("no screen"), "{response}");
}

#[test]
fn a_cancelled_call_withdraws_its_question_and_ignores_a_late_answer() {
    for tool in GREETERS {
        let mut client = by_hand(server(), Revision::LEGACY);
        let (id, question) = asked(&mut client, tool);
        client.cancel(id);
        assert_has(&client.receive(), withdrawal(&question));
        client.send_line(answer(&question, named("Ada")).to_string());
        let ping = client.send("ping", json!({}));
        assert_eq!(client.receive()["id"], ping);
    }
}

#[test]
fn an_unanswered_question_ends_at_the_calls_deadline() {
    let mut client = by_hand(server().timeout(Duration::from_millis(200)), Revision::LEGACY);
    let id = begin(&mut client, "parked", json!({}));
    let response = std::iter::repeat_with(|| client.receive())
        .find(|message| message["method"].is_null())
        .unwrap();
    assert_eq!(response["id"], id);
    assert!(text_of(&response).contains("timed out"), "{response}");
}
