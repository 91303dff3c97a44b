//! Answers to a task's questions. A resumable task's are committed before they are acknowledged.

use std::collections::BTreeMap;

use callboard_protocol::RawJson;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::ledger::Ledger;
use super::task::Task;
use crate::runtime::JournalEntry;
use crate::storage::{StoreResult, to_json};

/// By the question's key: the client's result, or why it gave none.
pub(crate) type Answers = BTreeMap<String, Result<Value, String>>;

/// Part of the store's format.
#[derive(Serialize, Deserialize)]
pub(super) struct StoredQuestion {
    /// A digest of the question. An answer to other words is no answer.
    pub(super) asked: [u8; 16],
    /// The run that asked, and which of its questions this was.
    pub(super) order: (u64, u64),
    pub(super) answer: Option<RawJson>,
    /// Why the client gave no answer.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) refusal: Option<String>,
    /// For a question that is a step, which then tells it from others in the same words.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) step: Option<Box<JournalEntry>>,
}

impl StoredQuestion {
    pub(super) fn is_open(&self) -> bool {
        self.answer.is_none() && self.refusal.is_none()
    }
}

/// Its JSON passes between the releases of a rolling upgrade.
#[derive(Serialize, Deserialize)]
pub(super) enum Letter {
    /// To the questions of a task that the recipient runs.
    TaskAnswers { task: String, answers: Answers },
}

impl Ledger {
    pub(super) async fn questions_of(
        &self,
        task: &str,
    ) -> StoreResult<BTreeMap<String, StoredQuestion>> {
        let read = |(key, body): (_, String)| Some((key, serde_json::from_str(&body).ok()?));
        Ok(self.storage.store.questions(task).await?.into_iter().filter_map(read).collect())
    }

    /// Takes out the questions that have been answered since the status was saved.
    pub(super) async fn drop_answered(&self, task: &mut Task) -> StoreResult<()> {
        if !task.status.questions.is_empty() {
            let stored = self.questions_of(&task.stored.id).await?;
            task.status
                .questions
                .retain(|key, _| stored.get(key).is_none_or(StoredQuestion::is_open));
        }
        Ok(())
    }

    /// The keys that still take an answer. Those of an interrupted run do, since its user may have
    /// had the form open all along.
    pub(super) async fn open_keys(&self, task: &Task) -> StoreResult<Vec<String>> {
        let stored = self.questions_of(&task.stored.id).await?.into_iter();
        let open = stored.filter(|(_, it)| it.is_open() && !task.is_over()).map(|(key, _)| key);
        Ok(open.chain(task.status.questions.keys().cloned()).collect())
    }

    /// Of two answers to one question, the first stands.
    pub(super) async fn answer_task(&self, task: &Task, answers: Answers) -> StoreResult<()> {
        let (id, store) = (task.stored.id.as_str(), &self.storage.store);
        let (mut stored, mut accepted) = (self.questions_of(id).await?, Answers::new());
        let mut are_all_stored = true;
        for (key, answer) in answers {
            let is_first = match (stored.remove(&key), &answer) {
                (Some(question), _) if !question.is_open() => false,
                (Some(open), answer) => {
                    let refusal = answer.as_ref().err().cloned();
                    let answer = answer.as_ref().ok().and_then(|value| RawJson::of(value).ok());
                    let answered =
                        StoredQuestion { answer, refusal, step: open.step.clone(), ..open };
                    store.answer_question((id, &key), to_json(&open), to_json(&answered)).await?
                }
                _ => {
                    are_all_stored = false;
                    true
                }
            };
            accepted.extend(is_first.then_some((key, answer)));
        }

        if !accepted.is_empty() {
            self.sleepers.note_due(std::time::Duration::ZERO);
        }
        if let Some(attempt) = self.attempt(id) {
            attempt.answer(accepted).await;
        } else if let Some(owner) = task.stored.owner.as_deref().filter(|_| !accepted.is_empty()) {
            let letter = Letter::TaskAnswers { task: id.into(), answers: accepted };
            match are_all_stored {
                // The letter only saves the owner from waiting for its next look at the store.
                true => _ = self.mail.send(owner, &letter).await,
                false => _ = self.mail.insist(owner, &letter).await?,
            }
        }
        Ok(())
    }
}
