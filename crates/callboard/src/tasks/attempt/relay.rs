//! An attempt as its handler's client: it takes progress, checkpoints and questions.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use callboard_store::StoreError;
use futures_util::FutureExt;
use serde_json::Value;

use tokio::time::{Instant, timeout};

use super::settle::Verdict;
use super::{Attempt, SAVE_EVERY};
use crate::HandlerError;
use crate::runtime::call::Call;
use crate::runtime::ending::Ending;
use crate::runtime::entry::Pending;
use crate::runtime::relay::{Notice, Origin, Relay, Request};
use crate::storage::persistently;

impl Attempt {
    /// Waits out a store that is unavailable, which does not count as stalling.
    pub(super) async fn patiently<T, Trying>(&self, what: &str, try_once: impl Fn() -> Trying) -> T
    where
        Trying: Future<Output = Result<T, StoreError>>,
    {
        let mut trying = pin!(persistently(what, try_once));
        let patience = self.policy().stall_timeout.map_or(Duration::MAX, |it| it / 2);
        loop {
            self.live.lock().last_heard = Instant::now();
            if let Ok(done) = timeout(patience, &mut trying).await {
                self.live.lock().last_heard = Instant::now();
                return done;
            }
        }
    }

    async fn checkpoint(&self, json: String) -> Result<Value, HandlerError> {
        let spent = std::mem::take(&mut self.live.lock().spent);
        let save = async || match self.policy().is_resumable {
            true => {
                self.runtime
                    .storage
                    .store()?
                    .set_checkpoint(&self.lease, json.clone(), &spent)
                    .await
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
                Request::Question(_, Origin::Parameter(name))
                    if self.resolved.contains_key(&name) =>
                {
                    Ok(self.resolved[&name].clone())
                }
                Request::Question(question, origin) => {
                    self.ask(question, origin != Origin::Body).await
                }
            }
        }
        .boxed()
    }

    fn conclude(self: Arc<Self>, call: &Call, ending: Ending) {
        let verdict = Verdict::of(call, ending);
        let seat = call.state.lock().server_permit.take();
        let mut live = self.live.lock();
        (live.verdict, live.seat) = (Some(verdict), seat);
        self.changed.notify_one();
    }
}
