//! A task's journal: what its steps have done, in the order in which they did it.

use super::Lease;
use crate::{Cell, Result, Statement, Store};

/// The entries in one section.
const SECTION: u64 = 64;

/// One entry of a journal.
#[derive(Clone, Debug, PartialEq)]
pub struct Written {
    /// Its position. Each is higher than the last.
    pub number: u64,
    /// Whether the next checkpoint forgets it.
    pub is_passing: bool,
    /// What it says.
    pub body: String,
}

/// What one commit adds to a journal.
#[derive(Clone, Debug, Default)]
pub struct Addition {
    /// A new checkpoint, which first forgets the passing entries.
    pub checkpoint: Option<String>,
    /// At least one.
    pub entries: Vec<Written>,
    /// The keys of questions to forget.
    pub spent: Vec<String>,
    /// Whether this run has yet to add anything.
    pub is_first: bool,
    /// Whether the task needs cleaning up from now on, unless it succeeds.
    pub has_undo: bool,
    /// Whether the attempts that were cut off before this one no longer count.
    pub clears_attempts: bool,
}

/// SQL with the id of the task between its two parts, if the lease in `$1` and `$2` holds.
macro_rules! leased {
    ($before:literal, $after:literal) => {
        concat!(
            $before,
            " (SELECT id FROM callboard_tasks WHERE id = $1 AND fence = $2 AND stage = 'running') ",
            $after
        )
    };
}

const FORGET: [&str; 2] = [
    leased!(
        "DELETE FROM callboard_journal WHERE is_passing > 0
            AND section IN (SELECT id FROM callboard_sections WHERE task =",
        ")"
    ),
    leased!(
        "DELETE FROM callboard_sections WHERE task =",
        "AND NOT EXISTS (SELECT 1 FROM callboard_journal WHERE section = callboard_sections.id)"
    ),
];
const OPEN_SECTION: &str = "INSERT INTO callboard_sections (task, part)
    SELECT id, $3 FROM callboard_tasks WHERE id = $1 AND fence = $2 AND stage = 'running' {lock}
    ON CONFLICT (task, part) DO UPDATE SET part = excluded.part RETURNING part";
const ADD: &str = "INSERT INTO callboard_journal (section, number, is_passing, body)
    SELECT (SELECT id FROM callboard_sections WHERE task = $1 AND part = $3), $4, $5, $6
    FROM callboard_tasks WHERE id = $1 AND fence = $2 AND stage = 'running' {lock}
    ON CONFLICT (section, number) DO UPDATE SET body = excluded.body RETURNING number";

impl Store {
    /// Adds to a running task's journal, and says whether the lease held. It is safe to repeat.
    pub async fn add_to_journal(&self, lease: &Lease, addition: Addition) -> Result<bool> {
        let fenced = |sql, more: Vec<Cell>| {
            let cells = [(&lease.task).into(), lease.fence.into()].into_iter().chain(more);
            Statement::new(sql, cells.collect::<Vec<_>>())
        };
        let (mut statements, mut may_lack_section) = (Vec::new(), addition.is_first);
        if let Some(checkpoint) = addition.checkpoint {
            statements.push(lease.set_part("checkpoint", checkpoint));
            statements.extend(FORGET.map(|sql| fenced(sql, Vec::new())));
            may_lack_section = true;
        }
        for Written { number, is_passing, body } in addition.entries {
            let part = number / SECTION;
            if std::mem::take(&mut may_lack_section) || number % SECTION == 0 {
                statements.push(fenced(OPEN_SECTION, vec![part.into()]));
            }
            let cells = [part.into(), number.into(), u64::from(is_passing).into(), body.into()];
            statements.push(fenced(ADD, cells.into()));
        }
        if addition.has_undo {
            let sql = leased!("UPDATE callboard_tasks SET has_undo = 1 WHERE id =", "");
            statements.push(fenced(sql, Vec::new()));
        }
        if addition.clears_attempts {
            let sql = leased!("UPDATE callboard_tasks SET attempts = 1 WHERE id =", "");
            statements.push(fenced(sql, Vec::new()));
        }
        statements.extend(lease.forget_questions(&addition.spent));
        Ok(!self.database.run(statements).await?.is_empty())
    }

    /// A task's whole journal, oldest first.
    pub async fn journal(&self, task: &str) -> Result<Vec<Written>> {
        let sql = "SELECT number, is_passing, body
            FROM callboard_sections JOIN callboard_journal ON section = id
            WHERE task = $1 ORDER BY part, number";
        let read = |mut row: crate::Row| Written {
            number: row.number(),
            is_passing: row.number() > 0,
            body: row.text(),
        };
        Ok(self.run(sql, [task.into()]).await?.into_iter().map(read).collect())
    }
}
