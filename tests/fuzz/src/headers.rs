//! Whatever its headers, a call gets a JSON-RPC answer, and runs only if they allow it.
//!
//! The input is a header on each line.

use std::cell::RefCell;

use callboard::prelude::*;
use callboard::{HttpService, RunningServer};
use http_body_util::{BodyExt, Full};
use tokio::runtime::{Builder, Runtime};
use tower_service::Service;

const BODY: &str = r#"{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"ship",
    "arguments":{"region":"west","count":7},"_meta":{"io.modelcontextprotocol/clientCapabilities":{},
    "io.modelcontextprotocol/protocolVersion":"2026-07-28"}}}"#;

#[tool]
async fn ship(
    #[arg(header = "Region")] region: String,
    #[arg(header = "Count")] count: u32,
) -> String {
    format!("shipped {count} {region}")
}

thread_local! {
    static SERVER: RefCell<(HttpService, RunningServer, Runtime)> = {
        let event_loop = Builder::new_current_thread().enable_all().build().unwrap();
        let server = Server::new("fuzzed").tool(ship).allow_anonymous(true);
        let server = server.allowed_host("*.example.test:81").allowed_origin("https://app.test");
        let running = event_loop.block_on(server.start()).unwrap();
        (running.service(([127, 0, 0, 1], 8000).into()).unwrap(), running, event_loop).into()
    };
}

pub(crate) fn check(input: &[u8]) {
    let mut request = http::Request::post("/mcp");
    for line in input.split(|&byte| byte == b'\n') {
        if let Some(colon) = line.iter().position(|&byte| byte == b':') {
            request = request.header(&line[..colon], line[colon + 1..].trim_ascii());
        }
    }
    let Ok(request) = request.body(Full::new(bytes::Bytes::from(BODY))) else { return };
    let needed = ["host", "mcp-method", "mcp-name", "mcp-param-region", "mcp-param-count"];
    let is_whole = needed.iter().all(|name| request.headers().contains_key(*name));
    let (status, body) = SERVER.with_borrow_mut(|(service, _, event_loop)| {
        event_loop.block_on(async {
            let response = service.call(request).await.unwrap();
            (response.status(), response.into_body().collect().await.unwrap().to_bytes())
        })
    });
    let body = str::from_utf8(&body).unwrap();
    assert!(body.contains(r#""jsonrpc":"2.0""#) && !status.is_server_error(), "{status}: {body}");
    assert!(!status.is_success() || is_whole && body.contains("shipped 7 west"), "{body}");
}
