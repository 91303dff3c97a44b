//! Letters between members.

use crate::{Result, Statement, Store};

/// The most letters that one [`Store::collect`] reads.
const BATCH: usize = 1000;

impl Store {
    /// Leaves a letter for a member, and says whether its lease is live.
    pub async fn send(&self, member: &str, body: String) -> Result<bool> {
        let sql = "INSERT INTO callboard_mail (member, body)
            SELECT id, $2 FROM callboard_members WHERE id = $1 AND lease_ends >= {now} {share_lock}
            RETURNING member";
        Ok(!self.run(sql, [member.into(), body.into()]).await?.is_empty())
    }

    /// Leaves letters, in order, for each other member of the deployment. Gives the members that
    /// got them, which include those whose leases have only just run out, as in an outage.
    pub async fn broadcast(&self, letters: Vec<String>) -> Result<Vec<String>> {
        let sql = "INSERT INTO callboard_mail (member, body) SELECT id, $3 FROM callboard_members
            WHERE deployment = $1 AND id <> $2 AND lease_ends >= {now} - 60000 {share_lock}
            RETURNING member";
        let who = &self.who;
        let insert = |body: String| {
            Statement::new(sql, [(&who.deployment).into(), (&who.member).into(), body.into()])
        };
        let rows = self.database.run(letters.into_iter().map(insert).collect()).await?;
        Ok(rows.into_iter().map(|mut row| row.text()).collect())
    }

    /// Whether any of these members has a live lease and letters that it has not read.
    pub async fn have_mail(&self, members: &[String]) -> Result<bool> {
        let sql = "SELECT id FROM callboard_members WHERE id IN ({list}) AND lease_ends >= {now}
            AND EXISTS (SELECT 1 FROM callboard_mail WHERE member = callboard_members.id)";
        Ok(!self.run(sql, [members.into()]).await?.is_empty())
    }

    /// Gives this member's oldest letters to `read`, in order, and then deletes them. Each is read
    /// once, wherever a connection breaks: after an error, the next call goes on from there.
    /// Says whether more may be waiting.
    pub async fn collect(&self, mut read: impl FnMut(String)) -> Result<bool> {
        let mut undeleted = self.undeleted_mail.lock().await;
        self.delete_mail(&mut undeleted).await?;
        let sql = "SELECT number, body FROM callboard_mail WHERE member = $1
            ORDER BY number LIMIT $2";
        for mut row in self.run(sql, [(&self.who.member).into(), BATCH.into()]).await? {
            undeleted.push(row.number().to_string());
            read(row.text());
        }
        let was_full = undeleted.len() == BATCH;
        self.delete_mail(&mut undeleted).await.map(|()| was_full)
    }

    /// By their numbers and not up to the last, since a letter with a lower number may be committed later.
    async fn delete_mail(&self, numbers: &mut Vec<String>) -> Result<()> {
        if !numbers.is_empty() {
            let sql = "DELETE FROM callboard_mail WHERE member = $2
                AND number IN (SELECT CAST(value AS BIGINT) FROM ({list}) AS listed)";
            self.run(sql, [numbers.as_slice().into(), (&self.who.member).into()]).await?;
            numbers.clear();
        }
        Ok(())
    }
}
