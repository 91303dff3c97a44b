//! The benchmark's server on turbomcp.
//!
//! It implements the SDK's traits directly, because the code that `#[server]` writes derives a
//! tool's schema again on every call.

use std::sync::{Arc, LazyLock};

use peer_common::launch::{self, Exit, Transport};
use peer_common::listed::{self, ListedTool};
use peer_common::tools::{Convert, Count, Echo, Row, Rows, Sleep, Structured, Wrapped, about};
use peer_common::units;
use schemars::{JsonSchema, schema_for};
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};
use tokio::io::BufReader;
use tokio::net::unix::pipe;
use turbomcp::http::{HttpConfig, router};
use turbomcp::neutral::{
    CallToolParams, CallToolResult, ListParams, ListResourcesResult, ListToolsResult,
    ReadResourceParams, ReadResourceResult, Resource, Tool,
};
use turbomcp::prelude::*;
use turbomcp::{DefaultCodec, LegacySessionAdapter, SessionStore, VersionDispatcher};
use turbomcp_transport_stdio::LineTransport;

/// turbomcp refuses calls beyond 1,024 by default.
const MOST_CALLS: usize = 16_384;
/// By default it forgets sessions beyond 4,096.
const MOST_SESSIONS: usize = 200_000;

/// The tools as calls see them. With an output schema here, turbomcp would validate each
/// result against it, which the other servers do not do.
static CALLABLE: LazyLock<Vec<Tool>> = LazyLock::new(|| {
    if let Some(tools) = listed::requested() {
        return tools.into_iter().map(listed_tool).collect();
    }
    vec![
        tool::<Convert>("convert", about::CONVERT),
        tool::<Echo>("echo", about::ECHO),
        tool::<Rows>("rows", about::ROWS),
        tool::<Sleep>("sleep", about::SLEEP),
        tool::<Count>("count", about::COUNT),
    ]
});

/// The tools as `tools/list` shows them.
static LISTED: LazyLock<Vec<Tool>> = LazyLock::new(|| {
    let with_output = |tool: Tool| match tool.name.as_str() {
        "convert" => tool.with_output_schema(schema_for!(Wrapped<f64>).into()),
        "rows" => tool.with_output_schema(schema_for!(Wrapped<Vec<Row>>).into()),
        _ => tool,
    };
    CALLABLE.iter().cloned().map(with_output).collect()
});

fn listed_tool(tool: ListedTool) -> Tool {
    Tool::new(tool.name, tool.input_schema.into()).with_description(tool.description)
}

fn tool<Arguments: JsonSchema>(name: &str, about: &str) -> Tool {
    // Every call clones and serializes the schema, so it carries nothing optional.
    let mut schema = schema_for!(Arguments);
    schema.remove("$schema");
    schema.remove("title");
    Tool::new(name, schema.into()).with_description(about)
}

#[derive(Clone)]
struct Peer;

impl McpServerCore for Peer {
    fn server_info(&self) -> Implementation {
        Implementation::new(env!("CARGO_PKG_NAME"), env!("CARGO_PKG_VERSION"))
    }
}

impl WithTools for Peer {
    async fn lookup_tool(&self, _: &ListToolsContext, name: String) -> McpResult<Option<Tool>> {
        Ok(CALLABLE.iter().find(|tool| tool.name == name).cloned())
    }

    async fn list_tools(&self, _: &ListToolsContext, _: ListParams) -> McpResult<ListToolsResult> {
        Ok(ListToolsResult::new(LISTED.to_vec()))
    }

    async fn call_tool(
        &self,
        context: &CallToolContext,
        call: CallToolParams,
    ) -> McpResult<CallToolResult> {
        let arguments = call.arguments;
        let report =
            |step: u32, total: u32| context.progress.report(step.into(), Some(total.into()), None);
        Ok(match call.name.as_str() {
            "convert" => {
                parse::<Convert>(arguments)?.run().map_or_else(CallToolResult::error, structured)
            }
            "echo" => CallToolResult::text(parse::<Echo>(arguments)?.text),
            "rows" => structured(parse::<Rows>(arguments)?.run()),
            "sleep" => CallToolResult::text(parse::<Sleep>(arguments)?.run().await),
            "count" => CallToolResult::text(parse::<Count>(arguments)?.run(report).await),
            unknown => CallToolResult::error(format!("no tool named {unknown}")),
        })
    }
}

impl WithResources for Peer {
    async fn list_resources(
        &self,
        _: &ListResourcesContext,
        _: ListParams,
    ) -> McpResult<ListResourcesResult> {
        let listing = Resource::new(units::URI, units::NAME);
        Ok(ListResourcesResult::new(vec![listing]))
    }

    async fn read_resource(
        &self,
        _: &ReadResourceContext,
        request: ReadResourceParams,
    ) -> McpResult<ReadResourceResult> {
        if request.uri != units::URI {
            return Err(McpError::resource_not_found(request.uri));
        }
        Ok(ReadResourceResult::text(request.uri, units::LISTING))
    }
}

fn parse<T: DeserializeOwned>(arguments: Map<String, Value>) -> McpResult<T> {
    serde_json::from_value(arguments.into())
        .map_err(|error| McpError::invalid_params(error.to_string()))
}

fn structured(output: Structured) -> CallToolResult {
    let mut result = CallToolResult::text(output.text);
    result.structured_content = Some(output.content);
    result
}

/// turbomcp's own stdio hands every read and write to another thread. Pipes can do without.
async fn serve_pipes_or_stdio(dispatcher: VersionDispatcher<Peer>) -> Exit {
    let service = LegacySessionAdapter::new(dispatcher);
    let open = pipe::OpenOptions::new();
    let pipes = (open.open_receiver("/dev/stdin"), open.open_sender("/dev/stdout"));
    let (Ok(input), Ok(output)) = pipes else {
        return Ok(serve_stdio(service).await?);
    };
    let lines = LineTransport::new(BufReader::new(input), output, DefaultCodec::default());
    Ok(turbomcp::serve(lines, service).await?)
}

fn main() -> Exit {
    launch::run(async |transport| {
        let dispatcher = ServerBuilder::new(Peer)
            .with_session_backend(Arc::new(SessionStore::with_capacity(MOST_SESSIONS)))
            .with_tools()
            .with_resources()
            .build();
        match transport {
            Transport::Http(address) => {
                let config = HttpConfig::new().max_concurrent_requests(MOST_CALLS);
                launch::serve_http(address, router(dispatcher, config)).await
            }
            Transport::Stdio => serve_pipes_or_stdio(dispatcher).await,
        }
    })
}
