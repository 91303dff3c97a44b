//! Legacy HTTP sessions: their life, their streams and resuming them.

use callboard::Revision;
use callboard::prelude::*;

use crate::support::http::{Request, Response};
use crate::support::messages::*;
use crate::support::metrics::Scrape;
use crate::support::process::{everything, workbench};
use crate::support::served::{HttpClient, HttpServer};
use crate::support::{FOREVER_MS, assert_has, wait_until};

fn start(command: std::process::Command) -> (HttpServer, HttpClient) {
    let server = HttpServer::start(command);
    let client = server.client(Revision::LEGACY);
    (server, client)
}

fn ping() -> Value {
    request(1, "ping", json!({}))
}

fn change(client: &HttpClient, list: &str) {
    client.ask(call(1, &format!("test_trigger_{list}_change"), json!({})));
}

fn next_id(stream: &mut Response) -> String {
    stream.next_delivery().and_then(|event| event.id).expect("an event with an id")
}

#[test]
fn each_initialize_opens_a_session_with_a_long_printable_id() {
    let (server, client) = start(workbench(&[]));
    let again = client.post(initialize(Revision::LEGACY)).expect(200);
    let ids = [client.session.as_deref().unwrap(), again.header("mcp-session-id").unwrap()];
    assert_ne!(ids[0], ids[1]);
    assert!(ids.iter().all(|id| id.len() >= 22 && id.bytes().all(|it| it.is_ascii_graphic())));
    assert_eq!(server.metrics().sessions("http"), 2);
}

#[test]
fn a_failed_initialize_and_a_modern_call_open_no_session() {
    let server = HttpServer::start(workbench(&[]));
    for message in [request(1, "initialize", json!({})), modern(echo(1, "x"))] {
        assert_eq!(server.send(Request::of(&message)).header("mcp-session-id"), None);
    }
    assert_eq!(server.metrics().sessions("http"), 0);
}

#[test]
fn a_request_needs_a_live_session_and_a_known_version() {
    let (server, client) = start(workbench(&[]));
    for request in [client.request(ping()), client.request(initialized()), client.get()] {
        server.send(request.clone().without("Mcp-Session-Id")).expect(400);
        server.send(request.clone().header("MCP-Protocol-Version", "1999-01-01")).expect(400);
        for unknown in ["0123456789abcdef0123456789abcdef", "not a session"] {
            let mut response = server.send(request.clone().header("Mcp-Session-Id", unknown));
            assert_eq!(response.status, 404);
            assert_error(&response.json(), -32600, &["initialize"]);
        }
    }
}

#[test]
fn a_session_keeps_its_revision_without_the_header_or_the_last_step_of_the_handshake() {
    let server = HttpServer::start(workbench(&[]));
    for (revision, is_structured) in [(Revision::V2025_03_26, false), (Revision::LEGACY, true)] {
        let hello = server.send(Request::of(&initialize(revision)));
        let rows = Request::of(&call(1, "rows", json!({ "count": 1 })))
            .header("mcp-session-id", hello.header("mcp-session-id").unwrap());
        let result = server.send(rows).expect(200).answer()["result"].take();
        assert_eq!(result["structuredContent"].is_object(), is_structured, "{result}");
    }
}

#[test]
fn delete_ends_the_session_its_stream_and_its_calls_and_no_other() {
    let (server, client) = start(workbench(&[]));
    let other = server.client(Revision::LEGACY);
    let mut stream = client.stream();
    let running = client.begin(call(1, "sleep", json!({ "ms": FOREVER_MS })));
    server.wait_for_in_flight("sleep", 1);

    client.delete().expect(200);
    assert!(stream.messages().is_empty());
    assert_error(&running.response().answer(), -31003, &["session"]);
    client.post(ping()).expect(404);
    client.delete().expect(404);
    assert_eq!(other.ask(ping())["result"], json!({}));
    assert_eq!(server.metrics().sessions("http"), 1);
}

#[test]
fn a_cancel_ends_the_call_with_no_response_and_only_in_its_own_session() {
    let (server, client) = start(workbench(&[]));
    let sleep = || call(1, "sleep", json!({ "ms": FOREVER_MS }));
    let [mine, _theirs] = [client.begin(sleep()), server.client(Revision::LEGACY).begin(sleep())];
    server.wait_for_in_flight("sleep", 2);
    client.post(cancel(1)).expect(202);
    assert!(mine.response().messages().is_empty());
    assert_eq!(server.metrics().in_flight("sleep"), 1);
}

#[test]
fn a_question_comes_on_the_calls_stream_and_only_its_session_can_answer() {
    let (server, client) = start(everything(&[]));
    let mut stream = client.post(call(1, "test_elicitation", json!({})));
    let question = stream.message();
    assert_eq!(question["method"], "elicitation/create");
    let other = server.client(Revision::LEGACY);
    other.post(answer(&question, json!({ "action": "cancel" }))).expect(202);
    client.post(answer(&question, json!({ "action": "decline" }))).expect(202);
    assert_eq!(text_of(&stream.answer()), "User response: action=decline");
}

#[test]
fn a_client_that_takes_only_json_is_asked_on_its_get_stream() {
    let (server, client) = start(workbench(&[]));
    let confirm =
        client.request(call(1, "confirm", json!({}))).header("Accept", "application/json");
    assert_eq!(server.send(confirm.clone()).json()["result"]["isError"], true);

    let mut stream = client.stream();
    let running = confirm.begin(server.address);
    client.post(answer(&stream.message(), json!({ "action": "decline" }))).expect(202);
    assert_eq!(running.response().json()["result"]["isError"], false);
}

#[test]
fn a_call_outlives_its_connection_and_is_resumed_after_the_last_event_seen() {
    let (server, client) = start(workbench(&[]));
    let count = with_progress(call(9, "count", json!({ "to": 4, "step_ms": 30 })));
    let first = next_id(&mut client.post(count));
    server.wait_for_calls("count", "ok", 1);

    server.client(Revision::LEGACY).resume(&first).expect(400);
    let progress = |done| json!({ "params": { "progress": done } });
    let rest = json!([progress(2), progress(3), progress(4), { "id": 9, "result": {} }]);
    // The resumed connection may break as well.
    for _ in 0..2 {
        assert_has(&client.resume(&first).expect(200).messages().into(), rest.clone());
    }
    assert_eq!(server.metrics().calls("count", "ok"), 1);
}

#[test]
fn only_the_end_of_a_long_stream_is_kept_for_resuming() {
    let (_server, client) = start(workbench(&[]));
    let count = || with_progress(call(9, "count", json!({ "to": 20_000, "step_ms": 0 })));
    let mut stream = client.post(count());
    let first = next_id(&mut stream);
    stream.text();
    let kept = client.resume(&first).expect(200).text();
    assert!(kept.matches("data:").count() < 20_000);
    assert!(kept.contains("done"));
}

#[test]
fn an_event_id_that_leads_nowhere_is_refused() {
    let (_server, client) = start(workbench(&[]));
    for id in ["nonsense", "p0-1", "7"] {
        assert_error(&client.resume(id).expect(400).json(), -32600, &["Last-Event-ID"]);
    }
}

#[test]
fn a_released_connection_tells_a_polling_client_how_to_come_back() {
    let (server, client) = start(everything(&[]));
    let reconnection = || call(1, "test_reconnection", json!({}));
    let mut stream = client.post(reconnection());
    let opening = stream.event().unwrap();
    assert!(opening.retry.is_some() && opening.message.is_none());
    assert!(stream.messages().is_empty());
    assert_eq!(text_of(&client.resume(&opening.id.unwrap()).answer()), "resumed");

    for revision in [Revision::V2025_06_18, Revision::MODERN] {
        assert_eq!(text_of(&server.client(revision).ask(reconnection())), "resumed");
    }
}

#[test]
fn a_get_stream_is_resumed_with_what_it_missed() {
    let (_server, client) = start(everything(&[]));
    let mut stream = client.stream();
    change(&client, "tool");
    let seen = next_id(&mut stream);
    drop(stream);
    change(&client, "prompt");
    let mut resumed = client.resume(&seen).expect(200);
    assert_eq!(resumed.message()["method"], "notifications/prompts/list_changed");
    change(&client, "tool");
    assert_eq!(resumed.message()["method"], "notifications/tools/list_changed");
}

#[test]
fn a_message_goes_on_only_one_of_a_sessions_streams() {
    let (_server, client) = start(everything(&[]));
    let mut streams = [client.stream(), client.stream()];
    change(&client, "tool");
    client.delete().expect(200);
    assert_eq!(streams.iter_mut().flat_map(Response::messages).count(), 1);
}

#[test]
fn deserted_and_half_opened_sessions_are_reclaimed() {
    let server = HttpServer::start(workbench(&["--session-idle", "100ms"]));
    let hello = server.send(Request::of(&initialize(Revision::LEGACY))).expect(200);
    server.wait_for_sessions("http", 0);
    let late =
        Request::of(&ping()).header("Mcp-Session-Id", hello.header("mcp-session-id").unwrap());
    server.send(late).expect(404);
}

#[test]
fn a_session_is_idle_only_once_its_stream_has_closed() {
    let (server, client) = start(workbench(&["--session-idle", "2s"]));
    let stream = client.stream();
    // A younger session's expiry shows that the limit has passed.
    server.client(Revision::LEGACY);
    server.wait_for_sessions("http", 1);
    client.ask(ping());
    drop(stream);
    server.wait_for_sessions("http", 0);
}

#[test]
fn at_the_cap_unused_sessions_make_way_and_used_ones_do_not() {
    let (server, client) = start(workbench(&["--max-sessions", "2"]));
    client.ask(echo(1, "in use"));
    let hello = || server.send(Request::of(&initialize(Revision::LEGACY)));
    (0..10).for_each(|_| drop(hello().expect(200)));
    assert_eq!(server.metrics().sessions("http"), 2);

    server.client(Revision::LEGACY).ask(echo(1, "in use"));
    let mut refusal = hello().expect(503);
    assert!(refusal.header("retry-after").is_some());
    assert_error(&refusal.json(), -31000, &[]);
    assert_eq!(text_of(&client.ask(echo(1, "still here"))), "still here");
}

#[test]
fn a_sessions_actor_sleeps_when_idle_and_wakes_for_the_next_call() {
    let (server, client) = start(workbench(&[]));
    let onlooker = server.client(Revision::MODERN);
    let count_actors = || call(1, "actors", json!({ "kind": "session" }));
    for wakings in 1..=2 {
        assert_eq!(text_of(&client.ask(count_actors())), "1");
        wait_until("the actor to sleep", || text_of(&onlooker.ask(count_actors())) == "0");
        let metrics = server.metrics();
        assert_eq!((metrics.actor_starts("session"), metrics.sessions("http")), (wakings, 1));
    }
    assert_eq!(server.metrics().value("callboard_actor_failures_total", &[]), 0.0);
}

#[test]
fn a_batch_is_served_in_a_2025_03_26_session_and_no_other() {
    let server = HttpServer::start(workbench(&[]));
    let client = server.client(Revision::V2025_03_26);
    let batch = || json!([echo(1, "one"), initialized(), echo(2, "two")]);
    let responses = client.ask(batch());
    let mut texts: Vec<_> = responses.as_array().unwrap().iter().map(text_of).collect();
    texts.sort();
    assert_eq!(texts, ["one", "two"]);
    client.post(json!([initialized(), cancel(7)])).expect(202);

    for revision in [Revision::V2025_06_18, Revision::LEGACY, Revision::MODERN] {
        assert_error(&server.client(revision).post(batch()).expect(400).json(), -32600, &["batch"]);
    }
}
