//! The benchmark's server on rmcp.

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use peer_common::launch::{self, Exit, Transport};
use peer_common::listed::{self, ListedTool};
use peer_common::tools::{Convert, Count, Echo, Row, Rows, Sleep, Structured, Wrapped, about};
use peer_common::units;
use rmcp::handler::server::common::schema_for_output;
use rmcp::handler::server::router::tool::{ToolRoute, ToolRouter};
use rmcp::handler::server::wrapper::Parameters;
use rmcp::model::{
    CallToolResult, ContentBlock, ProgressNotificationParam, ReadResourceRequestParams,
    ReadResourceResponse, ReadResourceResult, ResourceContents, ServerCapabilities, ServerConfig,
    Tool,
};
use rmcp::service::RequestContext;
use rmcp::transport::io::stdio_pipes;
use rmcp::transport::streamable_http_server::session::local::LocalSessionManager;
use rmcp::transport::{StreamableHttpServerConfig, StreamableHttpService};
use rmcp::{ErrorData, RoleServer, ServerHandler, ServiceExt, tool, tool_handler, tool_router};

/// Left to itself, `#[tool_handler]` builds the router again for every request.
static TOOLS: LazyLock<ToolRouter<Peer>> = LazyLock::new(|| match listed::requested() {
    Some(tools) => tools.into_iter().map(route).fold(ToolRouter::new(), ToolRouter::with_route),
    None => Peer::tool_router(),
});

struct Peer;

#[tool_router]
impl Peer {
    #[tool(description = about::CONVERT, output_schema = schema_for_output::<Wrapped<f64>>())]
    async fn convert(Parameters(call): Parameters<Convert>) -> Result<CallToolResult, String> {
        call.run().map(structured)
    }

    #[tool(description = about::ECHO)]
    async fn echo(Parameters(call): Parameters<Echo>) -> String {
        call.text
    }

    #[tool(description = about::ROWS, output_schema = schema_for_output::<Wrapped<Vec<Row>>>())]
    async fn rows(Parameters(call): Parameters<Rows>) -> CallToolResult {
        structured(call.run())
    }

    #[tool(description = about::SLEEP)]
    async fn sleep(Parameters(call): Parameters<Sleep>) -> String {
        call.run().await.into()
    }

    #[tool(description = about::COUNT)]
    async fn count(
        Parameters(call): Parameters<Count>,
        context: RequestContext<RoleServer>,
    ) -> String {
        let (peer, token) = (&context.peer, &context.meta.get_progress_token());
        let report = |step: u32, total: u32| async move {
            let update = ProgressNotificationParam::new(token.clone()?, step.into());
            let sent = peer.notify_progress(update.with_total(total.into())).await;
            sent.ok()
        };
        call.run(report).await.into()
    }
}

#[tool_handler(router = TOOLS)]
impl ServerHandler for Peer {
    fn get_info(&self) -> ServerConfig {
        let capabilities = ServerCapabilities::builder().enable_tools();
        ServerConfig::new(capabilities.enable_resources().build())
    }

    async fn read_resource(
        &self,
        request: ReadResourceRequestParams,
        _: RequestContext<RoleServer>,
    ) -> Result<ReadResourceResponse, ErrorData> {
        if request.uri != units::URI {
            return Err(ErrorData::resource_not_found(request.uri, None));
        }
        let contents = ResourceContents::text(units::LISTING, request.uri);
        Ok(ReadResourceResult::new(vec![contents]).into())
    }
}

fn route(tool: ListedTool) -> ToolRoute<Peer> {
    ToolRoute::new(Tool::new(tool.name, tool.description, tool.input_schema), || {
        String::from("done")
    })
}

fn structured(output: Structured) -> CallToolResult {
    let mut result = CallToolResult::success(vec![ContentBlock::text(output.text)]);
    result.structured_content = Some(output.content);
    result
}

fn http_service() -> StreamableHttpService<Peer, LocalSessionManager> {
    let config = StreamableHttpServerConfig::default()
        .with_json_response(true)
        .with_sse_keep_alive(None)
        .with_sse_retry(None);
    let mut sessions = LocalSessionManager::default();
    sessions.session_config.sse_retry = None;
    // By default a session keeps a minute of finished streams, and scans them at every event.
    sessions.session_config.completed_cache_ttl = Duration::ZERO;
    StreamableHttpService::new(|| Ok(Peer), Arc::new(sessions), config)
}

fn main() -> Exit {
    launch::run(async |transport| match transport {
        Transport::Http(address) => launch::serve_http(address, http_service()).await,
        Transport::Stdio => {
            Peer.serve(stdio_pipes()).await?.waiting().await?;
            Ok(())
        }
    })
}
