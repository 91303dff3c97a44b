//! What a task's handler can do beyond any other.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::runtime::call::Call;
use crate::runtime::ending::Stop;
use crate::runtime::relay::Request;
use crate::{Context, HandlerError};
use callboard_schema::all_finite;

/// What a handler knows of its run.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct AttemptBrief {
    pub(crate) task: String,
    pub(crate) number: u64,
    pub(super) checkpoint: Option<String>,
    pub(super) is_resumable: bool,
}

impl Call {
    pub(crate) fn attempt(&self) -> Option<&AttemptBrief> {
        self.relayed()?.brief.attempt.as_ref()
    }
}

impl Context {
    /// The id of the task that this call runs, if it does. It is the same in every attempt, and
    /// whoever knows it may be able to read the result.
    pub fn task_id(&self) -> Option<&str> {
        self.call.attempt().map(|attempt| &*attempt.task)
    }

    /// Which attempt at a [`resumable`](crate::Tool::resumable) task this is, from 1. Only a
    /// server's death starts another: a graceful restart continues the same one.
    pub fn attempt(&self) -> u32 {
        self.call.attempt().map_or(1, |attempt| attempt.number.try_into().unwrap_or(u32::MAX))
    }

    /// Whether this run was stopped only so that another can go on with the task, as in a restart.
    /// What a cancelled run would undo, such a run should keep.
    pub fn is_handed_over(&self) -> bool {
        let is_resumable = self.call.attempt().is_some_and(|attempt| attempt.is_resumable);
        is_resumable && self.call.stop_reason() == Some(Stop::ShuttingDown)
    }

    /// The last [`checkpoint`](Self::checkpoint) of the task's earlier runs, if there was one.
    pub fn resumed<T: DeserializeOwned>(&self) -> Result<Option<T>, HandlerError> {
        self.call.state.lock().has_used_checkpoint = true;
        let saved = self.call.attempt().and_then(|attempt| attempt.checkpoint.as_deref());
        saved.map(serde_json::from_str).transpose().map_err(|error| {
            HandlerError::internal(format!("the task's checkpoint does not fit its type: {error}"))
        })
    }

    /// Saves where a resumable task would continue from, and returns once that is durable. It
    /// waits out a store that is unavailable, and fails if the task is no longer this run's.
    /// For any other tool it saves nothing.
    pub fn checkpoint<T: Serialize>(
        &self,
        state: &T,
    ) -> impl Future<Output = Result<(), HandlerError>> + Send + use<'_, T> {
        self.call.state.lock().has_used_checkpoint = true;
        let json = serde_json::to_string(state).map_err(HandlerError::from).and_then(|json| {
            match json.contains("null") && !all_finite(state) {
                true => Err(HandlerError::internal("a checkpoint has a number that is not finite")),
                false => Ok(json),
            }
        });
        async { self.call.request(Request::Checkpoint(json?)).await.map(drop) }
    }
}
