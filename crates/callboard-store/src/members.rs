//! The processes that share a store, and their leases.

use std::time::Duration;

use crate::{FORMAT_VERSION, Result, Store};

/// A member that has been silent for an hour goes, and its unread mail with it.
pub(crate) const PURGE: &str = "DELETE FROM callboard_members WHERE id IN (
    SELECT id FROM callboard_members WHERE lease_ends < {now} - 3600000 LIMIT $1 {skip_locked}
) RETURNING id";

impl Store {
    /// Holds this member's tasks for `term` from now. One lease covers them all.
    pub async fn renew(&self, term: Duration) -> Result<()> {
        let sql = "INSERT INTO callboard_members (id, deployment, lease_ends, format)
            VALUES ($1, $2, {now} + $3, $4)
            ON CONFLICT (id) DO UPDATE SET lease_ends = excluded.lease_ends";
        let (member, deployment) = ((&self.who.member).into(), (&self.who.deployment).into());
        self.run(sql, [member, deployment, term.into(), FORMAT_VERSION.into()]).await.map(drop)
    }

    /// Whether a process from before the last migration has held a lease in the last minute.
    pub async fn has_older_members(&self) -> Result<bool> {
        let sql = "SELECT id FROM callboard_members
            WHERE format < $1 AND deployment = $2 AND lease_ends >= {now} - 60000 LIMIT 1";
        Ok(!self.run(sql, [FORMAT_VERSION.into(), (&self.who.deployment).into()]).await?.is_empty())
    }

    /// Gives up the lease, so that others need not wait for it to run out.
    pub async fn leave(&self) -> Result<()> {
        let sql = "DELETE FROM callboard_members WHERE id = $1";
        self.run(sql, [(&self.who.member).into()]).await.map(drop)
    }
}
