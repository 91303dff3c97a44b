//! Spans: their names, their attributes and their parents.

use callboard::Revision;
use callboard::prelude::*;

use super::collector::Collector;
use super::{OBSERVERS, PARENT, TRACE, in_trace, trace_id, traceparent, with_observers};
use crate::support::messages::*;
use crate::support::metrics::Scrape;
use crate::support::process::{live_in, workbench};
use crate::support::served::HttpServer;
use crate::support::stdio::StdioServer;
use crate::support::{ERAS, FOREVER_MS, assert_has};

const SERVER: u8 = 2;
const ERROR: u8 = 2;

fn is_root(span: &Value) -> bool {
    span["parentSpanId"].as_str().is_none_or(str::is_empty)
}

#[test]
fn each_request_has_one_span_named_by_the_conventions() {
    for era in ERAS {
        let collector = Collector::start();
        let mut server = StdioServer::connect(collector.watch(workbench(&[])), era);
        let prompt = json!({ "name": "act_prompt", "arguments": { "how": "answer" } });
        server.ask(request(1, "tools/list", json!({})));
        server.ask(request(2, "resources/read", json!({ "uri": "units://all" })));
        server.ask(request(3, "prompts/get", prompt));
        server.ask(request(4, "made/up", json!({})));
        server.ask(call(5, "made_up", json!({})));
        server.ask(echo(6, "text"));

        let [echo] = collector.named("tools/call echo");
        let attributes = json!({
            "mcp.method.name": "tools/call",
            "mcp.protocol.version": era,
            "jsonrpc.request.id": "6",
            "gen_ai.operation.name": "execute_tool",
            "gen_ai.tool.name": "echo",
            "network.transport": "pipe",
        });
        assert_eq!(echo["attributes"], attributes);
        assert_eq!(echo["resource"]["service.name"], "workbench");
        let [prompt] = collector.named("prompts/get act_prompt");
        assert_eq!(prompt["attributes"]["gen_ai.prompt.name"], "act_prompt");
        let [unknown] = collector.named("tools/call");
        let mistake = json!({ "rpc.response.status_code": "-32602", "error.type": null });
        assert_has(&unknown["attributes"], mistake);
        for name in ["tools/list", "resources/read", "_OTHER"] {
            collector.named::<1>(name);
        }

        server.finish();
        let spans = collector.spans();
        assert_eq!(spans.len(), if era.is_modern() { 6 } else { 7 }, "{spans:#?}");
        for span in spans {
            assert!(span["kind"] == SERVER && is_root(&span), "{span}");
            assert_ne!(span["status"]["code"], ERROR, "{span}");
        }
    }
}

#[test]
fn a_failure_marks_its_span() {
    let collector = Collector::start();
    let mut server = StdioServer::connect(collector.watch(workbench(&[])), Revision::MODERN);
    let prompt = json!({ "name": "act_prompt", "arguments": { "how": "panic" } });
    server.ask(call(1, "crash", json!({ "how": "panic" })));
    server.ask(request(2, "prompts/get", prompt));
    server.send(call(3, "sleep", json!({ "ms": FOREVER_MS })));
    server.wait_for_in_flight("sleep", 1);
    server.send(cancel(3));
    for (name, error) in [
        ("tools/call crash", "tool_error"),
        ("prompts/get act_prompt", "-32603"),
        ("tools/call sleep", "cancelled"),
    ] {
        let [span] = collector.named(name);
        assert_has(
            &span,
            json!({ "status": { "code": ERROR }, "attributes": { "error.type": error } }),
        );
    }
}

#[test]
fn a_span_ends_with_its_response_though_its_thread_is_stuck() {
    let collector = Collector::start();
    let command = collector.watch(workbench(&["--log", "debug"]));
    let mut server = StdioServer::connect(command, Revision::MODERN);
    server.send(call(1, "act_blocking", json!({ "script": { "tag": "stuck", "how": "linger" } })));
    server.process.wait_for_log("[stuck] started");
    server.send(cancel(1));
    let [span] = collector.named("tools/call act_blocking");
    assert_eq!(span["attributes"]["error.type"], "cancelled");
}

#[test]
fn a_trace_is_continued_from_meta_or_else_the_header() {
    let collector = Collector::start();
    let server = HttpServer::start(collector.watch(workbench(&[])));
    for (era, number) in ERAS.into_iter().zip([10, 20]) {
        let client = server.client(era);
        let [in_meta, in_header, in_both] = [0, 1, 2].map(|case| trace_id(number + case));
        let mut with_state = in_trace(&in_meta, echo(1, "text"));
        with_state["params"]["_meta"]["tracestate"] = json!("shop=1");
        let by_header = client.request(echo(1, "text")).header("tracestate", "shop=2");
        let by_both = client.request(in_trace(&in_both, echo(1, "text")));
        for (request, trace, state) in [
            (client.request(with_state), &in_meta, "shop=1"),
            (by_header.header("traceparent", &traceparent(&in_header)), &in_header, "shop=2"),
            (by_both.header("traceparent", &traceparent(TRACE)), &in_both, ""),
        ] {
            server.send(request).expect(200).answer();
            let span = collector.span(trace, "tools/call echo");
            let attributes = json!({ "network.transport": "tcp", "network.protocol.name": "http" });
            assert_has(&span, json!({ "parentSpanId": PARENT, "attributes": attributes }));
            assert_eq!(span["traceState"].as_str().unwrap_or_default(), state);
        }
    }
}

#[test]
fn a_bad_traceparent_starts_a_new_trace() {
    let collector = Collector::start();
    let server = HttpServer::start(collector.watch(workbench(&[])));
    let client = server.client(Revision::MODERN);
    for bad in [
        json!("nonsense"),
        json!(traceparent(&"0".repeat(32))),
        json!(traceparent(&"é".repeat(16))),
        json!(format!("ff-{TRACE}-{PARENT}-01")),
        json!(format!("00-{TRACE}-0000000000000000-01")),
        json!(traceparent(TRACE).repeat(100)),
        json!({ "traceparent": 7 }),
    ] {
        let mut in_meta = echo(1, "text");
        in_meta["params"]["_meta"]["traceparent"] = bad.clone();
        let in_header = client.request(echo(1, "text"));
        let in_header = in_header.header("traceparent", bad.as_str().unwrap_or_default());
        for request in [client.request(in_meta), in_header] {
            assert_eq!(text_of(&server.send(request).expect(200).answer()), "text", "{bad}");
        }
    }
    for span in collector.named::<14>("tools/call echo") {
        assert!(is_root(&span) && span["traceId"] != TRACE, "{span}");
    }
}

#[test]
fn the_request_is_the_parent_of_a_tools_spans_wherever_it_runs() {
    let collector = Collector::start();
    let server = HttpServer::start(collector.watch(with_observers(&[])));
    let clients = ERAS.map(|era| server.client(era));
    let cases = clients.iter().flat_map(|client| OBSERVERS.map(|tool| (client, tool)));
    for (number, (client, tool)) in cases.enumerate() {
        let trace = trace_id(number);
        client.ask(in_trace(&trace, call(1, tool, json!({ "text": "text" }))));
        let request = collector.span(&trace, &format!("tools/call {tool}"));
        assert_eq!(request["parentSpanId"], PARENT, "{tool}");
        assert_eq!(collector.span(&trace, "work")["parentSpanId"], request["spanId"], "{tool}");
    }
}

#[test]
fn a_trace_that_starts_here_reaches_every_kind_of_tool_and_no_other_call() {
    let collector = Collector::start();
    let mut server = StdioServer::connect(collector.watch(with_observers(&[])), Revision::LEGACY);
    for tool in OBSERVERS {
        server.ask(call(1, tool, json!({ "text": "text" })));
        let [request] = collector.named(&format!("tools/call {tool}"));
        let work = collector.span(request["traceId"].as_str().unwrap(), "work");
        assert!(is_root(&request) && work["parentSpanId"] == request["spanId"], "{tool}");
    }
}

#[test]
fn a_task_stays_in_its_trace_after_a_restart() {
    let (collector, home) = (Collector::start(), tempfile::tempdir().unwrap());
    let start = || {
        let mut command = collector.watch(workbench(&[]));
        live_in(&mut command, home.path());
        StdioServer::connect(command, Revision::MODERN)
    };
    let mut first = start();
    let submit = call(1, "observe_task", json!({ "text": "text", "ms": FOREVER_MS }));
    first.ask(with_tasks(in_trace(TRACE, submit)));
    let request = collector.span(TRACE, "tools/call observe_task");
    collector.named::<1>("work");
    first.kill();

    let _second = start();
    let under_request = json!({ "traceId": TRACE, "parentSpanId": request["spanId"] });
    let [run] = collector.named("task observe_task");
    assert_eq!(run["attributes"]["callboard.task.attempt"].to_string().trim_matches('"'), "2");
    for span in collector.named::<2>("work").into_iter().chain([run]) {
        assert_has(&span, under_request.clone());
    }
}

#[test]
fn no_argument_result_cause_session_or_credential_is_exported() {
    let collector = Collector::start();
    let server = HttpServer::start(collector.watch(with_observers(&[])));
    let client = server.client(Revision::LEGACY);
    let calls = OBSERVERS.map(|tool| (tool, json!({ "text": "hunter2" })));
    for (tool, arguments) in calls.into_iter().chain([
        ("convert", json!({ "value": "hunter2" })),
        ("act", json!({ "script": { "how": "refuse", "tag": "hunter2" } })),
        ("crash", json!({ "how": "panic" })),
        ("crash_blocking", json!({ "how": "error" })),
    ]) {
        let request = client.request(call(1, tool, arguments)).at("/mcp?key=hunter2");
        let request = request.header("Authorization", "Bearer hunter2").header("Cookie", "hunter2");
        server.send(request).expect(200).answer();
        collector.named::<1>(&format!("tools/call {tool}"));
    }
    client.ask(request(1, "resources/read", json!({ "uri": "act://async/hunter2" })));
    collector.named::<1>("resources/read");
    collector.named::<4>("work");
    for span in collector.spans().iter().map(Value::to_string) {
        assert!(
            !span.contains("hunter2") && !span.contains(client.session.as_ref().unwrap()),
            "{span}"
        );
    }
}
