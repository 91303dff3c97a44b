//! The processes that share a store: their leases, and mail between them.

use std::time::Duration;

use crate::{Result, Statement, Store};

/// A member that has been silent for an hour goes, and its unread mail with it.
pub(crate) const PURGE: &str = "DELETE FROM callboard_members WHERE id IN (
    SELECT id FROM callboard_members WHERE lease_ends < {now} - 3600000 LIMIT $1 {skip_locked}
) RETURNING id";

/// The most letters that one [`Store::collect`] gives.
const MAIL_BATCH: usize = 1000;

impl Store {
    /// Holds this member's tasks for `term` from now. One lease covers them all.
    pub async fn renew(&self, term: Duration) -> Result<()> {
        let sql = "INSERT INTO callboard_members (id, deployment, lease_ends)
            VALUES ($1, $2, {now} + $3)
            ON CONFLICT (id) DO UPDATE SET lease_ends = excluded.lease_ends";
        let who = &self.who;
        self.run(sql, [(&who.member).into(), (&who.deployment).into(), term.into()]).await.map(drop)
    }

    /// Gives up the lease, so that others need not wait for it to run out.
    pub async fn leave(&self) -> Result<()> {
        let sql = "DELETE FROM callboard_members WHERE id = $1";
        self.run(sql, [(&self.who.member).into()]).await.map(drop)
    }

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

    /// Whether any of these members has a live lease and letters that it has not taken.
    pub async fn have_mail(&self, members: &[String]) -> Result<bool> {
        let sql = "SELECT id FROM callboard_members WHERE id IN ({list}) AND lease_ends >= {now}
            AND EXISTS (SELECT 1 FROM callboard_mail WHERE member = callboard_members.id)";
        Ok(!self.run(sql, [members.into()]).await?.is_empty())
    }

    /// Takes this member's oldest letters, in order.
    pub async fn collect(&self) -> Result<Vec<String>> {
        let sql = "DELETE FROM callboard_mail WHERE number IN (
            SELECT number FROM callboard_mail WHERE member = $1 ORDER BY number LIMIT $2
        ) RETURNING number, body";
        let rows = self.run(sql, [(&self.who.member).into(), MAIL_BATCH.into()]).await?;
        let mut letters: Vec<_> =
            rows.into_iter().map(|mut row| (row.number(), row.text())).collect();
        letters.sort_unstable();
        Ok(letters.into_iter().map(|(_, body)| body).collect())
    }
}
