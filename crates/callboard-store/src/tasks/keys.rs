//! Keys, by which a repeated call finds the task that it made before.

use crate::{Result, Store};

impl Store {
    /// The id and the input of the newest task with this key, in this deployment or from this `home`.
    pub async fn keyed(&self, key: &str, home: Option<&str>) -> Result<Option<(String, String)>> {
        let sql = "SELECT id, (SELECT body FROM callboard_task_parts WHERE task = id AND part = 'input')
            FROM callboard_tasks WHERE task_key = $1 AND (stage <> 'finished' OR expires >= {now})
                AND ($2 IN (key_scope, deployment)
                    OR $3 = (SELECT body FROM callboard_task_parts WHERE task = id AND part = 'home'))
            ORDER BY created DESC LIMIT 1";
        let cells = [key.into(), (&self.who.deployment).into(), home.map(String::from).into()];
        Ok(self.run(sql, cells).await?.pop().map(|mut row| (row.text(), row.text())))
    }

    /// Takes a key from the tasks that have expired but are not yet purged.
    pub async fn free_key(&self, key: &str) -> Result<()> {
        let sql = "UPDATE callboard_tasks SET task_key = NULL
            WHERE task_key = $1 AND stage = 'finished' AND expires < {now}";
        self.run(sql, [key.into()]).await.map(drop)
    }
}
