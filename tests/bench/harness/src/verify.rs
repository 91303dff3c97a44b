//! The full check of a reply: parse it and compare it with the right answer.

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Value, json};

use crate::call::{Call, UNITS_URI};

const UNITS: &str = "length: mm, cm, m, km, in, ft, mi\nmass: g, kg, oz, lb";
const OVERLOADED: i32 = -31000;
const LISTED_TOOL: &str = include_str!("../../listed-tool.json");
const SUBSCRIPTION_ID: &str = "io.modelcontextprotocol/subscriptionId";

/// Checks the messages that answered `call`, in the order they came, and returns their id.
pub fn reply(call: Call, messages: &[u8]) -> Result<u64> {
    let messages: Vec<Value> = serde_json::Deserializer::from_slice(messages)
        .into_iter()
        .collect::<Result<_, _>>()
        .context("not JSON")?;
    let (response, notifications) = messages.split_last().context("no response")?;
    ensure!(response["jsonrpc"] == "2.0", "not JSON-RPC 2.0");
    let id = response["id"].as_u64().context("no id")?;
    result(call, response.get("result").context("no result")?)?;
    progress(call.progress_updates(), id, notifications)?;
    Ok(id)
}

/// Checks that Callboard refused a call because the tool's queue was full, and returns the id.
pub fn refusal(message: &[u8]) -> Result<u64> {
    let response: Value = serde_json::from_slice(message).context("not JSON")?;
    let error = &response["error"];
    ensure!(error["code"] == OVERLOADED, "not a refusal");
    ensure!(error["data"]["reason"] == "tool_full", "another limit was hit");
    ensure!(error["data"]["retryAfterMs"].is_u64(), "no time to retry");
    response["id"].as_u64().context("no id")
}

/// Checks the first message of a listen stream, and returns the id of its request.
pub fn acknowledgement(message: &[u8]) -> Result<u64> {
    let (id, params) = heard(message, "notifications/subscriptions/acknowledged")?;
    ensure!(params["notifications"] == Call::Listen.params()["notifications"], "wrong filter");
    Ok(id)
}

/// Checks that a listener heard of one change to the units, and returns the id of its request.
pub fn update(message: &[u8]) -> Result<u64> {
    let (id, params) = heard(message, "notifications/resources/updated")?;
    ensure!(params["uri"] == UNITS_URI, "wrong resource");
    Ok(id)
}

fn heard(message: &[u8], method: &str) -> Result<(u64, Value)> {
    let mut message: Value = serde_json::from_slice(message).context("not one JSON message")?;
    ensure!(message["method"] == method, "not {method}");
    let params = message["params"].take();
    Ok((params["_meta"][SUBSCRIPTION_ID].as_u64().context("no subscription id")?, params))
}

fn result(call: Call, result: &Value) -> Result<()> {
    ensure!(result["isError"] != true, "the tool failed");
    match call {
        Call::Convert | Call::ConvertBlocking => structured(result, json!(8.04672)),
        Call::Rows { count } => structured(result, (0..count).map(row).collect()),
        Call::Echo { text, bytes } => text_only(result, &text.sample(bytes)),
        Call::Count { .. } | Call::Sleep(_) | Call::Block(_) | Call::Isolated | Call::Touch => {
            text_only(result, "done")
        }
        Call::ListTools { count } => tool_list(result, count),
        Call::Listen => bail!("the stream ended"),
        Call::ReadUnits => {
            ensure!(result["contents"][0]["text"] == UNITS, "wrong resource text");
            Ok(())
        }
    }
}

fn row(id: u32) -> Value {
    json!({
        "id": id,
        "name": format!("row {id}"),
        "score": f64::from(id) * 0.5,
        "active": id.is_multiple_of(2),
        "group": format!("group {}", id % 10),
    })
}

fn structured(result: &Value, expected: Value) -> Result<()> {
    let text: Value = serde_json::from_str(text_block(result)?).context("the text is not JSON")?;
    ensure!(text == expected, "wrong text");
    let wrapped = json!({"result": expected});
    ensure!(result["structuredContent"] == wrapped, "wrong structure");
    Ok(())
}

fn text_only(result: &Value, expected: &str) -> Result<()> {
    ensure!(text_block(result)? == expected, "wrong text");
    ensure!(result["structuredContent"].is_null(), "more than text");
    Ok(())
}

pub fn text_block(result: &Value) -> Result<&str> {
    match result["content"].as_array().map(Vec::as_slice) {
        Some([block]) if block["type"] == "text" => block["text"].as_str(),
        _ => None,
    }
    .context("the content is not one text block")
}

fn tool_list(result: &Value, count: usize) -> Result<()> {
    let mut tools: Vec<_> = result["tools"].as_array().context("no tools")?.iter().collect();
    ensure!(tools.len() == count, "{} tools instead of {count}", tools.len());
    tools.sort_by_key(|tool| tool["name"].as_str());
    let definition: Value = serde_json::from_str(LISTED_TOOL)?;
    for (index, tool) in tools.into_iter().enumerate() {
        ensure!(tool["name"] == format!("tool_{index:04}"), "tool {index} is not listed");
        for member in ["description", "inputSchema"] {
            ensure!(tool[member] == definition[member], "tool {index} has the wrong {member}");
        }
    }
    Ok(())
}

fn progress(expected: u32, token: u64, notifications: &[Value]) -> Result<()> {
    let received = notifications.len();
    ensure!(received == expected as usize, "{received} notifications instead of {expected}");
    for (step, notification) in (1u32..).zip(notifications) {
        let params = &notification["params"];
        ensure!(
            notification["method"] == "notifications/progress"
                && params["progressToken"] == token
                && params["progress"].as_f64() == Some(step.into()),
            "wrong progress update {step}"
        );
    }
    Ok(())
}
