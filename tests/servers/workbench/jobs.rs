//! Tools that run as tasks.

use std::time::Duration;

use callboard::prelude::*;
use callboard::tokio::time::sleep;

#[data]
struct Run {
    attempt: u32,
    resumed_from: u64,
}

async fn work(context: Context, steps: u64, step_ms: u64) -> Result<Run, ToolError> {
    let resumed_from = context.resumed()?.unwrap_or(0);
    // At debug level, where a test can count how often each task's body has started.
    callboard::tracing::debug!(task = context.task_id(), "a job starts");
    for step in resumed_from + 1..=steps {
        if step_ms > 0 {
            sleep(Duration::from_millis(step_ms)).await;
        }
        context.checkpoint(&step).await?;
        context.progress(step, steps);
    }
    Ok(Run { attempt: context.attempt(), resumed_from })
}

/// Work in steps, and continue after a restart.
#[tool(resumable)]
async fn job(context: Context, steps: u64, step_ms: u64) -> Result<Run, ToolError> {
    work(context, steps, step_ms).await
}

/// Work in steps, and never start twice.
#[tool(task)]
async fn job_once(context: Context, steps: u64, step_ms: u64) -> Result<Run, ToolError> {
    work(context, steps, step_ms).await
}

/// Abort the server 200 ms into every attempt.
#[tool(resumable)]
async fn job_poison() {
    sleep(Duration::from_millis(200)).await;
    std::process::abort();
}

pub(crate) fn server() -> Server {
    Server::new("jobs")
        .tool(job)
        .tool(job_once)
        .tool(job_poison)
        .tool(job().name("job_isolated").isolated(true))
}
