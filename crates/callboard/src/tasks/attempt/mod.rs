//! One run of a task in this process: its Execution, and the saving of its status.

mod questions;
mod relay;
mod settle;

use std::collections::{HashMap, HashSet};
use std::future::pending;
use std::sync::{Arc, OnceLock, Weak};
use std::time::Duration;

use callboard_protocol::JsonObject;
use callboard_store::{Lease, Stage, StoredTask};
use parking_lot::Mutex;
use serde_json::Value;
use tokio::sync::{Notify, OwnedSemaphorePermit, oneshot};
use tokio::time::{Instant, sleep_until};

use super::blame::Trial;
use super::task::{Status, Task};
use super::{AttemptBrief, Policy};
use crate::runtime::admission::{Admission, Permits};
use crate::runtime::call::{Call, Purpose};
use crate::runtime::ending::Stop;
use crate::runtime::entry::Entry;
use crate::runtime::outbox::Stoppable;
use crate::runtime::relay::Brief;
use crate::runtime::{Phase, Runtime, execution};
use settle::Verdict;

/// Progress costs a write to the store no more often than this.
const SAVE_EVERY: Duration = Duration::from_secs(1);

/// The right to run one task.
pub(super) struct Seats {
    of_tool: OwnedSemaphorePermit,
    of_server: OwnedSemaphorePermit,
}

impl Seats {
    pub(super) fn try_take(runtime: &Runtime, policy: &Policy) -> Option<Self> {
        Some(Self {
            of_tool: policy.running.try_take()?,
            of_server: runtime.tasks.running.try_take()?,
        })
    }
}

/// A task that this process has just come to own.
pub(super) struct Start {
    pub(super) stored: StoredTask,
    pub(super) brief: Brief,
    pub(super) checkpoint: Option<String>,
    /// The place of a task that is on trial.
    pub(super) dock: Option<OwnedSemaphorePermit>,
    pub(super) waited: Duration,
}

pub(crate) struct Attempt {
    runtime: Arc<Runtime>,
    entry: Arc<Entry>,
    pub(super) lease: Lease,
    /// The task as it was when this run began.
    pub(crate) stored: StoredTask,
    /// The answers to `#[resolve]` questions that came with the task.
    resolved: JsonObject,
    call: OnceLock<Weak<Call>>,
    live: Mutex<Live>,
    changed: Notify,
    /// Keeps an older status from being written over a newer one.
    saving: tokio::sync::Mutex<()>,
}

struct Live {
    status: Status,
    /// When the status is next to be written, if it has changed.
    save_at: Option<Instant>,
    last_heard: Instant,
    /// Counts questions, so that no key is used twice.
    asked: u64,
    awaited: HashMap<String, oneshot::Sender<Result<Value, String>>>,
    /// The keys of earlier runs' questions that this one has asked again.
    inherited: HashSet<String>,
    /// The keys of the questions that the next checkpoint will have got past.
    spent: Vec<String>,
    /// The task's version when the store was last searched for answers.
    looked_at: u64,
    /// Held until the store says that the trial is passed.
    dock: Option<OwnedSemaphorePermit>,
    verdict: Option<Verdict>,
    /// The server's place is held until the outcome is stored, which bounds those that wait to be.
    seat: Option<OwnedSemaphorePermit>,
}

pub(super) fn start(runtime: &Arc<Runtime>, entry: &Arc<Entry>, seats: Seats, start: Start) {
    let Start { stored, mut brief, checkpoint, dock, waited } = start;
    let trial = dock.as_ref().map(|_| Task::from(stored.clone()).status.trial.unwrap_or_default());
    let attempt = Arc::new(Attempt {
        runtime: runtime.clone(),
        entry: entry.clone(),
        lease: stored.lease(),
        stored: stored.clone(),
        resolved: std::mem::take(&mut brief.resolved),
        call: OnceLock::new(),
        live: Mutex::new(Live {
            status: Status { trial, ..Status::default() },
            // A suspect still has the status that it was queued with.
            save_at: trial.map(|_| Instant::now()),
            last_heard: Instant::now(),
            asked: 0,
            awaited: HashMap::new(),
            inherited: HashSet::new(),
            spent: Vec::new(),
            looked_at: 0,
            dock,
            verdict: None,
            seat: None,
        }),
        changed: Notify::new(),
        saving: Default::default(),
    });
    let age = Duration::from_millis(stored.updated.saturating_sub(stored.created));
    let (task, is_resumable) = (stored.id.clone(), attempt.policy().is_resumable);
    brief.attempt = Some(AttemptBrief { task, number: stored.attempts, checkpoint, is_resumable });
    let input = brief.into_input(Purpose::Invoke, attempt.clone());
    let call = Call::new(runtime.clone(), entry.clone(), None, input, None);
    let call = Arc::new(call.with_time_left(entry.timeout.saturating_sub(age)));
    let _ = attempt.call.set(Arc::downgrade(&call));
    if call.time_left().is_zero() {
        call.stop(Stop::TimedOut);
    }
    // An earlier run may still be here, if the task was taken from this process and came back.
    let earlier = runtime.tasks.attempts.insert(stored.id, Some(attempt.clone()));
    earlier.flatten().inspect(|earlier| earlier.stop(Stop::ShuttingDown));

    let share = runtime.quota_of(call.caller(), |quota| quota.tasks.clone());
    let span = call.trace.span_of_task(&entry.name, stored.attempts);
    let permits = Permits { handler: seats.of_tool, server: seats.of_server, waited };
    execution::start(call, Admission::Running(permits));
    tokio::spawn(async move {
        attempt.settle(attempt.attend().await).await;
        let tasks = &attempt.runtime.tasks;
        let is_this =
            |_: &_, known: &Option<_>| known.as_ref().is_some_and(|it| Arc::ptr_eq(it, &attempt));
        tasks.attempts.remove_if(&attempt.lease.task, is_this);
        let mut live = attempt.live.lock();
        drop((live.seat.take(), live.dock.take(), span, share));
        tasks.wake.notify_one();
    });
}

async fn at(time: Option<Instant>) {
    match time {
        Some(time) => sleep_until(time).await,
        None => pending().await,
    }
}

impl Attempt {
    fn policy(&self) -> &Policy {
        self.entry.task().expect("only a task tool has attempts")
    }

    fn stop(&self, reason: Stop) {
        self.call.get().and_then(Weak::upgrade).inspect(|call| call.stop(reason));
    }

    pub(super) fn cancel(&self) {
        self.stop(Stop::Cancelled);
    }

    /// Stops a run whose lease is void: its task has either ended, or goes on elsewhere.
    pub(super) async fn let_go(&self) -> Stop {
        let call = self.call.get().and_then(Weak::upgrade);
        let is_running = call.is_some_and(|call| !call.state.lock().is_concluded);
        let read = async {
            self.runtime.storage.store()?.tasks(std::slice::from_ref(&self.lease.task)).await
        };
        // In doubt, the handler had better keep its work.
        let is_open =
            |found: Vec<StoredTask>| found.iter().any(|task| task.stage != Stage::Finished);
        let goes_on = is_running && self.policy().is_resumable && read.await.map_or(true, is_open);
        let reason = if goes_on { Stop::ShuttingDown } else { Stop::Cancelled };
        self.stop(reason);
        reason
    }

    fn pass_trial(&self, live: &mut Live, has_moved_on: bool) {
        let is_news = |trial: &&mut Trial| !trial.is_passed || has_moved_on && !trial.has_moved_on;
        if let Some(trial) = live.status.trial.as_mut().filter(is_news) {
            (trial.is_passed, trial.has_moved_on) = (true, has_moved_on);
            self.save_by(live, Instant::now());
        }
    }

    /// Adds what is newer than the stored status.
    pub(super) fn freshen(&self, task: &mut Task) {
        let live = self.live.lock();
        if live.status.progress.is_some() && task.stored.lease() == self.lease && !task.is_over() {
            task.status.message.clone_from(&live.status.message);
            task.status.progress.clone_from(&live.status.progress);
        }
    }

    /// Saves the status as it changes, and watches for a stall or a shutdown, until the run ends.
    async fn attend(&self) -> Verdict {
        let (policy, mut is_stopped) = (self.policy(), false);
        let trial = self.live.lock().status.trial;
        let mut trial_ends = trial.and_then(|trial| Instant::now().checked_add(trial.length()));
        loop {
            let (save_at, stall_at, is_asking) = {
                let mut live = self.live.lock();
                if let Some(verdict) = live.verdict.take() {
                    return verdict;
                }
                let is_asking = !live.awaited.is_empty();
                let patience = policy.stall_timeout.filter(|_| !is_asking && !is_stopped);
                (live.save_at, patience.and_then(|it| live.last_heard.checked_add(it)), is_asking)
            };
            if stall_at.is_some_and(|time| time <= Instant::now()) {
                // Waiting for its turn after an answer is no stall.
                let queued =
                    self.call.get().and_then(Weak::upgrade).and_then(|call| call.last_queued());
                let mut live = self.live.lock();
                if let Some(queued) = queued.filter(|&at| at > live.last_heard) {
                    live.last_heard = queued;
                    continue;
                }
                is_stopped = true;
                self.stop(Stop::Stalled);
                continue;
            }
            // Once the listener has closed, only a replica can pass on an answer.
            let is_stranded = is_asking && !self.runtime.storage.is_shared();
            let yields = !is_stopped && (policy.is_resumable || is_stranded);
            tokio::select! {
                () = self.changed.notified() => {}
                () = at(stall_at) => {}
                () = at(trial_ends) => {
                    trial_ends = None;
                    self.pass_trial(&mut self.live.lock(), false);
                }
                () = at(save_at) => self.save().await,
                () = self.runtime.reaches(Phase::Draining), if yields => {
                    is_stopped = true;
                    self.stop(Stop::ShuttingDown);
                }
            }
        }
    }

    async fn save(&self) {
        let _turn = self.saving.lock().await;
        let (status, has_passed) = {
            let mut live = self.live.lock();
            live.save_at = None;
            (live.status.to_json(), live.status.trial.is_some_and(|trial| trial.is_passed))
        };
        match async { self.runtime.storage.store()?.set_status(&self.lease, status).await }.await {
            Ok(Some(stored)) => {
                self.runtime.tasks.watchers.publish(stored.into());
                if self.live.lock().dock.take_if(|_| has_passed).is_some() {
                    self.runtime.tasks.note_room();
                }
            }
            Ok(None) => _ = self.let_go().await,
            Err(_) => self.save_by(&mut self.live.lock(), Instant::now() + SAVE_EVERY),
        }
    }

    fn save_by(&self, live: &mut Live, time: Instant) {
        if live.save_at.is_none_or(|planned| time < planned) {
            live.save_at = Some(time);
            self.changed.notify_one();
        }
    }
}
