//! Tools that are workflows.

use std::fs::File;
use std::io::Write;
use std::time::Duration;

use callboard::prelude::*;
use callboard::tokio::time::sleep;

use crate::jobs::Consent;

#[data]
struct Total {
    sum: u64,
}

/// One write, here and now, so that a kill cannot lose it.
fn append(log: Option<&str>, line: impl std::fmt::Display) -> Result<(), ToolError> {
    let Some(log) = log else { return Ok(()) };
    let mut file = File::options().create(true).append(true).open(log)?;
    Ok(file.write_all(format!("{line}\n").as_bytes())?)
}

pub(crate) async fn pause(ms: u64) -> Result<(), ToolError> {
    if ms > 0 {
        sleep(Duration::from_millis(ms)).await;
    }
    Ok(())
}

/// Do numbered steps, and add up their numbers.
#[tool(resumable)]
async fn flow(
    context: Context,
    steps: u64,
    step_ms: u64,
    log: Option<String>,
) -> Result<Total, ToolError> {
    let (log, mut sum) = (log.as_deref(), 0);
    for number in 0..steps {
        let work = async || pause(step_ms).await.and(append(log, number)).map(|()| number);
        sum += context.step("step", work).await?;
    }
    Ok(Total { sum })
}

/// Do one step, and then one that fails so many times.
#[tool(resumable)]
async fn flaky(context: Context, failures: usize, log: String) -> Result<&'static str, ToolError> {
    context.step("first", async || append(Some(&log), "first")).await?;
    let second = async || {
        append(Some(&log), "second")?;
        let tries = std::fs::read_to_string(&log)?.lines().filter(|it| *it == "second").count();
        if tries > failures { Ok(()) } else { Err(std::io::Error::other("hunter2").into()) }
    };
    let apart = Duration::from_millis(50);
    context.step("second", second).tries(3).backoff(apart, apart).await?;
    Ok("done")
}

/// Sleep, without running.
#[tool(resumable)]
async fn nap(context: Context, ms: u64) -> Result<&'static str, ToolError> {
    context.sleep("nap", Duration::from_millis(ms)).await?;
    Ok("done")
}

/// Wait, in one task for each key.
#[tool(resumable, key = key)]
async fn once(context: Context, key: String, ms: u64) -> Result<&'static str, ToolError> {
    callboard::tracing::debug!(key, "a keyed job starts");
    context.step("wait", async || pause(ms).await).await?;
    Ok("done")
}

/// Book, sleep, ask and pay. Each step logs the ticket that it gives, and the result has them all.
#[tool(resumable, max_attempts = 50)]
async fn trip(
    context: Context,
    log: String,
    ms: u64,
    asks: bool,
) -> Result<Vec<String>, ToolError> {
    let issue = |name: &'static str| {
        let (context, log) = (context.clone(), log.clone());
        async move || {
            let task = context.task_id().unwrap_or_default();
            let ticket = format!("{task} {name} {}", context.call_id());
            pause(ms % 40).await?;
            append(Some(&log), &ticket).map(|()| ticket)
        }
    };
    let (undone, task) = (log.clone(), context.task_id().unwrap_or_default().to_owned());
    let release = async move |_| append(Some(&undone), format!("{task} released"));
    let booked = context.step("book", issue("book")).undo(release).await?;
    let seats = [context.step("seat", issue("aisle")), context.step("seat", issue("window"))];
    let [aisle, window] = seats.map(IntoFuture::into_future);
    let (aisle, window) = callboard::tokio::try_join!(aisle, window)?;
    context.sleep("think", Duration::from_millis(ms)).await?;
    if asks {
        context.elicit::<Consent>("Pay?").await?.accepted()?;
    }
    Ok(vec![booked, aisle, window, context.step("pay", issue("pay")).await?])
}

/// The same kind of work on a thread.
#[tool(resumable)]
fn trip_blocking(
    context: Context,
    log: String,
    ms: u64,
    asks: bool,
) -> Result<&'static str, ToolError> {
    let undone = log.clone();
    let release = async move |booked| append(Some(&undone), format!("released {booked:?}"));
    let book = context.step("book", async || append(Some(&log), "book").map(|()| 7));
    context.wait(book.undo(release))?;
    context.wait(context.sleep("think", Duration::from_millis(ms)))?;
    if asks {
        context.wait(context.elicit::<Consent>("Pay?"))?.accepted()?;
    }
    context.wait(context.step("pay", async || append(Some(&log), "pay")))?;
    Ok("done")
}

pub(crate) fn server() -> Server {
    Server::new("flows")
        .tool(flow)
        .tool(flaky)
        .tool(nap)
        .tool(once)
        .tool(trip)
        .tool(trip_blocking)
        .tool(trip_blocking().name("trip_isolated").isolated(true))
}
