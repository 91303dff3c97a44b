//! Telling the task that kills its server from those that only ran beside it.
//!
//! After a crash, a task's last attempt begins with a trial, and a process holds one trial at a
//! time. A task is given up only if a crash points to it alone.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::task::Task;

/// How long each round lasts. All but the last also end when the task moves on.
const ROUNDS: [Duration; 3] = [Duration::from_secs(3), Duration::from_secs(30), Duration::MAX];

/// Part of the store's format.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Trial {
    /// Counts the crashes in its last attempt for which nothing could be blamed.
    pub(super) round: usize,
    pub(super) is_passed: bool,
    /// Whether it has saved a checkpoint or asked a question, and so got past where it was cut off.
    pub(super) has_moved_on: bool,
}

impl Trial {
    pub(super) fn is_last(self) -> bool {
        self.round + 1 >= ROUNDS.len()
    }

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
    /// The same attempt again, in this round. One that was on trial goes first.
    Repeat {
        round: usize,
        was_on_trial: bool,
    },
}

/// The fates of all the tasks that one process was running when it died.
pub(super) fn judge(tasks: &[Task]) -> Vec<Fate> {
    let is_last = |task: &Task| task.stored.attempts >= task.stored.max_attempts;
    let is_on_trial = |task: &Task| task.status.trial.is_some_and(|trial| !trial.is_passed);
    let may_repeat = |task: &Task| is_last(task) && task.stored.max_attempts > 1;
    // One that has only outlasted its trial may just be slower to crash.
    let is_cleared =
        |task: &Task| task.status.trial.is_some_and(|it| it.is_passed && it.has_moved_on);
    let mut suspects = tasks.iter().filter(|task| !is_cleared(task));
    let has_culprit = suspects.next().is_some_and(is_on_trial) && suspects.next().is_none();

    let fate = |task: &Task| {
        let (trial, was_on_trial) = (task.status.trial.unwrap_or_default(), is_on_trial(task));
        match may_repeat(task) {
            false if is_last(task) => Fate::Fail,
            false => Fate::Retry,
            true if tasks.len() == 1 || has_culprit && is_on_trial(task) => Fate::Fail,
            true if has_culprit => Fate::Repeat { round: trial.round, was_on_trial },
            true if trial.is_last() && was_on_trial => Fate::Fail,
            true => Fate::Repeat { round: trial.round + 1, was_on_trial },
        }
    };
    tasks.iter().map(fate).collect()
}
