//! A resumable task's questions, which are kept so that a later run need not ask them again.

use super::Lease;
use crate::{Result, Statement, Store};

impl Store {
    /// Each question's key and body.
    pub async fn questions(&self, task: &str) -> Result<Vec<(String, String)>> {
        let sql = "SELECT part, body FROM callboard_task_parts
            WHERE task = $1 AND part LIKE 'question%'";
        let rows = self.run(sql, [task.into()]).await?;
        Ok(rows.into_iter().map(|mut row| (row.text(), row.text())).collect())
    }

    /// Adds a question, whose key begins with `question`, and says whether the lease held.
    pub async fn add_question(&self, lease: &Lease, key: &str, body: String) -> Result<bool> {
        let rows = self.database.run(vec![lease.set_part(key, body)]).await?;
        Ok(!rows.is_empty())
    }

    /// Forgets the questions with these keys, if the lease holds.
    pub async fn forget_questions(&self, lease: &Lease, keys: &[String]) -> Result<()> {
        let Some(forget) = lease.forget_questions(keys) else { return Ok(()) };
        self.database.run(vec![forget]).await.map(drop)
    }

    /// Replaces a question's body if that is still `open`, and says whether it was. The task's
    /// version grows, by which its owner notices. One that waits becomes due.
    pub async fn answer_question(
        &self,
        (task, key): (&str, &str),
        open: String,
        answered: String,
    ) -> Result<bool> {
        // The task's row is locked first, as by every other write to its parts.
        let answer = "UPDATE callboard_task_parts SET body = $4 WHERE part = $2 AND body = $3
            AND task = (SELECT id FROM callboard_tasks WHERE id = $1 {lock}) RETURNING task";
        let count = "UPDATE callboard_tasks SET version = version + 1,
                due = CASE stage WHEN 'waiting' THEN {now} ELSE due END
            WHERE id = $1 AND stage <> 'finished'";
        let statements = [
            Statement::new(answer, [task.into(), key.into(), open.into(), answered.into()]),
            Statement::new(count, [task.into()]),
        ];
        Ok(!self.database.run(statements.into()).await?.is_empty())
    }
}
