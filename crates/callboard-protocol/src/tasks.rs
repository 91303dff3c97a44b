//! Tasks on the wire: the core ones of 2025-11-25, and the extension to 2026-07-28.

use std::time::{Duration, SystemTime};

use serde::Serialize;

use crate::{ObjectWriter, Revision};

/// The extension's name among capabilities.
pub const EXTENSION: &str = "io.modelcontextprotocol/tasks";
/// The `_meta` key that ties a 2025-11-25 message to its task.
pub const RELATED_TASK: &str = "io.modelcontextprotocol/related-task";

/// What a client is told of where a task stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum TaskStatus {
    /// Queued or running.
    Working,
    /// Waiting for the client's answer.
    InputRequired,
    /// Over, with a result.
    Completed,
    /// Over, with an error.
    Failed,
    /// Over, because the client said so.
    Cancelled,
}

/// The members that every message about a task has.
#[derive(Clone, Debug)]
pub struct TaskInfo<'a> {
    /// Its id.
    pub id: &'a str,
    /// Where it stands.
    pub status: TaskStatus,
    /// What is happening, for people.
    pub message: Option<&'a str>,
    /// When it was created.
    pub created: SystemTime,
    /// When it last changed.
    pub updated: SystemTime,
    /// How long after its creation it can surely still be read.
    pub ttl: Duration,
    /// How often to ask about it.
    pub poll_interval: Duration,
}

impl TaskInfo<'_> {
    /// Writes the members under the names that the revision has for them.
    pub fn write(&self, revision: Revision, task: &mut ObjectWriter<'_>) {
        let time = |time| humantime::format_rfc3339_millis(time).to_string();
        let (ttl, poll_interval) = if revision.is_modern() {
            ("ttlMs", "pollIntervalMs")
        } else {
            ("ttl", "pollInterval")
        };
        task.value("taskId", self.id);
        task.value("status", &self.status);
        task.optional("statusMessage", self.message.as_ref());
        task.value("createdAt", &time(self.created));
        task.value("lastUpdatedAt", &time(self.updated));
        task.milliseconds(ttl, self.ttl);
        task.milliseconds(poll_interval, self.poll_interval);
    }
}
