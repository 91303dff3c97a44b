//! The stdio transport of a real process.

use callboard::Revision;
use callboard::prelude::*;

use crate::support::messages::*;
use crate::support::metrics::Scrape;
use crate::support::process::workbench;
use crate::support::stdio::StdioServer;
use crate::support::{ERAS, FOREVER_MS, assert_has, assert_mentions};

fn servers() -> impl Iterator<Item = StdioServer> {
    ERAS.into_iter().map(|era| StdioServer::connect(workbench(&[]), era))
}

#[test]
fn marks_line_endings_and_blank_lines_are_passed_over() {
    let mut server = StdioServer::start(workbench(&[]));
    let wrappings = [
        ("\u{feff}", "\n"),
        ("", "\r\n"),
        ("\u{feff}", "\r\n"),
        ("\n\n\r\n \t\n", "\n"),
        ("\u{feff}\r\n", "\n"),
        (" \t", " \t\r\n\n"),
    ];
    for (id, (before, after)) in wrappings.into_iter().enumerate() {
        server.write(format!("{before}{}{after}", modern(echo(id, "here"))));
        assert_has(&server.receive(), json!({ "id": id, "result": { "isError": false } }));
    }
    assert!(server.finish().is_empty());
}

#[test]
fn a_message_may_arrive_a_byte_at_a_time() {
    let mut server = StdioServer::start(workbench(&[]));
    format!("{}\r\n", modern(echo(1, "naïve 🦀"))).bytes().for_each(|byte| server.write([byte]));
    assert_eq!(text_of(&server.receive()), "naïve 🦀");
}

#[test]
fn a_last_line_needs_no_ending() {
    let mut server = StdioServer::start(workbench(&[]));
    server.write(modern(echo(1, "last")).to_string());
    assert_eq!(server.finish().iter().map(text_of).collect::<Vec<_>>(), ["last"]);
}

#[test]
fn a_flood_of_junk_gets_a_few_parse_errors_and_serving_goes_on() {
    for mut server in servers() {
        server.write("npm WARN deprecated\n".repeat(1000));
        server.send(echo(1, "still here"));
        let mut messages = server.finish();
        assert_eq!(text_of(&messages.pop().unwrap()), "still here");
        assert!((1..100).contains(&messages.len()), "{} errors", messages.len());
        messages.iter().for_each(|error| assert_error(error, -32700, &[]));
    }
}

#[test]
fn the_servers_own_errors_echoed_back_start_no_loop() {
    let mut server = StdioServer::connect(workbench(&[]), Revision::MODERN);
    server.write("junk\n");
    let error = server.receive();
    server.send(error);
    assert!(server.finish().is_empty());
}

#[test]
fn a_tool_and_its_child_can_neither_write_to_the_protocol_nor_read_from_it() {
    for mut server in servers() {
        // The child runs `cat`, which would wait for the open input or swallow the next line.
        server.send(call(1, "noisy", json!({})));
        server.send(echo(2, "done"));
        assert_eq!([server.receive(), server.receive()].each_ref().map(text_of), ["done"; 2]);
        assert!(server.finish().is_empty());
        assert_mentions(&server.process.log(), &["no newline", "child"]);
    }
}

#[test]
fn calls_in_flight_when_input_ends_are_answered_before_a_clean_exit() {
    for mut server in servers() {
        server.send(call(1, "sleep", json!({ "ms": 300 })));
        server.send(call(2, "block", json!({ "ms": 300 })));
        assert_eq!(server.finish().iter().map(text_of).collect::<Vec<_>>(), ["done"; 2]);
    }
}

#[test]
fn a_call_that_waits_for_an_answer_does_not_outlast_the_input() {
    let flags = ["--drain-timeout", "1h"];
    let mut server = StdioServer::connect(workbench(&flags), Revision::LEGACY);
    assert_eq!(server.ask(call(1, "confirm", json!({})))["method"], "elicitation/create");
    assert!(server.finish().iter().any(|message| message["error"].is_object()));

    let mut server = StdioServer::connect(workbench(&flags), Revision::MODERN);
    assert_eq!(server.ask(call(1, "confirm", json!({})))["result"]["resultType"], "input_required");
    assert!(server.finish().is_empty());
}

#[test]
fn every_request_written_before_any_is_read_gets_its_own_answer() {
    for mut server in servers() {
        (0..2000).for_each(|id| server.send(echo(id, &id.to_string())));
        let mut responses = server.finish();
        responses.sort_by_key(|response| response["id"].as_u64());
        assert_eq!(responses.len(), 2000);
        for (id, response) in responses.iter().enumerate() {
            assert_eq!((&response["id"], text_of(response)), (&json!(id), &*id.to_string()));
        }
    }
}

#[test]
fn overlapping_calls_with_one_id_are_each_answered_and_no_cancel_picks_one() {
    let mut server = StdioServer::connect(workbench(&[]), Revision::LEGACY);
    let questions = [(); 2].map(|()| server.ask(call(1, "confirm", json!({}))));
    server.send(cancel(1));
    for question in &questions {
        let response = server.ask(answer(question, json!({ "action": "decline" })));
        assert_has(&response, json!({ "id": 1, "result": { "isError": false } }));
    }
    assert_eq!(server.metrics().calls("confirm", "cancelled"), 0);
}

#[test]
fn a_cancel_stops_the_call_whether_it_comes_at_once_or_later() {
    for mut server in servers() {
        let sleep = |id: u32| call(id, "sleep", json!({ "ms": FOREVER_MS }));
        server.send(sleep(1));
        server.send(cancel(1));
        server.wait_for_calls("sleep", "cancelled", 1);
        server.send(sleep(2));
        server.wait_for_in_flight("sleep", 1);
        server.send(cancel(2));
        server.wait_for_calls("sleep", "cancelled", 2);
        assert!(server.finish().is_empty());
    }
}

#[test]
fn a_cancel_that_is_early_late_or_malformed_touches_no_call() {
    for mut server in servers() {
        server.send(cancel(1));
        assert_eq!(text_of(&server.ask(echo(1, "early"))), "early");
        server.send(cancel(1));
        server.send(call(1, "sleep", json!({ "ms": 50 })));
        for stray in [json!("1"), json!(2), json!(null), json!([1]), json!(1.5)] {
            server.send(cancel(stray));
        }
        assert_eq!(text_of(&server.receive()), "done");
    }
}

#[test]
fn a_client_may_probe_and_connect_in_any_order() {
    let mut server = StdioServer::start(workbench(&[]));
    let discover = || request(1, "server/discover", json!({}));
    assert_error(&server.ask(echo(1, "too soon")), -32602, &["initialize", "_meta"]);
    assert_eq!(server.ask(request(1, "ping", json!({})))["result"], json!({}));
    assert_error(&server.ask(discover()), -32602, &["protocolVersion"]);
    let versions = json!({ "result": { "supportedVersions": ["2026-07-28"] } });
    assert_has(&server.ask(modern(discover())), versions);
    for revision in [Revision::LEGACY, Revision::V2024_11_05] {
        let hello = server.ask(initialize(revision));
        assert_eq!(hello["result"]["protocolVersion"], revision.as_str());
        // Some clients never send `notifications/initialized`.
        assert_has(&server.ask(echo(2, "old")), json!({ "result": { "resultType": null } }));
        let new = server.ask(modern(echo(3, "new")));
        assert_has(&new, json!({ "result": { "resultType": "complete" } }));
    }
}

#[test]
fn a_line_over_the_limit_is_refused_and_the_next_is_served() {
    let mut server = StdioServer::start(workbench(&["--max-message", "4KiB"]));
    let room = 4096 - modern(echo(1, "")).to_string().len();
    assert_eq!(text_of(&server.ask(modern(echo(1, &"x".repeat(room))))).len(), room);
    for length in [room + 1, 1 << 20] {
        assert_error(&server.ask(modern(echo(1, &"x".repeat(length)))), -32600, &["--max-message"]);
        assert_eq!(text_of(&server.ask(modern(echo(2, "next")))), "next");
    }
}

#[test]
fn text_of_any_kind_and_size_comes_back_whole_on_one_line() {
    let awkward = "\0\u{1f}\n\r\t\"\\/\u{7f}\u{85}\u{2028}\u{feff}é🦀";
    for mut server in servers() {
        for text in [String::new(), awkward.into(), awkward.repeat(20_000)] {
            assert!(text_of(&server.ask(echo(1, &text))) == text, "{} bytes", text.len());
        }
    }
}
