//! Undoing the steps of a task that has failed or been cancelled.
//!
//! Only the handler has the code that undoes them. So it is rehearsed: run against the journal, with
//! no new work allowed, until it has offered each undo that the journal asks for.

use std::collections::HashSet;
use std::future::pending;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use callboard_protocol::{RawJson, ToolResult};
use futures_util::FutureExt;
use futures_util::future::BoxFuture;

use super::step::{Tries, perform};
use super::{JournalEntry, StepKind, block_on, drive, driver, has_journal, is_inside};
use crate::outcome::{HandlerError, HandlerResult, Pending, Stop};
use crate::runtime::{Call, on_thread};

/// Giving up leaves something behind, so an undo tries for some minutes at least.
const FEWEST_TRIES: u32 = 10;
/// How long the handler's other branches get, once one has come to new work.
const PATIENCE: Duration = Duration::from_secs(2);

/// It is given the JSON of its step's value.
pub(super) type Undo = Box<dyn FnMut(Option<&str>) -> Pending<()> + Send>;

#[derive(Default)]
pub(super) struct Rehearsal {
    /// The paths of the steps whose undo has yet to be offered.
    missing: HashSet<String>,
    offered: Vec<(JournalEntry, Tries, Undo)>,
    is_on_thread: bool,
}

pub(super) async fn run(
    call: &Arc<Call>,
    handler: impl Future<Output = HandlerResult<ToolResult>>,
) -> HandlerResult<ToolResult> {
    let state = &call.workflow().state;
    let missing: HashSet<_> =
        state.lock().past.iter().filter(|(_, it)| it.1.has_undo).map(|it| it.0.clone()).collect();
    if !missing.is_empty() {
        state.lock().rehearsal = Some(Rehearsal { missing, ..Rehearsal::default() });
        let _ = AssertUnwindSafe(handler).catch_unwind().await;
    }
    let rehearsal = {
        let mut state = state.lock();
        state.fault = None;
        state.rehearsal.take().unwrap_or_default()
    };
    let own = call.clone();
    match rehearsal.is_on_thread {
        true => on_thread(call, move || block_on(&own, undo_all(&own, rehearsal))).await,
        false => drive(call, false, undo_all(call, rehearsal)).await,
    }
}

/// One that fails does not keep the others from being undone.
async fn undo_all(call: &Arc<Call>, rehearsal: Rehearsal) -> HandlerResult<ToolResult> {
    let name_of =
        |path: &String| call.workflow().state.lock().past.get(path).map(|it| it.1.name.clone());
    let is_gone = |name| format!("the function no longer offers the undo of {name:?}");
    let mut causes: Vec<_> = rehearsal.missing.iter().filter_map(name_of).map(is_gone).collect();
    for (step, mut tries, mut undo) in rehearsal.offered.into_iter().rev() {
        let JournalEntry { within, name, number, .. } = step.clone();
        let mut entry =
            JournalEntry { kind: StepKind::Undo, within, name, number, ..Default::default() };
        let mut try_once = || -> BoxFuture<'_, _> {
            let undoing =
                AssertUnwindSafe(undo(step.outcome().and_then(Result::ok))).catch_unwind();
            let panicked = |_| HandlerError::internal("it panicked").permanent();
            Box::pin(async move { Ok(RawJson::of(&undoing.await.map_err(panicked)??)?) })
        };
        tries.most = tries.most.max(FEWEST_TRIES);
        perform(call, &mut entry, (tries, None), &mut try_once).await?;
        causes.extend(entry.outcome().and_then(Result::err).map(|error| error.cause()));
    }
    match causes.is_empty() {
        true => Ok(ToolResult::new(["Cleaned up"])),
        false => Err(HandlerError::internal(format!("not all was undone: {}", causes.join("; ")))),
    }
}

/// Keeps a step's undo if this is a rehearsal, which ends with the last that it needs.
pub(super) async fn offer(
    call: &Call,
    entry: &JournalEntry,
    tries: Tries,
    undo: Undo,
) -> HandlerResult<()> {
    let misplaced = |why| format!("The step {:?} has an undo, but {why}", entry.name);
    if !has_journal(call) {
        return Err(call.workflow().fail(misplaced("its tool is not resumable"), String::new()));
    } else if is_inside() {
        return Err(call.workflow().fail(misplaced("is inside another step"), String::new()));
    }
    let is_last = call.workflow().state.lock().rehearsal.as_mut().is_some_and(|rehearsal| {
        rehearsal.is_on_thread |= driver::current().is_some_and(|it| it.is_on_thread);
        if rehearsal.missing.remove(&entry.path()) {
            rehearsal.offered.push((entry.clone(), tries, undo));
        }
        rehearsal.missing.is_empty()
    });
    if is_last { leave().await } else { Ok(()) }
}

/// In a rehearsal, a step that never finished does not start.
pub(super) async fn refuse_new_work(call: &Call) -> HandlerResult<()> {
    let rehearsal = call.workflow().state.lock().rehearsal.as_ref().map(|it| it.missing.len());
    match rehearsal {
        None => return Ok(()),
        Some(0) => {}
        Some(_) => tokio::time::sleep(PATIENCE).await,
    }
    leave().await
}

async fn leave() -> HandlerResult<()> {
    driver::current().ok_or(Stop::Cancelled)?.leave();
    pending().await
}
