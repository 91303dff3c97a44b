//! What an operator reads: the tasks of all callers, and all that is kept of one.

use std::collections::BTreeMap;

use super::{StoredTask, all};
use crate::{Result, Store};

/// MCP's statuses, by which tasks are listed.
pub const STATUSES: [&str; 5] = ["working", "input_required", "completed", "failed", "cancelled"];

/// SQL that has, between its two parts, the expression of the index `callboard_tasks_by_status`.
macro_rules! by_status {
    ($before:literal, $after:literal) => {
        concat!(
            $before,
            " CASE substr(status, 11, 4) WHEN 'succ' THEN 'completed' WHEN 'canc' THEN 'cancelled'
                WHEN 'work' THEN CASE WHEN status LIKE '%\"questions\":{\"%' THEN 'input_required'
                ELSE 'working' END ELSE 'failed' END ",
            $after
        )
    };
}

/// What is kept of a task, beside its row and its journal.
#[derive(Debug, Default)]
pub struct History {
    /// The attempts before the latest: when each began and ended, and how.
    pub earlier: Vec<(u64, u64, String)>,
    /// When the latest attempt began, if it has.
    pub started: Option<u64>,
    /// When it may next start, if it is ever to do so by itself.
    pub due: Option<u64>,
    /// Whether its clean-up has yet to be queued.
    pub has_undo: bool,
    /// Such as its `input`, the `cause` of its failure, and the ids of its `retry` and `clean_up`.
    pub parts: BTreeMap<String, String>,
}

impl Store {
    /// This server's tasks, newest first, starting before a pair of `created` and `id`.
    pub async fn browse(
        &self,
        (status, tool): (Option<&str>, Option<&str>),
        (created, id): (u64, &str),
        most: usize,
    ) -> Result<Vec<StoredTask>> {
        // One index serves every filter: a page is read for each status and tool, and those are merged.
        const PAGE: &str = with_columns!(
            "SELECT",
            by_status!(
                " FROM callboard_tasks WHERE",
                "= $1 AND server = $2 AND tool = $3 AND (created, id) < ($4, $5)
                    AND stage <> 'running' AND (stage <> 'finished' OR expires >= {now})
                ORDER BY created DESC, id DESC LIMIT $6"
            )
        );
        const RUNNING: &str = with_columns!(
            "SELECT",
            by_status!(
                " FROM callboard_tasks WHERE stage = 'running' AND coalesce($1 =",
                ", 1 = 1) AND server = $2 AND tool = coalesce($3, tool) AND (created, id) < ($4, $5)
                ORDER BY created DESC, id DESC LIMIT $6"
            )
        );
        let (server, [wanted, of_tool]) =
            (&self.who.server, [status, tool].map(|it| it.map(String::from)));
        let cells =
            [wanted.into(), server.into(), of_tool.into(), created.into(), id.into(), most.into()];
        let mut found = all(self.run(RUNNING, cells).await?);
        for status in STATUSES.into_iter().filter(|it| status.is_none_or(|wanted| wanted == *it)) {
            let tools = match tool {
                Some(tool) => vec![tool.into()],
                None => self.tools_with(status).await?,
            };
            for tool in tools {
                let (status, tool) = (status.into(), tool.into());
                let cells = [status, server.into(), tool, created.into(), id.into(), most.into()];
                found.extend(all(self.run(PAGE, cells).await?));
            }
        }
        found.sort_by(|one, other| (other.created, &other.id).cmp(&(one.created, &one.id)));
        // One that changed its status between two of those reads.
        found.dedup_by(|one, other| one.id == other.id);
        found.truncate(most);
        Ok(found)
    }

    async fn tools_with(&self, status: &str) -> Result<Vec<String>> {
        let sql = by_status!(
            "SELECT tool FROM callboard_tasks WHERE",
            "= $1 AND server = $2 AND tool > $3 AND stage <> 'running' ORDER BY tool LIMIT 1"
        );
        let mut tools = Vec::<String>::new();
        loop {
            let last = tools.last().map_or("", String::as_str);
            let cells = [status.into(), (&self.who.server).into(), last.into()];
            match self.run(sql, cells).await?.pop() {
                Some(mut row) => tools.push(row.text()),
                None => return Ok(tools),
            }
        }
    }

    /// It is empty for a task that does not exist.
    pub async fn history(&self, task: &str) -> Result<History> {
        let mut history = History::default();
        let sql = "SELECT started, due, has_undo, input FROM callboard_tasks WHERE id = $1";
        if let Some(mut row) = self.run(sql, [task.into()]).await?.pop() {
            history.started = Some(row.number()).filter(|&time| time > 0);
            history.due = Some(row.number()).filter(|&time| time < super::NEVER);
            history.has_undo = row.number() > 0;
            history.parts.extend(row.optional_text().map(|input| ("input".into(), input)));
        }
        let sql = "SELECT part, body FROM callboard_task_parts WHERE task = $1";
        for mut row in self.run(sql, [task.into()]).await? {
            match (row.text(), row.text()) {
                (part, body) if part.starts_with("attempt") => {
                    history.earlier.extend(serde_json::from_str(&body).ok());
                }
                (part, body) => _ = history.parts.insert(part, body),
            }
        }
        history.earlier.sort();
        Ok(history)
    }
}
