//! Queued tasks that nothing is going to run: those of a deployment that has gone, and those that
//! have waited too long.

use super::{StoredTask, all};
use crate::{Result, Statement, Store};

/// Bounds the work of one write.
const BATCH: usize = 256;

/// A task that another deployment of this server left in the queue.
#[derive(Debug, PartialEq)]
pub struct Stranded {
    /// The task's id.
    pub id: String,
    /// The tool's name.
    pub tool: String,
    /// The [`home`](crate::NewTask::home) that it was made or last adopted with.
    pub home: Option<String>,
}

impl Store {
    /// The tasks that have been due for a second, in other deployments that hold no lease.
    /// An idle process holds none either, but would have claimed them by then.
    pub async fn stranded(&self) -> Result<Vec<Stranded>> {
        let sql = "SELECT id, tool,
                (SELECT body FROM callboard_task_parts WHERE task = id AND part = 'home')
            FROM callboard_tasks {by_queue}
            WHERE stage = 'queued' AND deployment <> $1 AND server = $2 AND due < {now} - 1000
                AND deployment NOT IN
                    (SELECT deployment FROM callboard_members WHERE lease_ends >= {now})";
        let rows =
            self.run(sql, [(&self.who.deployment).into(), (&self.who.server).into()]).await?;
        let read = |mut row: crate::Row| Stranded {
            id: row.text(),
            tool: row.text(),
            home: row.optional_text().filter(|home| !home.is_empty()),
        };
        Ok(rows.into_iter().map(read).collect())
    }

    /// Moves those of these tasks that are still queued to this deployment and this home.
    pub async fn adopt(&self, ids: &[String], home: Option<&str>) -> Result<Vec<StoredTask>> {
        let take = with_columns!(
            "UPDATE callboard_tasks SET deployment = $2
            WHERE id IN ({list}) AND stage = 'queued' RETURNING",
            ""
        );
        let settle = "INSERT INTO callboard_task_parts (task, part, body)
            SELECT id, 'home', $3 FROM callboard_tasks WHERE id IN ({list}) AND deployment = $2
            ON CONFLICT (task, part) DO UPDATE SET body = excluded.body";
        let (own, home) = (&self.who.deployment, home.unwrap_or_default());
        let statements = [
            Statement::new(take, [ids.into(), own.into()]),
            Statement::new(settle, [ids.into(), own.into(), home.into()]),
        ];
        self.database.run(statements.into()).await.map(all)
    }

    /// Ends some of this server's tasks that have waited in the queue for as long as they may.
    pub async fn end_overdue(
        &self,
        status: String,
        outcome: Option<String>,
    ) -> Result<Vec<StoredTask>> {
        // Looked for first, since a write takes a lock even if it changes nothing.
        let find = "SELECT id FROM callboard_tasks
            WHERE expires < {now} AND stage = 'queued' AND server = $1 LIMIT $2";
        let found = self.run(find, [(&self.who.server).into(), BATCH.into()]).await?;
        let ids: Vec<_> = found.into_iter().map(|mut row| row.text()).collect();
        if ids.is_empty() {
            return Ok(Vec::new());
        }
        let end = with_columns!(
            "UPDATE callboard_tasks SET stage = 'finished', status = $2, outcome = $3,
                version = version + 1, updated = {now}, expires = {now} + keep
            WHERE id IN ({list}) AND stage = 'queued' AND expires < {now} RETURNING",
            ", outcome"
        );
        self.run(end, [ids.as_slice().into(), status.into(), outcome.into()]).await.map(all)
    }
}
