//! How a task comes to run: it is created, and unless it starts at once, claimed from the queue.

use std::time::Duration;

use super::{StoredTask, all};
use crate::{Cell, Result, Row, Statement, Store, StoreError};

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
    /// What tells a later deployment whether the task is its own. It is kept only with an input.
    pub home: Option<String>,
    /// What clients are shown of it.
    pub status: String,
    /// How many times it may start.
    pub max_attempts: u64,
    /// How long it is kept once finished.
    pub keep: Duration,
    /// How long it may wait in the queue. With `None`, this member starts it now.
    pub queue_for: Option<Duration>,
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
    /// Whether any may start now, suspects aside.
    pub is_due: bool,
    /// Whether a suspect may: a task that has one attempt left, and whose last was cut off.
    pub has_suspect_due: bool,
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
        let home = task.home.filter(|_| task.input.is_some());
        let parts =
            [("input", task.input), ("home", home)].into_iter().filter_map(|(part, body)| {
                let sql = "INSERT INTO callboard_task_parts (task, part, body) VALUES ($1, $2, $3)";
                Some(Statement::new(sql, [(&task.id).into(), part.into(), body?.into()]))
            });
        let statements = [Statement::new(insert, cells)].into_iter().chain(parts).collect();
        let created = all(self.database.run(statements).await?).pop();
        created.ok_or_else(|| StoreError::Failed("the task was not stored".into()))
    }

    /// Takes up to `most` of this deployment's tasks that are due, oldest first. No other member
    /// gets the same ones, and none is a [suspect](Queued::has_suspect_due).
    pub async fn claim(&self, tool: &str, most: usize, status: &str) -> Result<Vec<Claimed>> {
        self.take(tool, most, Some(status.into())).await
    }

    /// Takes the oldest suspect that is due. It keeps the status that it was queued with.
    pub async fn claim_suspect(&self, tool: &str) -> Result<Vec<Claimed>> {
        self.take(tool, 1, None).await
    }

    async fn take(&self, tool: &str, most: usize, status: Option<String>) -> Result<Vec<Claimed>> {
        let sql = with_columns!(
            "WITH chosen AS MATERIALIZED (
                SELECT id AS task FROM callboard_tasks {by_queue}
                WHERE stage = 'queued' AND deployment = $1 AND tool = $2
                    AND due <= {now} AND expires >= {now}
                    AND (is_retry > 0 AND attempts + 1 >= max_attempts) = ($5 IS NULL)
                ORDER BY due LIMIT $3 {skip_locked}
            ) UPDATE callboard_tasks SET
                stage = 'running', owner = $4, status = coalesce($5, status), fence = fence + 1,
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
            checkpoint: row.optional_text(),
        };
        let mut claimed: Vec<_> = self.run(sql, cells).await?.into_iter().map(read).collect();
        claimed.sort_by_key(|one| std::cmp::Reverse(one.waited));
        Ok(claimed)
    }

    /// Counts this deployment's queue.
    pub async fn queued(&self) -> Result<Vec<Queued>> {
        let sql = "SELECT tool, caller, count(*), count(*) FILTER (WHERE due <= {now}),
                count(*) FILTER (WHERE due <= {now} AND is_retry > 0 AND attempts + 1 >= max_attempts)
            FROM callboard_tasks {by_queue} WHERE stage = 'queued' AND deployment = $1
            GROUP BY tool, caller";
        let read = |mut row: Row| {
            let (tool, caller, count) = (row.text(), row.text(), row.number() as usize);
            let (due, suspects) = (row.number(), row.number());
            Queued { tool, caller, count, is_due: due > suspects, has_suspect_due: suspects > 0 }
        };
        Ok(self.run(sql, [(&self.who.deployment).into()]).await?.into_iter().map(read).collect())
    }
}
