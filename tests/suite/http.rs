//! Streamable HTTP against a real process: the spellings of a request and the forms of a reply.

use callboard::Revision;
use callboard::prelude::*;

use crate::support::http::{Connection, Event, Request};
use crate::support::messages::*;
use crate::support::metrics::Scrape;
use crate::support::process::workbench;
use crate::support::served::HttpServer;
use crate::support::{ERAS, FOREVER_MS, assert_has, column};

fn hello() -> Request {
    Request::of(&modern(echo(1, "hello")))
}

#[test]
fn any_accept_header_that_allows_a_reply_is_served() {
    let server = HttpServer::start(workbench(&[]));
    // The header, and whether the reply must be a stream or must not.
    let cases = [
        ("application/json", Some(false)),
        ("Application/JSON; charset=utf-8", Some(false)),
        ("application/*", Some(false)),
        ("*/*, text/event-stream;q=0", Some(false)),
        ("text/event-stream", Some(true)),
        ("text/*", Some(true)),
        ("application/json; q=0.0, */*", Some(true)),
        ("text/event-stream,application/json", None),
        ("application/json;q=0.9 , text/event-stream;q=0.1", None),
        ("text/html, image/gif, *; q=.2, */*; q=.2", None),
        ("*/*", None),
        ("", None),
    ];
    for client in ERAS.map(|era| server.client(era)) {
        let request = || client.request(echo(1, "hello"));
        for (accept, is_stream) in cases {
            let mut response = server.send(request().header("Accept", accept)).expect(200);
            assert!(is_stream.is_none_or(|it| it == response.is_stream()), "{accept}");
            assert_eq!(text_of(&response.answer()), "hello");
        }
        let split = request().header("Accept", "text/html").also("accept", "application/json");
        for request in [split, request().without("Accept")] {
            assert_eq!(text_of(&server.send(request).expect(200).answer()), "hello");
        }
    }
}

#[test]
fn ordinary_spellings_of_headers_paths_and_bodies_are_served() {
    let server = HttpServer::start(workbench(&[]));
    let message = modern(echo(1, "hello"));
    let types = [
        "application/json; charset=utf-8",
        "application/json;charset=UTF-8",
        "APPLICATION/JSON",
        "application/json, application/json",
        "application/vnd.api+json",
    ];
    let absolute = format!("http://{}/mcp", server.address);
    let paths = ["/mcp/", "//mcp", "/mcp?key=1", "/mcp/?", "/MCP", "/%6Dcp", &absolute];
    let others = [
        hello().without("Content-Type"),
        hello().header("Content-Encoding", "identity"),
        hello().header("content-type", "application/json").header("HOST", "LocalHost:80"),
        hello().header("Connection", "close"),
        hello().header("Connection", "Upgrade, HTTP2-Settings").header("Upgrade", "h2c"),
        hello().header("Cookie", &"c".repeat(16 << 10)),
        hello().header("Mcp-Session-Id", "left-over"),
        hello().chunked(7),
        hello().body(format!("\u{feff}{message}\r\n")),
        hello().body(format!("{message:#}")),
        hello().body(message.to_string().replace('/', "\\/").replace("echo", "\\u0065cho")),
    ];
    let types = types.map(|kind| hello().header("Content-Type", kind));
    for request in types.into_iter().chain(paths.map(|path| hello().at(path))).chain(others) {
        assert_eq!(text_of(&server.send(request).expect(200).answer()), "hello");
    }
}

#[test]
fn what_is_really_unacceptable_is_refused_with_its_cause() {
    let server = HttpServer::start(workbench(&[]));
    let cases = [
        (hello().header("Accept", "text/html"), 406, "Accept"),
        (hello().header("Accept", "*/*;q=0"), 406, "Accept"),
        (hello().header("Content-Type", "text/plain"), 415, "Content-Type"),
        (hello().header("Content-Type", "application/jsonl"), 415, "Content-Type"),
        (hello().header("Content-Encoding", "gzip"), 415, "Content-Encoding"),
        (Request::new("PUT", "/mcp"), 405, "POST"),
        (Request::new("GET", "/mcp"), 405, "POST"),
        (server.client(Revision::MODERN).get(), 405, "POST"),
    ];
    for (request, status, cause) in cases {
        let mut response = server.send(request).expect(status);
        assert_eq!(response.header("allow").is_some(), status == 405);
        assert_error(&response.json(), -32600, &[cause]);
    }
    for path in ["/", "/sse", "/mcp/more", "/metrics"] {
        assert!(server.send(hello().at(path)).expect(404).text().contains("/mcp"));
    }
}

#[test]
fn a_request_may_arrive_a_byte_at_a_time() {
    let server = HttpServer::start(workbench(&[]));
    let mut connection = Connection::open(server.address);
    hello().chunked(50).bytes().into_iter().for_each(|byte| connection.write([byte]));
    assert_eq!(text_of(&connection.response().expect(200).answer()), "hello");
}

#[test]
fn a_client_that_expects_100_continue_gets_it() {
    let server = HttpServer::start(workbench(&[]));
    let mut connection = Connection::open(server.address);
    connection.write(hello().header("Expect", "100-continue").head());
    connection = connection.response().expect(100).into_connection();
    connection.write(modern(echo(1, "hello")).to_string());
    assert_eq!(text_of(&connection.response().expect(200).answer()), "hello");
}

#[test]
fn one_connection_carries_pipelined_replies_of_every_form() {
    let server = HttpServer::start(workbench(&[]));
    let streamed = modern(with_progress(call(1, "count", json!({ "to": 2, "step_ms": 0 }))));
    let requests = [hello(), Request::of(&streamed), Request::post("junk"), hello()];
    let mut connection = Connection::open(server.address);
    connection.write(requests.iter().flat_map(Request::bytes).collect::<Vec<_>>());
    for (status, member) in [(200, "result"), (200, "result"), (400, "error"), (200, "result")] {
        let mut response = connection.response().expect(status);
        assert!(response.answer()[member].is_object());
        connection = response.into_connection();
    }
}

#[test]
fn a_broken_or_unfinished_request_runs_nothing_and_harms_no_other() {
    let server = HttpServer::start(workbench(&[]));
    let whole = hello().bytes();
    for length in [0, 3, hello().head().len(), whole.len() - 1] {
        Connection::open(server.address).write(&whole[..length]);
    }
    let bad_chunk = format!("{}zz\r\n", hello().chunked(9).head());
    let bad_length = hello().header("Content-Length", "-1").head();
    for junk in [b"\x16\x03\x01\x02\0\x01\0", bad_chunk.as_bytes(), bad_length.as_bytes()] {
        let mut connection = Connection::open(server.address);
        connection.write(junk);
        connection.response().expect(400);
    }
    server.send(hello()).expect(200);
    assert_eq!(server.metrics().value("mcp_tool_calls_total", &[]), 1.0);
}

#[test]
fn a_client_that_vanishes_in_mid_request_is_dropped() {
    let server = HttpServer::start(workbench(&["--client-timeout", "200ms"]));
    let whole = hello().bytes();
    let stalled = [0, 10, whole.len() - 1].map(|length| {
        let mut connection = Connection::open(server.address);
        connection.write(&whole[..length]);
        connection
    });
    for connection in stalled {
        assert!(!connection.wait_for_close().contains("200 OK"));
    }
}

#[test]
fn a_call_that_sends_something_first_becomes_a_stream_that_ends_with_its_response() {
    let server = HttpServer::start(workbench(&[]));
    for client in ERAS.map(|era| server.client(era)) {
        let count = with_progress(call(7, "count", json!({ "to": 3, "step_ms": 1 })));
        let mut response = client.post(count.clone()).expect(200);
        assert_eq!(response.header("x-accel-buffering"), Some("no"));
        let mut messages = response.messages();
        assert_has(&messages.pop().unwrap(), json!({ "id": 7, "result": { "isError": false } }));
        let reports: Value = messages.iter().map(|it| it["params"].clone()).collect();
        assert_eq!(column(&reports, "progress"), [1.0, 2.0, 3.0]);

        let only_json = client.request(count).header("Accept", "application/json");
        assert_eq!(text_of(&server.send(only_json).json()), "done");
    }
}

#[test]
fn a_slow_call_gets_a_first_byte_and_then_comments_while_it_runs() {
    let server = HttpServer::start(workbench(&[]));
    let sleep = || call(1, "sleep", json!({ "ms": FOREVER_MS }));
    let calls = ERAS.map(|era| server.client(era).begin(sleep()));
    for mut response in calls.map(|call| call.response().expect(200)) {
        assert_eq!(response.event().expect("an opening").message, None);
        assert_eq!(response.event(), Some(Event::default()));
    }
}

#[test]
fn a_slow_call_ends_in_the_form_that_its_client_takes() {
    let server = HttpServer::start(workbench(&[]));
    let sleep = || Request::of(&modern(call(1, "sleep", json!({ "ms": 1200 }))));
    let [either, only_json] = [sleep(), sleep().header("Accept", "application/json")]
        .map(|request| request.begin(server.address));
    assert_eq!(text_of(&either.response().answer()), "done");
    assert_eq!(text_of(&only_json.response().json()), "done");
}

#[test]
fn a_disconnect_cancels_a_modern_call_before_or_after_its_stream_begins() {
    let server = HttpServer::start(workbench(&[]));
    let client = server.client(Revision::MODERN);
    let silent = client.begin(call(1, "sleep", json!({ "ms": FOREVER_MS })));
    server.wait_for_in_flight("sleep", 1);
    drop(silent);
    server.wait_for_calls("sleep", "cancelled", 1);

    let count = with_progress(call(1, "count", json!({ "to": FOREVER_MS, "step_ms": 5 })));
    assert_eq!(client.post(count).message()["method"], "notifications/progress");
    server.wait_for_calls("count", "cancelled", 1);
}

#[test]
fn a_modern_cancel_notification_cannot_reach_another_clients_call() {
    let server = HttpServer::start(workbench(&[]));
    let client = server.client(Revision::MODERN);
    let _running = client.begin(call(1, "sleep", json!({ "ms": FOREVER_MS })));
    server.wait_for_in_flight("sleep", 1);
    assert_eq!(client.post(cancel(1)).expect(202).text(), "");
    assert_eq!(text_of(&client.ask(echo(1, "mine"))), "mine");
    assert_eq!(server.metrics().in_flight("sleep"), 1);
}

#[test]
fn overlapping_calls_with_one_id_each_get_their_own_answer() {
    let server = HttpServer::start(workbench(&[]));
    for client in ERAS.map(|era| server.client(era)) {
        let slow = client.begin(call(1, "sleep", json!({ "ms": 100 })));
        let quick: Vec<_> = (0..20).map(|n| client.begin(echo(1, &n.to_string()))).collect();
        for (n, connection) in quick.into_iter().enumerate() {
            assert_eq!(text_of(&connection.response().answer()), n.to_string());
        }
        assert_eq!(text_of(&slow.response().answer()), "done");
    }
}

#[test]
fn a_parked_call_is_resumed_from_another_connection() {
    let server = HttpServer::start(workbench(&[]));
    let client = server.client(Revision::MODERN);
    let asked = client.ask(call(1, "confirm", json!({})))["result"].take();
    let key = asked["inputRequests"].as_object().and_then(|it| it.keys().next()).unwrap();
    let mut retry = call(2, "confirm", json!({}));
    retry["params"]["requestState"] = asked["requestState"].clone();
    retry["params"]["inputResponses"][key] =
        json!({ "action": "accept", "content": { "ok": true } });
    assert_eq!(text_of(&client.ask(retry)), "1");
}

#[test]
fn a_body_over_the_limit_is_refused_however_its_length_is_given() {
    let server = HttpServer::start(workbench(&["--max-message", "4KiB"]));
    let room = 4096 - modern(echo(1, "")).to_string().len();
    let sized = |length| Request::of(&modern(echo(1, &"x".repeat(length))));
    for request in [sized(room), sized(room).chunked(100)] {
        assert_eq!(text_of(&server.send(request).expect(200).answer()).len(), room);
    }
    let only_claimed = hello().header("Content-Length", "999999999999");
    for request in [sized(room + 1), sized(room + 1).chunked(100), sized(1 << 20), only_claimed] {
        assert_error(&server.send(request).expect(413).json(), -32600, &["--max-message"]);
    }
}

#[test]
fn both_addresses_answer_health_checks() {
    let server = HttpServer::start(workbench(&[]));
    server.send(hello()).expect(200);
    for address in [server.address, server.process.admin_address()] {
        for path in ["/healthz", "/readyz", "/readyz/?probe"] {
            Request::new("GET", path).header("Host", "pod.example").send(address).expect(200);
        }
    }
}
