//! What is kept only in case its client comes back gives way to real work.

use callboard::Revision;
use callboard::prelude::*;

use super::rig::*;
use crate::support::http::Request;
use crate::support::messages::*;
use crate::support::metrics::Scrape;
use crate::support::served::HttpClient;
use crate::support::{ERAS, assert_mentions, wait_for, wait_until};

fn confirm() -> Value {
    call(1, "confirm", json!({}))
}

/// The request that answers a 2026-07-28 call's one question.
fn agreeing(mut call: Value, asked: &Value) -> Value {
    let result = &asked["result"];
    let key = result["inputRequests"].as_object().unwrap().keys().next().unwrap();
    call["params"]["inputResponses"] =
        json!({ key: { "action": "accept", "content": { "ok": true } } });
    call["params"]["requestState"] = result["requestState"].clone();
    call
}

#[test]
fn dropped_get_streams_hold_nothing_of_the_bound() {
    let server = on_http(&["--max-buffered", "64KiB", "--store", "memory"]);
    (0..40).for_each(|_| drop(server.client(Revision::LEGACY).stream()));
    server.wait_for_metric("callboard_table_entries", &[("table", "awake_sessions")], 0);
    assert_eq!(server.metric("callboard_buffered_bytes", &[]), 0);
    ERAS.into_iter().for_each(|era| assert_serves(&server.client(era)));
}

#[test]
fn streams_that_may_be_resumed_are_forgotten_oldest_first_when_work_needs_the_room() {
    let server = on_http(&["--max-buffered", "64KiB"]);
    let (client, gate) = (server.client(Revision::LEGACY), Gate::new());
    let desert = |id: u64| {
        let mut stream = client.post(with_progress(act(id, "act", gate.script("late"))));
        stream.next_delivery().unwrap().id.unwrap()
    };
    let last_seen: Vec<_> = (0..40).map(desert).collect();
    assert_serves(&client);
    // Nothing gives way to what is refused all the same.
    assert_refusal(&client.post(echo(1, &"x".repeat(1 << 20))).json(), "memory");
    gate.open();
    assert_eq!(text_of(&client.resume(&last_seen[39]).expect(200).answer()), "late");
    client.resume(&last_seen[0]).expect(400);
}

#[test]
fn idle_sessions_leave_memory_for_new_ones_and_come_back_from_the_store() {
    let server = on_http(&["--max-sessions", "3", "--session-idle", "48s"]);
    let idle = [(); 3].map(|()| server.client(Revision::LEGACY));
    idle.iter().for_each(assert_serves);
    let hello = Request::of(&initialize(Revision::LEGACY));
    wait_until("room for a session", || server.send(hello.clone()).status == 200);
    wait_until("an old session to go on", || idle[0].post(echo(1, "x")).status == 200);
}

#[test]
fn unanswered_questions_hold_no_running_place_and_can_still_be_answered() {
    let server = on_http(&["--max-concurrency", "4", "--max-queue", "0"]);
    let [modern, legacy] = ERAS.map(|era| server.client(era));
    let parked: Vec<_> = (0..10).map(|_| modern.ask(confirm())).collect();
    let ask = |id| {
        let mut stream = legacy.post(call(id, "confirm", json!({})));
        (stream.message(), stream)
    };
    let mut asked: Vec<_> = (0..10).map(ask).collect();
    server.wait_for_metric("callboard_calls", &[("state", "asking")], 20);
    assert_eq!(server.metric("callboard_calls", &[("state", "running")]), 0);
    assert_serves(&modern);

    assert_eq!(text_of(&modern.ask(agreeing(confirm(), &parked[0]))), "20");
    let (question, stream) = &mut asked[0];
    legacy.post(answer(question, json!({ "action": "decline" }))).expect(202);
    assert_eq!(text_of(&stream.answer()), "20");
}

#[test]
fn an_answered_call_waits_for_its_turn_to_go_on() {
    let server = on_http(&["--max-concurrency", "1"]);
    let (client, gate) = (server.client(Revision::MODERN), Gate::new());
    let parked = client.ask(confirm());
    let _running = client.begin(act(2, "act", gate.script("first")));
    server.wait_for_step("first", "started");
    // It has waited for a second when it becomes a stream.
    let mut answered = client.post(agreeing(confirm(), &parked));
    assert!(answered.is_stream());
    assert_eq!(server.metrics().calls("confirm", "ok"), 0);
    gate.open();
    assert_eq!(text_of(&answered.answer()), "1");
}

#[test]
fn a_worker_that_waits_for_an_answer_holds_up_no_other_call_of_its_tool() {
    let server = on_http(&[]);
    let client = server.client(Revision::MODERN);
    let places = server
        .metric("callboard_tool_calls_limit", &[("tool", "isolated_visit"), ("state", "running")]);
    let visit = |ask: bool| client.ask(call(1, "isolated_visit", json!({ "ask": ask })));
    (0..places.min(32))
        .for_each(|_| assert_eq!(visit(true)["result"]["resultType"], "input_required"));
    assert_eq!(structured(&visit(false))["served"], 1);
}

#[test]
fn in_a_full_waiting_room_the_oldest_question_gives_way() {
    let server = on_http(&["--max-buffered", "1MiB"]);
    let (client, heavy) = (
        server.client(Revision::MODERN),
        call(1, "confirm", json!({ "stray": "x".repeat(100_000) })),
    );
    let light = client.ask(confirm());
    let parked: Vec<_> = (0..20).map(|_| client.ask(heavy.clone())).collect();
    assert_serves(&client);
    server.wait_for_calls("confirm", "cancelled", 18);
    let late = client.ask(agreeing(heavy.clone(), &parked[0]));
    assert_mentions(&late["error"].to_string(), &["no longer waiting"]);
    assert_eq!(text_of(&client.ask(agreeing(heavy, &parked[19]))), "21");
    assert_eq!(text_of(&client.ask(agreeing(confirm(), &light))), "21");
}

#[test]
fn a_callers_questions_displace_only_its_own() {
    let keys = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&keys, "ada-0123456789abcdef ada\nbob-0123456789abcdef bob").unwrap();
    let server = on_http(&[
        "--api-keys",
        keys.path().to_str().unwrap(),
        "--caller-concurrency",
        "2",
        "--max-buffered",
        "1MiB",
    ]);
    let connect = |name| {
        HttpClient::connect_as(
            server.address,
            Revision::MODERN,
            &format!("{name}-0123456789abcdef"),
        )
    };
    let (ada, bob) = (connect("ada"), connect("bob"));
    let padded = |bytes| call(1, "confirm", json!({ "stray": "x".repeat(bytes) }));
    let bobs = bob.ask(padded(5000));
    (0..6).for_each(|_| drop(ada.ask(confirm())));
    assert_serves(&ada);
    server.wait_for_calls("confirm", "cancelled", 4);
    assert_error(&ada.ask(padded(300_000)), callboard::RpcError::INTERRUPTED, &["unanswered"]);
    assert_eq!(text_of(&bob.ask(agreeing(padded(5000), &bobs))), "8");
}

#[test]
fn the_admin_address_answers_while_the_event_loop_is_stalled_and_names_the_tool() {
    let server = on_http(&[]);
    let (client, admin) = (server.client(Revision::MODERN), server.process.admin_address());
    let hog = |threads| {
        let call = client.begin(call(1, "hog", json!({ "ms": crate::support::FOREVER_MS })));
        server.wait_for_metric("callboard_event_loop_blocked_threads", &[("tool", "hog")], threads);
        call
    };
    let _first = hog(1);
    assert_eq!(server.check("/healthz"), 200);
    let _second = hog(2);
    for path in ["/healthz", "/readyz"] {
        let mut stalled = wait_for("a stall", || {
            Some(Request::new("GET", path).send(admin)).filter(|it| it.status == 503)
        });
        assert_mentions(&stalled.text(), &["stalled", "hog"]);
    }
    assert!(server.metric("callboard_event_loop_stalled_seconds", &[]) >= 1);
    assert_eq!(server.metric("callboard_ready", &[]), 0);
    let state = Request::new("GET", "/api/state").send(admin).json();
    assert_mentions(state["server"]["stall"].as_str().unwrap(), &["hog"]);
}

#[test]
fn retry_after_says_what_the_refusal_does() {
    let server = on_http(&[]);
    let (client, call) = (server.client(Revision::MODERN), call(1, "rationed", json!({})));
    (0..2).for_each(|_| drop(client.ask(call.clone())));
    let mut refused = client.post(call).expect(429);
    let seconds: u64 = refused.header("retry-after").unwrap().parse().unwrap();
    let milliseconds = refused.json()["error"]["data"]["retryAfterMs"].as_u64().unwrap();
    assert!(
        seconds > 1000 && seconds == milliseconds.div_ceil(1000),
        "{seconds} and {milliseconds}"
    );
}
