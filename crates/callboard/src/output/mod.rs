//! Token budgets. A result that passes its budget is kept in the store as [`pages`], and the
//! model gets the first, with a tool to read the rest.

mod pages;

use std::num::NonZeroU32;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use callboard_protocol::{Content, ToolResult};
use callboard_store::StoreError;
use governor::DefaultDirectRateLimiter;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::authoring::error::Failure;
use crate::runtime::call::Call;
use crate::runtime::random_id;
use crate::telemetry::tokens;
use crate::{Context, HandlerError, Rate, Tool};
use pages::Page;

/// Below this, the note on each page would be most of it.
pub(crate) const SMALLEST_BUDGET: usize = 200;
const READ: &str = "read_output";
/// What the note on a page takes, with the id.
const NOTE_TOKENS: usize = 100;
/// How much of that may say where a page continues.
const POINTER_TOKENS: usize = 25;
/// Longer than a model's turn, and short enough that little piles up.
const KEEP_FOR: Duration = Duration::from_secs(60 * 60);
/// Bounds the store's growth: 1 GiB for each time that output is kept.
const MOST_KIB: u32 = 1 << 20;

pub(crate) struct Outputs {
    is_offered: AtomicBool,
    room: DefaultDirectRateLimiter,
}

impl Default for Outputs {
    fn default() -> Self {
        let room = DefaultDirectRateLimiter::direct(Rate::new(MOST_KIB, KEEP_FOR).quota());
        Self { is_offered: AtomicBool::new(false), room }
    }
}

impl Outputs {
    pub(crate) fn offer(&self) {
        self.is_offered.store(true, Relaxed);
    }

    pub(crate) fn are_offered(&self) -> bool {
        self.is_offered.load(Relaxed)
    }
}

/// The tool that comes with the first tool that has a budget.
pub(crate) fn tool() -> Tool {
    let description = "Read a page of a long result that gave an output_id.";
    Tool::new(READ, read).description(description).read_only(true).without_budget()
}

#[derive(Deserialize, JsonSchema)]
struct Wanted {
    output_id: String,
    /// Counted from 1.
    page: u32,
}

/// The caller is part of the name, so no one else's read finds it.
fn record_name(call: &Call, id: &str, page: usize) -> String {
    serde_json::json!(["output", call.caller().key(), id, page]).to_string()
}

async fn read(context: Context, wanted: Wanted) -> Result<ToolResult, HandlerError> {
    let (call, id) = (&context.call, callboard_protocol::excerpt(wanted.output_id.trim()));
    let name = record_name(call, &id, wanted.page as usize);
    let found = async { call.runtime.storage.store()?.record(&name).await };
    match found.await.map_err(|cause| HandlerError::protocol(call.runtime.store_failed(&cause)))? {
        Some(blocks) => Ok(ToolResult::new(serde_json::from_str::<Vec<String>>(&blocks)?)),
        None => Err(HandlerError::not_found(format!(
            "output {id} has no page {}, or is unknown or has expired",
            wanted.page
        ))),
    }
}

pub(crate) async fn within(
    budget: usize,
    call: &Call,
    result: Result<ToolResult, HandlerError>,
) -> Result<ToolResult, HandlerError> {
    // An error for the model can be as long as a result, as when it passes on a compiler's.
    let result = result.or_else(|error| match error.into_failure() {
        Failure::Message(text) | Failure::NotFound(text) => Ok(call.tool_error(Some(text))),
        other => Err(other),
    })?;
    match texts_to_keep(&result).into_iter().map(tokens::estimate).sum::<usize>() > budget {
        true => first_page(call, result, budget).await,
        false => Ok(result),
    }
}

/// If the rest cannot be kept, the result is given whole.
async fn first_page(
    call: &Call,
    result: ToolResult,
    budget: usize,
) -> Result<ToolResult, HandlerError> {
    // The estimate may be a tenth too low.
    let room = budget - budget / 10 - NOTE_TOKENS;
    let split = move || (pages::split(texts_to_keep(&result), room), result);
    let (pages, mut result) = tokio::task::spawn_blocking(split).await?;
    let (id, count) = (random_id(), pages.len());
    let pages: Vec<_> =
        (1..).zip(pages).map(|(number, page)| with_note(page, &id, number, count)).collect();
    if let Err(cause) = keep(call, &id, &pages).await {
        call.runtime.storage.complain(&cause);
        return Ok(result);
    }
    result.structured_content = None;
    result.content.retain(|block| tokens::text_of(block).is_none());
    result.content.splice(..0, pages.into_iter().take(1).flatten().map(Content::text));
    Ok(result)
}

fn texts_to_keep(result: &ToolResult) -> Vec<&str> {
    let mut texts: Vec<_> = result.content.iter().filter_map(tokens::text_of).collect();
    let is_twin = |json: &&str| {
        let unwrapped = json.strip_prefix(r#"{"result":"#).and_then(|rest| rest.strip_suffix('}'));
        texts.iter().any(|text| text == json || Some(*text) == unwrapped)
    };
    let structured = result.structured_content.as_ref().map(|json| json.get());
    let structured = structured.filter(|json| !is_twin(json));
    texts.extend(structured);
    texts
}

fn with_note(mut page: Page, id: &str, number: usize, count: usize) -> Vec<String> {
    let mut note = format!("[Page {number} of {count} of a long result.");
    if let Some(pointer) = page.continues_at {
        let (shown, rest) =
            pointer.split_at(pages::cut(&pointer, POINTER_TOKENS, tokens::estimate));
        let mark = if rest.is_empty() { "" } else { "…" };
        note += &format!(" Its JSON continues from {shown}{mark}.");
    }
    if page.is_quoted {
        note += " This string is a part of its JSON text.";
    }
    if number < count {
        let next = number + 1;
        note +=
            &format!(" For more, call {READ} with {{\"output_id\": \"{id}\", \"page\": {next}}}.");
    }
    page.blocks.push(note + "]");
    page.blocks
}

async fn keep(call: &Call, id: &str, pages: &[Vec<String>]) -> Result<(), StoreError> {
    let runtime = &call.runtime;
    let record =
        |(number, page)| (record_name(call, id, number), serde_json::json!(page).to_string());
    let records: Vec<_> = (1..).zip(pages).map(record).collect();
    let kib = records.iter().map(|(_, body)| body.len()).sum::<usize>() >> 10;
    let kib = NonZeroU32::MIN.saturating_add(kib.try_into().unwrap_or(u32::MAX));
    if !matches!(runtime.outputs.room.check_n(kib), Ok(Ok(()))) {
        return Err(StoreError::Failed("too much output was kept in the last hour".into()));
    }
    // A task's first page can be fetched for as long as the task is kept.
    let keep_for = call.entry.task().map_or(KEEP_FOR, |_| runtime.settings.task_ttl.max(KEEP_FOR));
    runtime.storage.store()?.add_records(records, keep_for).await
}
