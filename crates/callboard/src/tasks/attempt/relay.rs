//! An attempt as its handler's client: it takes progress, checkpoints and questions.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use serde_json::Value;
use tokio::sync::oneshot;
use tokio::time::{Instant, timeout};

use super::settle::Verdict;
use super::{Attempt, SAVE_EVERY};
use crate::runtime::call::Call;
use crate::runtime::ending::{Ending, Stop};
use crate::runtime::entry::Pending;
use crate::runtime::relay::{Notice, Relay, Request};
use crate::storage::persistently;
use crate::tasks::Answers;
use crate::{HandlerError, RawQuestion};

impl Attempt {
    pub(crate) fn is_asking(&self) -> bool {
        !self.live.lock().awaited.is_empty()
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
        let verdict = Verdict::of(call, ending);
        self.live.lock().verdict = Some(verdict);
        self.changed.notify_one();
    }
}
