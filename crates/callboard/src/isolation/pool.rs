//! One isolated tool's workers: kept warm, replaced with backoff, and retired when idle.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use callboard_protocol::ToolResult;
use futures_util::FutureExt;
use parking_lot::Mutex;

use super::link::{Link, Lost};
use super::{Isolation, has_entry};
use crate::runtime::{Phase, Runtime};
use crate::{ActorKind, HandlerError, ServerHandle, ToolCall, ToolFuture, ToolHandler};

/// A worker's state may be slow to build, so a spare one is kept longer than a spare thread.
const RETIRE_AFTER: Duration = Duration::from_secs(60);
const FIRST_BACKOFF: Duration = Duration::from_millis(10);
/// The next call is probably innocent, and must not pay much for the last one's crash.
const BACKOFF_AFTER_CALLS: Duration = Duration::from_millis(250);
const BACKOFF_AFTER_STARTS: Duration = Duration::from_secs(5);

pub(crate) struct Workers {
    tool: String,
    /// How many are out with calls.
    lent: AtomicUsize,
    state: Mutex<State>,
}

struct State {
    /// Each with when it was last used. The latest comes last and is taken first.
    idle: Vec<(Link, Instant)>,
    backoff: Duration,
    not_before: Instant,
    unreplaced: usize,
}

impl Workers {
    /// `None` where the tool runs in this process.
    pub(crate) fn for_tool(runtime: &Runtime, tool: &str) -> Result<Option<Arc<Self>>, String> {
        if !matches!(runtime.isolation, Isolation::InWorkers) {
            return Ok(None);
        }
        if cfg!(not(unix)) {
            return Err("an isolated tool needs Linux or macOS".into());
        }
        if !has_entry() {
            return Err("it is isolated, so `main` must end in `Server::run` or begin with \
                        `callboard::worker_entry`"
                .into());
        }
        if runtime.has_reached(Phase::Ready) {
            return Err("an isolated tool cannot be added to a running server: its workers \
                        would not have it"
                .into());
        }
        let state = State {
            idle: Vec::new(),
            backoff: Duration::ZERO,
            not_before: Instant::now(),
            unreplaced: 0,
        };
        Ok(Some(Arc::new(Self { tool: tool.into(), lent: 0.into(), state: Mutex::new(state) })))
    }

    /// Drops the dead and the long idle, and keeps one warm.
    pub(crate) fn tend(&self, server: &ServerHandle) {
        let mut state = self.state.lock();
        self.bury(&mut state);
        let spare = state.idle.len().saturating_sub(1);
        let unused = state.idle[..spare].partition_point(|(_, used)| used.elapsed() > RETIRE_AFTER);
        state.idle.drain(..unused);
        let is_needed = state.idle.is_empty() && self.lent.load(Relaxed) == 0;
        if is_needed && state.not_before <= Instant::now() {
            // Under the lock, so that a call that comes meanwhile takes this one and starts no other.
            match state.note_start(server, Link::open(server, &self.tool)) {
                Ok(link) => state.idle.push((link, Instant::now())),
                Err(Lost(cause)) => tracing::error!(tool = self.tool, cause, "a worker failed"),
            }
        }
    }

    pub(crate) fn dismiss(&self) {
        self.state.lock().idle.clear();
    }

    fn bury(&self, state: &mut State) {
        let dead: Vec<_> = state.idle.extract_if(.., |(link, _)| !link.is_alive()).collect();
        for (link, _) in dead {
            tracing::warn!(tool = self.tool, "an idle worker died");
            state.note_failure(link.has_started());
        }
    }

    async fn serve(&self, call: &ToolCall) -> Result<Result<ToolResult, HandlerError>, Lost> {
        let mut loan = Loan::new(self);
        loop {
            let (idle, not_before) = {
                let mut state = self.state.lock();
                self.bury(&mut state);
                (state.idle.pop(), state.not_before)
            };
            let is_new = idle.is_none();
            let link = loan.link.insert(match idle {
                Some((link, _)) => link,
                None => {
                    tokio::time::sleep_until(not_before.into()).await;
                    let server = call.context().server();
                    let started = Link::open(&server, &self.tool);
                    self.state.lock().note_start(&server, started)?
                }
            });
            loan.has_failed = false;
            let handed = async {
                link.until_ready().await?;
                loan.has_failed = true;
                link.hand_over(call).await
            };
            match handed.await {
                Ok(()) => {
                    let result = link.attend(call).await?;
                    loan.has_failed = false;
                    return Ok(result);
                }
                Err(lost) => {
                    self.state.lock().note_failure(link.has_started());
                    loan.link = None;
                    // One that died while idle never had the call, so another may.
                    if is_new {
                        return Err(lost);
                    }
                }
            }
        }
    }
}

impl State {
    fn note_start(
        &mut self,
        server: &ServerHandle,
        started: io::Result<Link>,
    ) -> Result<Link, Lost> {
        if started.is_err() {
            self.note_failure(false);
        } else if self.unreplaced > 0 {
            self.unreplaced -= 1;
            server.runtime.metrics.count_restart(ActorKind::Worker);
        }
        started.map_err(|error| Lost(format!("it cannot be started: {error}")))
    }

    fn note_failure(&mut self, had_started: bool) {
        let most = if had_started { BACKOFF_AFTER_CALLS } else { BACKOFF_AFTER_STARTS };
        self.not_before = Instant::now() + self.backoff.min(most);
        self.backoff = (self.backoff * 2).clamp(FIRST_BACKOFF, most);
        self.unreplaced += 1;
    }
}

/// A worker that is out with a call. It goes back to the pool unless the call was cut off.
struct Loan<'a> {
    workers: &'a Workers,
    link: Option<Link>,
    has_failed: bool,
}

impl<'a> Loan<'a> {
    fn new(workers: &'a Workers) -> Self {
        workers.lent.fetch_add(1, Relaxed);
        Self { workers, link: None, has_failed: false }
    }
}

impl Drop for Loan<'_> {
    fn drop(&mut self) {
        let mut state = self.workers.state.lock();
        match self.link.take() {
            Some(_) if self.has_failed => state.note_failure(true),
            Some(link) => {
                if link.has_started() {
                    state.backoff = Duration::ZERO;
                }
                state.idle.push((link, Instant::now()));
            }
            None => {}
        }
        self.workers.lent.fetch_sub(1, Relaxed);
    }
}

impl ToolHandler for Arc<Workers> {
    fn call(&self, call: ToolCall) -> ToolFuture {
        let workers = self.clone();
        async move {
            let crashed =
                |Lost(cause)| HandlerError::internal(format!("its worker failed: {cause}"));
            workers.serve(&call).await.map_err(crashed)?
        }
        .boxed()
    }
}
