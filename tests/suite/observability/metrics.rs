//! The metrics about requests, sessions, load and the process.

use std::collections::BTreeSet;
use std::time::SystemTime;

use callboard::prelude::*;
use callboard::testing::TestClient;
use callboard::{HandlerError, Revision, RpcError};

use crate::support::messages::*;
use crate::support::metrics::{Metrics, Scrape};
use crate::support::process::workbench;
use crate::support::served::HttpServer;
use crate::support::stdio::StdioServer;
use crate::support::{ERAS, FOREVER_MS, assert_mentions, wait_until};

const OPERATIONS: &str = "mcp_server_operation_duration_seconds_count";
const SESSIONS: &str = "mcp_server_session_duration_seconds_count";

fn families(metrics: &Metrics) -> BTreeSet<&str> {
    metrics.0.lines().filter_map(|line| line.strip_prefix("# TYPE ")?.split(' ').next()).collect()
}

fn series(metrics: &Metrics) -> BTreeSet<String> {
    let samples = metrics.0.lines().filter(|line| !line.starts_with('#'));
    samples.filter_map(|line| Some(line.rsplit_once(' ')?.0.into())).collect()
}

#[test]
fn saturation_and_failures_start_at_zero_on_either_transport() {
    let http = HttpServer::start(workbench(&[]));
    let stdio = StdioServer::start(workbench(&[]));
    for metrics in [http.metrics(), stdio.metrics()] {
        for name in [
            OPERATIONS,
            SESSIONS,
            "callboard_actor_restarts_total",
            "callboard_calls",
            "callboard_event_loop_blocks_total",
            "callboard_notifications_dropped_total",
            "callboard_pool_queued",
            "callboard_pool_threads",
            "callboard_refusals_total",
            "callboard_stalled_connections_total",
            "callboard_stuck_threads",
            "callboard_task_retries_total",
            "callboard_tasks",
            "callboard_tasks_created_total",
            "callboard_tasks_finished_total",
            "callboard_token_counts_estimated_total",
            "callboard_tool_calls",
        ] {
            assert_eq!(metrics.value(name, &[]), 0.0, "{name}");
        }
        for edge in ["0.000025", "14400"] {
            assert_eq!(metrics.value("mcp_tool_duration_seconds_bucket", &[("le", edge)]), 0.0);
        }
        assert!(!metrics.0.contains(" summary\n"));
    }
}

#[test]
fn the_manual_names_every_metric() {
    let manual = include_str!("../../../docs/monitoring.md");
    let metrics = HttpServer::start(workbench(&[])).metrics();
    let mut missing = families(&metrics);
    assert!(missing.len() > 30);
    missing.retain(|name| !manual.contains(&format!("`{name}`")));
    assert!(missing.is_empty(), "{missing:?}");
}

#[test]
fn each_request_is_timed_once_under_its_method_tool_and_error() {
    for era in ERAS {
        let mut server = StdioServer::connect(workbench(&[]), era);
        let handshakes = server.metrics().value(OPERATIONS, &[]);
        server.ask(request(1, "tools/list", json!({})));
        server.ask(request(1, "resources/read", json!({ "uri": "units://all" })));
        server.ask(request(
            1,
            "prompts/get",
            json!({ "name": "act_prompt", "arguments": { "how": "panic" } }),
        ));
        server.ask(call(1, "crash", json!({ "how": "error" })));
        server.ask(call(1, "unknown", json!({})));
        server.ask(call(1, "sleep", json!({ "ms": 30 })));
        server.send(call(2, "block", json!({ "ms": FOREVER_MS })));
        server.wait_for_in_flight("block", 1);
        server.send(cancel(2));
        wait_until("seven requests", || {
            server.metrics().value(OPERATIONS, &[]) == handshakes + 7.0
        });

        let metrics = server.metrics();
        for labels in [
            r#""tools/list""#,
            r#""resources/read""#,
            r#""prompts/get",error_type="-32603""#,
            r#""tools/call",gen_ai_tool_name="crash",error_type="tool_error""#,
            r#""tools/call""#,
            r#""tools/call",gen_ai_tool_name="sleep""#,
            r#""tools/call",gen_ai_tool_name="block",error_type="cancelled""#,
        ] {
            let line = format!("{OPERATIONS}{{mcp_method_name={labels}}} 1");
            assert!(metrics.0.lines().any(|it| it == line), "there is no {line}");
        }
        let sleep = [("gen_ai_tool_name", "sleep")];
        assert!(metrics.value("mcp_server_operation_duration_seconds_sum", &sleep) >= 0.03);
    }
}

#[test]
fn a_session_is_timed_when_it_ends() {
    let server = HttpServer::start(workbench(&[]));
    let (client, tcp) = (server.client(Revision::LEGACY), [("network_transport", "tcp")]);
    client.ask(call(1, "sleep", json!({ "ms": 30 })));
    assert_eq!(server.metrics().value(SESSIONS, &tcp), 0.0);
    assert!(client.delete().status < 300);
    let metrics = server.metrics();
    assert_eq!([metrics.value(SESSIONS, &tcp), metrics.value(SESSIONS, &[])], [1.0; 2]);
    assert!(metrics.value("mcp_server_session_duration_seconds_sum", &tcp) >= 0.03);
}

#[test]
fn whatever_clients_send_the_series_stay_the_same() {
    let server = HttpServer::start(workbench(&[]));
    let send_all = |word: &str| {
        for client in ERAS.map(|era| server.client(era)) {
            let mut versioned = modern(echo(1, word));
            versioned["params"]["_meta"][VERSION] = json!(word);
            for message in [
                request(word, word, json!({})),
                call(word, word, json!({})),
                call(word, "echo", json!({ word: word })),
                request(word, "prompts/get", json!({ "name": word })),
                request(word, "resources/read", json!({ "uri": format!("act://async/{word}") })),
            ] {
                client.post(message).answer();
            }
            client.request(echo(1, word)).body(versioned.to_string()).send(server.address).answer();
        }
        series(&server.metrics())
    };
    let first = send_all("forged");
    assert!(!first.iter().any(|series| series.contains("forged")));
    assert_eq!(server.metrics().value(OPERATIONS, &[("mcp_method_name", "_OTHER")]), 2.0);
    for word in ["tools/forged", r#"x"} 1 forged{a="\"#, "_OTHER", &"long".repeat(500)] {
        assert_eq!(send_all(word), first, "{word}");
    }
}

#[tool]
async fn refuse(code: i32) -> Result<(), ToolError> {
    Err(HandlerError::protocol(RpcError::new(code, "refused")))
}

#[test]
fn error_codes_that_a_handler_passes_on_share_one_label() {
    let mut client = TestClient::new(Server::new("codes").tool(refuse));
    for code in [7, 8, -40_000] {
        let params = json!({ "name": "refuse", "arguments": { "code": code } });
        assert_eq!(client.request("tools/call", params).unwrap_err().code, code);
    }
    assert_eq!(client.metrics().value(OPERATIONS, &[("error_type", "_OTHER")]), 3.0);
}

#[test]
fn saturation_shows_as_places_taken_and_refusals() {
    let server = HttpServer::start(workbench(&["--max-concurrency", "1", "--max-queue", "1"]));
    let client = server.client(Revision::MODERN);
    let block = || call(1, "block", json!({ "ms": FOREVER_MS }));
    let of = |name, state| server.metrics().value(name, &[("state", state)]);
    let running = client.begin(block());
    wait_until("a busy thread", || of("callboard_pool_threads", "busy") == 1.0);
    let queued = client.begin(block());
    server.wait_for_in_flight("block", 2);
    let refusal = client.post(block()).expect(503).json();
    for name in ["callboard_calls", "callboard_calls_limit"] {
        assert_eq!([of(name, "running"), of(name, "queued")], [1.0; 2], "{name}");
    }
    let of_tool = [("tool", "block"), ("state", "queued")];
    assert_eq!(server.metrics().value("callboard_tool_calls", &of_tool), 1.0);
    let reason = [("reason", refusal["error"]["data"]["reason"].as_str().unwrap())];
    assert_eq!(server.metrics().value("callboard_refusals_total", &reason), 1.0);

    drop((queued, running));
    wait_until("a stuck thread", || {
        server.metrics().of_tool("callboard_stuck_threads", "block") >= 1.0
    });
}

#[test]
fn a_blocked_event_loop_shows_as_delay() {
    let mut command = workbench(&[]);
    command.env("TOKIO_WORKER_THREADS", "1");
    let mut server = StdioServer::connect(command, Revision::MODERN);
    // A busy machine can keep the probe from being sent during one block, or add delay of its own.
    wait_until("a delay of over 200 ms", || {
        server.ask(call(1, "hog", json!({ "ms": 600 })));
        let metrics = server.metrics();
        let within =
            |edge| metrics.value("callboard_event_loop_delay_seconds_bucket", &[("le", edge)]);
        within("+Inf") > within("0.2")
    });
}

#[test]
fn the_build_and_the_process_are_described() {
    let now = || SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs() as f64;
    let before = now();
    let mut server = StdioServer::connect(workbench(&[]), Revision::MODERN);
    server.ask(echo(1, "ready"));
    let metrics = server.metrics();
    let build = [("version", env!("CARGO_PKG_VERSION")), ("server", "workbench")];
    assert_eq!(metrics.value("callboard_build_info", &build), 1.0);
    assert_eq!(metrics.value("callboard_ready", &[]), 1.0);
    assert!((before..=now()).contains(&metrics.value("process_start_time_seconds", &[])));
    if cfg!(target_os = "linux") {
        let of = |name| metrics.value(name, &[]);
        assert_mentions(&metrics.0, &["# TYPE process_cpu_seconds_total counter\n"]);
        assert!(of("process_cpu_seconds_total") > 0.0);
        assert!(of("process_resident_memory_bytes") > 1e6);
        assert!((3.0..of("process_max_fds")).contains(&of("process_open_fds")));
    }
}
