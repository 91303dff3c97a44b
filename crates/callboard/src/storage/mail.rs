//! What one process asks of another that shares its store.

use std::sync::Arc;

use callboard_store::StoreError;
use serde::{Deserialize, Serialize};

use crate::runtime::Runtime;
use crate::tasks::Answers;

#[derive(Serialize, Deserialize)]
pub(crate) enum Letter {
    /// To the questions of a task that the recipient runs.
    TaskAnswers { task: String, answers: Answers },
}

impl Runtime {
    /// Gives false if the member is gone.
    pub(crate) async fn mail(
        self: &Arc<Self>,
        member: &str,
        letter: Letter,
    ) -> Result<bool, StoreError> {
        let store = self.storage.store()?;
        if member == store.identity().member {
            self.read(letter).await;
            return Ok(true);
        }
        store.send(member, serde_json::to_string(&letter).expect("letters are plain data")).await
    }

    pub(crate) async fn collect_mail(self: &Arc<Self>) -> Result<(), StoreError> {
        for letter in self.storage.store()?.collect().await? {
            // One from a later version, during an upgrade, is passed over.
            if let Ok(letter) = serde_json::from_str(&letter) {
                self.read(letter).await;
            }
        }
        Ok(())
    }

    async fn read(self: &Arc<Self>, letter: Letter) {
        match letter {
            Letter::TaskAnswers { task, answers } => {
                if let Some(attempt) = self.tasks.attempt(&task) {
                    attempt.answer(answers).await;
                }
            }
        }
    }
}
