//! Tasks: queued, running under a fenced lease or waiting, and at last finished for good.

use std::time::Duration;

use crate::{Result, Row, Store};
pub use history::{History, STATUSES};
pub use journal::{Addition, Written};
pub use queue::{Claimed, NewTask, Queued};
pub use runs::{Lease, Retry};
pub use sequels::Sequel;
pub use strays::Stranded;
pub use waiting::Waiting;

/// A time that no clock will reach.
const NEVER: u64 = 1 << 52;

/// A task that outwaits the queue is ended, and so is kept for as long as any that has ended.
pub(crate) const PURGE: &str = "DELETE FROM callboard_tasks WHERE id IN (
    SELECT id FROM callboard_tasks
    WHERE expires < {now} AND (stage <> 'queued' OR expires + keep < {now}) AND has_undo = 0
    LIMIT $1 {skip_locked}
) RETURNING id";

/// SQL with the columns of a [`StoredTask`], but for its outcome, between its two parts.
macro_rules! with_columns {
    ($before:expr, $after:expr) => {
        concat!(
            $before,
            " id, caller, tool, stage, version, owner, fence, attempts, max_attempts, created,",
            " updated, keep, status, deployment",
            $after
        )
    };
}

/// An update that takes effect only while the lease in `$1` and `$2` holds.
macro_rules! fenced {
    ($changes:literal) => {
        with_columns!(
            concat!(
                "UPDATE callboard_tasks SET version = version + 1, updated = {now}, ",
                $changes,
                " WHERE id = $1 AND fence = $2 AND stage = 'running' RETURNING"
            ),
            ""
        )
    };
}

// After the macros, which they use.
mod history;
mod journal;
mod keys;
mod questions;
mod queue;
mod runs;
mod sequels;
mod strays;
mod waiting;

/// Where a task is in its life.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    /// Waiting for a member to claim it.
    Queued,
    /// Owned by a member.
    Running,
    /// Waiting for a time or an answer, with no owner.
    Waiting,
    /// Over. It never changes again.
    Finished,
}

/// A task as it was at one moment.
#[derive(Clone, Debug, PartialEq)]
pub struct StoredTask {
    /// Its id.
    pub id: String,
    /// Who asked for it.
    pub caller: String,
    /// The tool's name.
    pub tool: String,
    /// Where it is in its life.
    pub stage: Stage,
    /// Grows with each write.
    pub version: u64,
    /// The member that runs it, or ran it last.
    pub owner: Option<String>,
    /// How many times it has started.
    pub fence: u64,
    /// The starts that count against `max_attempts`.
    pub attempts: u64,
    /// How many times it may start.
    pub max_attempts: u64,
    /// When it was created.
    pub created: u64,
    /// When it was last written.
    pub updated: u64,
    /// How long it is kept once finished.
    pub keep: Duration,
    /// What clients are shown of it.
    pub status: String,
    /// The deployment that may run it.
    pub deployment: String,
    /// Its result. Only [`Store::tasks`] reads this.
    pub outcome: Option<String>,
}

impl StoredTask {
    /// The lease of its latest run.
    pub fn lease(&self) -> Lease {
        Lease { task: self.id.clone(), fence: self.fence }
    }

    fn read(row: &mut Row) -> Self {
        Self {
            id: row.text(),
            caller: row.text(),
            tool: row.text(),
            stage: match &*row.text() {
                "queued" => Stage::Queued,
                "running" => Stage::Running,
                "waiting" => Stage::Waiting,
                _ => Stage::Finished,
            },
            version: row.number(),
            owner: row.optional_text(),
            fence: row.number(),
            attempts: row.number(),
            max_attempts: row.number(),
            created: row.number(),
            updated: row.number(),
            keep: Duration::from_millis(row.number()),
            status: row.text(),
            deployment: row.text(),
            outcome: row.optional_text(),
        }
    }
}

fn all(rows: Vec<Row>) -> Vec<StoredTask> {
    rows.into_iter().map(|mut row| StoredTask::read(&mut row)).collect()
}

impl Store {
    /// Ends a task with no outcome, whoever runs it. Gives `None` if it had already finished.
    pub async fn cancel(&self, id: &str, status: String) -> Result<Option<StoredTask>> {
        let sql = with_columns!(
            "UPDATE callboard_tasks SET stage = 'finished', status = $3, version = version + 1,
                updated = {now}, expires = {now} + keep
            WHERE id = $1 AND server = $2 AND stage <> 'finished' RETURNING",
            ""
        );
        Ok(all(self.run(sql, [id.into(), (&self.who.server).into(), status.into()]).await?).pop())
    }

    /// Those of these tasks that exist and have not expired, with their outcomes.
    pub async fn tasks(&self, ids: &[String]) -> Result<Vec<StoredTask>> {
        let sql = with_columns!(
            "SELECT",
            ", outcome FROM callboard_tasks
            WHERE id IN ({list}) AND server = $2
                AND (stage <> 'finished' OR expires >= {now})"
        );
        self.run(sql, [ids.into(), (&self.who.server).into()]).await.map(all)
    }

    /// A caller's tasks in this deployment, by `created` and `id`, starting after such a pair.
    pub async fn list(
        &self,
        caller: &str,
        (created, id): (u64, &str),
        most: usize,
    ) -> Result<Vec<StoredTask>> {
        let sql = with_columns!(
            "SELECT",
            " FROM callboard_tasks
            WHERE deployment = $1 AND caller = $2 AND (created, id) > ($3, $4)
                AND (stage <> 'finished' OR expires >= {now})
            ORDER BY created, id LIMIT $5"
        );
        let deployment = &self.who.deployment;
        let cells = [deployment.into(), caller.into(), created.into(), id.into(), most.into()];
        self.run(sql, cells).await.map(all)
    }
}
