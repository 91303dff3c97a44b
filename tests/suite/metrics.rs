//! What `/metrics` shows with no code from the server's author.

use callboard::Revision;
use callboard::prelude::*;
use callboard::testing::TestClient;

use crate::support::http::Request;
use crate::support::messages::*;
use crate::support::metrics::{Metrics, Scrape};
use crate::support::process::{everything, workbench};
use crate::support::served::HttpServer;
use crate::support::stdio::StdioServer;
use crate::support::{ERAS, FOREVER_MS, assert_mentions};

const HISTOGRAMS: [&str; 4] = [
    "mcp_tool_duration_seconds",
    "mcp_tool_queue_wait_seconds",
    "mcp_tool_input_tokens",
    "mcp_tool_output_tokens",
];

#[test]
fn every_series_exists_at_zero_before_its_first_event() {
    let server = HttpServer::start(workbench(&[]));
    let metrics = server.metrics();
    let echo = ("tool", "echo");
    let has_type = |name, kind| assert_mentions(&metrics.0, &[&format!("# TYPE {name} {kind}\n")]);

    has_type("mcp_tool_calls_total", "counter");
    let outcomes =
        "ok tool_error invalid_arguments input_required crash timeout cancelled overloaded denied";
    outcomes.split(' ').for_each(|outcome| assert_eq!(metrics.calls("echo", outcome), 0));
    for name in HISTOGRAMS {
        has_type(name, "histogram");
        assert_eq!(metrics.value(&format!("{name}_bucket"), &[echo, ("le", "+Inf")]), 0.0);
    }
    for name in ["mcp_tool_definition_tokens", "mcp_tool_in_flight", "mcp_sessions"] {
        has_type(name, "gauge");
    }
    assert_eq!([metrics.in_flight("echo"), metrics.sessions("http")], [0, 0]);
    for name in ["callboard_actor_starts_total", "callboard_actor_failures_total"] {
        has_type(name, "counter");
        for kind in ["session", "execution"] {
            assert_eq!(metrics.value(name, &[("kind", kind)]), 0.0);
        }
    }
    // These start with the server, so only their failures are sure to be at zero.
    for kind in ["pool", "worker"] {
        assert_eq!(metrics.value("callboard_actor_failures_total", &[("kind", kind)]), 0.0);
    }
}

#[test]
fn metrics_are_served_in_the_text_format() {
    let server = HttpServer::start(workbench(&[]));
    let response = Request::new("GET", "/metrics").send(server.process.admin_address());
    assert_mentions(response.header("content-type").unwrap(), &["text/plain", "version=0.0.4"]);
}

#[test]
fn each_call_is_one_actor_and_is_counted_once_under_its_outcome() {
    let units = |to| json!({ "value": 1, "from_unit": "m", "to_unit": to });
    let cases = [
        ("convert", units("ft"), "ok"),
        ("convert", units("kg"), "tool_error"),
        ("convert", units("parsec"), "invalid_arguments"),
        ("convert_blocking", units("ft"), "ok"),
        ("crash", json!({ "how": "panic" }), "crash"),
        ("crash_blocking", json!({ "how": "error" }), "crash"),
        ("hang", json!({}), "timeout"),
    ];
    for era in ERAS {
        let server = HttpServer::start(workbench(&[]));
        let client = server.client(era);
        for (total, (tool, arguments, outcome)) in (1..).zip(cases.clone()) {
            client.ask(call(1, tool, arguments));
            let metrics = server.metrics();
            assert_eq!((metrics.calls(tool, outcome), metrics.in_flight(tool)), (1, 0), "{tool}");
            assert_eq!(metrics.actor_starts("execution"), total);
            assert_eq!(metrics.value("mcp_tool_calls_total", &[]), total as f64);
            for name in HISTOGRAMS {
                assert_eq!(metrics.value(&format!("{name}_count"), &[]), total as f64, "{name}");
            }
        }
    }
}

#[test]
fn questions_and_refusals_have_outcomes_of_their_own() {
    let server = HttpServer::start(everything(&[]));
    let client = server.client(Revision::MODERN);
    for (tool, outcome) in [
        ("test_elicitation", "input_required"),
        ("test_input_required_result_elicitation", "input_required"),
        ("test_missing_capability", "denied"),
    ] {
        client.post(call(1, tool, json!({}))).answer();
        assert_eq!(server.metrics().calls(tool, outcome), 1, "{tool}");
    }

    let server = HttpServer::start(workbench(&["--max-concurrency", "1", "--max-queue", "0"]));
    let client = server.client(Revision::MODERN);
    let sleep = || call(1, "sleep", json!({ "ms": FOREVER_MS }));
    let _running = client.begin(sleep());
    server.wait_for_in_flight("sleep", 1);
    assert_error(&client.post(echo(1, "x")).expect(503).json(), -31000, &[]);
    assert_eq!(server.metrics().calls("echo", "overloaded"), 1);
}

#[test]
fn a_tool_label_only_ever_holds_a_registered_name() {
    let server = HttpServer::start(workbench(&[]));
    assert_error(&server.client(Revision::MODERN).ask(call(1, "made_up", json!({}))), -32602, &[]);
    assert!(!server.metrics().0.contains("made_up"));
}

#[test]
fn a_duration_covers_the_whole_call() {
    let mut server = StdioServer::connect(workbench(&[]), Revision::LEGACY);
    server.ask(call(1, "sleep", json!({ "ms": 50 })));
    let metrics = server.metrics();
    assert!(metrics.value("mcp_tool_duration_seconds_sum", &[("tool", "sleep")]) >= 0.05);
    assert_eq!(metrics.sessions("stdio"), 1);
}

#[test]
fn tokens_follow_the_size_of_what_the_model_writes_and_reads() {
    let mut server = StdioServer::connect(workbench(&[]), Revision::MODERN);
    let rows = server.ask(call(1, "rows", json!({ "count": 50 })));
    server.ask(echo(2, text_of(&rows)));
    server.ask(call(3, "shapes", json!({ "count": 1, "label": "word ".repeat(1000) })));
    let metrics = server.metrics();
    let of = |name: &str, tool| metrics.value(&format!("mcp_tool_{name}"), &[("tool", tool)]);

    // The same text, with and without a structured twin.
    assert_eq!(of("output_tokens_sum", "rows"), of("output_tokens_sum", "echo"));
    assert!((1.0..20.0).contains(&of("input_tokens_sum", "rows")));
    assert!((500.0..2000.0).contains(&of("input_tokens_sum", "shapes")));
    assert!((500.0..2000.0).contains(&of("output_tokens_sum", "shapes")));
    assert!(of("definition_tokens", "shapes") > of("definition_tokens", "echo"));
}

#[test]
fn a_histogram_counts_each_sample_up_to_and_including_an_edge() {
    #[tool]
    async fn echo(text: String) -> String {
        text
    }
    let mut client = TestClient::new(Server::new("sizes").tool(echo));
    let texts = (0..40).map(|words| "word ".repeat(words)).chain(["1 ".repeat(2_000_000)]);
    let mut sizes = Vec::new();
    for text in texts {
        sizes.push(callboard::estimate_tokens(&text) as f64);
        client.call("echo", json!({ "text": text }));
    }
    assert!(sizes.contains(&10.0) && sizes.iter().any(|&size| size > 1e6), "{sizes:?}");

    let metrics = Metrics(client.server().metrics());
    for edge in ["10", "25", "50", "1000000", "+Inf"] {
        let within = sizes.iter().filter(|&&size| size <= edge.parse().unwrap()).count();
        assert_eq!(metrics.value("mcp_tool_output_tokens_bucket", &[("le", edge)]), within as f64);
    }
    assert_eq!(metrics.of_tool("mcp_tool_output_tokens_count", "echo"), sizes.len() as f64);
    assert_eq!(metrics.of_tool("mcp_tool_output_tokens_sum", "echo"), sizes.iter().sum::<f64>());
}

#[test]
fn a_label_keeps_its_backslashes_quotes_and_line_breaks() {
    let client = TestClient::new(Server::new("a\\\\b\\\"c\\\nd\\"));
    assert_mentions(&client.server().metrics(), &[r#"server="a\\\\b\\\"c\\\nd\\""#]);
}
