//! One isolated tool's workers: one kept warm, more made for calls, and those retired when idle.

use std::sync::Arc;
use std::time::{Duration, Instant};

use callboard_protocol::ToolResult;
use parking_lot::Mutex;

use super::link::{Assignment, Link, live};
use super::{Isolation, RETIRE_AFTER};
use crate::observer::ActorKind;
use crate::outcome::{HandlerError, HandlerResult};
use crate::runtime::ToolCall;
use crate::supervision::{Backoff, Supervised};

const BACKOFF: Backoff = Backoff {
    first: Duration::from_millis(10),
    // The next call is probably innocent, and must not pay much for the last one's crash.
    after_crash: Duration::from_millis(250),
    after_failed_start: Duration::from_secs(5),
};

type Worker = Supervised<Arc<Link>>;

pub(super) struct Workers {
    tool: String,
    isolation: Arc<Isolation>,
    /// Each with when it was last used, the latest last. `None` until there has been one.
    idle: Mutex<Option<Vec<(Worker, Instant)>>>,
}

impl Workers {
    pub(super) fn new(tool: &str, isolation: Arc<Isolation>) -> Arc<Self> {
        Arc::new(Self { tool: tool.into(), isolation, idle: Mutex::default() })
    }

    /// Starts the first, and retires all but one of those that have long been idle.
    pub(super) fn tend(&self) {
        let mut idle = self.idle.lock();
        let idle = idle.get_or_insert_with(|| vec![(self.start(), Instant::now())]);
        let spare = &idle[..idle.len().saturating_sub(1)];
        idle.drain(..spare.partition_point(|(_, used)| used.elapsed() > RETIRE_AFTER));
    }

    pub(super) fn dismiss(&self) {
        *self.idle.lock() = Some(Vec::new());
    }

    fn start(&self) -> Worker {
        let Isolation { supervisor, processes, .. } = &*self.isolation;
        let (processes, tool) = (processes.clone(), self.tool.clone());
        let life = move |status| live(processes.clone(), tool.clone(), status);
        Supervised::start(supervisor, (ActorKind::Worker, &self.tool), BACKOFF, life)
    }

    /// The latest that is up, or else any that is idle.
    fn take(&self) -> Option<Worker> {
        let mut idle = self.idle.lock();
        let idle = idle.get_or_insert_default();
        let is_up = |(it, _): &(Worker, _)| it.current().is_some_and(|link| link.is_free());
        let place = idle.iter().rposition(is_up).or(idle.len().checked_sub(1))?;
        Some(idle.remove(place).0)
    }

    pub(super) async fn serve(self: Arc<Self>, call: ToolCall) -> HandlerResult<ToolResult> {
        let mut loan = Loan(&self, self.take());
        let worker = loan.1.get_or_insert_with(|| self.start());
        let crashed = |cause| HandlerError::internal(format!("its worker failed: {cause}"));
        let hand_over = async || worker.link(|link| link.is_free()).await.map(Assignment::new);
        let mut assignment = hand_over().await.map_err(crashed)?;
        // One that died while idle never had the call, so the next may.
        if assignment.begin(&call).await.is_err() {
            assignment = hand_over().await.map_err(crashed)?;
            assignment.begin(&call).await.map_err(crashed)?;
        }
        assignment.attend(&call).await.inspect(|_| worker.note_success()).map_err(crashed)?
    }
}

/// A worker that is out with a call. If that cuts its process off, it gets another.
struct Loan<'a>(&'a Workers, Option<Worker>);

impl Drop for Loan<'_> {
    fn drop(&mut self) {
        let used = self.1.take().map(|worker| (worker, Instant::now()));
        self.0.idle.lock().get_or_insert_default().extend(used);
    }
}
