//! The `Mcp-*` headers and the `_meta` that a 2026-07-28 request must have.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use callboard::prelude::*;

use crate::support::assert_has;
use crate::support::http::Request;
use crate::support::messages::*;
use crate::support::metrics::Scrape;
use crate::support::process::everything;
use crate::support::served::HttpServer;

const MISMATCH: i32 = -32020;

fn simple() -> Value {
    modern(call(5, "test_simple_text", json!({})))
}

fn routed(arguments: Value, headers: &[(&str, &str)]) -> Request {
    let request = Request::of(&modern(call(5, "test_custom_headers", arguments)));
    (headers.iter()).fold(request, |it, (name, value)| it.also(&format!("Mcp-Param-{name}"), value))
}

fn encoded(text: &str) -> String {
    format!("=?base64?{}?=", BASE64_STANDARD.encode(text))
}

#[test]
fn headers_that_agree_with_the_body_are_served_in_any_spelling() {
    let server = HttpServer::start(everything(&[]));
    let post = || Request::of(&simple());
    let read = modern(request(5, "resources/read", json!({ "uri": "test://template/é/data" })));
    let eu = || json!({ "region": "eu", "priority": 7 });
    let requests = [
        post().header("mcp-method", "tools/call").header("MCP-NAME", " test_simple_text\t"),
        post().also("Mcp-Method", "tools/call").also("Mcp-Name", "test_simple_text"),
        post().header("MCP-Protocol-Version", "2026-07-28, 2026-07-28"),
        post().header("Mcp-Name", &encoded("test_simple_text")),
        post().header("Mcp-Param-Unheard-Of", "=?base64?!?="),
        Request::of(&read).header("Mcp-Name", &encoded("test://template/é/data")),
        routed(eu(), &[("Region", "eu"), ("Priority", "7")]),
        routed(eu(), &[("REGION", "eu"), ("priority", "7.0")]),
        routed(json!({ "region": "eu", "priority": "7" }), &[("Region", "eu"), ("Priority", "7")]),
        routed(json!({ "region": "eu", "priority": null }), &[("Region", "eu")]),
        routed(json!({ "region": " Zürich\n" }), &[("Region", &encoded(" Zürich\n"))]),
        routed(json!({ "region": "" }), &[("Region", "")]),
        routed(json!({ "region": "=?BASE64?ZXU=?=" }), &[("Region", "=?BASE64?ZXU=?=")]),
    ];
    for request in requests {
        let result = server.send(request).expect(200).answer()["result"].take();
        assert!(result["resultType"] == "complete" && result["isError"] != true, "{result}");
    }
}

#[test]
fn a_header_that_is_missing_or_differs_from_the_body_is_refused_by_name() {
    let server = HttpServer::start(everything(&[]));
    let post = || Request::of(&simple());
    let prompt = modern(request(5, "prompts/get", json!({ "name": "test_simple_prompt" })));
    let read = modern(request(5, "resources/read", json!({ "uri": "test://static-text" })));
    let eu = || json!({ "region": "eu" });
    let cases = [
        (post().without("MCP-Protocol-Version"), "MCP-Protocol-Version"),
        (post().header("MCP-Protocol-Version", "2025-11-25"), "MCP-Protocol-Version"),
        (post().without("Mcp-Method"), "Mcp-Method"),
        (post().header("Mcp-Method", "Tools/Call"), "Mcp-Method"),
        (post().also("Mcp-Method", "tools/list"), "Mcp-Method"),
        (post().without("Mcp-Name"), "Mcp-Name"),
        (post().also("Mcp-Name", "test_image_content"), "Mcp-Name"),
        (Request::of(&prompt).header("Mcp-Name", "other"), "Mcp-Name"),
        (Request::of(&read).header("Mcp-Name", "test://other"), "Mcp-Name"),
        (routed(eu(), &[]), "Mcp-Param-Region"),
        (routed(eu(), &[("Region", "EU")]), "Mcp-Param-Region"),
        (routed(eu(), &[("Region", "eu"), ("Region", "us")]), "Mcp-Param-Region"),
        (routed(eu(), &[("Region", "=?base64?ZXU?=")]), "base64"),
        (routed(eu(), &[("Region", "=?base64?Z!U=?=")]), "base64"),
        (routed(eu(), &[("Region", "eu"), ("Priority", "1")]), "Mcp-Param-Priority"),
        (routed(json!({ "region": "7" }), &[("Region", "7.0")]), "Mcp-Param-Region"),
        (routed(json!({ "region": "Zürich" }), &[("Region", "Zürich")]), "ASCII"),
    ];
    for (request, cause) in cases {
        let error = server.send(request).expect(400).json();
        assert_error(&error, MISMATCH, &[cause]);
        assert_eq!(error["id"], 5);
    }
    assert_eq!(server.metrics().value("mcp_tool_calls_total", &[]), 0.0);
}

/// A gateway routes or refuses by the header, so the tool must never get a value that it missed.
#[test]
fn arguments_spelled_as_a_string_do_not_slip_past_their_headers() {
    let server = HttpServer::start(everything(&[]));
    let response = server.send(routed(json!(r#"{"region":"eu"}"#), &[])).answer();
    assert_eq!(server.metrics().calls("test_custom_headers", "ok"), 0, "{response}");
}

#[test]
fn a_modern_request_needs_its_version_and_capabilities_in_meta() {
    let server = HttpServer::start(everything(&[]));
    for (key, wrong) in [(VERSION, json!(2026)), (CAPABILITIES, json!([]))] {
        for value in [Value::Null, wrong] {
            let mut message = simple();
            message["params"]["_meta"][key] = value;
            let request = Request::of(&simple()).body(message.to_string());
            assert_error(&server.send(request).expect(400).json(), -32602, &[key]);
        }
    }
}

#[test]
fn an_unknown_version_is_told_the_supported_ones_unless_its_header_differs() {
    let server = HttpServer::start(everything(&[]));
    let mut message = simple();
    message["params"]["_meta"][VERSION] = json!("2099-01-01");
    let data = json!({ "supported": ["2026-07-28"], "requested": "2099-01-01" });
    let error = server.send(Request::of(&message)).expect(400).json();
    assert_has(&error, json!({ "id": 5, "error": { "code": -32022, "data": data } }));

    let differing = Request::of(&message).header("MCP-Protocol-Version", "2026-07-28");
    assert_error(&server.send(differing).expect(400).json(), MISMATCH, &["2099-01-01"]);
}

#[test]
fn a_capability_that_was_not_declared_is_a_400_that_names_it() {
    let server = HttpServer::start(everything(&[]));
    for tool in ["test_missing_capability", "test_sampling"] {
        let request = Request::of(&modern(call(5, tool, json!({ "prompt": "x" }))));
        let error = server.send(request).expect(400).json();
        assert_error(&error, -32021, &["sampling"]);
        assert_eq!(error["error"]["data"]["requiredCapabilities"], json!({ "sampling": {} }));
    }
}
