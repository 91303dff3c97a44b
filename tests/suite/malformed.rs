//! Malformed messages get the right JSON-RPC error on either transport, and serving goes on.

use callboard::Revision;
use callboard::prelude::*;

use crate::support::http::Request;
use crate::support::messages::*;
use crate::support::process::workbench;
use crate::support::served::HttpServer;
use crate::support::stdio::StdioServer;
use crate::support::{ERAS, assert_has};

/// Each line, its error's code, the id that the error echoes, and a word of the cause.
fn bad_envelopes() -> Vec<(Vec<u8>, i32, Option<i64>, &'static str)> {
    let ping = |more: &str| format!(r#"{{"jsonrpc":"2.0","method":"ping",{more}}}"#).into_bytes();
    let deep = |levels| format!("{}{}", "[".repeat(levels), "]".repeat(levels));
    vec![
        (b"hello".into(), -32700, None, "Parse"),
        (br#"{"jsonrpc":"2.0","id":1,"#.into(), -32700, None, "Parse"),
        (b"{\"jsonrpc\":\"\xff\"}".into(), -32700, None, "utf-8"),
        (b"\0\0\0".into(), -32700, None, "Parse"),
        (ping(r#""id":1,"#), -32700, None, "Parse"),
        (ping(r#""id":1,"params":{"x":NaN}"#), -32700, None, "Parse"),
        (ping(r#""id":1} {"id":2"#), -32700, None, "Parse"),
        ("[".repeat(200_000).into(), -32700, None, "Parse"),
        (b"7".into(), -32600, None, "object"),
        (b"null".into(), -32600, None, "object"),
        (b"[]".into(), -32600, None, "batch"),
        (b"{}".into(), -32600, None, "jsonrpc"),
        (br#"{"id":1,"method":"ping"}"#.into(), -32600, Some(1), "jsonrpc"),
        (br#"{"jsonrpc":"1.0","id":1,"method":"ping"}"#.into(), -32600, Some(1), "jsonrpc"),
        (br#"{"jsonrpc":"2.0","id":1}"#.into(), -32600, Some(1), "method"),
        (br#"{"jsonrpc":"2.0","id":1,"method":7}"#.into(), -32600, Some(1), "method"),
        (ping(r#""id":null"#), -32600, None, "id"),
        (ping(r#""id":1.5"#), -32600, None, "id"),
        (ping(r#""id":{}"#), -32600, None, "id"),
        (ping(r#""id":1,"params":[]"#), -32600, Some(1), "params"),
        (ping(r#""id":1,"params":{"_meta":7}"#), -32602, Some(1), "_meta"),
        (ping(&format!(r#""id":1,"params":{{"x":{}}}"#, deep(99))), -32600, Some(1), "nests"),
        (ping(&format!(r#""id":1,"params":{{"x":{}}}"#, deep(200_000))), -32600, Some(1), "nests"),
    ]
}

#[test]
fn a_bad_envelope_gets_its_error_on_stdio() {
    let mut server = StdioServer::connect(workbench(&[]), Revision::LEGACY);
    for (line, code, id, cause) in bad_envelopes() {
        server.write([&line[..], b"\n"].concat());
        let error = server.receive();
        assert_error(&error, code, &[cause]);
        assert_eq!(error.get("id"), id.map(Value::from).as_ref(), "{error}");
        assert_eq!(text_of(&server.ask(echo(2, "next"))), "next");
    }
}

#[test]
fn a_bad_envelope_gets_its_error_and_400_over_http() {
    let server = HttpServer::start(workbench(&[]));
    for (body, code, id, cause) in bad_envelopes().into_iter().chain([(vec![], -32700, None, "")]) {
        let error = server.send(Request::post(body)).expect(400).json();
        assert_error(&error, code, &[cause]);
        assert_eq!(error.get("id"), id.map(Value::from).as_ref(), "{error}");
    }
    assert_eq!(text_of(&server.client(Revision::MODERN).ask(echo(2, "next"))), "next");
}

#[test]
fn bad_parameters_are_named() {
    let server = HttpServer::start(workbench(&[]));
    let cases = [
        ("tools/call", json!({}), "name"),
        ("tools/call", json!({ "name": 7 }), "name"),
        ("tools/call", json!({ "name": "nothing" }), "nothing"),
        ("prompts/get", json!({ "name": "nothing" }), "nothing"),
        ("resources/read", json!({ "uri": null }), "uri"),
        ("tools/list", json!({ "cursor": 7 }), "cursor"),
        ("completion/complete", json!({}), "ref"),
    ];
    for client in ERAS.map(|era| server.client(era)) {
        for (method, params, cause) in &cases {
            assert_error(&client.ask(request(1, method, params.clone())), -32602, &[cause]);
        }
    }
}

#[test]
fn a_method_that_the_era_lacks_is_not_found() {
    let server = HttpServer::start(workbench(&[]));
    let removed = ["nothing", "initialize", "ping", "logging/setLevel", "resources/subscribe"];
    let cases = [
        (Revision::MODERN, 404, &removed[..]),
        (Revision::LEGACY, 200, &["nothing", "subscriptions/listen"]),
    ];
    for (era, status, methods) in cases {
        let client = server.client(era);
        for method in methods {
            let mut response = client.post(request(1, method, json!({}))).expect(status);
            assert_error(&response.json(), -32601, &[method]);
        }
    }
}

#[test]
fn any_string_or_integer_is_echoed_as_the_id() {
    let mut server = StdioServer::connect(workbench(&[]), Revision::MODERN);
    for id in [json!(0), json!(-1), json!(u64::MAX), json!(""), json!("1"), json!("\"é\n")] {
        assert_eq!(server.ask(echo(id.clone(), "x"))["id"], id);
    }
}

#[test]
fn arguments_may_nest_up_to_the_limit() {
    let mut server = StdioServer::connect(workbench(&[]), Revision::MODERN);
    // The message, its `params` and its `arguments` are three of the hundred levels.
    let extra = (0..97).fold(json!("[[[{{{"), |inner, _| json!([inner]));
    let shapes = |extra| call(1, "shapes", json!({ "count": 1, "label": "", "extra": extra }));
    let result = server.ask(shapes(extra.clone()))["result"].take();
    assert_has(&result, json!({ "structuredContent": { "extra": extra } }));
    assert_error(&server.ask(shapes(json!([extra]))), -32600, &["100"]);
}

#[test]
fn unknown_notifications_and_unasked_responses_are_passed_over() {
    let strays = [
        notification("notifications/unheard-of", json!({})),
        notification("notifications/cancelled", json!({})),
        notification("tools/call", json!({ "name": "echo", "arguments": { "text": "x" } })),
        json!({ "jsonrpc": "2.0", "id": 99, "result": {} }),
        json!({ "jsonrpc": "2.0", "id": null, "error": { "code": -32700, "message": "?" } }),
    ];
    let http = HttpServer::start(workbench(&[]));
    for era in ERAS {
        let (client, mut stdio) = (http.client(era), StdioServer::connect(workbench(&[]), era));
        for stray in &strays {
            assert_eq!(client.post(stray.clone()).expect(202).text(), "");
            stdio.send(stray.clone());
        }
        assert!(stdio.finish().is_empty());
    }
}

#[test]
fn an_error_stays_short_whatever_was_sent() {
    let mut server = StdioServer::connect(workbench(&[]), Revision::LEGACY);
    let long = "é".repeat(100_000);
    let requests = [
        request(1, &long, json!({})),
        call(1, &long, json!({})),
        call(1, "convert", json!({ "value": long, "from_unit": long, long.clone(): 1 })),
        request(1, "resources/read", json!({ "uri": long })),
        request(1, "completion/complete", json!({ "ref": { "type": long } })),
    ];
    for request in requests {
        let size = server.ask(request).to_string().len();
        assert!(size < 2000, "{size} bytes");
    }
}
