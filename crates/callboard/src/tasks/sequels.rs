//! What may follow a task that has ended: its clean-up, and an operator's retry. Each is a new task.

use std::collections::HashSet;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use callboard_store::{History, Sequel, StoredTask, Written};

use super::ledger::Ledger;
use super::scheduler::{Scheduler, TICK};
use super::task::{State, Status, Task};
use crate::primitives::random_id;
use crate::runtime::{Invocation, JournalEntry, StepKind};
use crate::storage::{NAMED, StoreResult, to_json};

pub(super) fn input_in(history: &History) -> Option<Invocation> {
    serde_json::from_str(history.parts.get("input")?).ok()
}

/// A clean-up has no caller, so that only an operator sees it.
pub(super) fn is_clean_up(task: &StoredTask) -> bool {
    task.caller.is_empty()
}

impl Scheduler<'_> {
    /// However a task has ended, and whichever process ended it, the store shows that it is not undone.
    pub(super) async fn queue_clean_ups(&self) -> StoreResult<()> {
        let mut ended = self.store.to_clean_up().await?;
        ended.retain(|task| !self.ledger.attempts.contains_key(&task.id));
        if ended.is_empty() || !self.ledger.are_replicas_current().await? {
            return Ok(());
        }
        let queue = async |task: Task| {
            let history = match task.status.state {
                State::Succeeded => History::default(),
                _ => self.store.history(&task.stored.id).await?,
            };
            let Some(mut input) = input_in(&history) else { return Ok(Some(task.stored.id)) };
            input.lineage.undoes = Some(task.stored.id.clone());
            // Its last run may still be in a step, until it has heard and used up its grace.
            let may_run = task.status.state != State::ToolError && task.stored.owner.is_some();
            let delay = if may_run {
                self.runtime.settings.cancel_grace + 2 * TICK
            } else {
                Duration::ZERO
            };
            // No client can ask about a clean-up, so it goes where its task would have gone.
            let is_adopted = self.ledger.asked_about.remove(&task.stored.id).is_some()
                && history.parts.get("home").is_none_or(|home| home != NAMED)
                && self.ledger.policy(&task.stored.tool).is_some();
            let sequel = self.ledger.sequel_of(&task.stored, input, true);
            let sequel = Sequel { is_clean_up: true, is_adopted, delay, ..sequel };
            self.ledger.queue_sequel(&task.stored, sequel).await.map(|_| None)
        };
        let queued =
            futures_util::future::try_join_all(ended.into_iter().map(|it| queue(it.into())));
        let needless: Vec<_> = queued.await?.into_iter().flatten().collect();
        if !needless.is_empty() {
            self.store.forgo_clean_up(&needless).await?;
        }
        // There may be more than one look finds.
        self.ledger.hurry.notify_one();
        Ok(())
    }
}

impl Ledger {
    fn sequel_of(&self, task: &StoredTask, mut input: Invocation, has_same_keys: bool) -> Sequel {
        let lineage = &mut input.lineage;
        let seed = lineage.key_seed.take().unwrap_or_else(|| task.id.clone());
        (lineage.follows, lineage.key_seed) =
            (Some(task.id.clone()), has_same_keys.then_some(seed));
        Sequel {
            id: random_id(),
            is_clean_up: false,
            is_adopted: false,
            input: to_json(&input),
            status: to_json(&Status::saying(State::Working, "Queued")),
            delay: Duration::ZERO,
            keep: self.ttl,
            left_out: Vec::new(),
            has_checkpoint: true,
        }
    }

    async fn queue_sequel(&self, of: &StoredTask, sequel: Sequel) -> StoreResult<Option<String>> {
        let (id, is_counted) = (sequel.id.clone(), !sequel.is_clean_up && !is_clean_up(of));
        let standing = self.storage.store.add_sequel(&of.id, sequel).await?;
        if let Some(policy) = self.policy(&of.tool).filter(|_| standing == Some(id)) {
            policy.metrics.created.increment(is_counted.into());
            policy.has_backlog.store(true, SeqCst);
            self.wake.notify_one();
        }
        Ok(standing)
    }

    /// Gives the id of the task's one retry, or else why it cannot have one.
    pub(super) async fn retry(&self, task: &Task) -> StoreResult<Result<String, &'static str>> {
        let (store, stored) = (&self.storage.store, &task.stored);
        if !task.is_over() || task.status.state == State::Succeeded {
            return Ok(Err("Only a task that has failed or been cancelled can be retried"));
        }
        let history = store.history(&stored.id).await?;
        let Some(input) = input_in(&history) else {
            return Ok(Err("The task's arguments were not kept, so it cannot be retried"));
        };
        // Its clean-up may have been retried in its turn.
        let mut clean_up = history.parts.get("clean_up").cloned();
        let mut is_undone = !history.has_undo;
        while let Some(latest) = clean_up.take() {
            let Some(latest) = self.read(&latest).await?.map(Task::from) else { break };
            is_undone = latest.status.state == State::Succeeded;
            clean_up = store.history(&latest.stored.id).await?.parts.remove("retry");
        }
        if !is_undone {
            return Ok(Err("The task's clean-up has not succeeded. Wait for that, or retry it"));
        }
        let journal = store.journal(&stored.id).await?;
        let (left_out, first_undone) = not_inherited(&journal, is_clean_up(stored));
        let has_checkpoint = first_undone.is_none_or(|entry| entry.is_passing);
        // An outside service would take a step that is done again for the one that was undone.
        let sequel = self.sequel_of(stored, input, first_undone.is_none());
        let sequel = Sequel { left_out, has_checkpoint, ..sequel };
        Ok(self.queue_sequel(stored, sequel).await?.ok_or("The task has expired"))
    }
}

/// The entries of steps that did not succeed, and all from the first step that has been undone.
fn not_inherited(journal: &[Written], is_clean_up: bool) -> (Vec<u64>, Option<&Written>) {
    let read = |written: &Written| serde_json::from_str(&written.body).unwrap_or_default();
    let entries: Vec<(_, JournalEntry)> = journal.iter().map(|it| (it, read(it))).collect();
    let undone = entries.iter().position(|(_, entry)| entry.has_undo && !is_clean_up);
    let (kept, again) = entries.split_at(undone.unwrap_or(entries.len()));
    let has_succeeded = |entry: &JournalEntry| entry.ended.is_some() && entry.error.is_none();
    let succeeded: HashSet<_> =
        kept.iter().filter(|(_, it)| has_succeeded(it)).map(|(_, it)| it.path()).collect();
    let is_to_redo = |entry: &JournalEntry| match entry.kind {
        _ if is_clean_up && entry.kind != StepKind::Undo && !entry.is_inner() => false,
        // It keeps its time.
        StepKind::Sleep => false,
        _ => !succeeded.contains(&entry.path()),
    };
    let left_out = kept.iter().filter(|(_, entry)| is_to_redo(entry)).chain(again);
    (left_out.map(|(written, _)| written.number).collect(), again.first().map(|(it, _)| *it))
}
