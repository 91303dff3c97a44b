//! A long string is read on the way through the message, and must arrive as a short one does.

use callboard::prelude::*;
use callboard::testing::TestClient;
use callboard::{Next, ToolCall, serde_json};

use super::server;
use crate::support::assert_mentions;

fn long_text() -> String {
    "a \"line\" of C:\\café\u{1F600}\u{1}, and then some plain words to follow\n".repeat(100)
}

/// Calls `take` with arguments that are spelled exactly so.
fn take(client: &mut TestClient, arguments: &str) -> Value {
    let meta = json!({
        "io.modelcontextprotocol/protocolVersion": "2026-07-28",
        "io.modelcontextprotocol/clientCapabilities": {},
    });
    let params = format!(r#"{{"name":"take","arguments": {arguments} ,"_meta":{meta}}}"#);
    client.send_line(format!(
        r#"{{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{params}}}"#
    ));
    client.receive()["result"]["structuredContent"].take()
}

#[test]
fn it_arrives_whole_wherever_it_stands_and_whatever_takes_it() {
    let (mut client, text) = (TestClient::new(server()), long_text());
    let other_script = "订单\n".repeat(1000);
    for sent in [
        json!({ "label": text }),
        json!({ "count": 1, "label": text, "big": 2 }),
        json!({ "extra": text, "key": other_script, "label": text.to_uppercase() }),
        json!({ "label": other_script, "key": text, "tags": [text] }),
    ] {
        let got =
            take(&mut client, &serde_json::to_string_pretty(&sent).unwrap().replace('\n', " "));
        for (name, value) in sent.as_object().unwrap() {
            assert_eq!(got[name], *value, "{name}");
        }
    }
}

#[test]
fn of_two_arguments_with_one_name_the_last_counts() {
    let (mut client, text) = (TestClient::new(server()), json!(long_text()));
    let values = [text, json!(long_text() + "!"), json!("short"), Value::Null];
    for (first, last) in values.iter().flat_map(|first| values.iter().map(move |it| (first, it))) {
        let got = take(&mut client, &format!(r#"{{"label":{first},"label":{last}}}"#));
        assert_eq!(got["label"], *last);
    }
}

#[test]
fn it_is_still_converted_and_checked() {
    #[tool]
    async fn brief(#[arg(max_length = 2000)] text: String) -> usize {
        text.len()
    }
    let mut client = TestClient::new(server().tool(brief));
    let tags = json!(vec!["a \"tag\""; 500]);
    assert_eq!(client.call("take", json!({ "tags": tags.to_string() })).structured()["tags"], tags);
    assert_eq!(client.call("brief", json!({ "text": "\n".repeat(2000) })).text(), "2000");
    let refused = client.call("brief", json!({ "text": "\n".repeat(2001) }));
    assert_mentions(&refused.text(), &["`text`", "at most 2000"]);
}

#[test]
fn middleware_can_replace_it_or_wait_before_it_is_read() {
    async fn meddle(mut call: ToolCall, next: Next) -> Result<ToolResult, ToolError> {
        let mut arguments = call.arguments()?;
        if arguments["count"] == 1 {
            arguments["label"] = "redacted".into();
            call.set_arguments(arguments);
        } else {
            callboard::tokio::task::yield_now().await;
        }
        next.run(call).await
    }
    let (mut client, text) = (TestClient::new(server().middleware(meddle)), long_text());
    assert_eq!(client.call("need", json!({ "label": text, "count": 1 })).text(), "1 redacted");
    assert_eq!(
        client.call("need", json!({ "label": text, "count": 2 })).text(),
        format!("2 {text}")
    );
}

#[test]
fn it_is_nothing_to_a_resource_whose_arguments_are_in_its_uri() {
    #[resource("files://{name}")]
    async fn file(name: String) -> String {
        name
    }
    let mut client = TestClient::new(server().resource(file));
    for name in ["a".into(), "a".repeat(1100)] {
        let smuggled = json!({ "name": format!("../{}", "b".repeat(1097)) });
        let params = json!({ "uri": format!("files://{name}"), "arguments": smuggled });
        assert_eq!(client.request("resources/read", params).unwrap()["contents"][0]["text"], name);
    }
}
