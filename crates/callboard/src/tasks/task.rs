//! A task as it is stored and as clients are shown it.
//!
//! The serialized forms here are part of the store's format.

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime};

use callboard_protocol::tasks::{TaskInfo, TaskStatus};
use callboard_protocol::{ObjectWriter, Revision, RpcError, ToolResult};
use callboard_store::{Stage, StoredTask};
use serde::{Deserialize, Serialize};

use super::blame::Trial;
use crate::runtime::{Progress, RawQuestion};
use crate::storage::to_json;

/// As often as a running task's status is saved.
const POLL_INTERVAL: Duration = Duration::from_secs(1);

#[derive(Clone)]
pub(crate) struct Task {
    pub(super) stored: StoredTask,
    pub(super) status: Status,
}

/// The store's index of tasks by status reads its JSON: `state` comes first, and `questions` is always there.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Status {
    pub(super) state: State,
    pub(super) message: Option<String>,
    pub(super) progress: Option<Progress>,
    /// By keys that are never used twice.
    pub(super) questions: BTreeMap<String, RawQuestion>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) trial: Option<Trial>,
}

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum State {
    #[default]
    Working,
    Succeeded,
    /// It has a result with `isError`.
    ToolError,
    /// It has a JSON-RPC error.
    Failed,
    Cancelled,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum TaskResult {
    Result(ToolResult),
    Error(RpcError),
}

pub(super) fn is_an_id(text: &str) -> bool {
    text.len() == 32 && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

impl Status {
    pub(super) fn saying(state: State, message: impl Into<String>) -> Self {
        Self { state, message: Some(message.into()), ..Self::default() }
    }
}

impl TaskResult {
    pub(super) fn interrupted() -> Self {
        let message = "The task was interrupted because its server stopped. It was not run again, \
                       and may have done part of its work.";
        Self::Error(RpcError::new(RpcError::INTERRUPTED, message))
    }

    /// The final status that goes with it, and itself as it is stored.
    pub(super) fn into_stored(self) -> (Status, Option<String>) {
        let status = match &self {
            Self::Result(result) if result.is_error => {
                Status::saying(State::ToolError, callboard_protocol::excerpt(&result.text()))
            }
            Self::Result(_) => Status { state: State::Succeeded, ..Status::default() },
            Self::Error(error) => Status::saying(State::Failed, &error.message),
        };
        (status, Some(to_json(&self)))
    }
}

impl From<StoredTask> for Task {
    fn from(stored: StoredTask) -> Self {
        let state = if stored.stage == Stage::Finished { State::Failed } else { State::Working };
        let unreadable = |_| Status::saying(state, "Its stored status cannot be read");
        Self { status: serde_json::from_str(&stored.status).unwrap_or_else(unreadable), stored }
    }
}

impl Task {
    /// One that is over, though the store does not say so.
    pub(super) fn ended(task: &StoredTask, status: Status) -> Self {
        let (stage, version) = (Stage::Finished, u64::MAX);
        Self { stored: StoredTask { stage, version, ..task.clone() }, status }
    }

    pub(super) fn is_over(&self) -> bool {
        self.stored.stage == Stage::Finished
    }

    /// Of a task that is over.
    pub(super) fn outcome(&self) -> TaskResult {
        let stored =
            self.stored.outcome.as_deref().and_then(|json| serde_json::from_str(json).ok());
        stored.unwrap_or_else(|| {
            TaskResult::Error(match self.status.state {
                State::Cancelled => RpcError::new(RpcError::INTERRUPTED, "The task was cancelled"),
                _ => RpcError::internal("The task's outcome is no longer stored"),
            })
        })
    }

    fn wire_status(&self, revision: Revision) -> TaskStatus {
        match self.status.state {
            State::Working if self.status.questions.is_empty() => TaskStatus::Working,
            State::Working => TaskStatus::InputRequired,
            State::Succeeded => TaskStatus::Completed,
            State::ToolError if revision.is_modern() => TaskStatus::Completed,
            State::ToolError | State::Failed => TaskStatus::Failed,
            State::Cancelled => TaskStatus::Cancelled,
        }
    }

    pub(super) fn write(&self, revision: Revision, members: &mut ObjectWriter<'_>) {
        let StoredTask { id, created, updated, keep, .. } = &self.stored;
        let time = |milliseconds| SystemTime::UNIX_EPOCH + Duration::from_millis(milliseconds);
        let info = TaskInfo {
            id,
            status: self.wire_status(revision),
            message: self.status.message.as_deref(),
            created: time(*created),
            updated: time(*updated),
            // The protocol counts from creation. A task is kept from its end, however late.
            ttl: *keep + Duration::from_millis(updated.saturating_sub(*created)),
            poll_interval: POLL_INTERVAL,
        };
        info.write(revision, members);
    }

    /// With its questions or its outcome, where the revision has those in place.
    pub(super) fn write_in_full(&self, revision: Revision, members: &mut ObjectWriter<'_>) {
        self.write(revision, members);
        match self.wire_status(revision) {
            _ if !revision.is_modern() => {}
            TaskStatus::InputRequired => members.value("inputRequests", &self.status.questions),
            TaskStatus::Completed | TaskStatus::Failed => match self.outcome() {
                TaskResult::Error(error) => members.value("error", &error),
                TaskResult::Result(mut result) => members.object("result", |members| {
                    members.optional("_meta", result.meta.take().as_ref());
                    members.value("resultType", "complete");
                    result.write(revision, members);
                }),
            },
            TaskStatus::Working | TaskStatus::Cancelled => {}
        }
    }
}
