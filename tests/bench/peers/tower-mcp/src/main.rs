//! The benchmark's server on tower-mcp.

use peer_common::launch::{self, Exit, Transport};
use peer_common::listed::{self, ListedTool};
use peer_common::tools::{Convert, Count, Echo, Row, Rows, Sleep, Structured, Wrapped, about};
use peer_common::units;
use tower_mcp::extract::{Context, Json};
use tower_mcp::{
    CallToolResult, HttpTransport, McpRouter, ResourceBuilder, Result, StdioTransport, Tool,
    ToolBuilder,
};

/// tower-mcp drops progress when this many updates are queued, and takes just one off the queue
/// each time that the tool yields.
const PROGRESS_QUEUE: u32 = 64;

async fn convert(call: Convert) -> Result<CallToolResult> {
    Ok(call.run().map_or_else(CallToolResult::error, structured))
}

async fn echo(call: Echo) -> Result<CallToolResult> {
    Ok(CallToolResult::text(call.text))
}

async fn rows(call: Rows) -> Result<CallToolResult> {
    Ok(structured(call.run()))
}

async fn sleep(call: Sleep) -> Result<CallToolResult> {
    Ok(CallToolResult::text(call.run().await))
}

async fn count(context: Context, Json(call): Json<Count>) -> Result<CallToolResult> {
    let context = &context;
    let report = |step: u32, total: u32| async move {
        context.report_progress(step.into(), Some(total.into()), None).await;
        if step >= PROGRESS_QUEUE {
            tokio::task::yield_now().await;
        }
    };
    Ok(CallToolResult::text(call.run(report).await))
}

fn structured(output: Structured) -> CallToolResult {
    let mut result = CallToolResult::text(output.text);
    result.structured_content = Some(output.content);
    result
}

fn listed_tool(tool: ListedTool) -> Tool {
    ToolBuilder::new(tool.name)
        .description(tool.description)
        .input_schema(tool.input_schema.into())
        .no_params_handler(|| async { Ok(CallToolResult::text("done")) })
        .build()
}

fn tools() -> Vec<Tool> {
    if let Some(tools) = listed::requested() {
        return tools.into_iter().map(listed_tool).collect();
    }
    let tool = |name, about| ToolBuilder::new(name).description(about);
    vec![
        tool("convert", about::CONVERT)
            .output_schema_for::<Wrapped<f64>>()
            .handler(convert)
            .build(),
        tool("echo", about::ECHO).handler(echo).build(),
        tool("rows", about::ROWS).output_schema_for::<Wrapped<Vec<Row>>>().handler(rows).build(),
        tool("sleep", about::SLEEP).handler(sleep).build(),
        tool("count", about::COUNT).extractor_handler((), count).build(),
    ]
}

fn router() -> McpRouter {
    let listing = ResourceBuilder::new(units::URI).name(units::NAME);
    McpRouter::new()
        .server_info(env!("CARGO_PKG_NAME"), env!("CARGO_PKG_VERSION"))
        .tools(tools())
        .resource(listing.text(units::LISTING))
}

fn main() -> Exit {
    launch::run(async |transport| match transport {
        Transport::Http(address) => {
            let http = HttpTransport::new(router()).stamp_server_info(false);
            launch::serve_http(address, http.into_router_at("/mcp")).await
        }
        Transport::Stdio => Ok(StdioTransport::new(router()).run().await?),
    })
}
