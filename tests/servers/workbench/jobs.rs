//! Tools that run as tasks.

use std::ffi::OsString;
use std::fs::File;
use std::io::Write;
use std::sync::LazyLock;
use std::time::Duration;

use callboard::prelude::*;
use callboard::tokio::time::sleep;

#[data]
struct Run {
    attempt: u32,
    resumed_from: u64,
}

/// Notes that a body has started, in the file that `WORKBENCH_STARTS` names, if it is set.
fn begin(context: &Context) -> Result<Run, ToolError> {
    static STARTS: LazyLock<Option<OsString>> =
        LazyLock::new(|| std::env::var_os("WORKBENCH_STARTS"));
    let run = Run { attempt: context.attempt(), resumed_from: context.resumed()?.unwrap_or(0) };
    let task = context.task_id();
    callboard::tracing::debug!(task, "a job starts");
    if let Some(path) = &*STARTS {
        // One write, here and now: a kill can lose the log's lines, but not this one.
        let line = json!({ "task": task, "process": std::process::id(), "run": run });
        let mut file = File::options().create(true).append(true).open(path)?;
        file.write_all(format!("{line}\n").as_bytes())?;
    }
    Ok(run)
}

async fn work(context: Context, steps: u64, step_ms: u64) -> Result<Run, ToolError> {
    let run = begin(&context)?;
    for step in run.resumed_from + 1..=steps {
        if step_ms > 0 {
            sleep(Duration::from_millis(step_ms)).await;
        }
        context.checkpoint(&step).await?;
        context.progress(step, steps);
    }
    Ok(run)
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

/// Work in steps on a thread, and continue after a restart.
#[tool(resumable)]
fn job_blocking(context: Context, steps: u64, step_ms: u64) -> Result<Run, ToolError> {
    let run = begin(&context)?;
    for step in run.resumed_from + 1..=steps {
        std::thread::sleep(Duration::from_millis(step_ms));
        context.wait(context.checkpoint(&step))?;
        context.progress(step, steps);
    }
    Ok(run)
}

/// Abort the server a moment into every attempt.
#[tool(resumable)]
async fn job_poison(
    context: Context,
    #[arg(default = 200)] after_ms: u64,
) -> Result<(), ToolError> {
    begin(&context)?;
    sleep(Duration::from_millis(after_ms)).await;
    std::process::abort();
}

#[data]
pub(crate) struct Consent {
    ok: bool,
}

/// Ask the user, work for a while, and say what the answer was.
#[tool(resumable)]
async fn approve(context: Context, step_ms: u64) -> Result<&'static str, ToolError> {
    let consent = context.elicit::<Consent>("Approve?").await?;
    context.step("work", async || crate::flows::pause(step_ms).await).await?;
    Ok(if matches!(consent, Answer::Accepted(Consent { ok: true })) {
        "approved"
    } else {
        "refused"
    })
}

/// Ask once to begin, and then in the same words before each step.
#[tool(resumable)]
async fn approve_each(context: Context, steps: u64) -> Result<u64, ToolError> {
    context.elicit::<Consent>("Begin?").await?.accepted()?;
    for step in begin(&context)?.resumed_from + 1..=steps {
        context.elicit::<Consent>("Go on?").await?.accepted()?;
        context.checkpoint(&step).await?;
        context.progress(step, steps);
    }
    Ok(steps)
}

/// Wait to be stopped, and log whether the work is to be kept.
#[tool(resumable)]
async fn job_tidy(context: Context) -> Result<(), ToolError> {
    begin(&context)?;
    context.cancelled().await;
    callboard::tracing::info!(
        "[tidy] {}",
        if context.is_handed_over() { "kept" } else { "undone" }
    );
    Ok(())
}

pub(crate) fn server() -> Server {
    Server::new("jobs")
        .tool(job)
        .tool(job_once)
        .tool(job_blocking)
        .tool(job_poison)
        .tool(job_tidy)
        .tool(approve)
        .tool(approve_each)
        .tool(job().name("job_isolated").isolated(true))
}
