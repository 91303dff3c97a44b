//! The registry of sessions: opening, finding, expiring and capping them.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use ractor::ActorId;

use super::admission::Refusal;
use super::caller::Caller;
use super::ending::Stop;
use super::session::{Session, Standing, Transport};
use super::{Runtime, random};
use crate::auth::quotas::Quota;
use crate::runtime::Registry;

/// A client sends its next message within moments of `initialize`, or it has gone.
pub(crate) const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(300);

/// How many are looked at before calls get a turn.
const BATCH: usize = 1024;

#[derive(Default)]
pub(crate) struct Sessions {
    by_id: Registry<u128, Arc<Session>>,
    /// The sessions that have an actor, by its id.
    pub(crate) awake: Registry<ActorId, Arc<Session>>,
    census: Mutex<Census>,
    /// Those that have ended but are still in the store.
    pub(crate) being_removed: Registry<u128, ()>,
    /// The owners that have run out of sessions since the last look. `None` stands for all.
    pub(super) crowded: Mutex<HashSet<Option<String>>>,
}

#[derive(Default)]
struct Census {
    count: usize,
    /// HTTP sessions that may never have been used, oldest first: all that a flood can evict.
    fresh: BTreeSet<(Instant, u128)>,
}

impl Sessions {
    pub(crate) fn get(&self, id: u128) -> Option<Arc<Session>> {
        self.by_id.get(&id).map(|session| session.clone())
    }

    pub(crate) fn all(&self) -> Vec<Arc<Session>> {
        self.by_id.iter().map(|session| session.clone()).collect()
    }
}

impl Runtime {
    pub(crate) fn open_session(
        self: &Arc<Self>,
        transport: Transport,
        caller: &Caller,
    ) -> Result<Arc<Session>, Refusal> {
        let session = self.make_session(u128::from_ne_bytes(random()), transport, caller)?;
        Ok(self.register_session(session))
    }

    /// `restore` fills it in before anyone can find it.
    pub(crate) fn reopen_session(
        self: &Arc<Self>,
        id: u128,
        caller: &Caller,
        restore: impl FnOnce(&Arc<Session>),
    ) -> Result<Arc<Session>, Refusal> {
        let session = self.make_session(id, Transport::Http, caller)?;
        restore(&session);
        Ok(self.register_session(session))
    }

    fn make_session(
        self: &Arc<Self>,
        id: u128,
        transport: Transport,
        caller: &Caller,
    ) -> Result<Arc<Session>, Refusal> {
        let place = self.quota_of(caller, Quota::admit_session).transpose().inspect_err(|_| {
            self.sessions.crowded.lock().insert(Some(caller.key().into()));
        })?;
        while transport != Transport::Stdio
            && self.sessions.census.lock().count >= self.settings.max_sessions
        {
            let (_, oldest) =
                self.sessions.census.lock().fresh.pop_first().ok_or(Refusal::Sessions)?;
            if let Some(unused) =
                self.sessions.get(oldest).filter(|it| it.standing() < Standing::Used)
            {
                self.drop_session(&unused);
            }
        }
        Ok(Session::new(id, transport, place.map(|place| (caller.key().into(), place))))
    }

    /// Of two requests that restore one session at once, the first one's stands.
    fn register_session(&self, new: Arc<Session>) -> Arc<Session> {
        let session = self.sessions.by_id.entry(new.id).or_insert_with(|| new.clone()).clone();
        if Arc::ptr_eq(&session, &new) {
            self.metrics.sessions(session.transport).increment(1);
            let mut census = self.sessions.census.lock();
            census.count += 1;
            if session.transport == Transport::Http && session.standing() < Standing::Used {
                census.fresh.insert((session.opened, session.id));
            }
        }
        session
    }

    /// The caller's live HTTP session with this id, which counts as activity.
    pub(crate) fn find_session(
        self: &Arc<Self>,
        id: u128,
        caller: &Caller,
    ) -> Option<Arc<Session>> {
        let session = self.sessions.get(id)?;
        let is_theirs = session.transport == Transport::Http && session.owner() == caller.key();
        if !is_theirs || self.expire_if_idle(&session) {
            return None;
        }
        session.touch();
        self.renew_session(&session);
        Some(session)
    }

    pub(crate) fn end_session(&self, session: &Session, reason: Stop) {
        if session.end(reason) {
            self.sessions.by_id.remove(&session.id);
            self.metrics.sessions(session.transport).decrement(1);
            self.metrics.session_durations(session.transport).record(session.opened.elapsed());
            let mut census = self.sessions.census.lock();
            census.count -= 1;
            census.fresh.remove(&(session.opened, session.id));
        }
    }

    /// Ends the sessions that have been idle too long. A lookup does not wait for this.
    pub(crate) async fn expire_sessions(self: &Arc<Self>) {
        for batch in self.sessions.all().chunks(BATCH) {
            for session in batch.iter().filter(|session| session.transport == Transport::Http) {
                if !self.expire_if_idle(session) && session.idle_time().is_zero() {
                    // A long call or an open stream keeps it in use.
                    session.touch();
                    self.renew_session(session);
                }
            }
            tokio::task::yield_now().await;
        }
    }

    /// After a refusal, makes room by leaving idle sessions to the store, from which their next
    /// request restores them.
    pub(crate) async fn unload_sessions(&self) {
        let mut crowded = std::mem::take(&mut *self.sessions.crowded.lock());
        if self.listeners.has_run_out.swap(false, Relaxed) {
            self.absences.clear();
            crowded.insert(None);
        }
        if crowded.is_empty() {
            return;
        }

        let idle = HANDSHAKE_TIMEOUT.min(self.settings.session_idle / 16);
        let is_crowded =
            |owner: &str| crowded.contains(&None) || crowded.contains(&Some(owner.into()));
        for batch in self.sessions.all().chunks(BATCH) {
            for session in batch.iter().filter(|it| it.idle_time() > idle && it.is_saved()) {
                if is_crowded(session.owner()) {
                    self.end_session(session, Stop::SessionEnded);
                }
            }
            tokio::task::yield_now().await;
        }
    }

    fn expire_if_idle(self: &Arc<Self>, session: &Session) -> bool {
        let idle = session.idle_time();
        let has_expired = idle > self.settings.session_idle
            || idle > HANDSHAKE_TIMEOUT && session.standing() == Standing::Opened;
        if has_expired {
            self.drop_session(session);
        }
        has_expired
    }
}
