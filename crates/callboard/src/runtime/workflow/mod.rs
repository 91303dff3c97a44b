//! Workflows: a resumable task's function is run again from the top, and its journal makes that safe.
//!
//! Each step, sleep and question first looks for its entry in the journal. If that has ended, it gives
//! what it gave before. Otherwise it does its work, and is written down before the handler goes on.

mod clean_up;
mod driver;
mod journal;
mod step;
mod waits;

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use callboard_protocol::{RpcError, ToolResult};
use parking_lot::Mutex;

use super::{Call, Context, Demand, Next, ToolBody};
use crate::outcome::{Failure, HandlerError, HandlerResult, Stop};
use clean_up::Rehearsal;
use driver::drive;
use journal::PASSING;
pub(crate) use journal::{Commit, JournalEntry, StepKind};
pub use step::Step;
pub(super) use waits::ask;

/// What one run knows of its task's steps.
#[derive(Default)]
pub(crate) struct Workflow {
    state: Mutex<State>,
    /// What the keys of steps are made from in a call that is no task.
    seed: OnceLock<String>,
}

#[derive(Default)]
struct State {
    /// The entries that this run may yet come to, by path, each with its turn.
    past: HashMap<String, (u64, JournalEntry)>,
    last_turn: u64,
    top: Names,
    /// The number of the last checkpoint.
    checkpoint: u64,
    /// Whether this run has saved one.
    has_saved: bool,
    /// Whether the handler has used a step or a sleep, and so expects to be run again.
    is_used: bool,
    /// The steps that are running, and the waits that only memory knows of.
    busy: usize,
    /// What ends the task, even if the handler catches it: what clients are told, and the cause.
    fault: Option<(String, String)>,
    rehearsal: Option<Rehearsal>,
}

/// Numbers the steps at the top of a handler, or inside one try of a step.
#[derive(Default)]
struct Names {
    within: String,
    /// The path that its key is made from, if that is another.
    keyed: Option<String>,
    used: HashMap<(StepKind, String), u64>,
}

tokio::task_local! {
    /// The step whose code is running.
    static INSIDE: Mutex<Names>;
}

/// Runs a resumable task's middleware and handler.
pub(super) async fn run(context: Context, tool: &ToolBody) -> HandlerResult<ToolResult> {
    let call = &context.call.clone();
    let (workflow, run) = (call.workflow(), call.input.task_run().expect("it is a task"));
    workflow.state.lock().is_used = tool.options.has_steps;
    if run.has_journal {
        let entries = call.request(Demand::Journal).await?;
        for json in entries.as_array().into_iter().flatten().filter_map(|it| it.as_str()) {
            workflow.state.lock().remember(serde_json::from_str(json)?);
        }
    }
    let handler = drive(call, false, async { Next::start(tool, context).await });
    let result = match run.lineage.undoes.is_some() {
        // An isolated tool's worker does this.
        true if tool.options.is_isolated => handler.await,
        true => clean_up::run(call, handler).await,
        false => handler.await.and_then(|result| tool.checked(result)),
    };
    workflow.fault().map_or(result, Err)
}

/// Waits for a future on a thread of the pool.
pub(super) fn block_on<T>(
    call: &Arc<Call>,
    work: impl Future<Output = HandlerResult<T>>,
) -> HandlerResult<T> {
    let (work, event_loop) =
        (async { call.until_stopped(work).await? }, tokio::runtime::Handle::current());
    match has_journal(call) {
        true => event_loop.block_on(drive(call, true, work)),
        false => event_loop.block_on(work),
    }
}

pub(super) fn has_journal(call: &Call) -> bool {
    call.input.task_run().is_some_and(|run| run.is_resumable)
}

/// The shortest wait for which the run ends. `None` if it never does.
fn parks_after(call: &Call) -> Option<Duration> {
    call.input.task_run()?.parks_after
}

/// The steps after this belong to the last checkpoint, since the handler goes on from there.
pub(super) fn note_resumed(call: &Call) {
    if has_journal(call) && !is_inside() {
        let state = &mut *call.workflow().state.lock();
        if state.top.within.is_empty() {
            state.follow_checkpoint(state.checkpoint);
        }
    }
}

/// Saves a checkpoint, which forgets the steps that belong to the last. One inside a step is only
/// that step's own.
pub(super) async fn checkpoint(call: &Arc<Call>, json: String) -> HandlerResult<()> {
    let Some(run) = call.input.task_run().filter(|run| run.lineage.undoes.is_none()) else {
        return Ok(());
    };
    let number = (run.is_resumable && !is_inside()).then(|| {
        let state = &mut *call.workflow().state.lock();
        // A run that saves again what it resumed from has yet to come to the steps that followed it.
        let is_again = !std::mem::replace(&mut state.has_saved, true)
            && run.checkpoint.as_ref() == Some(&json)
            && state
                .past
                .values()
                .any(|(_, entry)| entry.is_passing() && entry.within == state.top.within);
        let has_steps = !state.top.within.is_empty() && (state.is_used || state.last_turn > 0);
        (has_steps && !is_again).then(|| state.follow_checkpoint(state.checkpoint + 1))
    });
    let Some(number) = number.flatten() else {
        return call.request(Demand::Checkpoint(json)).await.map(drop);
    };
    let (kind, within, started) = (StepKind::Checkpoint, PASSING.into(), call.runtime.clock.now());
    let entry = JournalEntry { kind, within, number, started, ..JournalEntry::default() };
    let entries = vec![JournalEntry { ended: Some(started), ..entry }];
    commit(call.clone(), Commit { entries, checkpoint: Some(json) }).await
}

/// A run that is stopped may still write what it finishes in its grace.
async fn commit(call: Arc<Call>, commit: Commit) -> HandlerResult<()> {
    let _busy = Busy::new(&call);
    let too_late = async {
        let stop = call.stopped().await;
        tokio::time::sleep(call.runtime.settings.cancel_grace).await;
        stop
    };
    let written = tokio::select! {
        biased;
        written = call.request(Demand::Commit(commit)) => written,
        stop = too_late => Err(stop.into()),
    };
    written.map(drop).map_err(|error| match error.into_failure() {
        Failure::Message(limit) => call.workflow().fail(limit, String::new()),
        other => other.into(),
    })
}

impl State {
    fn remember(&mut self, entry: JournalEntry) {
        self.last_turn += 1;
        match entry.kind {
            StepKind::Checkpoint => self.checkpoint = entry.number,
            _ => _ = self.past.insert(entry.path(), (self.last_turn, entry)),
        }
    }

    fn follow_checkpoint(&mut self, number: u64) -> u64 {
        self.checkpoint = number;
        self.top = Names { within: format!("{PASSING}{number}/"), ..Names::default() };
        number
    }
}

impl Workflow {
    /// The first entry of the next step with this name.
    fn name(&self, kind: StepKind, name: String) -> JournalEntry {
        let number = |names: &mut Names| {
            let used = names.used.entry((kind, name.clone())).or_default();
            (std::mem::replace(used, *used + 1), names.within.clone())
        };
        let mut state = self.state.lock();
        state.is_used |= kind != StepKind::Question;
        let inside = INSIDE.try_with(|names| number(&mut names.lock()));
        let (number, within) = inside.unwrap_or_else(|_| number(&mut state.top));
        JournalEntry { kind, within, name, number, ..JournalEntry::default() }
    }

    /// Replaces a first entry with the journal's latest, and gives that one's turn.
    fn recall(&self, entry: &mut JournalEntry) -> Option<u64> {
        let past = &mut self.state.lock().past;
        let path = (!past.is_empty()).then(|| entry.path())?;
        // Another try of the step around it will look for it again.
        let (turn, latest) =
            if is_inside() { past.get(&path).cloned() } else { past.remove(&path) }?;
        *entry = latest;
        Some(turn)
    }

    fn is_idle(&self) -> bool {
        let state = self.state.lock();
        state.busy == 0 && state.rehearsal.is_none()
    }

    /// Fails the task. Only its operator is told the `cause`.
    fn fail(&self, message: String, cause: String) -> HandlerError {
        tracing::error!(cause, "{message}");
        self.state.lock().fault.get_or_insert((message, cause));
        self.fault().expect("it has just been set")
    }

    fn fault(&self) -> Option<HandlerError> {
        let (message, _) = self.state.lock().fault.clone()?;
        Some(HandlerError::protocol(RpcError::internal(message)))
    }

    pub(crate) fn cause_of_fault(&self) -> Option<String> {
        self.state.lock().fault.clone().map(|(_, cause)| cause).filter(|it| !it.is_empty())
    }
}

fn is_inside() -> bool {
    INSIDE.try_with(|_| ()).is_ok()
}

/// Why no further step may start, if that is so.
fn check(call: &Call) -> HandlerResult<()> {
    let stop = call.stop_reason().map(HandlerError::from);
    call.workflow().fault().or(stop).map_or(Ok(()), Err)
}

/// Waits for the turn of an entry that has ended. For any other, it waits until its work may begin.
async fn reach(call: &Call, entry: &mut JournalEntry, turn: Option<u64>) -> HandlerResult<()> {
    let turn = turn.filter(|_| entry.ended.is_some());
    // In a run with no past, nothing can be ahead of it.
    let has_past = call.input.task_run().is_some_and(|run| run.has_journal);
    if let Some(driver) = driver::current().filter(|_| has_past || turn.is_some()) {
        // Waits that are overdue end in the order in which they were due.
        driver.turn(turn.unwrap_or_else(|| driver::turn_to_start(entry.due)), None).await;
    }
    if turn.is_none() {
        clean_up::refuse_new_work(call).await?;
    }
    if entry.started == 0 {
        entry.started = call.runtime.clock.now();
    }
    check(call)
}

/// Writes an entry, and waits for its turn.
async fn record(call: &Arc<Call>, entry: &JournalEntry) -> HandlerResult<()> {
    let turn = {
        let mut state = call.workflow().state.lock();
        if is_inside() {
            state.remember(entry.clone())
        } else {
            state.last_turn += 1
        }
        state.last_turn
    };
    match driver::current() {
        _ if !has_journal(call) => Ok(()),
        Some(driver) => match driver.turn(turn, Some(entry.clone())).await {
            Some(()) => Ok(()),
            None => check(call).and(Err(Stop::Cancelled.into())),
        },
        None => {
            commit(call.clone(), Commit { entries: vec![entry.clone()], checkpoint: None }).await
        }
    }
}

/// Keeps the run from ending for a wait, until it is dropped.
struct Busy<'a>(&'a Workflow);

impl<'a> Busy<'a> {
    fn new(call: &'a Call) -> Self {
        call.workflow().state.lock().busy += 1;
        Self(call.workflow())
    }
}

impl Drop for Busy<'_> {
    fn drop(&mut self) {
        self.0.state.lock().busy -= 1;
    }
}
