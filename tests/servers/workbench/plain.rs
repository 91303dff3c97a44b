//! Tools that behave.

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use callboard::prelude::*;
use callboard::tokio;

use crate::units::{self, Unit};

/// Convert a length or a mass, on the event loop.
#[tool]
async fn convert(value: f64, from_unit: Unit, to_unit: Unit) -> Result<f64, ToolError> {
    units::convert(value, from_unit, to_unit)
}

/// Convert a length or a mass, on the thread pool.
#[tool]
fn convert_blocking(value: f64, from_unit: Unit, to_unit: Unit) -> Result<f64, ToolError> {
    units::convert(value, from_unit, to_unit)
}

/// The units that `convert` takes.
#[resource("units://all")]
async fn list_units() -> String {
    units::by_kind()
}

/// Return the text.
#[tool]
async fn echo(text: String) -> String {
    text
}

#[data]
struct Row {
    id: u32,
    name: String,
    score: f64,
    active: bool,
    group: String,
}

/// Return this many rows.
#[tool]
async fn rows(count: u32) -> Vec<Row> {
    let row = |id| Row {
        id,
        name: format!("row {id}"),
        score: f64::from(id) * 0.5,
        active: id % 2 == 0,
        group: format!("group {}", id % 10),
    };
    (0..count).map(row).collect()
}

#[data]
struct Range {
    low: i64,
    high: i64,
}

#[data]
struct Shapes {
    count: u32,
    label: String,
    tags: Option<Vec<String>>,
    range: Option<Range>,
    extra: Option<Value>,
    page: u32,
    dry_run: bool,
}

/// Return the arguments as the tool got them.
#[tool]
async fn shapes(
    count: u32,
    label: String,
    tags: Option<Vec<String>>,
    range: Option<Range>,
    extra: Option<Value>,
    #[arg(default = 1)] page: u32,
    #[arg(default)] dry_run: bool,
) -> Shapes {
    Shapes { count, label, tags, range, extra, page, dry_run }
}

/// Wait on the event loop.
#[tool]
async fn sleep(ms: u64) -> &'static str {
    tokio::time::sleep(Duration::from_millis(ms)).await;
    "done"
}

/// Wait on a thread, heeding no cancellation.
#[tool]
fn block(ms: u64) -> &'static str {
    std::thread::sleep(Duration::from_millis(ms));
    "done"
}

/// Report progress from 1 to `to`.
#[tool]
async fn count(context: Context, to: u64, step_ms: u64) -> &'static str {
    for step in 1..=to {
        if step_ms > 0 {
            tokio::time::sleep(Duration::from_millis(step_ms)).await;
        }
        context.progress(step, to);
        tokio::task::consume_budget().await;
    }
    "done"
}

#[data]
struct Confirmation {
    ok: bool,
}

/// Add one to a counter, ask the user, and return the counter.
#[tool]
async fn confirm(context: Context, counter: State<AtomicU64>) -> Result<u64, ToolError> {
    counter.fetch_add(1, Ordering::Relaxed);
    context.elicit::<Confirmation>("Go ahead?").await?;
    Ok(counter.load(Ordering::Relaxed))
}

/// Add the amount to a metric of the server's own.
#[tool]
async fn sell(amount: u64) -> &'static str {
    callboard::metrics::counter!("workbench_sold_total").increment(amount);
    "done"
}

pub(crate) fn server() -> Server {
    Server::new("plain")
        .state(AtomicU64::new(0))
        .tool(convert)
        .tool(convert_blocking)
        .tool(echo)
        .tool(rows)
        .tool(shapes)
        .tool(sleep)
        .tool(block)
        .tool(count)
        .tool(confirm)
        .tool(sell)
        .resource(list_units)
}
