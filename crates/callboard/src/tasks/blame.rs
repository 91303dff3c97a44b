//! Telling the task that kills its server from those that only ran beside it.
//!
//! After a crash, a task's last attempt begins with a trial, and a process holds one trial at a
//! time. A task is given up only if a crash points to it alone.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::task::Task;

/// How long each round lasts. The first also ends with a checkpoint, which shows that the task
/// has got past where it was.
const ROUNDS: [Duration; 3] = [Duration::from_secs(3), Duration::from_secs(30), Duration::MAX];

/// Part of the store's format.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Trial {
    /// Counts the crashes in its last attempt for which nothing could be blamed.
    pub(super) round: usize,
    pub(super) is_passed: bool,
}

impl Trial {
    pub(super) fn length(self) -> Duration {
        ROUNDS[self.round.min(ROUNDS.len() - 1)]
    }
}

/// What becomes of a task whose run was cut off.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Fate {
    Fail,
    /// Its next attempt, which is a trial if it is the last.
    Retry,
    /// The same attempt again, in this round.
    Repeat(usize),
}

/// The fates of all the tasks that one process was running when it died.
pub(super) fn judge(tasks: &[Task]) -> Vec<Fate> {
    let is_last = |task: &Task| task.stored.attempts >= task.stored.max_attempts;
    let is_on_trial = |task: &Task| task.status.trial.is_some_and(|trial| !trial.is_passed);
    let may_repeat = |task: &Task| is_last(task) && task.stored.max_attempts > 1;
    let mut suspects = tasks.iter().filter(|task| !may_repeat(task) || is_on_trial(task));
    let has_culprit = suspects.next().is_some_and(is_on_trial) && suspects.next().is_none();

    let fate = |task: &Task| {
        let round = task.status.trial.unwrap_or_default().round;
        match may_repeat(task) {
            false if is_last(task) => Fate::Fail,
            false => Fate::Retry,
            true if tasks.len() == 1 || has_culprit && is_on_trial(task) => Fate::Fail,
            true if has_culprit => Fate::Repeat(round),
            true if round + 1 < ROUNDS.len() => Fate::Repeat(round + 1),
            true => Fate::Fail,
        }
    };
    tasks.iter().map(fate).collect()
}
