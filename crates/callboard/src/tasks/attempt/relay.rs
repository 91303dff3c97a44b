//! An attempt as its handler's client: it takes progress, checkpoints, questions and the result.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use callboard_protocol::RpcError;
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use serde_json::Value;
use tokio::time::{Instant, timeout};

use super::{Attempt, SAVE_EVERY};
use crate::outcome::{HandlerResult, Outcome, Pending, RpcResult};
use crate::runtime::{Call, Demand, Limits, Notice, Origin, Output, Relay, Runtime, account};
use crate::storage::{StoreResult, persistently, to_json};
use crate::supervision::{Lifecycle, Phase};
use crate::tasks::Tasks;
use crate::tasks::task::{State, Status, TaskResult};

impl Attempt {
    /// Waits out a store that is unavailable, which does not count as stalling.
    pub(super) async fn patiently<T, Trying>(&self, what: &str, try_once: impl Fn() -> Trying) -> T
    where
        Trying: Future<Output = StoreResult<T>>,
    {
        let mut trying = pin!(persistently(what, try_once));
        let patience = self.policy.stall_timeout.map_or(Duration::MAX, |it| it / 2);
        loop {
            self.live.lock().last_heard = Some(Instant::now());
            if let Ok(done) = timeout(patience, &mut trying).await {
                self.live.lock().last_heard = Some(Instant::now());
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
    async fn settle(&self, result: Option<TaskResult>) {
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

    /// Queues the task again, for another process to go on with.
    async fn hand_over(&self, lifecycle: &Lifecycle) {
        const LOOK_EVERY: Duration = Duration::from_millis(5);
        // Two runs must not overlap, so this one's threads and children end first if they will.
        let is_running = || self.call.get().is_some_and(|call| call.strong_count() > 0);
        while is_running() && !lifecycle.has_reached(Phase::Closed) {
            tokio::time::sleep(LOOK_EVERY).await;
        }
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
        self.ledger.watchers.pass_on(&self.lease.task, &notice);
        let mut live = self.live.lock();
        let now = *live.last_heard.insert(Instant::now());
        if let Notice::Progress(progress) = notice {
            live.status.message = Some(progress.to_string());
            live.status.progress = Some(progress);
            self.save_by(&mut live, now + SAVE_EVERY);
        }
    }

    fn request(self: Arc<Self>, request: Demand) -> Pending<Value> {
        match request {
            Demand::Checkpoint(json) => async move { self.checkpoint(json).await }.boxed(),
            Demand::Question(_, Origin::Parameter(name)) if self.resolved.contains_key(&name) => {
                async move { Ok(self.resolved[&name].clone()) }.boxed()
            }
            Demand::Question(question, origin) => {
                async move { self.ask(question, origin != Origin::Body).await }.boxed()
            }
        }
    }

    fn conclude(self: Arc<Self>, call: &Call, result: HandlerResult<Output>) {
        let failed = |code, text| Some(TaskResult::Error(RpcError::new(code, text)));
        let (outcome, told) = account(call, result);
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
            match is_interrupted && self.policy.is_resumable {
                true => self.hand_over(&lifecycle).await,
                false => self.settle(result).await,
            }
            let is_this =
                |_: &_, it: &Option<_>| it.as_ref().is_some_and(|it| Arc::ptr_eq(it, &self));
            self.ledger.attempts.remove_if(&self.lease.task, is_this);
            let mut live = self.live.lock();
            drop((permit, live.trial_permit.take(), live.held.take()));
            self.tasks.wake.notify_one();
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
