//! Messages whose values would take far more memory than their text.

use callboard::prelude::*;
use callboard::{Revision, RpcError};

use super::rig::*;
use crate::support::http::Request;
use crate::support::messages::*;
use crate::support::metrics::Scrape;
use crate::support::served::{HttpClient, HttpServer};
use crate::support::{FOREVER_MS, assert_mentions};

const SIZE: usize = 2 << 20;
/// Stands in a message where the dense JSON goes.
const DENSE: &str = "dense JSON";

fn dense_lists() -> [String; 3] {
    let list = |item: &str| format!("[{}]", vec![item; SIZE / (item.len() + 1)].join(","));
    [list("0"), list(r#"{"":0}"#), list(&format!("{}{}", "[".repeat(90), "]".repeat(90)))]
}

fn filled(client: &HttpClient, revision: Revision, message: Value, json: &str) -> Request {
    let body = in_revision(revision, message.clone()).to_string();
    client.request(message).body(body.replace(&format!("\"{DENSE}\""), json))
}

/// The most that it has ever had resident.
fn peak(server: &HttpServer) -> usize {
    let status = std::fs::read_to_string(format!("/proc/{}/status", server.pid())).unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap();
    line.trim_end_matches("kB").trim().parse::<usize>().unwrap() << 10
}

fn shapes(more: Value) -> Value {
    let mut arguments = json!({ "count": 1, "label": "x" });
    arguments.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    call(1, "shapes", arguments)
}

fn with(mut message: Value, path: &[&str]) -> Value {
    *path.iter().fold(&mut message["params"], |at, key| &mut at[key]) = DENSE.into();
    message
}

#[test]
fn a_dense_message_is_served_or_refused_within_a_few_times_its_size() {
    let server = on_http(&["--max-message", "3MiB"]);
    let (client, too_many) = (server.client(Revision::MODERN), "too many values");
    let complete = json!({
        "ref": { "type": "ref/prompt", "name": "act_prompt" },
        "argument": { "name": "how", "value": "" },
    });
    let job = call(1, "job", json!({ "steps": 0, "step_ms": 0 }));
    let cases = [
        (with(echo(1, "served"), &["arguments", "stray"]), "served"),
        (with(job, &["arguments", "stray"]), "resumed_from"),
        (with(echo(1, "x"), &["arguments", "text"]), "`text` must be a string"),
        (shapes(json!({ "tags": DENSE })), "`tags[0]` must be a string"),
        (shapes(json!({ "extra": DENSE })), too_many),
        (shapes(json!({ "range": { "low": 1, "high": 2, "stray": DENSE } })), too_many),
        (with(echo(1, "x"), &["_meta", "stray"]), too_many),
        (with(echo(1, "x"), &["_meta", CAPABILITIES, "stray"]), too_many),
        (with(echo(1, "x"), &["inputResponses", "stray"]), too_many),
        (with(with(echo(1, "x"), &["arguments", "stray"]), &["requestState"]), "requestState"),
        (
            with(request(1, "tools/list", json!({})), &["_meta", CAPABILITIES, "stray"]),
            "inputSchema",
        ),
        (with(request(1, "completion/complete", complete), &["ref", "stray"]), too_many),
    ];
    assert_serves(&client);
    let before = peak(&server);
    for json in dense_lists() {
        for (mut message, phrase) in cases.clone() {
            if message["params"]["requestState"].is_string() {
                message["params"]["requestState"] = "forged".into();
            }
            let response = server.send(filled(&client, Revision::MODERN, message, &json)).answer();
            assert_mentions(&response.to_string(), &[phrase]);
        }

        // serde_json reads the string under this key as JSON.
        let spelled = format!(
            r#"{{"\u0024serde_json::private::RawValue":{}}}"#,
            json!(json[..json.len() / 2])
        );
        let wrapped =
            filled(&client, Revision::MODERN, shapes(json!({ "extra": DENSE })), &spelled);
        assert_mentions(text_of(&server.send(wrapped).answer()), &[too_many]);

        let legacy = server.client(Revision::LEGACY);
        let mut asking = legacy.post(call(1, "confirm", json!({})));
        let answer = answer(&asking.message(), json!({ "action": "decline", "stray": DENSE }));
        server.send(filled(&legacy, Revision::LEGACY, answer, &json)).expect(202);
        assert_mentions(text_of(&asking.answer()), &[too_many]);
        let hello = with(initialize(Revision::LEGACY), &["capabilities", "stray"]);
        server
            .send(filled(&client, Revision::LEGACY, hello, &json).without("MCP-Protocol-Version"))
            .expect(200);
    }
    // As a tree, the least dense of them takes 36 times its size. The allocator keeps some in hand.
    let growth = (peak(&server) - before) / SIZE;
    assert!(growth < 24, "memory grew by {growth} times the size of a message");
    server.wait_for_metric("callboard_buffered_bytes", &[], 0);
}

#[test]
fn a_long_list_of_structs_is_converted_and_read_whatever_a_tree_of_it_would_take() {
    #[data]
    struct Point {
        x: u32,
        label: Option<String>,
    }
    #[tool]
    async fn sum(points: Vec<Point>) -> u64 {
        points.iter().map(|point| u64::from(point.x) + u64::from(point.label.is_some())).sum()
    }
    let points = vec![json!({ "x": "2", "label": null }); 20_000];
    let server = Server::new("sums").max_message(1 << 20).tool(sum);
    let result =
        callboard::testing::TestClient::new(server).call("sum", json!({ "points": points }));
    assert_eq!(result.text(), "40000");
}

#[test]
fn what_arguments_are_read_into_counts_against_the_bound() {
    #[tool]
    async fn hold(context: Context, value: Value) -> bool {
        context.cancelled().await;
        value.is_null()
    }
    crate::support::process::run_as_program(|| {
        let server = Server::new("holder")
            .max_buffered(8 << 20)
            .timeout(std::time::Duration::from_millis(FOREVER_MS));
        let mut client = callboard::testing::TestClient::new(server.tool(hold));
        // 200 KB of text, and 7 MB as a tree.
        let params = json!({ "name": "hold", "arguments": { "value": vec![0; 100_000] } });
        for held in [6.5e6, 13e6] {
            client.send("tools/call", params.clone());
            crate::support::wait_until("the charge", || {
                client.metrics().value("callboard_buffered_bytes", &[]) > held
            });
        }
        assert_eq!(client.request("tools/call", params).unwrap_err().code, RpcError::OVERLOADED);
    });
}
