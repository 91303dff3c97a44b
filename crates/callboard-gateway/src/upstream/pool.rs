//! Which of an upstream's processes a caller gets.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use callboard::{Context, RpcError, SessionWatch};
use parking_lot::Mutex;

use super::Upstream;
use super::link::Link;
use super::slot::{Lists, Slot};
use crate::config::Sharing;

/// At some 50 MB for a Python or Node process, about 3 GB.
const MAX_CALLER_PROCESSES: usize = 64;
/// Longer than the pauses within one conversation.
const CALLER_PROCESS_IDLE: Duration = Duration::from_secs(30 * 60);

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum Caller {
    Subject { issuer: String, subject: String },
    Session(u64),
}

impl Caller {
    /// `None` for an anonymous client without a session.
    pub(super) fn of(context: &Context) -> Option<Self> {
        match context.claims() {
            Some(it) => {
                Some(Self::Subject { issuer: it.issuer().into(), subject: it.subject().into() })
            }
            None => context.session_id().map(Self::Session),
        }
    }
}

#[derive(Default)]
pub(super) struct Pool {
    shared: OnceLock<Vec<Arc<Slot>>>,
    private: Mutex<HashMap<Caller, Private>>,
}

struct Private {
    slot: Arc<Slot>,
    used: Instant,
    /// A subject's process has none, and outlives its sessions.
    session: Option<SessionWatch>,
}

impl Private {
    fn is_in_use(&self) -> bool {
        Arc::strong_count(&self.slot) > 1
    }

    fn is_deserted(&self) -> bool {
        !self.is_in_use() && self.session.as_ref().is_some_and(SessionWatch::has_ended)
    }
}

impl Upstream {
    /// Starts the shared processes, and waits for them all.
    pub(super) async fn open(self: &Arc<Self>) -> Result<Arc<Link>, String> {
        let count = self.config.shared_processes.map_or(1, |count| count.0);
        let open = |index| Slot::open(self, if index == 0 { Lists::Define } else { Lists::Amend });
        let slots = self.pool.shared.get_or_init(|| (0..count).map(open).collect());
        for slot in &slots[1..] {
            slot.link().await?;
        }
        slots[0].link().await
    }

    /// The caller holds the slot for as long as it uses the process.
    pub(super) fn slot_for(self: &Arc<Self>, context: &Context) -> Result<Arc<Slot>, RpcError> {
        let keeps_apart = !context.is_local()
            && match self.config.sharing.unwrap_or_default() {
                Sharing::Auto => self.is_modern.get() != Some(&true),
                sharing => sharing == Sharing::PerCaller,
            };
        match keeps_apart.then(|| Caller::of(context)).flatten() {
            Some(caller) => self.private_slot(caller, context),
            None => self.least_busy().ok_or_else(|| RpcError::internal("The server is starting")),
        }
    }

    fn least_busy(&self) -> Option<Arc<Slot>> {
        let load = |slot: &&Arc<Slot>| slot.current().map_or(usize::MAX, |link| link.inbox.load());
        self.pool.shared.get()?.iter().min_by_key(load).cloned()
    }

    fn private_slot(
        self: &Arc<Self>,
        caller: Caller,
        context: &Context,
    ) -> Result<Arc<Slot>, RpcError> {
        let mut private = self.pool.private.lock();
        if let Some(Private { slot, used, .. }) = private.get_mut(&caller) {
            *used = Instant::now();
            return Ok(slot.clone());
        }
        // Ending another caller's process to make room would lose that caller's state.
        let most = self.config.max_caller_processes.map_or(MAX_CALLER_PROCESSES, |count| count.0);
        if private.len() >= most {
            private.retain(|_, private| !private.is_deserted());
        }
        if private.len() >= most {
            let message = format!(
                "The server {} has a process for each of {most} callers, which is its \
                 max_caller_processes. Try again later",
                self.name
            );
            return Err(RpcError::new(RpcError::OVERLOADED, message));
        }
        let slot = Slot::open(self, Lists::Private);
        let session = context.watch_session().filter(|_| matches!(caller, Caller::Session(_)));
        private.insert(caller, Private { slot: slot.clone(), used: Instant::now(), session });
        Ok(slot)
    }

    pub(super) fn links(&self) -> Vec<Arc<Link>> {
        let private = self.pool.private.lock();
        let shared = self.pool.shared.get().into_iter().flatten();
        let slots = shared.chain(private.values().map(|private| &private.slot));
        slots.filter_map(|slot| slot.current()).collect()
    }
}

/// Ends the processes of callers who have left or gone quiet, for as long as the server runs.
pub(super) async fn reap(upstreams: Vec<Arc<Upstream>>) {
    let idle = |it: &Upstream| it.config.caller_process_idle.map_or(CALLER_PROCESS_IDLE, |it| it.0);
    while let Some(shortest) = upstreams.iter().map(|upstream| idle(upstream)).min() {
        tokio::time::sleep((shortest / 4).min(Duration::from_secs(1))).await;
        for upstream in &upstreams {
            upstream.pool.private.lock().retain(|_, private| {
                if private.is_in_use() {
                    private.used = Instant::now();
                }
                private.used.elapsed() < idle(upstream) && !private.is_deserted()
            });
        }
    }
}
