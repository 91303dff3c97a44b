//! How a task comes to run: it is created, and unless it starts at once, claimed from the queue.

use std::time::Duration;

use super::{StoredTask, all};
use crate::{Cell, Result, Row, Statement, Store, StoreError};

/// Each write to a task copies its row, so a longer input is kept apart.
const SHORT_INPUT: usize = 1024;

/// A task to create.
#[derive(Clone, Debug)]
pub struct NewTask {
    /// Its id, which no one can guess.
    pub id: String,
    /// Who asked for it.
    pub caller: String,
    /// The tool's name.
    pub tool: String,
    /// What a member needs to start it.
    pub input: Option<String>,
    /// Whether it starts now and only once, so that only an operator will read its input.
    pub runs_once: bool,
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
    /// Whether it has a journal.
    pub has_journal: bool,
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
    /// For how long the oldest has been due.
    pub longest_wait: Duration,
}

impl Store {
    /// Commits a new task. To start one now, this member's lease must be live.
    pub async fn create(&self, task: NewTask) -> Result<StoredTask> {
        let created = self.create_keyed(task, None).await?;
        created.ok_or_else(|| StoreError::Failed("the task was not stored".into()))
    }

    /// The same, but gives `None` if a task that this deployment made has the key.
    pub async fn create_keyed(
        &self,
        task: NewTask,
        key: Option<&str>,
    ) -> Result<Option<StoredTask>> {
        let insert = with_columns!(
            "INSERT INTO callboard_tasks (
                id, server, deployment, caller, tool, status, max_attempts, keep, stage, owner,
                fence, attempts, expires, version, created, updated, due, is_retry, started,
                task_key, key_scope, input
            ) VALUES (
                $1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $11, {now} + $12, 1,
                {now}, {now}, {now}, 0, CASE $11 WHEN 1 THEN {now} END, $13, $14, $15
            ) ON CONFLICT DO NOTHING RETURNING",
            ""
        );
        let (who, starts_now) = (&self.who, task.queue_for.is_none());
        let is_for_the_row =
            |input: &mut String| task.runs_once && key.is_none() && input.len() <= SHORT_INPUT;
        let mut input = task.input;
        let in_row = input.take_if(is_for_the_row);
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
            key.map(String::from).into(),
            key.map(|_| who.deployment.clone()).into(),
            in_row.into(),
        ];
        let home = task.home.filter(|_| input.is_some());
        let parts = [("input", input), ("home", home)].into_iter().filter_map(|(part, body)| {
            let sql = "INSERT INTO callboard_task_parts (task, part, body)
                    SELECT id, $2, $3 FROM callboard_tasks WHERE id = $1";
            Some(Statement::new(sql, [(&task.id).into(), part.into(), body?.into()]))
        });
        let statements = [Statement::new(insert, cells)].into_iter().chain(parts).collect();
        Ok(all(self.database.run(statements).await?).pop())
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
                attempts = attempts + 1, version = version + 1, updated = {now}, expires = NULL,
                started = coalesce(started, {now})
            WHERE id IN (SELECT task FROM chosen) RETURNING",
            ", outcome, is_retry, updated - due,
                (SELECT body FROM callboard_task_parts WHERE task = id AND part = 'input'),
                (SELECT body FROM callboard_task_parts WHERE task = id AND part = 'checkpoint'),
                (SELECT max(part) + 1 FROM callboard_sections WHERE task = callboard_tasks.id)"
        );
        let (deployment, member) = (&self.who.deployment, &self.who.member);
        let cells = [deployment.into(), tool.into(), most.into(), member.into(), status.into()];
        let read = |mut row: Row| Claimed {
            task: StoredTask::read(&mut row),
            is_retry: row.number() > 0,
            waited: Duration::from_millis(row.number()),
            input: row.text(),
            checkpoint: row.optional_text(),
            has_journal: row.number() > 0,
        };
        let mut claimed: Vec<_> = self.run(sql, cells).await?.into_iter().map(read).collect();
        claimed.sort_by_key(|one| std::cmp::Reverse(one.waited));
        Ok(claimed)
    }

    /// Counts this deployment's queue.
    pub async fn queued(&self) -> Result<Vec<Queued>> {
        let sql = "SELECT tool, caller, count(*), count(*) FILTER (WHERE due <= {now}),
                count(*) FILTER (WHERE due <= {now} AND is_retry > 0 AND attempts + 1 >= max_attempts),
                {now} - min(due)
            FROM callboard_tasks {by_queue} WHERE stage = 'queued' AND deployment = $1
            GROUP BY tool, caller";
        let read = |mut row: Row| {
            let (tool, caller, count) = (row.text(), row.text(), row.number() as usize);
            let (due, suspects) = (row.number(), row.number());
            let (is_due, has_suspect_due) = (due > suspects, suspects > 0);
            let longest_wait = Duration::from_millis(row.number());
            Queued { tool, caller, count, is_due, has_suspect_due, longest_wait }
        };
        Ok(self.run(sql, [(&self.who.deployment).into()]).await?.into_iter().map(read).collect())
    }
}
