//! Skipping time, for the test client.

use std::time::Duration;

use tokio::time::{sleep, timeout};

use super::Tasks;
use crate::runtime::Runtime;
use crate::storage::StoreResult;

/// A task that runs for longer is taken to be held up by its test.
const PATIENCE: Duration = Duration::from_secs(5);
/// What is due so soon may be late only by the rounding of two clocks.
const AS_GOOD_AS_DUE: Duration = Duration::from_millis(3);

impl Tasks {
    /// Moves the clock on, and stops at each time that a task waits for until that task is still again.
    pub(crate) async fn skip(&self, runtime: &Runtime, mut left: Duration) -> StoreResult<()> {
        loop {
            let next = timeout(PATIENCE, self.come_to_rest()).await.unwrap_or(Ok(None))?;
            if left.is_zero() {
                return Ok(());
            }
            let hop = next.map_or(left, |next| next.min(left));
            runtime.clock.skip(hop);
            self.ledger.storage.store.skip(hop).await?;
            left -= hop;
        }
    }

    /// Waits until every task has ended or waits, and gives the time until the first is due.
    async fn come_to_rest(&self) -> StoreResult<Option<Duration>> {
        let (ledger, store) = (&self.ledger, &self.ledger.storage.store);
        loop {
            if !store.has_work(AS_GOOD_AS_DUE).await? && ledger.is_idle() {
                return store.next_due().await;
            }
            store.skip(Duration::ZERO).await?;
            ledger.hurry.notify_one();
            sleep(Duration::from_millis(1)).await;
        }
    }
}
