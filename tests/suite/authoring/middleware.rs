//! Middleware, for auditing and policy.

use callboard::prelude::*;
use callboard::testing::TestClient;
use callboard::{Middleware, Next, ToolCall};

use crate::support::memory::*;
use crate::support::metrics::Scrape;

/// Notes each call on its way in and out.
pub(super) fn audit(layer: &'static str) -> impl Middleware {
    move |call: ToolCall, next: Next| async move {
        let journal = call.context().state::<Journal>()?;
        journal.note(format!("{layer} {}", call.name()));
        let result = next.run(call).await;
        journal.note(format!("{layer} {}", if result.is_ok() { "ok" } else { "failed" }));
        result
    }
}

#[tool(destructive)]
fn pay(journal: State<Journal>, #[arg(max = 1000)] amount: u32) -> u32 {
    journal.note(format!("paid {amount}"));
    amount
}

#[tool(read_only, middleware = audit("third"), middleware = audit("fourth"))]
async fn balance() -> u32 {
    7
}

fn bank() -> Server {
    Server::new("bank").state(Journal::default()).tool(pay).tool(balance)
}

#[test]
fn the_servers_layers_wrap_the_tools_own_in_the_order_added() {
    for mut client in clients(|| bank().middleware(audit("first")).middleware(audit("second"))) {
        assert_eq!(client.call("balance", json!({})).text(), "7");
        let inward = ["first balance", "second balance", "third balance", "fourth balance"];
        let outward = ["fourth ok", "third ok", "second ok", "first ok"];
        assert_eq!(Journal::of(&client).events(), [inward, outward].concat());
    }
}

#[test]
fn an_audit_sees_calls_that_fail_and_no_other_tools_layers_run() {
    let mut client = TestClient::new(bank().middleware(audit("audit")));
    assert_fails(&client.call("pay", json!({ "amount": -1 })), &["`amount`"]);
    assert_eq!(Journal::of(&client).events(), ["audit pay", "audit failed"]);
}

#[test]
fn policy_judges_the_converted_arguments_however_they_were_spelled() {
    let limit = async |call: ToolCall, next: Next| {
        let is_destructive =
            call.definition().annotations.as_ref().and_then(|hints| hints.destructive_hint);
        if is_destructive == Some(true) && call.arguments()?["amount"].as_u64() > Some(100) {
            return Err(ToolError::denied("the limit is 100"));
        }
        next.run(call).await
    };
    for mut client in clients(|| bank().middleware(limit)) {
        let spellings = [
            json!({ "amount": 500 }),
            json!({ "amount": "500" }),
            json!({ "amount": 500.0 }),
            json!(r#"{"amount":500}"#),
        ];
        for arguments in spellings {
            assert_fails(&client.call("pay", arguments), &["the limit is 100"]);
        }
        assert_eq!(client.call("pay", json!({ "amount": 100 })).text(), "100");
        assert_eq!(Journal::of(&client).events(), ["paid 100"]);
        assert_eq!(client.metrics().calls("pay", "denied"), 4);
    }
}

#[test]
fn policy_and_the_tool_agree_on_an_argument_that_is_sent_twice() {
    let note = async |call: ToolCall, next: Next| {
        call.context().state::<Journal>()?.note(format!("saw {}", call.arguments()?["amount"]));
        next.run(call).await
    };
    let mut client = client(bank().middleware(note), callboard::Revision::LEGACY);
    client.server_description();
    let params = r#"{"name":"pay","arguments":{"amount":900,"\u0061mount":1}}"#;
    for params in [params.into(), params.replace(r"\u0061", "a")] {
        client.send_line(format!(
            r#"{{"jsonrpc":"2.0","id":9,"method":"tools/call","params":{params}}}"#
        ));
        client.response(9).unwrap();
    }
    assert_eq!(Journal::of(&client).events(), ["saw 1", "paid 1"].repeat(2));
}

#[test]
fn replaced_arguments_are_checked_and_a_result_can_be_changed() {
    let double = async |mut call: ToolCall, next: Next| {
        let mut arguments = call.arguments()?;
        arguments["amount"] = json!(arguments["amount"].as_u64().map(|amount| amount * 2));
        call.set_arguments(arguments);
        Ok(next.run(call).await?.with_meta("example.com/doubled", json!(true)))
    };
    for mut client in clients(|| bank().middleware(double)) {
        let result = client.call("pay", json!({ "amount": 500 }));
        assert_eq!(result.text(), "1000");
        assert_eq!(result.meta.unwrap()["example.com/doubled"], true);
        assert_fails(&client.call("pay", json!({ "amount": 501 })), &["from 0 to 1000"]);
    }
}

#[test]
fn middleware_that_panics_or_breaks_the_output_schema_is_a_masked_crash() {
    let broken = async |call: ToolCall, _: Next| {
        assert_eq!(call.name(), "balance", "hunter2");
        Ok(ToolResult::new(["no structured content"]))
    };
    let mut client = TestClient::new(bank().middleware(broken));
    for tool in ["pay", "balance"] {
        assert_eq!(client.call(tool, json!({})).text(), format!("Error executing tool {tool}"));
        assert_eq!(client.metrics().calls(tool, "crash"), 1);
    }
}
