//! One run of a task in this process, and the saving of its status.

mod journal;
mod parking;
mod questions;
mod relay;

use std::collections::{HashMap, HashSet};
use std::future::pending;
use std::sync::{Arc, OnceLock, Weak};
use std::time::Duration;

use callboard_protocol::JsonObject;
use callboard_store::{Lease, Stage, StoredTask};
use parking_lot::Mutex;
use serde_json::Value;
use tokio::sync::{Notify, oneshot};
use tokio::time::{Instant, sleep_until};

use super::Tasks;
use super::blame::Trial;
use super::ledger::Ledger;
use super::policy::Policy;
use super::task::{Status, Task};
use crate::admission::{Permit, Permits};
use crate::outcome::{Stop, Stoppable};
use crate::runtime::{Call, Entry, Invocation, Purpose, Runtime, TaskRun, execute};
use crate::storage::to_json;
use crate::supervision::Phase;
use crate::trace::SPAN_TARGET;

/// Progress costs a write to the store no more often than this.
const SAVE_EVERY: Duration = Duration::from_secs(1);

/// A task that this process has just come to own.
pub(super) struct Start {
    pub(super) stored: StoredTask,
    pub(super) invocation: Invocation,
    pub(super) checkpoint: Option<String>,
    pub(super) has_journal: bool,
    pub(super) parks_after: Option<Duration>,
    pub(super) permits: Permits,
    /// For a task that is on trial.
    pub(super) trial_permit: Option<Permit>,
    pub(super) waited: Duration,
}

pub(crate) struct Attempt {
    tasks: Arc<Tasks>,
    ledger: Arc<Ledger>,
    policy: Arc<Policy>,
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
    extent: tokio::sync::Mutex<journal::Extent>,
    is_clean_up: bool,
}

#[derive(Default)]
struct Live {
    status: Status,
    /// When the status is next to be written, if it has changed.
    save_at: Option<Instant>,
    /// When the handler last said anything, if it has.
    last_heard: Option<Instant>,
    /// Counts questions, so that no key is used twice.
    asked: u64,
    awaited: HashMap<String, oneshot::Sender<Result<Value, String>>>,
    /// The keys of earlier runs' questions that this one has asked again.
    inherited: HashSet<String>,
    /// The keys of the questions that the next checkpoint will have got past.
    spent: Vec<String>,
    /// The keys of the questions that are steps, by their paths.
    keys_of_steps: HashMap<String, String>,
    /// Set once the run is to end because its task only waits.
    parked: Option<parking::Parked>,
    /// The task's version when the store was last searched for answers.
    looked_at: u64,
    /// Held until the store says that the trial is passed.
    trial_permit: Option<Permit>,
    /// Its span and its share of its caller's quota, which last until its outcome is stored.
    held: Option<(tracing::Span, Option<Arc<()>>)>,
}

pub(super) fn start(tasks: &Arc<Tasks>, runtime: &Arc<Runtime>, entry: &Arc<Entry>, start: Start) {
    let Start {
        stored,
        mut invocation,
        checkpoint,
        has_journal,
        parks_after,
        permits,
        trial_permit,
        waited,
    } = start;
    let Some(policy) = Policy::of(entry).cloned() else { return };
    let (task, number, is_resumable) = (stored.id.clone(), stored.attempts, policy.is_resumable);
    let lineage = std::mem::take(&mut invocation.lineage);
    let is_clean_up = lineage.undoes.is_some();
    let run = TaskRun {
        task: task.clone(),
        number,
        checkpoint,
        is_resumable,
        has_journal,
        lineage,
        parks_after,
    };
    invocation.attempt = Some(run);
    let age = Duration::from_millis(stored.updated.saturating_sub(stored.created));
    let trial =
        trial_permit.as_ref().map(|_| Task::from(stored.clone()).status.trial.unwrap_or_default());
    // A suspect still has the status that it was queued with.
    let (status, save_at) = (Status { trial, ..Status::default() }, trial.map(|_| Instant::now()));
    let attempt = Arc::new(Attempt {
        tasks: tasks.clone(),
        ledger: tasks.ledger.clone(),
        policy,
        lease: stored.lease(),
        stored,
        resolved: std::mem::take(&mut invocation.resolved),
        call: OnceLock::new(),
        live: Mutex::new(Live { status, save_at, trial_permit, ..Live::default() }),
        changed: Notify::new(),
        saving: Default::default(),
        extent: Default::default(),
        is_clean_up,
    });
    let input = invocation.into_input(Purpose::Invoke, attempt.clone());
    let call = Call::new(runtime.clone(), entry.clone(), input, None);
    let call = Arc::new(Call { timeout: entry.timeout.saturating_sub(age), ..call });
    let _ = attempt.call.set(Arc::downgrade(&call));
    if call.time_left().is_zero() {
        call.stop(Stop::TimedOut);
    }
    // An earlier run may still be here, if the task was taken from this process and came back.
    let earlier = tasks.ledger.attempts.insert(task, Some(attempt.clone()));
    earlier.flatten().inspect(|earlier| earlier.stop(Stop::ShuttingDown));

    let share = runtime.admission.quotas.with(&call.input.caller, |quota| quota.detached.clone());
    let span = tracing::info_span!(
        target: SPAN_TARGET,
        parent: None,
        "task",
        otel.name = format!("task {}", entry.info.name),
        gen_ai.tool.name = entry.info.name,
        callboard.task.attempt = number as i64,
    );
    call.trace.adopt(&span);
    attempt.live.lock().held = Some((span, share));
    execute(call, permits, waited);
}

async fn at(time: Option<Instant>) {
    match time {
        Some(time) => sleep_until(time).await,
        None => pending().await,
    }
}

impl Attempt {
    pub(super) fn stop(&self, reason: Stop) {
        self.call.get().and_then(Weak::upgrade).inspect(|call| call.stop(reason));
    }

    /// Stops a run whose lease is void: its task has either ended, or goes on elsewhere.
    pub(super) async fn let_go(&self) -> Stop {
        let call = self.call.get().and_then(Weak::upgrade);
        let is_running = call.is_some_and(|call| !call.conversation.lock().is_concluded);
        let read = self.ledger.read(&self.lease.task);
        // In doubt, the handler had better keep its work.
        let is_open =
            |found: Option<StoredTask>| found.is_some_and(|it| it.stage != Stage::Finished);
        let goes_on = is_running && self.policy.is_resumable && read.await.map_or(true, is_open);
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
        let is_running = task.stored.lease() == self.lease && task.stored.stage == Stage::Running;
        if live.status.message.is_some() && is_running {
            task.status.message.clone_from(&live.status.message);
            task.status.progress.clone_from(&live.status.progress);
        }
    }

    /// Saves the status as it changes, and watches for a stall or a shutdown, until it stops the call.
    async fn watch(&self, call: &Call) {
        let trial = self.live.lock().status.trial;
        let mut trial_ends = trial.and_then(|trial| Instant::now().checked_add(trial.length()));
        let stop = loop {
            // Waiting for its turn after an answer is no stall.
            let queued = call.holdings.lock().last_queued().unwrap_or(call.started).into();
            let (save_at, stall_at, is_asking) = {
                let live = self.live.lock();
                let (is_asking, heard) =
                    (!live.awaited.is_empty(), live.last_heard.max(Some(queued)));
                let patience = self.policy.stall_timeout.filter(|_| !is_asking);
                (live.save_at, patience.and_then(|it| heard?.checked_add(it)), is_asking)
            };
            if stall_at.is_some_and(|time| time <= Instant::now()) {
                break Stop::Stalled;
            }
            // Once the listener has closed, only a replica can pass on an answer.
            let lifecycle = &call.runtime.lifecycle;
            let yields = self.policy.is_resumable || is_asking && !self.ledger.storage.is_shared();
            tokio::select! {
                () = self.changed.notified() => {}
                () = at(stall_at) => {}
                () = at(trial_ends) => {
                    trial_ends = None;
                    self.pass_trial(&mut self.live.lock(), false);
                }
                () = at(save_at) => self.save().await,
                () = lifecycle.reaches(Phase::Draining), if yields => break Stop::ShuttingDown,
            }
        };
        call.stop(stop);
    }

    async fn save(&self) {
        let _turn = self.saving.lock().await;
        let (status, has_passed) = {
            let mut live = self.live.lock();
            live.save_at = None;
            (to_json(&live.status), live.status.trial.is_some_and(|trial| trial.is_passed))
        };
        match self.ledger.storage.store.set_status(&self.lease, status).await {
            Ok(Some(stored)) => {
                self.ledger.watchers.publish(stored.into());
                if self.live.lock().trial_permit.take_if(|_| has_passed).is_some() {
                    self.ledger.wake.notify_one();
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
