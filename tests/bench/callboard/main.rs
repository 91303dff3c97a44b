//! Callboard for the workloads that the workbench does not suit: public API and default settings.
//!
//! It has the workbench's well-behaved tools, and so no worker processes, which no peer has either.
//! With `LISTED_TOOLS=N` it has N copies of the listed tool instead.

#[path = "../../servers/workbench/plain.rs"]
mod plain;
#[path = "../../../examples/unit-converter/src/units.rs"]
mod units;

use callboard::prelude::*;
use callboard::{Tool, ToolCall, serde_json};

/// Tell listeners that a resource has changed.
#[tool]
async fn touch(context: Context, uri: String) -> &'static str {
    context.server().resource_updated(&uri);
    "done"
}

fn with_listed_tools(server: Server, count: usize) -> Server {
    let mut listed: Value =
        serde_json::from_str(include_str!("../listed-tool.json")).expect("the file is JSON");
    (0..count).fold(server, |server, index| {
        listed["name"] = format!("tool_{index:04}").into();
        let definition = serde_json::from_value(listed.clone()).expect("it defines a tool");
        server.tool(Tool::forwarded(definition, async |_: ToolCall| Ok(ToolResult::new(["done"]))))
    })
}

fn main() -> ExitCode {
    let server = Server::new("bench-server");
    match std::env::var("LISTED_TOOLS") {
        Ok(count) => with_listed_tools(server, count.parse().expect("LISTED_TOOLS is a number")),
        Err(_) => server.merge(plain::server()).tool(touch),
    }
    .run()
}
