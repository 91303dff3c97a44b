//! `callboard call`.

use std::process::ExitCode;

use callboard::JsonObject;
use rmcp::model::CallToolRequestParams;
use serde_json::{Value, json};

use super::{Connection, print_json};
use crate::{Failure, terminal};

#[derive(clap::Args)]
#[command(
    override_usage = "callboard call [OPTIONS] <URL> <TOOL> [ARGUMENT]...\n       \
                      callboard call [OPTIONS] <TOOL> [ARGUMENT]... -- <COMMAND>...",
    after_help = "\
Examples:
  callboard call http://127.0.0.1:8000/mcp convert value=5 from_unit=mi to_unit=km
  callboard call search '{\"query\": \"rust\"}' -- python server.py"
)]
pub(crate) struct Call {
    /// The URL, the tool, and its arguments: NAME=VALUE, read by the tool's schema, or a JSON
    /// object, or - for one on standard input
    #[arg(required = true, value_name = "WORD")]
    words: Vec<String>,
    #[command(flatten)]
    connection: Connection,
}

impl Call {
    pub(crate) fn run(self) -> Result<ExitCode, Failure> {
        let (url, words) = self.connection.split(&self.words)?;
        let (name, words) = words.split_first().ok_or_else(|| Failure::usage("name a tool"))?;
        let result = self.connection.with_client(url, async |client| {
            let tools = client.list_all_tools().await?;
            let tool = json!(tools.iter().find(|tool| tool.name == **name));
            let arguments = arguments(words, &tool["inputSchema"]).map_err(Failure::usage)?;
            let params = CallToolRequestParams::new(name.clone()).with_arguments(arguments);
            Ok(json!(client.call_tool(params).await?))
        })?;
        let is_error = result["isError"] == true;
        match text_of(&result) {
            _ if self.connection.json => print_json(&result)?,
            text if is_error => terminal::warn(text),
            text if text.is_empty() => {}
            text => terminal::print(&text)?,
        }
        Ok(u8::from(is_error).into())
    }
}

fn arguments(words: &[String], schema: &Value) -> Result<JsonObject, String> {
    let object = |json: &str| {
        serde_json::from_str::<JsonObject>(json.trim_start_matches('\u{feff}'))
            .map_err(|error| format!("the arguments are not a JSON object: {error}"))
    };
    let mut arguments = JsonObject::new();
    for word in words {
        if word == "-" {
            let input = std::io::read_to_string(std::io::stdin());
            arguments.extend(object(&input.map_err(|it| format!("cannot read the input: {it}"))?)?);
        } else if word.trim_start().starts_with('{') {
            arguments.extend(object(word)?);
        } else {
            let (name, text) = (word.split_once('='))
                .ok_or_else(|| format!("expected NAME=VALUE or a JSON object, not {word:?}"))?;
            let parsed = serde_json::from_str(text).ok();
            let parsed = parsed.filter(|_| !takes_text(&schema["properties"][name]));
            arguments.insert(name.into(), parsed.unwrap_or(text.into()));
        }
    }
    Ok(arguments)
}

/// Where a string is allowed, `1.10` and `true` stay as they were typed.
fn takes_text(schema: &Value) -> bool {
    let items = |key: &str| schema[key].as_array().into_iter().flatten();
    schema["type"] == "string"
        || items("type").any(|kind| kind == "string")
        || items("enum").any(Value::is_string)
        || items("anyOf").chain(items("oneOf")).any(takes_text)
}

fn text_of(result: &Value) -> String {
    let describe = |block: &Value| {
        let text = block["text"].as_str().or(block["resource"]["text"].as_str());
        text.map(String::from).unwrap_or_else(|| {
            let about =
                [&block["type"], &block["mimeType"], &block["uri"], &block["resource"]["uri"]];
            let about: Vec<_> = about.into_iter().filter_map(Value::as_str).collect();
            format!("[{}; --json shows all of it]", about.join(" "))
        })
    };
    let blocks: Vec<_> = result["content"].as_array().into_iter().flatten().map(describe).collect();
    match &result["structuredContent"] {
        structured if blocks.is_empty() && !structured.is_null() => format!("{structured:#}"),
        _ => blocks.join("\n"),
    }
}
