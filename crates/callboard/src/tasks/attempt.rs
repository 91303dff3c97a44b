//! One run of a task in this process: its Execution, and the writing of what that says.

use std::collections::HashMap;
use std::future::pending;
use std::pin::pin;
use std::sync::{Arc, OnceLock, Weak};
use std::time::Duration;

use callboard_protocol::{JsonObject, RpcError};
use callboard_store::{Lease, StoredTask};
use futures_util::FutureExt;
use parking_lot::Mutex;
use serde_json::Value;
use tokio::sync::{Notify, OwnedSemaphorePermit, oneshot};
use tokio::time::{Instant, sleep_until, timeout};

use super::task::{Outcome, State, Status, Task};
use super::{Answers, AttemptBrief, Policy};
use crate::runtime::admission::{Admission, Permits};
use crate::runtime::call::{Call, Purpose};
use crate::runtime::ending::{Answer, Ending, Output, Stop};
use crate::runtime::entry::{Entry, Pending};
use crate::runtime::outbox::Stoppable;
use crate::runtime::relay::{Brief, Notice, Relay, Request};
use crate::runtime::{Phase, Runtime, execution};
use crate::storage::persistently;
use crate::telemetry::metrics::Outcome as Counted;
use crate::{HandlerError, RawQuestion};

/// Progress costs a write to the store no more often than this.
const SAVE_EVERY: Duration = Duration::from_secs(1);

/// The right to run one task: a place of its tool's, and one of the server's.
pub(super) struct Seats(OwnedSemaphorePermit, OwnedSemaphorePermit);

impl Seats {
    pub(super) fn free(runtime: &Runtime, policy: &Policy) -> Option<Self> {
        Some(Self(policy.running.try_take()?, runtime.tasks.running.try_take()?))
    }
}

/// A task that this process has just come to own.
pub(super) struct Start {
    pub(super) stored: StoredTask,
    pub(super) brief: Brief,
    pub(super) checkpoint: Option<String>,
    pub(super) waited: Duration,
}

pub(crate) struct Attempt {
    runtime: Arc<Runtime>,
    entry: Arc<Entry>,
    pub(super) lease: Lease,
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
    asked: u64,
    awaited: HashMap<String, oneshot::Sender<Result<Value, String>>>,
    verdict: Option<Verdict>,
}

enum Verdict {
    Ended(Outcome),
    Cancelled,
    Interrupted,
}

pub(super) fn start(runtime: &Arc<Runtime>, entry: &Arc<Entry>, seats: Seats, start: Start) {
    let Start { stored, mut brief, checkpoint, waited } = start;
    let attempt = Arc::new(Attempt {
        runtime: runtime.clone(),
        entry: entry.clone(),
        lease: stored.lease(),
        resolved: std::mem::take(&mut brief.resolved),
        call: OnceLock::new(),
        live: Mutex::new(Live {
            status: Status::default(),
            save_at: None,
            last_heard: Instant::now(),
            asked: 0,
            awaited: HashMap::new(),
            verdict: None,
        }),
        changed: Notify::new(),
        saving: Default::default(),
    });
    let age = Duration::from_millis(stored.updated.saturating_sub(stored.created));
    brief.attempt =
        Some(AttemptBrief { task: stored.id.clone(), number: stored.attempts, checkpoint });
    let input = brief.into_input(Purpose::Invoke, attempt.clone());
    let call = Call::new(runtime.clone(), entry.clone(), None, input, None);
    let call = Arc::new(call.with_time_left(entry.timeout.saturating_sub(age)));
    let _ = attempt.call.set(Arc::downgrade(&call));
    if call.time_left().is_zero() {
        call.stop(Stop::TimedOut);
    }
    // An earlier run may still be here, if the task was taken from this process and came back.
    let earlier = runtime.tasks.attempts.insert(stored.id, Some(attempt.clone()));
    earlier.flatten().inspect(|earlier| earlier.abandon());

    let share = runtime.quota_of(call.caller(), |quota| quota.tasks.clone());
    let span = call.trace.span_of_task(&entry.name, stored.attempts);
    let permits = Permits { handler: seats.0, server: None, waited };
    execution::start(call, Admission::Running(permits));
    // The server's place is held until the outcome is stored, which bounds those that wait to be.
    tokio::spawn(async move {
        attempt.settle(attempt.attend().await).await;
        let tasks = &attempt.runtime.tasks;
        let is_this =
            |_: &_, known: &Option<_>| known.as_ref().is_some_and(|it| Arc::ptr_eq(it, &attempt));
        tasks.attempts.remove_if(&attempt.lease.task, is_this);
        drop((seats.1, span, share));
        tasks.wake.notify_one();
    });
}

pub(super) fn interrupted() -> Outcome {
    let message = "The task was interrupted because its server stopped. It was not run again, and \
                   may have done part of its work.";
    Outcome::Error(RpcError::new(RpcError::INTERRUPTED, message))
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

    /// Stops a run whose task was cancelled or taken away.
    pub(super) fn abandon(&self) {
        self.stop(Stop::Cancelled);
    }

    pub(crate) fn is_asking(&self) -> bool {
        !self.live.lock().awaited.is_empty()
    }

    /// Adds what is newer than the stored status.
    pub(super) fn freshen(&self, task: &mut Task) {
        let live = self.live.lock();
        if live.status.progress.is_some() && task.stored.lease() == self.lease && !task.is_over() {
            task.status.message.clone_from(&live.status.message);
            task.status.progress.clone_from(&live.status.progress);
        }
    }

    /// Passes over keys that are not awaited.
    pub(crate) async fn answer(&self, answers: Answers) {
        let mut awaited = Vec::new();
        {
            let mut live = self.live.lock();
            live.last_heard = Instant::now();
            for (key, answer) in answers {
                live.status.questions.remove(&key);
                awaited.extend(live.awaited.remove(&key).map(|waiting| (waiting, answer)));
            }
        }
        if !awaited.is_empty() {
            awaited.into_iter().for_each(|(waiting, answer)| _ = waiting.send(answer));
            self.save().await;
        }
    }

    /// Saves the status as it changes, and watches for a stall or a shutdown, until the run ends.
    async fn attend(&self) -> Verdict {
        let (policy, mut is_stopped) = (self.policy(), false);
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
        let status = {
            let mut live = self.live.lock();
            live.save_at = None;
            live.status.to_json()
        };
        match async { self.runtime.storage.store()?.set_status(&self.lease, status).await }.await {
            Ok(Some(stored)) => drop(self.runtime.tasks.watchers.publish(stored.into())),
            Ok(None) => self.abandon(),
            Err(_) => self.save_by(&mut self.live.lock(), Instant::now() + SAVE_EVERY),
        }
    }

    fn save_by(&self, live: &mut Live, time: Instant) {
        if live.save_at.is_none_or(|planned| time < planned) {
            live.save_at = Some(time);
            self.changed.notify_one();
        }
    }

    async fn settle(&self, verdict: Verdict) {
        let (runtime, lease) = (&self.runtime, &self.lease);
        let (status, outcome) = match verdict {
            Verdict::Interrupted if self.policy().is_resumable => return self.hand_over().await,
            Verdict::Interrupted => interrupted().into_stored(),
            Verdict::Ended(outcome) => outcome.into_stored(),
            Verdict::Cancelled => (Status::saying(State::Cancelled, "Cancelled"), None),
        };
        let finish = async || {
            runtime.storage.store()?.finish(lease, status.to_json(), outcome.clone()).await
        };
        if let Some(stored) = persistently("a task's result", finish).await {
            runtime.note_finished(Task { stored: StoredTask { outcome, ..stored }, status });
        }
    }

    async fn hand_over(&self) {
        const LOOK_EVERY: Duration = Duration::from_millis(5);
        let (runtime, lease) = (&self.runtime, &self.lease);
        // Two runs must not overlap, so this one's threads and children end first if they will.
        let is_running = || self.call.get().is_some_and(|call| call.strong_count() > 0);
        while is_running() && !runtime.has_reached(Phase::Closed) {
            tokio::time::sleep(LOOK_EVERY).await;
        }
        let status = Status::saying(State::Working, "Paused while its server restarts").to_json();
        let ttl = runtime.settings.task_ttl;
        let requeue = async || runtime.storage.store()?.hand_over(lease, status.clone(), ttl).await;
        if let Some(stored) = persistently("a task's handover", requeue).await {
            runtime.tasks.watchers.publish(stored.into());
        }
    }

    async fn checkpoint(&self, json: String) -> Result<Value, HandlerError> {
        let store =
            async || self.runtime.storage.store()?.set_checkpoint(&self.lease, json.clone()).await;
        let mut stored = pin!(async {
            !self.policy().is_resumable || persistently("a checkpoint", store).await
        });
        // Waiting for the store is not stalling.
        let patience = self.policy().stall_timeout.map_or(Duration::MAX, |it| it / 2);
        let is_owner = loop {
            self.live.lock().last_heard = Instant::now();
            if let Ok(is_owner) = timeout(patience, &mut stored).await {
                break is_owner;
            }
        };
        self.live.lock().last_heard = Instant::now();
        if !is_owner {
            self.abandon();
            return Err(Stop::Cancelled.into());
        }
        Ok(Value::Null)
    }

    async fn ask(&self, question: RawQuestion) -> Result<Value, HandlerError> {
        let (sender, answer) = oneshot::channel();
        let open = {
            let mut live = self.live.lock();
            live.asked += 1;
            let key = format!("question_{}_{}", self.lease.fence, live.asked);
            live.awaited.insert(key.clone(), sender);
            live.status.questions.insert(key.clone(), question);
            self.save_by(&mut live, Instant::now());
            OpenQuestion(self, key)
        };
        let answer = answer.await;
        drop(open);
        answer.map_err(|_| Stop::Cancelled)?.map_err(HandlerError::new)
    }
}

/// Withdraws a question when the wait for it ends, answered or not.
struct OpenQuestion<'a>(&'a Attempt, String);

impl Drop for OpenQuestion<'_> {
    fn drop(&mut self) {
        let Self(attempt, key) = self;
        let mut live = attempt.live.lock();
        live.awaited.remove(key);
        live.last_heard = Instant::now();
        if live.status.questions.remove(key).is_some() {
            attempt.save_by(&mut live, Instant::now());
        }
        attempt.changed.notify_one();
    }
}

impl Relay for Attempt {
    fn tell(&self, notice: Notice) {
        self.runtime.tasks.watchers.pass_on(&self.lease.task, &notice);
        let mut live = self.live.lock();
        live.last_heard = Instant::now();
        if let Notice::Progress(progress) = notice {
            live.status.message = Some(progress.to_string());
            live.status.progress = Some(progress);
            let time = live.last_heard + SAVE_EVERY;
            self.save_by(&mut live, time);
        }
    }

    fn request(self: Arc<Self>, request: Request) -> Pending<Value> {
        async move {
            match request {
                Request::Checkpoint(json) => self.checkpoint(json).await,
                Request::Question(question, key) => {
                    match key.and_then(|key| self.resolved.get(&key)) {
                        Some(answer) => Ok(answer.clone()),
                        None => self.ask(question).await,
                    }
                }
            }
        }
        .boxed()
    }

    fn conclude(self: Arc<Self>, call: &Call, ending: Ending) {
        let failed = |code, message| Verdict::Ended(Outcome::Error(RpcError::new(code, message)));
        let verdict = match call.account(ending) {
            (counted, Answer::Output(Output::Tool(result))) => match counted {
                Counted::Crash => failed(RpcError::INTERNAL_ERROR, result.text()),
                Counted::Timeout => failed(RpcError::TIMED_OUT, result.text()),
                _ => Verdict::Ended(Outcome::Result(result)),
            },
            (Counted::Cancelled, Answer::Error(_)) => Verdict::Interrupted,
            (_, Answer::Error(error)) => Verdict::Ended(Outcome::Error(error)),
            _ => Verdict::Cancelled,
        };
        self.live.lock().verdict = Some(verdict);
        self.changed.notify_one();
    }
}
