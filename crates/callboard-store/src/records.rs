//! Named pieces of text that expire.

use std::time::Duration;

use crate::{Result, Statement, Store};

/// By name alone, since SQLite reads the whole table to match a pair of columns.
pub(crate) const PURGE: &str = "DELETE FROM callboard_records WHERE expires < {now} AND name IN (
    SELECT name FROM callboard_records WHERE expires < {now} LIMIT $1 {skip_locked}
) RETURNING name";

impl Store {
    /// Stores a record for `keep`, unless a live one has its name. Gives the one that stands.
    pub async fn add_record(&self, name: &str, body: String, keep: Duration) -> Result<String> {
        let sql = "INSERT INTO callboard_records AS kept (server, name, body, expires)
            VALUES ($1, $2, $3, {now} + $4)
            ON CONFLICT (server, name) DO UPDATE SET
                body = CASE WHEN kept.expires < {now} THEN excluded.body ELSE kept.body END,
                expires = CASE WHEN kept.expires < {now} THEN excluded.expires ELSE kept.expires END
            RETURNING body";
        let cells = [(&self.who.server).into(), name.into(), body.into(), keep.into()];
        Ok(self.run(sql, cells).await?.pop().map(|mut row| row.text()).unwrap_or_default())
    }

    /// Stores records whose names are new, all or none, each as its name and its body.
    pub async fn add_records(&self, records: Vec<(String, String)>, keep: Duration) -> Result<()> {
        let sql = "INSERT INTO callboard_records (server, name, body, expires)
            VALUES ($1, $2, $3, {now} + $4)";
        let insert = |(name, body): (String, String)| {
            Statement::new(sql, [(&self.who.server).into(), name.into(), body.into(), keep.into()])
        };
        self.database.run(records.into_iter().map(insert).collect()).await.map(drop)
    }

    /// The record with this name, unless it has expired.
    pub async fn record(&self, name: &str) -> Result<Option<String>> {
        let sql = "SELECT body FROM callboard_records WHERE server = $1 AND name = $2 AND expires >= {now}";
        let mut rows = self.run(sql, [(&self.who.server).into(), name.into()]).await?;
        Ok(rows.pop().map(|mut row| row.text()))
    }

    /// Keeps a record for `keep` from now, with a new body if one is given, and says whether it
    /// was still there. One that was removed stays removed.
    pub async fn update_record(
        &self,
        name: &str,
        body: Option<String>,
        keep: Duration,
    ) -> Result<bool> {
        let sql = "UPDATE callboard_records SET body = coalesce($3, body), expires = {now} + $4
            WHERE server = $1 AND name = $2 RETURNING name";
        let cells = [(&self.who.server).into(), name.into(), body.into(), keep.into()];
        Ok(!self.run(sql, cells).await?.is_empty())
    }

    /// Removes a record, if there is one.
    pub async fn remove_record(&self, name: &str) -> Result<()> {
        let sql = "DELETE FROM callboard_records WHERE server = $1 AND name = $2";
        self.run(sql, [(&self.who.server).into(), name.into()]).await.map(drop)
    }
}
