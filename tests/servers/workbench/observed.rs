//! Tools with spans and log lines of their own.

use std::time::Duration;

use callboard::prelude::*;
use callboard::{tokio, tracing};

fn work() {
    tracing::info_span!("work", step = 1).in_scope(|| tracing::info!("at work"));
}

/// Open a span and log a line on the event loop, then return the text.
#[tool]
async fn observe(text: String) -> String {
    tokio::task::yield_now().await;
    work();
    text
}

/// Open a span and log a line on a thread, then return the text.
#[tool]
fn observe_blocking(text: String) -> String {
    work();
    text
}

/// Open a span and log a line in each run of a task. The first run then waits.
#[tool(resumable)]
async fn observe_task(
    context: Context,
    text: String,
    #[arg(default)] ms: u64,
) -> Result<String, ToolError> {
    let is_first = context.resumed::<bool>()?.is_none();
    context.checkpoint(&true).await?;
    work();
    if is_first {
        tokio::time::sleep(Duration::from_millis(ms)).await;
    }
    Ok(text)
}

/// Log the text as a message, a field and a span's field.
#[tool]
async fn log_text(text: String) {
    let _entered = tracing::info_span!("logging", %text).entered();
    tracing::info!(quoted = text, shown = %text, "said {text}");
}

pub(crate) fn server() -> Server {
    let server = Server::new("observed")
        .tool(observe)
        .tool(observe_blocking)
        .tool(observe_task)
        .tool(log_text);
    // Each isolated tool keeps a process warm, which few tests have a use for.
    match std::env::var_os("WORKBENCH_OBSERVE_ISOLATED") {
        Some(_) => server.tool(observe_blocking().name("observe_isolated").isolated(true)),
        None => server,
    }
}
