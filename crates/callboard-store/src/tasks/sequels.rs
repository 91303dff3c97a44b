//! A finished task never changes, so its retry and its clean-up are new tasks that inherit from it.

use std::time::Duration;

use super::{NEVER, StoredTask, all};
use crate::{Cell, Result, Statement, Store};

/// Bounds the work of one look.
const BATCH: usize = 256;

/// A task to queue after one that has finished.
#[derive(Clone, Debug)]
pub struct Sequel {
    /// Its id.
    pub id: String,
    /// A clean-up has no caller, so that no client sees it. A retry takes over the key.
    pub is_clean_up: bool,
    /// Whether it is for this member's deployment, and not for the earlier task's.
    pub is_adopted: bool,
    /// How long it is kept once finished.
    pub keep: Duration,
    /// What a member needs to start it.
    pub input: String,
    /// What clients are shown of it.
    pub status: String,
    /// How soon it is due.
    pub delay: Duration,
    /// The numbers of the journal's entries that it does not inherit.
    pub left_out: Vec<u64>,
    /// Whether it inherits the checkpoint.
    pub has_checkpoint: bool,
}

const INHERIT_SECTIONS: &str = "INSERT INTO callboard_sections (task, part)
    SELECT heir.id, part FROM callboard_sections, callboard_tasks AS heir
    WHERE task = $1 AND heir.id = $2 ON CONFLICT DO NOTHING";
const INHERIT_ENTRIES: &str = "INSERT INTO callboard_journal (section, number, is_passing, body)
    SELECT heir.id, number, is_passing, body FROM callboard_sections AS earlier
    JOIN callboard_journal ON section = earlier.id
    JOIN callboard_sections AS heir ON heir.task = $3 AND heir.part = earlier.part
    WHERE earlier.task = $2 AND number NOT IN (SELECT CAST(value AS BIGINT) FROM ({list}) AS listed)
    ON CONFLICT DO NOTHING";

impl Store {
    /// Queues the sequel of a finished task, which has at most one of each kind. Gives the id of the
    /// one that stands, or `None` if there is no such task.
    pub async fn add_sequel(&self, of: &str, sequel: Sequel) -> Result<Option<String>> {
        let Sequel {
            id, is_clean_up, input, status, delay, keep, left_out, has_checkpoint, ..
        } = sequel;
        let deployment = sequel.is_adopted.then(|| self.who.deployment.clone());
        let link = "INSERT INTO callboard_task_parts AS kept (task, part, body)
            SELECT id, $3, $2 FROM callboard_tasks WHERE id = $1 AND stage = 'finished' {lock}
            ON CONFLICT (task, part) DO UPDATE SET body = kept.body RETURNING body";
        // Its fence counts on, so that it takes the questions that it inherits for an earlier run's.
        let create = "INSERT INTO callboard_tasks (
                id, server, deployment, caller, tool, status, max_attempts, keep, stage, fence,
                attempts, expires, version, created, updated, due, is_retry, task_key, key_scope
            ) SELECT $2, server, coalesce($7, deployment), CASE $3 WHEN 'retry' THEN caller ELSE '' END,
                tool, $4, max_attempts, $8, 'queued', fence, 0, $5, 1, {now}, {now}, {now} + $6, 0,
                CASE $3 WHEN 'retry' THEN task_key END, $2
            FROM callboard_tasks WHERE id = $1
                AND $2 = (SELECT body FROM callboard_task_parts WHERE task = $1 AND part = $3)
            ON CONFLICT DO NOTHING";
        let parts = "INSERT INTO callboard_task_parts (task, part, body)
            SELECT id, part, body FROM callboard_task_parts, callboard_tasks
                WHERE task = $1 AND id = $2 AND (part IN ('home', $4) OR part LIKE 'question%')
            UNION ALL SELECT id, 'input', $3 FROM callboard_tasks WHERE id = $2
            ON CONFLICT DO NOTHING";
        let with = |sql, more: Vec<Cell>| {
            let cells: Vec<_> = [of.into(), (&id).into()].into_iter().chain(more).collect();
            Statement::new(sql, cells)
        };
        let kind = if is_clean_up { "clean_up" } else { "retry" };
        let checkpoint = if has_checkpoint { "checkpoint" } else { "" };
        let left_out: Vec<_> = left_out.iter().map(u64::to_string).collect();
        let mut statements = vec![
            with(link, vec![kind.into()]),
            with(
                create,
                vec![
                    kind.into(),
                    status.into(),
                    NEVER.into(),
                    delay.into(),
                    deployment.into(),
                    keep.into(),
                ],
            ),
            with(parts, vec![input.into(), checkpoint.into()]),
            with(INHERIT_SECTIONS, Vec::new()),
            Statement::new(INHERIT_ENTRIES, [left_out.as_slice().into(), of.into(), (&id).into()]),
        ];
        statements.extend(is_clean_up.then(|| undone(&[of.into()])));
        Ok(self.database.run(statements).await?.pop().map(|mut row| row.text()))
    }

    /// Some of this server's finished tasks that have steps to undo, and no clean-up yet.
    pub async fn to_clean_up(&self) -> Result<Vec<StoredTask>> {
        let sql = with_columns!(
            "SELECT",
            " FROM callboard_tasks WHERE stage = 'finished' AND has_undo > 0 AND server = $1
            ORDER BY updated LIMIT $2"
        );
        self.run(sql, [(&self.who.server).into(), BATCH.into()]).await.map(all)
    }

    /// Notes that these tasks need no clean-up.
    pub async fn forgo_clean_up(&self, ids: &[String]) -> Result<()> {
        self.database.run(vec![undone(ids)]).await.map(drop)
    }
}

fn undone(ids: &[String]) -> Statement {
    Statement::new("UPDATE callboard_tasks SET has_undo = 0 WHERE id IN ({list})", [ids.into()])
}
