//! A running task: the writes of its owner, each under a fence, and finding those with no owner.

use std::time::Duration;

use super::{StoredTask, all};
use crate::{Cell, Result, Statement, Store};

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

/// The right to write to a running task. It is void once anyone else has ended that run.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Lease {
    /// The task's id.
    pub task: String,
    /// Which start of the task this is.
    pub fence: u64,
}

impl Store {
    /// Replaces a running task's status. Like every fenced write, it gives `None` and changes
    /// nothing if the lease is void.
    pub async fn set_status(&self, lease: &Lease, status: String) -> Result<Option<StoredTask>> {
        self.write(lease, fenced!("status = $3"), [status.into()]).await
    }

    /// Replaces a running task's checkpoint, and says whether the lease held.
    pub async fn set_checkpoint(&self, lease: &Lease, checkpoint: String) -> Result<bool> {
        let sql = "INSERT INTO callboard_task_parts (task, part, body)
            SELECT id, 'checkpoint', $3 FROM callboard_tasks
            WHERE id = $1 AND fence = $2 AND stage = 'running' {lock}
            ON CONFLICT (task, part) DO UPDATE SET body = excluded.body RETURNING task";
        let cells = [(&lease.task).into(), lease.fence.into(), checkpoint.into()];
        Ok(!self.run(sql, cells).await?.is_empty())
    }

    /// Ends a running task for good.
    pub async fn finish(
        &self,
        lease: &Lease,
        status: String,
        outcome: Option<String>,
    ) -> Result<Option<StoredTask>> {
        let sql = fenced!("stage = 'finished', expires = {now} + keep, status = $3, outcome = $4");
        self.write(lease, sql, [status.into(), outcome.into()]).await
    }

    /// Puts a running task back in the queue for up to `queue_for`, to go on with the same attempt.
    pub async fn hand_over(
        &self,
        lease: &Lease,
        status: String,
        queue_for: Duration,
    ) -> Result<Option<StoredTask>> {
        let sql = fenced!(
            "stage = 'queued', owner = NULL, status = $3, attempts = attempts - 1, is_retry = 0,
            due = {now}, expires = {now} + $4"
        );
        self.write(lease, sql, [status.into(), queue_for.into()]).await
    }

    /// Queues a running task for its next attempt, due after `delay` and for up to `queue_for`.
    pub async fn retry(
        &self,
        lease: &Lease,
        status: String,
        delay: Duration,
        queue_for: Duration,
    ) -> Result<Option<StoredTask>> {
        let sql = fenced!(
            "stage = 'queued', owner = NULL, status = $3, is_retry = 1,
            due = {now} + $4, expires = {now} + $4 + $5"
        );
        self.write(lease, sql, [status.into(), delay.into(), queue_for.into()]).await
    }

    async fn write<const N: usize>(
        &self,
        lease: &Lease,
        sql: &'static str,
        more: [Cell; N],
    ) -> Result<Option<StoredTask>> {
        let cells: Vec<_> =
            [(&lease.task).into(), lease.fence.into()].into_iter().chain(more).collect();
        Ok(all(self.database.run(vec![Statement::new(sql, cells)]).await?).pop())
    }

    /// The running tasks that this member owns.
    pub async fn owned(&self) -> Result<Vec<StoredTask>> {
        let sql =
            with_columns!("SELECT", " FROM callboard_tasks WHERE stage = 'running' AND owner = $1");
        self.run(sql, [(&self.who.member).into()]).await.map(all)
    }

    /// This server's running tasks, of any deployment, whose owners' leases have run out.
    pub async fn abandoned(&self) -> Result<Vec<StoredTask>> {
        let sql = with_columns!(
            "SELECT",
            " FROM callboard_tasks WHERE stage = 'running' AND server = $1 AND owner <> $2
                AND owner NOT IN (SELECT id FROM callboard_members WHERE lease_ends >= {now})"
        );
        self.run(sql, [(&self.who.server).into(), (&self.who.member).into()]).await.map(all)
    }
}
