//! Change notifications from a real process, on `subscriptions/listen` and on legacy streams.

use callboard::Revision;
use callboard::prelude::*;

use crate::support::http::Response;
use crate::support::messages::*;
use crate::support::metrics::Scrape;
use crate::support::process::everything;
use crate::support::served::HttpServer;
use crate::support::stdio::StdioServer;
use crate::support::{ERAS, assert_has};

const WATCHED: &str = "test://watched-resource";

fn listen(id: &str, filter: Value) -> Value {
    request(id, "subscriptions/listen", json!({ "notifications": filter }))
}

fn trigger(server: &HttpServer, change: &str, arguments: Value) {
    let call = call(1, &format!("test_trigger_{change}"), arguments);
    assert_eq!(server.client(Revision::MODERN).ask(call)["result"]["isError"], false);
}

/// A stream that hears of changes to the tools and to `uri`.
fn watch(server: &HttpServer, era: Revision, uri: &str) -> Response {
    let client = server.client(era);
    if !era.is_modern() {
        client.ask(request(1, "resources/subscribe", json!({ "uri": uri })));
        return client.stream();
    }
    let filter = json!({ "toolsListChanged": true, "resourceSubscriptions": [uri] });
    let mut stream = client.post(listen("watch", filter));
    assert_eq!(stream.message()["method"], "notifications/subscriptions/acknowledged");
    stream
}

#[test]
fn a_listen_is_acknowledged_and_then_gets_only_what_it_asked_for() {
    let server = HttpServer::start(everything(&[]));
    let filter = json!({ "promptsListChanged": true, "toolsListChanged": false, "weather": true });
    let mut stream = server.client(Revision::MODERN).post(listen("mine", filter));
    let tag = json!({ SUBSCRIPTION_ID: "mine" });
    let accepted = json!({ "notifications": { "promptsListChanged": true }, "_meta": tag });
    assert_eq!(
        stream.message(),
        notification("notifications/subscriptions/acknowledged", accepted)
    );

    for change in ["tool_change", "resource_update", "prompt_change"] {
        trigger(&server, change, json!({}));
    }
    let changed = notification("notifications/prompts/list_changed", json!({ "_meta": tag }));
    assert_eq!(stream.message(), changed);
}

#[test]
fn listeners_of_both_eras_hear_of_the_same_changes() {
    let server = HttpServer::start(everything(&[]));
    let streams = ERAS.map(|era| watch(&server, era, WATCHED));
    trigger(&server, "resource_update", json!({ "uri": "test://another" }));
    trigger(&server, "resource_update", json!({}));
    trigger(&server, "tool_change", json!({}));
    for mut stream in streams {
        let updated =
            json!({ "method": "notifications/resources/updated", "params": { "uri": WATCHED } });
        assert_has(&stream.message(), updated);
        assert_eq!(stream.message()["method"], "notifications/tools/list_changed");
    }
}

#[test]
fn a_listen_stream_is_a_session_until_its_client_goes() {
    let server = HttpServer::start(everything(&[]));
    let stream = watch(&server, Revision::MODERN, WATCHED);
    assert_eq!(server.metrics().sessions("listen"), 1);
    drop(stream);
    server.wait_for_sessions("listen", 0);
}

#[test]
fn a_listen_that_cannot_work_is_refused() {
    let server = HttpServer::start(everything(&[]));
    let client = server.client(Revision::MODERN);
    assert_error(&client.ask(listen("x", json!("all"))), -32602, &[]);
    let only_json = client.request(listen("x", json!({}))).header("Accept", "application/json");
    assert_error(&server.send(only_json).json(), -32600, &["text/event-stream"]);
    assert_eq!(server.metrics().sessions("listen"), 0);
}

#[test]
fn a_listener_that_never_reads_holds_up_no_one_and_is_not_buffered_for() {
    let server = HttpServer::start(everything(&[]));
    let noisy = format!("test://{}", "x".repeat(8000));
    let _deaf = ERAS.map(|era| watch(&server, era, &noisy));
    let attentive = ERAS.map(|era| watch(&server, era, WATCHED));
    // 64 MB for each deaf listener, which is far more than a socket holds.
    for _ in 0..8 {
        trigger(&server, "resource_update", json!({ "uri": noisy, "times": 1000 }));
    }
    trigger(&server, "resource_update", json!({}));
    for mut stream in attentive {
        assert_eq!(stream.message()["params"]["uri"], WATCHED);
    }
    assert!(server.metrics().value("callboard_buffered_bytes", &[]) < 8e6);
}

#[test]
fn listens_on_stdio_are_told_apart_and_end_when_the_input_does() {
    let mut server = StdioServer::connect(everything(&[]), Revision::MODERN);
    for id in ["cancelled", "kept"] {
        let acknowledgement = server.ask(listen(id, json!({ "toolsListChanged": true })));
        assert_eq!(acknowledgement["params"]["_meta"][SUBSCRIPTION_ID], id);
    }
    server.send(cancel("cancelled"));
    let changed = server.ask(call(1, "test_trigger_tool_change", json!({})));
    assert_eq!(changed["params"]["_meta"][SUBSCRIPTION_ID], "kept");
    assert_eq!(text_of(&server.receive()), "changed");

    let ended = json!({ "id": "kept", "result": { "resultType": "complete" } });
    let told = json!({ "method": "notifications/cancelled", "params": { "requestId": "kept" } });
    assert_has(&server.finish().into(), json!([ended, told]));
}
