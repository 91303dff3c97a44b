//! Tasks that only wait, for a time or an answer. They have no owner and do not expire.

use std::time::Duration;

use super::{Lease, NEVER, StoredTask};
use crate::{Result, Statement, Store};

/// Bounds the work of one write.
const BATCH: usize = 1000;

/// The waiting tasks of one tool and one caller.
#[derive(Debug, PartialEq)]
pub struct Waiting {
    /// The tool's name.
    pub tool: String,
    /// The caller.
    pub caller: String,
    /// How many there are.
    pub count: usize,
}

impl Store {
    /// Has a running task wait for so long, or for an answer, and then go on with the same attempt.
    /// It is due at once if it is no longer at the version `seen`, since an answer may have come.
    pub async fn park(
        &self,
        lease: &Lease,
        status: String,
        (wait, seen): (Duration, Option<u64>),
    ) -> Result<Option<StoredTask>> {
        let sql = fenced!(
            "stage = 'waiting', owner = NULL, status = $3, attempts = attempts - 1, is_retry = 0,
            due = {now} + CASE WHEN $5 IN (0, version) THEN $4 ELSE 0 END"
        );
        self.write(lease, sql, [status.into(), wait.into(), seen.unwrap_or(0).into()]).await
    }

    /// How long it is until the first of this server's waiting tasks is due.
    pub async fn next_due(&self) -> Result<Option<Duration>> {
        let sql = "SELECT due - {now} FROM callboard_tasks
            WHERE stage = 'waiting' AND server = $1 ORDER BY due LIMIT 1";
        let mut rows = self.run(sql, [(&self.who.server).into()]).await?;
        Ok(rows.pop().map(|mut row| Duration::from_millis(row.number())))
    }

    /// Queues some of this server's waiting tasks that are due, and gives the tool of each. They
    /// stay in the queue for as long as it takes.
    pub async fn wake_due(&self) -> Result<Vec<String>> {
        let sql = "WITH chosen AS MATERIALIZED (
                SELECT id AS task FROM callboard_tasks
                WHERE stage = 'waiting' AND server = $1 AND due <= {now}
                ORDER BY due LIMIT $2 {skip_locked}
            ) UPDATE callboard_tasks SET stage = 'queued', expires = $3
            WHERE id IN (SELECT task FROM chosen) RETURNING tool";
        let rows = self.run(sql, [(&self.who.server).into(), BATCH.into(), NEVER.into()]).await?;
        Ok(rows.into_iter().map(|mut row| row.text()).collect())
    }

    /// Counts this deployment's waiting tasks. It takes time in proportion to them.
    pub async fn waiting(&self) -> Result<Vec<Waiting>> {
        let sql = "SELECT tool, caller, count(*) FROM callboard_tasks {by_waiting}
            WHERE stage = 'waiting' AND server = $1 AND deployment = $2 GROUP BY tool, caller";
        let cells = [(&self.who.server).into(), (&self.who.deployment).into()];
        let read = |mut row: crate::Row| Waiting {
            tool: row.text(),
            caller: row.text(),
            count: row.number() as usize,
        };
        Ok(self.run(sql, cells).await?.into_iter().map(read).collect())
    }

    /// For tests: whether any of this server's tasks is queued, running, due `soon`, or to be cleaned up.
    pub async fn has_work(&self, soon: Duration) -> Result<bool> {
        let sql = "SELECT id FROM callboard_tasks WHERE server = $1 AND CASE stage
            WHEN 'finished' THEN has_undo > 0 WHEN 'waiting' THEN due <= {now} + $2 ELSE 1 = 1 END LIMIT 1";
        Ok(!self.run(sql, [(&self.who.server).into(), soon.into()]).await?.is_empty())
    }

    /// For tests: makes this server's unfinished tasks older by `time`, and ends any delay in its queue.
    pub async fn skip(&self, time: Duration) -> Result<()> {
        let sql = "UPDATE callboard_tasks SET created = created - $2,
                due = CASE WHEN stage = 'queued' THEN {now} ELSE due - $2 END
            WHERE server = $1 AND stage <> 'finished'";
        let statement = Statement::new(sql, [(&self.who.server).into(), time.into()]);
        self.database.run(vec![statement]).await.map(drop)
    }
}
