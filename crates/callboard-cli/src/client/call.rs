//! `callboard call`.

use std::process::ExitCode;

use callboard::JsonObject;
use rmcp::model::CallToolRequestParams;
use serde_json::{Value, json};

use super::{Connection, print_json};
use crate::{Failure, terminal};

/// The tool with which a Callboard server's long calls are followed. Hosting may add a prefix.
const WAIT: &str = "wait_for_task";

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
        // Before connecting, since nothing could interrupt a read of standard input after that.
        let given = words.iter().map(|word| Given::read(word)).collect::<Result<_, _>>();
        let given = given.map_err(Failure::usage)?;
        let result = self.connection.with_client(url, async |client| {
            let tools = client.list_all_tools().await?;
            let tool = json!(tools.iter().find(|tool| tool.name == **name));
            let arguments = arguments(given, &tool["inputSchema"]);
            let params = CallToolRequestParams::new(name.clone()).with_arguments(arguments);
            let mut result = json!(client.call_tool(params).await?);
            let waiters = tools.iter().map(|tool| &tool.name).filter(|it| it.ends_with(WAIT));
            if let Some(waiter) =
                waiters.min_by_key(|it| it.len()).filter(|_| !name.ends_with(WAIT))
            {
                while let Some(handle) = handle_in(&result) {
                    let params = CallToolRequestParams::new(waiter.clone()).with_arguments(handle);
                    result = json!(client.call_tool(params).await?);
                }
            }
            Ok(result)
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

/// The arguments with which to wait, if a result only says that its task is still running.
fn handle_in(result: &Value) -> Option<JsonObject> {
    let handle = &result["structuredContent"];
    let is_handle = handle["status"] == "working" && handle["message"].as_str()?.contains(WAIT);
    is_handle.then(|| JsonObject::from_iter([("task_id".into(), handle["task_id"].clone())]))
}

/// One word of a call's arguments.
enum Given<'a> {
    Object(JsonObject),
    Named { name: &'a str, text: &'a str },
}

impl<'a> Given<'a> {
    fn read(word: &'a str) -> Result<Self, String> {
        let object = |json: &str| {
            (serde_json::from_str(json.trim_start_matches('\u{feff}')).map(Self::Object))
                .map_err(|error| format!("the arguments are not a JSON object: {error}"))
        };
        if word == "-" {
            let input = std::io::read_to_string(std::io::stdin());
            object(&input.map_err(|error| format!("cannot read the input: {error}"))?)
        } else if word.trim_start().starts_with('{') {
            object(word)
        } else {
            (word.split_once('=').map(|(name, text)| Self::Named { name, text }))
                .ok_or_else(|| format!("expected NAME=VALUE or a JSON object, not {word:?}"))
        }
    }
}

fn arguments(given: Vec<Given<'_>>, schema: &Value) -> JsonObject {
    let mut arguments = JsonObject::new();
    for word in given {
        match word {
            Given::Object(members) => arguments.extend(members),
            Given::Named { name, text } => {
                let parsed = serde_json::from_str(text).ok();
                let parsed = parsed.filter(|_| !takes_text(&schema["properties"][name]));
                arguments.insert(name.into(), parsed.unwrap_or(text.into()));
            }
        }
    }
    arguments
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
