//! Messages during a call, and changes to the server.

use std::time::Duration;

use callboard::LogLevel;
use callboard::prelude::*;

const WATCHED: &str = "test://watched-resource";

async fn pause() {
    callboard::tokio::time::sleep(Duration::from_millis(50)).await;
}

/// Log three lines.
#[tool]
async fn test_tool_with_logging(context: Context) -> &'static str {
    for line in ["Tool execution started", "Tool processing data", "Tool execution completed"] {
        context.log(LogLevel::Info, line);
        pause().await;
    }
    "logged"
}

/// Report progress three times.
#[tool]
async fn test_tool_with_progress(context: Context) -> &'static str {
    for done in [0, 50, 100] {
        context.report(Progress::new(done).of(100).message(format!("{done}% done")));
        pause().await;
    }
    "reported"
}

/// Close the connection part-way, for the client to resume.
#[tool]
async fn test_reconnection(context: Context) -> &'static str {
    context.release_connection();
    pause().await;
    "resumed"
}

/// A tool that comes and goes.
#[tool]
async fn passing_tool() {}

/// A prompt that comes and goes.
#[prompt]
async fn passing_prompt() -> &'static str {
    "Here for now."
}

/// Add a tool, or remove it again.
#[tool]
async fn test_trigger_tool_change(context: Context) -> Result<&'static str, ToolError> {
    if !context.server().remove_tool("passing_tool") {
        context.server().add_tool(passing_tool)?;
    }
    Ok("changed")
}

/// Add a prompt, or remove it again.
#[tool]
async fn test_trigger_prompt_change(context: Context) -> Result<&'static str, ToolError> {
    if !context.server().remove_prompt("passing_prompt") {
        context.server().add_prompt(passing_prompt)?;
    }
    Ok("changed")
}

/// Say that a resource has changed, any number of times.
#[tool]
fn test_trigger_resource_update(
    context: Context,
    #[arg(default = WATCHED.into())] uri: &str,
    #[arg(default = 1)] times: u32,
) -> &'static str {
    (0..times).for_each(|_| context.server().resource_updated(uri));
    "updated"
}

/// A resource to subscribe to.
#[resource("test://watched-resource")]
async fn watched() -> &'static str {
    "Watch this."
}

pub(crate) fn server() -> Server {
    Server::new("lifecycle")
        .tool(test_tool_with_logging)
        .tool(test_tool_with_logging().name("test_logging_tool"))
        .tool(test_tool_with_progress)
        .tool(test_reconnection)
        .tool(test_trigger_tool_change)
        .tool(test_trigger_prompt_change)
        .tool(test_trigger_resource_update)
        .resource(watched)
}
