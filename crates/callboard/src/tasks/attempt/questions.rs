//! An attempt's questions. A resumable task's are stored, so that a later run gets their answers.

use serde_json::Value;
use tokio::sync::oneshot;
use tokio::time::Instant;

use super::Attempt;
use crate::outcome::{HandlerError, HandlerResult, Stop};
use crate::runtime::{JournalEntry, Origin, RawQuestion};
use crate::storage::{StoreResult, to_json};
use crate::supervision::offload;
use crate::tasks::answers::{Answers, StoredQuestion};

fn answer_in(question: &StoredQuestion) -> Option<Result<Value, String>> {
    let Some(json) = &question.answer else { return question.refusal.clone().map(Err) };
    offload(json.get().len(), || serde_json::from_str(json.get())).ok().map(Ok)
}

impl Attempt {
    pub(crate) fn is_asking(&self) -> bool {
        !self.live.lock().awaited.is_empty()
    }

    /// Passes over keys that are not awaited.
    pub(crate) async fn answer(&self, answers: Answers) {
        let mut awaited = Vec::new();
        {
            let mut live = self.live.lock();
            for (key, answer) in answers {
                live.status.questions.remove(&key);
                awaited.extend(live.awaited.remove(&key).map(|waiting| (waiting, answer)));
            }
            live.last_heard =
                if awaited.is_empty() { live.last_heard } else { Some(Instant::now()) };
        }
        if !awaited.is_empty() {
            awaited.into_iter().for_each(|(waiting, answer)| _ = waiting.send(answer));
            self.save().await;
        }
    }

    /// Looks for answers that another process has stored, if the task has been written to since
    /// the last look.
    pub(in crate::tasks) async fn catch_up(&self, version: u64) -> StoreResult<()> {
        if self.policy.is_resumable && self.is_asking() && self.live.lock().looked_at != version {
            let stored = self.ledger.questions_of(&self.lease.task).await?;
            let answers = stored.into_iter().filter_map(|(key, it)| Some((key, answer_in(&it)?)));
            self.answer(answers.collect()).await;
            self.live.lock().looked_at = version;
        }
        Ok(())
    }

    pub(super) async fn ask(&self, question: RawQuestion, origin: Origin) -> HandlerResult<Value> {
        // A prologue's question is asked by every run, so its answer outlasts checkpoints.
        let is_spent = matches!(origin, Origin::Body);
        let step = if let Origin::Step(step) = origin { Some(step) } else { None };
        let path = step.as_ref().map(|step| step.path());
        let (key, answer) = self.enter_question(&question, step).await?;
        let _open = OpenQuestion { attempt: self, key: &key, is_spent };
        self.live.lock().keys_of_steps.extend(path.map(|path| (path, key.clone())));
        if let Some(answer) = answer {
            return answer.map_err(HandlerError::new);
        } else if self.is_clean_up {
            return Err(HandlerError::internal("a clean-up has no client to ask").permanent());
        }
        let (sender, answer) = oneshot::channel();
        {
            let mut live = self.live.lock();
            live.awaited.insert(key.clone(), sender);
            live.status.questions.insert(key.clone(), question);
            self.pass_trial(&mut live, true);
            self.save_by(&mut live, Instant::now());
        }
        answer.await.map_err(|_| Stop::Cancelled)?.map_err(HandlerError::new)
    }

    /// Gives the question's key and any answer: an earlier run's, if that asked the same.
    async fn enter_question(
        &self,
        question: &RawQuestion,
        step: Option<Box<JournalEntry>>,
    ) -> Result<(String, Option<Result<Value, String>>), Stop> {
        let order = {
            let mut live = self.live.lock();
            live.asked += 1;
            (self.lease.fence, live.asked)
        };
        let key = format!("question_{}_{}", order.0, order.1);
        if !self.policy.is_resumable {
            return Ok((key, None));
        }

        let asked = question.digest();
        let stored =
            self.patiently("a question", || self.ledger.questions_of(&self.lease.task)).await;
        let earlier = {
            let taken = &mut self.live.lock().inherited;
            let is_it = |(key, it): &(String, StoredQuestion)| {
                let is_own = |its: &JournalEntry| {
                    step.as_ref().is_some_and(|step| step.path() == its.path())
                };
                it.asked == asked
                    && it.order.0 < order.0
                    && !taken.contains(key)
                    && it.step.as_deref().is_none_or(is_own)
            };
            let earlier = stored.into_iter().filter(is_it).min_by_key(|(_, it)| it.order);
            earlier.inspect(|(key, _)| _ = taken.insert(key.clone()))
        };
        if let Some((key, earlier)) = earlier {
            return Ok((key, answer_in(&earlier)));
        }

        let body = to_json(&StoredQuestion { asked, order, answer: None, refusal: None, step });
        let add =
            async || self.ledger.storage.store.add_question(&self.lease, &key, body.clone()).await;
        match self.patiently("a question", add).await {
            true => Ok((key, None)),
            false => Err(self.let_go().await),
        }
    }
}

/// Withdraws a question when the wait for it ends, answered or not.
struct OpenQuestion<'a> {
    attempt: &'a Attempt,
    key: &'a str,
    /// Whether the next checkpoint uses up its answer.
    is_spent: bool,
}

impl Drop for OpenQuestion<'_> {
    fn drop(&mut self) {
        let Self { attempt, key, is_spent } = *self;
        let mut live = attempt.live.lock();
        live.awaited.remove(key);
        live.last_heard = Some(Instant::now());
        live.spent.extend((attempt.policy.is_resumable && is_spent).then(|| key.into()));
        if live.status.questions.remove(key).is_some() {
            attempt.save_by(&mut live, Instant::now());
        }
        attempt.changed.notify_one();
    }
}
