//! The batches of 2025-03-26, on stdio.

use callboard::Revision;
use callboard::prelude::*;

use crate::support::messages::*;
use crate::support::metrics::Scrape;
use crate::support::process::workbench;
use crate::support::stdio::StdioServer;
use crate::support::{FOREVER_MS, assert_has};

fn connect() -> StdioServer {
    StdioServer::connect(workbench(&[]), Revision::V2025_03_26)
}

/// A batch's responses may come in any order.
fn by_id(mut responses: Value) -> Value {
    responses.as_array_mut().expect("a list").sort_by_key(|response| response["id"].as_u64());
    responses
}

#[test]
fn each_request_is_answered_in_one_list_whatever_becomes_of_the_others() {
    let mut hello = initialize(Revision::LEGACY);
    hello["id"] = json!(5);
    let batch = json!([
        call(1, "block", json!({ "ms": 20 })),
        initialized(),
        call(2, "crash", json!({ "how": "panic" })),
        request(3, "no/such", json!({})),
        { "jsonrpc": "1.0", "id": 4, "method": "ping" },
        hello,
        modern(echo(6, "x")),
        request(7, "ping", json!({})),
    ]);
    let error = |id, code| json!({ "id": id, "error": { "code": code } });
    let expected = json!([
        { "id": 1, "result": { "isError": false } },
        { "id": 2, "result": { "isError": true } },
        error(3, -32601),
        error(4, -32600),
        error(5, -32600),
        error(6, -32600),
        { "id": 7, "result": {} },
    ]);
    assert_has(&by_id(connect().ask(batch)), expected);
}

#[test]
fn a_batch_of_notifications_gets_no_reply() {
    let mut server = connect();
    server.send(json!([initialized(), cancel(1)]));
    assert_eq!(server.finish(), [Value::Null; 0]);
}

#[test]
fn a_cancelled_member_is_left_out_and_does_not_hold_back_the_rest() {
    let mut server = connect();
    server.send(json!([call(1, "sleep", json!({ "ms": FOREVER_MS })), echo(2, "x")]));
    server.wait_for_in_flight("sleep", 1);
    assert_has(&server.ask(cancel(1)), json!([{ "id": 2 }]));
}

#[test]
fn progress_comes_alone_before_the_list() {
    let mut server = connect();
    let count = with_progress(call(1, "count", json!({ "to": 1, "step_ms": 0 })));
    assert_eq!(server.ask(json!([count]))["method"], "notifications/progress");
    assert_eq!(text_of(&server.receive()[0]), "done");
}

#[test]
fn an_empty_or_huge_batch_is_refused_whole() {
    let mut server = connect();
    for size in [0, 1000] {
        assert_error(&server.ask(json!(vec![echo(1, "x"); size])), -32600, &["batch"]);
    }
    assert_eq!(server.metrics().calls("echo", "ok"), 0);
}

#[test]
fn no_other_revision_takes_batches() {
    for revision in Revision::ALL.into_iter().filter(|it| *it != Revision::V2025_03_26) {
        let mut server = StdioServer::connect(workbench(&[]), revision);
        let batch = json!([in_revision(revision, echo(1, "x"))]);
        assert_error(&server.ask(batch), -32600, &["2025-03-26"]);
    }
}
