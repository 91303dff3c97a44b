//! Tasks: queued, then running under a fenced lease, then finished for good.

use std::time::Duration;

use crate::{Cell, Result, Row, Statement, Store};

pub(crate) const PURGE: &str = "DELETE FROM callboard_tasks WHERE id IN (
    SELECT id FROM callboard_tasks WHERE expires < {now} LIMIT $1 {skip_locked}
) RETURNING id";

/// SQL with the columns of a [`StoredTask`], but for its outcome, between its two parts.
macro_rules! with_columns {
    ($before:expr, $after:literal) => {
        concat!(
            $before,
            " id, caller, tool, stage, version, owner, fence, attempts, max_attempts, created,",
            " updated, keep, status",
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

/// Where a task is in its life.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    /// Waiting for a member to claim it.
    Queued,
    /// Owned by a member.
    Running,
    /// Over. It never changes again.
    Finished,
}

/// The right to write to a running task. It is void once anyone else has ended that run.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Lease {
    /// The task's id.
    pub task: String,
    /// Which start of the task this is.
    pub fence: u64,
}

/// A task to create.
#[derive(Clone, Debug)]
pub struct NewTask {
    /// Its id, which no one can guess.
    pub id: String,
    /// Who asked for it.
    pub caller: String,
    /// The tool's name.
    pub tool: String,
    /// What a member needs to start it. A task that starts now and only once needs none.
    pub input: Option<String>,
    /// What clients are shown of it.
    pub status: String,
    /// How many times it may start.
    pub max_attempts: u64,
    /// How long it is kept once finished.
    pub keep: Duration,
    /// How long it may wait in the queue. With `None`, this member starts it now.
    pub queue_for: Option<Duration>,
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
                _ => Stage::Finished,
            },
            version: row.number(),
            owner: row.optional(),
            fence: row.number(),
            attempts: row.number(),
            max_attempts: row.number(),
            created: row.number(),
            updated: row.number(),
            keep: Duration::from_millis(row.number()),
            status: row.text(),
            outcome: row.optional(),
        }
    }
}

fn all(rows: Vec<Row>) -> Vec<StoredTask> {
    rows.into_iter().map(|mut row| StoredTask::read(&mut row)).collect()
}

/// A task that this member has just taken from the queue.
#[derive(Debug)]
pub struct Claimed {
    /// The task.
    pub task: StoredTask,
    /// Whether it was queued by [`Store::retry`].
    pub is_retry: bool,
    /// How long it had been due.
    pub waited: Duration,
    /// Its input.
    pub input: String,
    /// Its last checkpoint.
    pub checkpoint: Option<String>,
}

/// The queued tasks of one tool and one caller.
#[derive(Debug, PartialEq)]
pub struct Queued {
    /// The tool's name.
    pub tool: String,
    /// The caller.
    pub caller: String,
    /// How many there are.
    pub count: usize,
    /// Whether any may start now.
    pub is_due: bool,
}

impl Store {
    /// Commits a new task. To start one now, this member's lease must be live.
    pub async fn create(&self, task: NewTask) -> Result<StoredTask> {
        let insert = with_columns!(
            "INSERT INTO callboard_tasks (
                id, server, deployment, caller, tool, status, max_attempts, keep, stage, owner,
                fence, attempts, expires, version, created, updated, due, is_retry
            ) VALUES (
                $1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $11, {now} + $12, 1,
                {now}, {now}, {now}, 0
            ) RETURNING",
            ""
        );
        let (who, starts_now) = (&self.who, task.queue_for.is_none());
        let cells = [
            (&task.id).into(),
            (&who.server).into(),
            (&who.deployment).into(),
            task.caller.into(),
            task.tool.into(),
            task.status.into(),
            task.max_attempts.into(),
            task.keep.into(),
            if starts_now { "running" } else { "queued" }.into(),
            starts_now.then(|| who.member.clone()).into(),
            u64::from(starts_now).into(),
            task.queue_for.map_or(Cell::Integer(None), Into::into),
        ];
        let input = task.input.map(|input| {
            let sql =
                "INSERT INTO callboard_task_parts (task, part, body) VALUES ($1, 'input', $2)";
            Statement::new(sql, [task.id.into(), input.into()])
        });
        let statements = [Statement::new(insert, cells)].into_iter().chain(input).collect();
        let created = all(self.database.run(statements).await?).pop();
        created.ok_or_else(|| crate::StoreError::Failed("the task was not stored".into()))
    }

    /// Takes up to `most` of this deployment's tasks that are due, oldest first. No other member
    /// gets the same ones.
    pub async fn claim(&self, tool: &str, most: usize, status: &str) -> Result<Vec<Claimed>> {
        let sql = with_columns!(
            "WITH chosen AS MATERIALIZED (
                SELECT id AS task FROM callboard_tasks {by_queue}
                WHERE stage = 'queued' AND deployment = $1 AND tool = $2
                    AND due <= {now} AND expires >= {now}
                ORDER BY due LIMIT $3 {skip_locked}
            ) UPDATE callboard_tasks SET
                stage = 'running', owner = $4, status = $5, fence = fence + 1,
                attempts = attempts + 1, version = version + 1, updated = {now}, expires = NULL
            WHERE id IN (SELECT task FROM chosen) RETURNING",
            ", outcome, is_retry, updated - due,
                (SELECT body FROM callboard_task_parts WHERE task = id AND part = 'input'),
                (SELECT body FROM callboard_task_parts WHERE task = id AND part = 'checkpoint')"
        );
        let (deployment, member) = (&self.who.deployment, &self.who.member);
        let cells = [deployment.into(), tool.into(), most.into(), member.into(), status.into()];
        let read = |mut row: Row| Claimed {
            task: StoredTask::read(&mut row),
            is_retry: row.number() > 0,
            waited: Duration::from_millis(row.number()),
            input: row.text(),
            checkpoint: row.optional(),
        };
        let mut claimed: Vec<_> = self.run(sql, cells).await?.into_iter().map(read).collect();
        claimed.sort_by_key(|one| std::cmp::Reverse(one.waited));
        Ok(claimed)
    }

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
            WHERE id IN ({list}) AND server = $2 AND coalesce(expires, {now}) >= {now}"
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
                AND coalesce(expires, {now}) >= {now}
            ORDER BY created, id LIMIT $5"
        );
        let deployment = &self.who.deployment;
        let cells = [deployment.into(), caller.into(), created.into(), id.into(), most.into()];
        self.run(sql, cells).await.map(all)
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

    /// Counts this deployment's queue.
    pub async fn queued(&self) -> Result<Vec<Queued>> {
        let sql = "SELECT tool, caller, count(*), count(*) FILTER (WHERE due <= {now})
            FROM callboard_tasks {by_queue} WHERE stage = 'queued' AND deployment = $1
            GROUP BY tool, caller";
        let read = |mut row: Row| Queued {
            tool: row.text(),
            caller: row.text(),
            count: row.number() as usize,
            is_due: row.number() > 0,
        };
        Ok(self.run(sql, [(&self.who.deployment).into()]).await?.into_iter().map(read).collect())
    }
}
