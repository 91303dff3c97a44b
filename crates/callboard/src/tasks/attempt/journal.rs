//! An attempt's use of its task's journal.

use std::time::Duration;

use bytesize::ByteSize;
use callboard_store::{Addition, Written};
use serde_json::Value;

use super::Attempt;
use crate::outcome::{Failure, HandlerError, HandlerResult};
use crate::runtime::{Commit, JournalEntry, StepKind};
use crate::storage::to_json;

/// A run holds its journal in memory and reads through it, so these bound what it takes to resume.
const MOST_ENTRIES: usize = 100_000;
const MOST_BYTES: usize = 32 << 20;

/// How much the journal holds.
#[derive(Default)]
pub(super) struct Extent {
    next_number: u64,
    /// The entries and the bytes that stay, and then those that a checkpoint forgets.
    sizes: [(usize, usize); 2],
    has_written: bool,
    has_finished_a_step: bool,
}

impl Extent {
    fn add(&mut self, entry: &Written) {
        let (entries, bytes) = &mut self.sizes[usize::from(entry.is_passing)];
        (*entries, *bytes, self.next_number) =
            (*entries + 1, *bytes + entry.body.len(), entry.number + 1);
    }

    fn check(&self) -> HandlerResult<()> {
        let [(entries, bytes), (more_entries, more_bytes)] = self.sizes;
        let limit = match () {
            () if entries + more_entries > MOST_ENTRIES => format!("{MOST_ENTRIES} entries"),
            () if bytes + more_bytes > MOST_BYTES => ByteSize(MOST_BYTES as u64).to_string(),
            () => return Ok(()),
        };
        Err(HandlerError::new(format!(
            "The task's journal of steps has passed its limit of {limit}"
        )))
    }
}

impl Attempt {
    /// Answers that have come since the last run are added first. One that came in time then beats a
    /// deadline that has passed since.
    pub(super) async fn read_journal(&self) -> HandlerResult<Value> {
        let (ledger, task) = (&self.ledger, &self.lease.task);
        let read = async || {
            tokio::try_join!(ledger.storage.store.journal(task), ledger.questions_of(task))
        };
        let (written, questions) = self.patiently("a journal", read).await;
        let mut extent = Extent::default();
        let mut bodies: Vec<_> =
            written.into_iter().inspect(|it| extent.add(it)).map(|it| it.body).collect();
        *self.extent.lock().await = extent;

        let mut entries = Vec::new();
        for (key, question) in questions.into_iter().filter(|(_, it)| !it.is_open()) {
            let Some(step) = question.step else { continue };
            let (value, error) = (question.answer, question.refusal.map(Failure::Message));
            self.live.lock().keys_of_steps.insert(step.path(), key);
            entries.push(JournalEntry { ended: Some(self.stored.updated), value, error, ..*step });
        }
        if !entries.is_empty() {
            bodies.extend(entries.iter().map(to_json));
            self.commit(Commit { entries, checkpoint: None }).await?;
        }
        Ok(bodies.into())
    }

    pub(super) async fn has_journal(&self) -> bool {
        self.extent.lock().await.next_number > 0
    }

    pub(super) async fn commit(&self, Commit { entries, checkpoint }: Commit) -> HandlerResult<()> {
        // Held over the write, so that entries reach the store in the order of their numbers.
        let mut extent = self.extent.lock().await;
        let has_moved_on = entries.iter().any(|entry| entry.ended.is_some());
        let mut addition = Addition {
            is_first: !extent.has_written,
            has_undo: entries.iter().any(|entry| entry.has_undo && entry.ended.is_none()),
            clears_attempts: has_moved_on
                && !extent.has_finished_a_step
                && self.stored.attempts > 1,
            spent: self.spent_by(&entries, checkpoint.is_some()),
            checkpoint,
            entries: Vec::with_capacity(entries.len()),
        };
        if addition.checkpoint.is_some() {
            extent.sizes[1] = (0, 0);
        }
        for entry in &entries {
            let (number, is_passing) = (extent.next_number, entry.is_passing());
            let written = Written { number, is_passing, body: to_json(entry) };
            extent.add(&written);
            addition.entries.push(written);
        }
        // A full journal must not keep its steps from being undone.
        if !self.is_clean_up {
            extent.check()?;
        }
        // If this write is dropped, the next must not count on it.
        extent.has_written = false;
        let write = || self.ledger.storage.store.add_to_journal(&self.lease, addition.clone());
        if !self.patiently("a step", write).await {
            return Err(self.let_go().await.into());
        }
        extent.has_written = true;
        extent.has_finished_a_step |= has_moved_on;
        entries.iter().for_each(|entry| self.count(entry));
        if has_moved_on {
            self.pass_trial(&mut self.live.lock(), true);
        }
        Ok(())
    }

    /// The keys of the stored questions whose answers are now kept elsewhere, or used up.
    fn spent_by(&self, entries: &[JournalEntry], is_checkpoint: bool) -> Vec<String> {
        let live = &mut *self.live.lock();
        let mut spent = if is_checkpoint { std::mem::take(&mut live.spent) } else { Vec::new() };
        let answered = entries.iter().filter(|entry| entry.kind == StepKind::Question);
        spent.extend(answered.filter_map(|entry| live.keys_of_steps.remove(&entry.path())));
        spent
    }

    fn count(&self, entry: &JournalEntry) {
        let metrics = &self.policy.metrics;
        match entry.ended {
            _ if entry.tries == 0 => {}
            None => metrics.step_retries.increment(1),
            Some(ended) => {
                metrics.steps[usize::from(entry.error.is_some())].increment(1);
                metrics
                    .step_duration
                    .record(Duration::from_millis(ended.saturating_sub(entry.started)));
            }
        }
    }
}
