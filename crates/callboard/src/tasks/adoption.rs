//! Taking over the tasks of a deployment that has gone, where this process is its successor.
//!
//! A new release has another path or environment, and so is another deployment. So is a second
//! configuration of the same program. The release is the one that serves at the task's address,
//! or that the task's own client asks about it.

use std::time::Duration;

use callboard_store::{StoredTask, Stranded};

use super::policy::Policy;
use super::scheduler::Scheduler;
use crate::storage::{NAMED, StoreResult};

/// Outlasts the old process's drain, its lease and the longest wait before a retry.
const ASKED_FOR: Duration = Duration::from_secs(120);

impl Scheduler<'_> {
    pub(super) async fn adopt(&self) -> StoreResult<()> {
        let (runtime, asked) = (self.runtime, &self.ledger.asked_about);
        asked.retain(|_, at| at.elapsed() < ASKED_FOR);
        let home = self.ledger.storage.home();
        if !self.ledger.storage.may_adopt()
            || !runtime.lifecycle.is_ready()
            || asked.is_empty() && home.is_none()
        {
            return Ok(());
        }
        let is_ours = |task: &Stranded| {
            let its_home = task.home.as_deref();
            (home.is_some() && its_home == home
                || its_home != Some(NAMED) && asked.contains_key(&task.id))
                && runtime.catalog.tools.get(&task.tool).is_some_and(|it| Policy::of(&it).is_some())
        };
        let stranded = self.store.stranded().await?;
        let ids: Vec<_> = stranded.into_iter().filter(is_ours).map(|task| task.id).collect();
        if !ids.is_empty() {
            for StoredTask { tool, id, .. } in self.store.adopt(&ids, home).await? {
                tracing::info!(tool, task = id, "took over an earlier release's task");
                asked.remove(&id);
            }
        }
        Ok(())
    }
}
