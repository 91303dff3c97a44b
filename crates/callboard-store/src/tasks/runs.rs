//! A running task: the writes of its owner, each under a fence, and finding those with no owner.

use std::time::Duration;

use super::{StoredTask, all};
use crate::{Cell, Result, Statement, Store};

/// The right to write to a running task. It is void once anyone else has ended that run.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Lease {
    /// The task's id.
    pub task: String,
    /// Which start of the task this is.
    pub fence: u64,
}

impl Lease {
    /// Gives a row if the lease holds.
    pub(super) fn set_part(&self, part: &str, body: String) -> Statement {
        let sql = "INSERT INTO callboard_task_parts (task, part, body)
            SELECT id, $3, $4 FROM callboard_tasks
            WHERE id = $1 AND fence = $2 AND stage = 'running' {lock}
            ON CONFLICT (task, part) DO UPDATE SET body = excluded.body RETURNING task";
        Statement::new(sql, [(&self.task).into(), self.fence.into(), part.into(), body.into()])
    }

    pub(super) fn forget_questions(&self, keys: &[String]) -> Option<Statement> {
        let sql = "DELETE FROM callboard_task_parts WHERE part IN ({list}) AND task =
            (SELECT id FROM callboard_tasks WHERE id = $2 AND fence = $3 AND stage = 'running')";
        let forget = || Statement::new(sql, [keys.into(), (&self.task).into(), self.fence.into()]);
        (!keys.is_empty()).then(forget)
    }

    /// Adds this run to the history of a task that has just been queued again.
    fn note_end(&self, how: &str) -> [Statement; 2] {
        let note = "INSERT INTO callboard_task_parts (task, part, body)
            SELECT id, 'attempt_' || fence, '[' || coalesce(started, created) || ',' || updated || $3
            FROM callboard_tasks WHERE id = $1 AND fence = $2 AND stage = 'queued'
            ON CONFLICT DO NOTHING";
        let clear = "UPDATE callboard_tasks SET started = NULL
            WHERE id = $1 AND fence = $2 AND stage = 'queued'";
        let (task, fence, how) = (&self.task, self.fence, format!(",\"{how}\"]"));
        [
            Statement::new(note, [task.into(), fence.into(), how.into()]),
            Statement::new(clear, [task.into(), fence.into()]),
        ]
    }
}

/// How to queue a task whose run was cut off.
#[derive(Clone, Debug)]
pub struct Retry {
    /// That run's lease.
    pub lease: Lease,
    /// What clients are shown of the task.
    pub status: String,
    /// How soon it is due.
    pub delay: Duration,
    /// Whether that run counts against its attempts.
    pub is_counted: bool,
}

impl Store {
    /// Replaces a running task's status. Like every fenced write, it gives `None` and changes
    /// nothing if the lease is void.
    pub async fn set_status(&self, lease: &Lease, status: String) -> Result<Option<StoredTask>> {
        self.write(lease, fenced!("status = $3"), [status.into()]).await
    }

    /// Replaces a running task's checkpoint, forgets the questions with these keys, and says
    /// whether the lease held.
    pub async fn set_checkpoint(
        &self,
        lease: &Lease,
        checkpoint: String,
        spent: &[String],
    ) -> Result<bool> {
        let mut statements = vec![lease.set_part("checkpoint", checkpoint)];
        statements.extend(lease.forget_questions(spent));
        Ok(!self.database.run(statements).await?.is_empty())
    }

    /// Keeps the true cause of a running task's failure, which no client is shown.
    pub async fn set_cause(&self, lease: &Lease, cause: String) -> Result<()> {
        self.database.run(vec![lease.set_part("cause", cause)]).await.map(drop)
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
        let cells = [(&lease.task).into(), lease.fence.into(), status.into(), queue_for.into()];
        let statements =
            [Statement::new(sql, cells)].into_iter().chain(lease.note_end("handed_over"));
        Ok(all(self.database.run(statements.collect()).await?).pop())
    }

    /// Queues running tasks for up to `queue_for`, in one transaction, so that whoever looks at
    /// what a dead member ran sees all of it or none. One whose lease is void is passed over.
    pub async fn retry(&self, mut tasks: Vec<Retry>, queue_for: Duration) -> Result<()> {
        let sql = fenced!(
            "stage = 'queued', owner = NULL, status = $3, is_retry = 1, attempts = attempts - $6,
            due = {now} + $4, expires = {now} + $4 + $5"
        );
        // In one order, so that two members who do this at once cannot deadlock.
        tasks.sort_by(|one, other| one.lease.task.cmp(&other.lease.task));
        let queue = |Retry { lease, status, delay, is_counted }| {
            let (task, fence) = ((&lease.task).into(), lease.fence.into());
            let refund = u64::from(!is_counted).into();
            let cells = [task, fence, status.into(), delay.into(), queue_for.into(), refund];
            [Statement::new(sql, cells)].into_iter().chain(lease.note_end("interrupted"))
        };
        self.database.run(tasks.into_iter().flat_map(queue).collect()).await.map(drop)
    }

    pub(super) async fn write<const N: usize>(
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
