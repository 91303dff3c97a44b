//! An attempt as its handler's client: it takes progress, checkpoints, questions and the result.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use backon::BackoffBuilder;
use callboard_protocol::RpcError;
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use serde_json::Value;
use tokio::time::{Instant, timeout};

use super::{Attempt, Live, SAVE_EVERY};
use crate::observer::Event;
use crate::outcome::{HandlerResult, Outcome, Pending, RpcResult, Stop};
use crate::primitives::backoff;
use crate::runtime::{
    Call, Demand, Limits, Notice, Origin, Output, Relay, Runtime, account, judge,
};
use crate::storage::{StoreResult, persistently, to_json};
use crate::supervision::{Lifecycle, Phase};
use crate::tasks::Tasks;
use crate::tasks::task::{State, Status, TaskResult};

const LONGEST_CAUSE: usize = 16 << 10;

impl Live {
    /// Notes a sign of life, after which the handler means to be silent for so long.
    fn hear(&mut self, silence: Duration) {
        self.last_heard = self.last_heard.max(Instant::now().checked_add(silence));
    }
}

impl Attempt {
    /// Waits out a store that is unavailable, which does not count as stalling.
    pub(super) async fn patiently<T, Trying>(&self, what: &str, try_once: impl Fn() -> Trying) -> T
    where
        Trying: Future<Output = StoreResult<T>>,
    {
        let mut trying = pin!(persistently(what, try_once));
        let patience = self.policy.stall_timeout.map_or(Duration::MAX, |it| it / 2);
        loop {
            self.live.lock().hear(Duration::ZERO);
            if let Ok(done) = timeout(patience, &mut trying).await {
                self.live.lock().hear(Duration::ZERO);
                return done;
            }
        }
    }

    async fn checkpoint(&self, json: String) -> HandlerResult<Value> {
        let spent = std::mem::take(&mut self.live.lock().spent);
        let save = async || match self.policy.is_resumable {
            true => {
                self.ledger.storage.store.set_checkpoint(&self.lease, json.clone(), &spent).await
            }
            false => Ok(true),
        };
        if !self.patiently("a checkpoint", save).await {
            return Err(self.let_go().await.into());
        }
        let mut live = self.live.lock();
        if live.status.trial.is_some_and(|trial| !trial.is_last()) {
            self.pass_trial(&mut live, true);
        }
        Ok(Value::Null)
    }

    /// Stores how a run ended. `None` is a run that was cancelled or interrupted.
    async fn settle(&self, result: Option<TaskResult>, cause: Option<String>) {
        if let Some(cause) = cause.filter(|_| result.is_some()) {
            // As JSON, since a database may not take every character.
            let cause = to_json(&&cause[..cause.floor_char_boundary(LONGEST_CAUSE)]);
            persistently("a task's result", || {
                self.ledger.storage.store.set_cause(&self.lease, cause.clone())
            })
            .await;
        }
        let (status, result) = match result {
            Some(result) => result.into_stored(),
            None => (Status::saying(State::Cancelled, "Cancelled"), None),
        };
        let finish = async || match self.ledger.unwritten.has(&self.lease.task) {
            // Its client has been told that it is cancelled.
            true => Ok(false),
            false => self.ledger.finish_task(&self.lease, &status, result.as_deref()).await,
        };
        persistently("a task's result", finish).await;
    }

    /// Two runs must not overlap, so this one's threads and children end first if they will.
    async fn wind_down(&self, lifecycle: &Lifecycle) {
        let mut pauses = backoff(Duration::from_millis(1), Duration::from_millis(100)).build();
        let is_running = || self.call.get().is_some_and(|call| call.strong_count() > 0);
        while is_running() && !lifecycle.has_reached(Phase::Closed) {
            tokio::time::sleep(pauses.next().unwrap_or_default()).await;
        }
    }

    /// Queues the task again, for another process to go on with.
    async fn hand_over(&self) {
        let status = to_json(&Status::saying(State::Working, "Paused while its server restarts"));
        let (storage, ttl) = (&self.ledger.storage, self.tasks.settings.task_ttl);
        let requeue = async || storage.store.hand_over(&self.lease, status.clone(), ttl).await;
        if let Some(stored) = persistently("a task's handover", requeue).await {
            self.ledger.watchers.publish(stored.into());
        }
    }
}

impl Relay for Attempt {
    fn tell(&self, notice: Notice) {
        let (message, progress, silence) = match notice {
            Notice::Park { wait, questions, shown } => {
                return self.begin_parking(wait, questions, shown);
            }
            Notice::Awake => {
                self.live.lock().last_heard = Some(Instant::now());
                return self.changed.notify_one();
            }
            Notice::Step(shown, silence) => (Some(shown), None, silence),
            notice => {
                self.ledger.watchers.pass_on(&self.lease.task, &notice);
                let progress = if let Notice::Progress(it) = notice { Some(it) } else { None };
                (progress.as_ref().map(ToString::to_string), progress, Duration::ZERO)
            }
        };
        let live = &mut *self.live.lock();
        live.hear(silence);
        if message.is_some() {
            live.status.message = message;
            live.status.progress = progress.or(live.status.progress.take());
            self.save_by(live, Instant::now() + SAVE_EVERY);
        }
    }

    fn request(self: Arc<Self>, request: Demand) -> Pending<Value> {
        match request {
            Demand::Checkpoint(json) => async move { self.checkpoint(json).await }.boxed(),
            Demand::Journal => async move { self.read_journal().await }.boxed(),
            Demand::Commit(it) => {
                async move { self.commit(it).await.map(|()| Value::Null) }.boxed()
            }
            Demand::Question(_, Origin::Parameter(name)) if self.resolved.contains_key(&name) => {
                async move { Ok(self.resolved[&name].clone()) }.boxed()
            }
            Demand::Question(question, origin) => {
                async move { self.ask(question, origin).await }.boxed()
            }
        }
    }

    fn conclude(self: Arc<Self>, call: &Call, result: HandlerResult<Output>) {
        let failed = |code, text| Some(TaskResult::Error(RpcError::new(code, text)));
        let (parked, cause) = (self.live.lock().parked.take(), cause_of(call, &result));
        let (outcome, told) = match parked.is_some() || self.is_clean_up {
            // Neither is an outcome of the tool's call.
            true => {
                call.runtime.observers.emit(Event::CallLeft(&call.entry.info));
                judge(call, if parked.is_some() { Err(Stop::Parked.into()) } else { result })
            }
            false => account(call, result),
        };
        let is_interrupted = outcome == Outcome::Cancelled && told.is_some();
        let result = match (outcome, told) {
            _ if is_interrupted => Some(TaskResult::interrupted()),
            (Outcome::Crash, Some(Ok(Output::Tool(it)))) => {
                failed(RpcError::INTERNAL_ERROR, it.text())
            }
            (Outcome::Timeout, Some(Ok(Output::Tool(it)))) => {
                failed(RpcError::TIMED_OUT, it.text())
            }
            (_, Some(Ok(Output::Tool(result)))) => Some(TaskResult::Result(result)),
            (_, told) => told.and_then(Result::err).map(TaskResult::Error),
        };
        // The server's permit is held until the result is stored, which bounds those that wait to be.
        let permit = call.holdings.lock().permits.server.take();
        let Runtime { lifecycle, supervisor, .. } = &*call.runtime;
        let lifecycle = lifecycle.clone();
        // Outside the tree, since even a run that died with its actor has a result to store.
        supervisor.event_loop.spawn(async move {
            match parked {
                Some(parked) => {
                    // A thread that runs on must not keep the task from its wait.
                    let _ =
                        timeout(self.tasks.settings.cancel_grace, self.wind_down(&lifecycle)).await;
                    self.park(parked).await;
                }
                None if is_interrupted && self.policy.is_resumable => {
                    self.wind_down(&lifecycle).await;
                    self.hand_over().await;
                }
                None => {
                    self.settle(result, cause).await;
                    // Its steps are not undone while one of them may still be running.
                    if outcome != Outcome::Ok && self.has_journal().await {
                        self.wind_down(&lifecycle).await;
                    }
                }
            }
            let is_this =
                |_: &_, it: &Option<_>| it.as_ref().is_some_and(|it| Arc::ptr_eq(it, &self));
            self.ledger.attempts.remove_if(&self.lease.task, is_this);
            let mut live = self.live.lock();
            drop((permit, live.trial_permit.take(), live.held.take()));
            self.ledger.wake.notify_one();
        });
    }

    fn attend<'a>(&'a self, call: &'a Call) -> BoxFuture<'a, ()> {
        self.watch(call).boxed()
    }

    fn limits(&self) -> Option<Limits<'_>> {
        let Tasks { running, waiting_room, .. } = &*self.tasks;
        Some(Limits { handler: &self.policy.running, server: running, room: waiting_room })
    }

    fn cancel(&self) -> Option<BoxFuture<'_, RpcResult<()>>> {
        Some(self.ledger.cancel_task(&self.stored).map(|cancelled| cancelled.map(drop)).boxed())
    }
}

fn cause_of(call: &Call, result: &HandlerResult<Output>) -> Option<String> {
    let error = result.as_ref().err()?.cause();
    let fault = call.workflow.get().and_then(|workflow| workflow.cause_of_fault());
    Some(fault.map(|fault| format!("{error}: {fault}")).unwrap_or(error))
}
