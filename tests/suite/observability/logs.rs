//! The log on standard error.

use callboard::Revision;
use callboard::prelude::*;

use super::collector::Collector;
use super::{OBSERVERS, TRACE, in_trace, trace_id, with_observers};
use crate::support::messages::*;
use crate::support::process::{Process, workbench};
use crate::support::served::HttpServer;
use crate::support::stdio::StdioServer;
use crate::support::{assert_has, assert_mentions, wait_for};

const AS_JSON: [&str; 2] = ["--log-format", "json"];

/// Waits for a line that has this message and is about this tool. Every line must be JSON.
#[track_caller]
fn line_of(process: &Process, tool: &str, message: &str) -> Value {
    wait_for(&format!("{message:?} from {tool}"), || {
        let parse =
            |line: &str| line.parse::<Value>().unwrap_or_else(|_| panic!("not JSON: {line}"));
        process.log().lines().map(parse).find(|it| it["tool"] == tool && it["message"] == message)
    })
}

#[test]
fn a_tools_own_line_names_its_tool_call_and_trace_with_or_without_export() {
    let collector = Collector::start();
    for command in [with_observers(&AS_JSON), collector.watch(with_observers(&AS_JSON))] {
        let mut server = StdioServer::connect(command, Revision::MODERN);
        let mut last_call = None;
        for (number, tool) in OBSERVERS.into_iter().enumerate() {
            let trace = trace_id(number);
            server.ask(in_trace(&trace, call(1, tool, json!({ "text": "text" }))));
            let line = line_of(&server.process, tool, "at work");
            let expected = json!({
                "level": "INFO",
                "target": "workbench::observed",
                "trace_id": trace,
                "spans": "work{step=1}",
            });
            assert_has(&line, expected);
            assert!(line["timestamp"].as_str().unwrap().ends_with('Z'));
            assert!(line["call"].as_u64() > last_call, "{line}");
            last_call = line["call"].as_u64();
        }
    }
}

#[test]
fn a_call_outside_any_trace_has_a_trace_id_only_with_export() {
    let collector = Collector::start();
    let trace_in_log = |command| {
        let mut server = StdioServer::connect(command, Revision::LEGACY);
        server.ask(call(1, "observe", json!({ "text": "text" })));
        (line_of(&server.process, "observe", "at work")["trace_id"].take(), server)
    };
    assert_eq!(trace_in_log(workbench(&AS_JSON)).0, Value::Null);
    let (trace, _server) = trace_in_log(collector.watch(workbench(&AS_JSON)));
    assert_eq!(trace, collector.named::<1>("tools/call observe")[0]["traceId"]);
}

#[test]
fn text_is_the_default_and_has_no_colour_off_a_terminal() {
    let mut server = StdioServer::connect(workbench(&[]), Revision::MODERN);
    server.ask(in_trace(TRACE, call(1, "observe", json!({ "text": "text" }))));
    let rest = server.process.wait_for_log("Z  INFO at work ");
    assert_mentions(&rest, &["tool=\"observe\" call=", &format!("trace_id=\"{TRACE}\"")]);
    assert!(!server.process.log().contains('\x1b'));
}

#[test]
fn a_crash_is_logged_with_its_cause_and_its_call() {
    let mut server = StdioServer::connect(workbench(&AS_JSON), Revision::MODERN);
    for tool in ["crash", "crash_blocking"] {
        server.ask(in_trace(TRACE, call(1, tool, json!({ "how": "panic" }))));
        let crash = line_of(&server.process, tool, "tool crashed");
        let same_call = json!({ "level": "ERROR", "trace_id": TRACE, "call": crash["call"] });
        assert_has(&line_of(&server.process, tool, "panicked"), same_call.clone());
        assert_has(&crash, same_call);
        assert_mentions(crash["cause"].as_str().unwrap(), &["hunter2"]);
    }
}

#[test]
fn a_users_text_cannot_forge_a_line_or_steer_a_terminal() {
    let text = "x\nFORGED\r\"}\n{\"level\":\"FORGED\"}\x1b[2J\u{9b}2J\u{85}\u{2028}\u{202e}";
    for format in ["text", "json"] {
        let mut server =
            StdioServer::connect(workbench(&["--log-format", format]), Revision::MODERN);
        server.ask(call(1, "log_text", json!({ "text": text })));
        server.finish();
        let log = server.process.log();
        let lines: Vec<_> = log.split('\n').filter(|line| line.contains("FORGED")).collect();
        let [line] = lines[..] else { panic!("{lines:?}") };
        if format == "json" {
            let fields =
                json!({ "level": "INFO", "message": format!("said {text}"), "shown": text });
            assert_has(&line.parse().unwrap(), fields);
        } else {
            assert!(line.chars().all(|letter| matches!(letter, ' '..='~')), "{line:?}");
        }
    }
}

#[test]
fn no_argument_result_session_or_credential_is_logged_at_any_level() {
    let flags = ["--log", "trace", "--admin-token", "hunter2", "--store", "memory"];
    let server = HttpServer::start(with_observers(&flags));
    let client = server.client(Revision::LEGACY);
    let calls = [
        ("convert", json!({ "value": "hunter2" })),
        ("echo", json!({ "text": "hunter2 ".repeat(20_000) })),
    ];
    let observers = OBSERVERS.map(|tool| (tool, json!({ "text": "hunter2" })));
    for (tool, arguments) in calls.into_iter().chain(observers) {
        let request = client.request(call(1, tool, arguments));
        server.send(request.header("Authorization", "Bearer hunter2")).expect(200).answer();
    }
    for tool in OBSERVERS {
        server.process.wait_for_log(&format!("at work tool=\"{tool}\""));
    }
    let log = server.process.log();
    assert!(!log.contains("hunter2") && !log.contains(&client.session.unwrap()), "{log}");
}
