//! Questions as `input_required` results, and the `requestState` that joins the rounds.

use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use callboard::prelude::*;
use callboard::testing::TestClient;
use callboard::{ActorKind, RpcError};

use super::*;
use crate::support::memory::*;
use crate::support::metrics::Scrape;
use crate::support::{wait_for, wait_until};

fn connect(server: Server) -> TestClient {
    by_hand(server, Revision::MODERN)
}

/// One request and its response, with no question answered.
fn round(client: &mut TestClient, params: &Value) -> Result<Value, RpcError> {
    let id = client.send("tools/call", params.clone());
    client.response(id)
}

/// Plays a round that must end in questions, and gives the parameters that answer them all.
#[track_caller]
fn answered(client: &mut TestClient, mut params: Value) -> Value {
    let asked = round(client, &params).unwrap();
    assert_eq!(asked["resultType"], "input_required", "{asked}");
    let keys = asked["inputRequests"].as_object().unwrap().keys();
    params["inputResponses"] = keys.map(|key| (key.clone(), named("Ada"))).collect();
    params["requestState"] = asked["requestState"].clone();
    params
}

#[track_caller]
fn assert_greets(client: &mut TestClient, params: &Value) {
    assert_eq!(round(client, params).unwrap()["content"][0]["text"], "Hello, Ada");
}

fn executions(client: &TestClient) -> Vec<u64> {
    let actors = client.server().actors().into_iter();
    actors.filter(|actor| actor.kind == ActorKind::Execution).map(|actor| actor.id).collect()
}

#[test]
fn a_resolved_question_leaves_nothing_on_the_server_and_has_run_nothing() {
    let mut client = connect(server());
    let retry = answered(&mut client, json!({ "name": "resolved" }));
    wait_until("the call's actor to stop", || executions(&client).is_empty());
    assert_eq!(client.metrics().in_flight("resolved"), 0);
    assert_eq!(Journal::of(&client).events(), [""; 0]);
    assert_greets(&mut client, &retry);
}

#[test]
fn a_question_in_a_body_parks_one_actor_that_keeps_its_place() {
    let only_one = parked().name("only_one").max_concurrency(1).max_queue(0);
    let mut client = connect(server().tool(only_one));
    let retry = answered(&mut client, json!({ "name": "only_one" }));
    assert_eq!(executions(&client).len(), 1);
    assert_refused(round(&mut client, &json!({ "name": "only_one" })), RpcError::OVERLOADED, &[]);
    assert_greets(&mut client, &retry);
    assert_eq!(client.metrics().actor_starts("execution"), 1);
}

#[test]
fn a_state_that_is_altered_or_moved_to_another_request_is_refused_and_spoils_nothing() {
    for tool in ["resolved", "parked"] {
        let twin = parked().name("twin");
        let mut client = connect(server().tool(twin));
        let retry = answered(&mut client, json!({ "name": tool, "arguments": {} }));
        let state = retry["requestState"].as_str().unwrap();
        let flipped = (0..state.len()).step_by(7).map(|at| {
            let other = if &state[at..=at] == "A" { "B" } else { "A" };
            ("requestState", json!(format!("{}{other}{}", &state[..at], &state[at + 1..])))
        });
        let changes = [
            ("requestState", json!(state[..state.len() - 4])),
            ("requestState", json!(format!("{state}AAAA"))),
            ("requestState", json!("")),
            ("requestState", json!(7)),
            ("name", json!("twin")),
            ("arguments", json!({ "greeting": "Goodbye" })),
        ];
        for (member, value) in flipped.chain(changes) {
            let mut changed = retry.clone();
            changed[member] = value;
            assert_refused(round(&mut client, &changed), -32602, &["`requestState`"]);
        }
        assert_greets(&mut client, &retry);
        assert_eq!(Journal::of(&client).events(), ["ran"]);
    }
}

#[prompt(name = "resolved")]
async fn namesake(#[resolve(Form::new("Who?"))] _who: Answer<Name>) -> &'static str {
    "A prompt."
}

#[test]
fn a_state_is_good_for_neither_another_method_nor_another_server() {
    let [mut first, mut second] = [(); 2].map(|()| connect(server().prompt(namesake)));
    let retry = answered(&mut first, json!({ "name": "resolved" }));
    assert_refused(first.request("prompts/get", retry), -32602, &["`requestState`"]);

    // The second server has a parked call of its own, for the state to be mistaken for.
    let retry = answered(&mut first, json!({ "name": "parked" }));
    answered(&mut second, json!({ "name": "parked" }));
    assert_refused(round(&mut second, &retry), -32602, &["run again"]);
    assert_eq!(Journal::of(&second).events(), ["ran"]);
}

#[test]
fn a_retry_may_spell_the_same_arguments_another_way() {
    for tool in ["resolved", "parked"] {
        let mut client = connect(server());
        let mut retry =
            answered(&mut client, json!({ "name": tool, "arguments": { "a": 1, "b": 2 } }));
        retry["arguments"] = json!({ "b": 2.0, "a": 1 });
        assert_greets(&mut client, &retry);

        let mut retry = answered(&mut client, json!({ "name": tool }));
        retry["arguments"] = json!({});
        assert_greets(&mut client, &retry);
    }
}

#[test]
fn a_missing_answer_is_asked_for_again_and_an_extra_one_is_ignored() {
    for tool in GREETERS {
        let mut client = connect(server());
        let mut silent = answered(&mut client, json!({ "name": tool }));
        silent["inputResponses"] = json!({ "unasked": named("Eve") });
        let mut retry = answered(&mut client, silent);
        retry["inputResponses"]["unasked"] = json!(7);
        assert_greets(&mut client, &retry);
        assert_eq!(Journal::of(&client).events(), ["ran"]);
    }
}

#[test]
fn a_malformed_answer_is_refused_and_can_be_sent_again() {
    for tool in GREETERS {
        let mut client = connect(server());
        let retry = answered(&mut client, json!({ "name": tool }));
        let key = retry["inputResponses"].as_object().unwrap().keys().next().unwrap();
        for answers in [json!({ key: "Ada" }), json!(["Ada"])] {
            let mut malformed = retry.clone();
            malformed["inputResponses"] = answers;
            assert_refused(round(&mut client, &malformed), -32602, &[]);
        }
        assert_greets(&mut client, &retry);
    }
}

#[test]
fn a_parked_call_that_is_gone_gives_a_clear_error_and_is_not_run_again() {
    type Fate = fn(&mut TestClient, &Value);
    let finished: Fate = |client, retry| assert_greets(client, retry);
    let killed: Fate = |client, _| {
        assert!(client.server().kill_actor(executions(client)[0]));
        client.wait_for_in_flight("parked", 0);
    };
    let superseded: Fate = |client, retry| {
        answered(client, json!({ "name": "parked", "requestState": retry["requestState"] }));
    };
    for fate in [finished, killed, superseded] {
        let mut client = connect(server());
        let retry = answered(&mut client, json!({ "name": "parked" }));
        fate(&mut client, &retry);
        assert_refused(round(&mut client, &retry), -32602, &["no longer waiting", "not run again"]);
        assert_eq!(Journal::of(&client).events(), ["ran"]);
    }
}

#[test]
fn a_parked_call_ends_at_its_deadline() {
    let mut client = connect(server().timeout(Duration::from_millis(200)));
    // On a busy machine the deadline can pass before the question is put.
    let state = wait_for("a question", || {
        round(&mut client, &json!({ "name": "parked" })).unwrap().get("requestState").cloned()
    });
    client.wait_for_in_flight("parked", 0);
    assert!(client.metrics().calls("parked", "timeout") > 0);
    let runs = Journal::of(&client).events();
    let retry = json!({ "name": "parked", "requestState": state });
    assert_refused(round(&mut client, &retry), -32602, &["again"]);
    assert_eq!(Journal::of(&client).events(), runs);
}

#[tool]
async fn three(
    #[resolve(Form::new("a"))] a: Answer<Name>,
    #[resolve(Form::new("b"))] b: Answer<Name>,
    #[resolve(Form::new(format!("{}", matches!(a, Answer::Declined))))] c: Answer<Name>,
) -> Result<String, ToolError> {
    Ok([a.accepted()?.name, b.accepted()?.name, c.accepted()?.name].join(" "))
}

#[test]
fn independent_questions_share_a_round_and_earlier_answers_travel_sealed() {
    let mut client = connect(server().tool(three));
    let keys =
        |retry: &Value| json!(Vec::from_iter(retry["inputResponses"].as_object().unwrap().keys()));
    let mut second = answered(&mut client, json!({ "name": "three" }));
    assert_eq!(keys(&second), json!(["a", "b"]));
    second["inputResponses"]["a"] = named("Augusta");

    let mut third = answered(&mut client, second);
    assert_eq!(keys(&third), json!(["c"]));
    let sealed = BASE64_URL_SAFE_NO_PAD.decode(third["requestState"].as_str().unwrap()).unwrap();
    assert!(!String::from_utf8_lossy(&sealed).contains("Augusta"));
    // The later question was made from this answer, so it can no longer be changed.
    third["inputResponses"]["a"] = named("Eve");
    assert_eq!(round(&mut client, &third).unwrap()["content"][0]["text"], "Augusta Ada Ada");
}
