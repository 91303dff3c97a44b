//! Token budgets. A result that passes its budget is kept in the store as [`pages`], and the
//! model gets the first, with a tool to read the rest.

mod pages;

use std::num::NonZeroU32;
use std::sync::Arc;
use std::time::Duration;

use callboard_protocol::{Content, ToolDefinition, ToolResult, excerpt};
use callboard_store::StoreError;
use callboard_tokens::estimate;
use governor::DefaultDirectRateLimiter;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::admission::Lane;
use crate::outcome::{Failure, HandlerError, HandlerResult};
use crate::primitives::random_id;
use crate::runtime::{Audience, Call, Context, Extension, Runtime, Tool, ToolOptions, tool_error};
use crate::settings::{Rate, Settings};
use crate::storage::{Storage, StoreResult, to_json};
use pages::Page;

/// Below this, the note on each page would be most of it.
const SMALLEST_BUDGET: usize = 200;
const READ: &str = "read_output";
/// What the note on a page takes, with the id.
const NOTE_TOKENS: usize = 100;
/// How much of that may say where a page continues.
const POINTER_TOKENS: usize = 25;
/// Longer than a model's turn, and short enough that little piles up.
const KEEP_FOR: Duration = Duration::from_secs(60 * 60);
/// Bounds the store's growth: 1 GiB for each time that output is kept.
const MOST_KIB: u32 = 1 << 20;

pub(crate) struct Paging {
    storage: Arc<Storage>,
    settings: Arc<Settings>,
    room: DefaultDirectRateLimiter,
}

impl Extension for Arc<Paging> {
    fn is_on_demand(&self) -> bool {
        true
    }

    fn prepare(&self, tool: &mut Tool) -> Result<bool, String> {
        let budget = tool.body.options.token_budget.get_or_insert(self.settings.token_budget);
        let Some(budget) = *budget else { return Ok(false) };
        if budget < SMALLEST_BUDGET {
            return Err(format!("a token budget must be at least {SMALLEST_BUDGET}"));
        }
        let paging = self.clone();
        let within = move |call, result| Box::pin(paging.clone().within(budget, call, result)) as _;
        tool.body.finishers.push(Box::new(within));
        Ok(true)
    }

    fn tools(&self) -> Vec<Tool> {
        let paging = self.clone();
        let read = Tool::new(READ, move |context, wanted| paging.clone().read(context, wanted));
        let description = "Read a page of a long result that gave an output_id.";
        vec![read.description(description).read_only(true).built_in(Lane::Work)]
    }

    fn start(&self, _: &Arc<Runtime>) {
        self.storage.note_used();
    }

    fn present(&self, tool: &ToolOptions, shown: &mut ToolDefinition, _: Audience) -> bool {
        // A page of a long result does not fit the schema, and is a success.
        shown.output_schema.take_if(|_| tool.token_budget.flatten().is_some());
        true
    }
}

#[derive(Deserialize, JsonSchema)]
struct Wanted {
    output_id: String,
    /// Counted from 1.
    page: u32,
}

/// The caller is part of the name, so no one else's read finds it.
fn record_name(call: &Call, id: &str, page: usize) -> String {
    serde_json::json!(["output", call.input.caller.key(), id, page]).to_string()
}

impl Paging {
    pub(crate) fn new(storage: Arc<Storage>, settings: Arc<Settings>) -> Arc<Self> {
        let room = DefaultDirectRateLimiter::direct(Rate::new(MOST_KIB, KEEP_FOR).quota());
        Arc::new(Self { storage, settings, room })
    }

    async fn read(self: Arc<Self>, context: Context, wanted: Wanted) -> HandlerResult<ToolResult> {
        let id = excerpt(wanted.output_id.trim());
        let name = record_name(&context.call, &id, wanted.page as usize);
        let found = self.storage.store.record(&name);
        match found.await.map_err(|cause| HandlerError::protocol(self.storage.refuse(cause)))? {
            Some(blocks) => Ok(ToolResult::new(serde_json::from_str::<Vec<String>>(&blocks)?)),
            None => Err(HandlerError::not_found(format!(
                "output {id} has no page {}, or is unknown or has expired",
                wanted.page
            ))),
        }
    }

    /// If the rest cannot be kept, the result is given whole.
    async fn within(
        self: Arc<Self>,
        budget: usize,
        call: Arc<Call>,
        result: HandlerResult<ToolResult>,
    ) -> HandlerResult<ToolResult> {
        // An error for the model can be as long as a result, as when it passes on a compiler's.
        let result = result.or_else(|error| match error.into_failure() {
            Failure::Message(text) | Failure::NotFound(text) => Ok(tool_error(&call, Some(text))),
            other => Err(other),
        })?;
        if texts_to_keep(&result).into_iter().map(estimate).sum::<usize>() <= budget {
            return Ok(result);
        }
        // The estimate may be a tenth too low.
        let room = budget - budget / 10 - NOTE_TOKENS;
        let split = move || (pages::split(texts_to_keep(&result), room), result);
        let (pages, mut result) = tokio::task::spawn_blocking(split).await?;
        let (id, count) = (random_id(), pages.len());
        let pages: Vec<_> =
            (1..).zip(pages).map(|(number, page)| with_note(page, &id, number, count)).collect();
        if let Err(cause) = self.keep(&call, &id, &pages).await {
            self.storage.complain(&cause);
            return Ok(result);
        }
        result.structured_content = None;
        result.content.retain(|block| block.readable_text().is_none());
        result.content.splice(..0, pages.into_iter().take(1).flatten().map(Content::text));
        Ok(result)
    }

    async fn keep(&self, call: &Call, id: &str, pages: &[Vec<String>]) -> StoreResult<()> {
        let record = |(number, page)| (record_name(call, id, number), to_json(&page));
        let records: Vec<_> = (1..).zip(pages).map(record).collect();
        let kib = records.iter().map(|(_, body)| body.len()).sum::<usize>() >> 10;
        let kib = NonZeroU32::MIN.saturating_add(kib.try_into().unwrap_or(u32::MAX));
        if !matches!(self.room.check_n(kib), Ok(Ok(()))) {
            return Err(StoreError::Failed("too much output was kept in the last hour".into()));
        }
        // A task's first page can be fetched for as long as the task is kept.
        let task_ttl = call.input.task_run().map(|_| self.settings.task_ttl);
        self.storage.store.add_records(records, task_ttl.unwrap_or_default().max(KEEP_FOR)).await
    }
}

fn texts_to_keep(result: &ToolResult) -> Vec<&str> {
    let mut texts: Vec<_> = result.content.iter().filter_map(Content::readable_text).collect();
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
        let (shown, rest) = pointer.split_at(pages::cut(&pointer, POINTER_TOKENS, estimate));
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
