//! The registry of sessions: opening, finding, expiring and capping them.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use ractor::ActorId;

use super::admission::Refusal;
use super::ending::Stop;
use super::session::{Session, Standing, Transport};
use super::{Runtime, random};
use crate::runtime::Registry;

/// A client sends its next message within moments of `initialize`, or it has gone.
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(300);

#[derive(Default)]
pub(crate) struct Sessions {
    by_id: Registry<u128, Arc<Session>>,
    /// The sessions that have an actor, by its id.
    pub(crate) awake: Registry<ActorId, Arc<Session>>,
    census: Mutex<Census>,
}

#[derive(Default)]
struct Census {
    count: usize,
    /// HTTP sessions that may never have been used, oldest first: all that a flood can evict.
    fresh: BTreeSet<(Instant, u128)>,
}

impl Sessions {
    pub(crate) fn all(&self) -> Vec<Arc<Session>> {
        self.by_id.iter().map(|session| session.clone()).collect()
    }
}

impl Runtime {
    pub(crate) fn open_session(&self, transport: Transport) -> Result<Arc<Session>, Refusal> {
        while transport != Transport::Stdio
            && self.sessions.census.lock().count >= self.settings.max_sessions
        {
            let (_, oldest) =
                self.sessions.census.lock().fresh.pop_first().ok_or(Refusal::Sessions)?;
            let oldest = self.sessions.by_id.get(&oldest).map(|session| session.clone());
            if let Some(unused) = oldest.filter(|session| session.standing() < Standing::Used) {
                self.end_session(&unused, Stop::SessionEnded);
            }
        }
        let session = Session::new(u128::from_ne_bytes(random()), transport);
        self.sessions.by_id.insert(session.id, session.clone());
        self.metrics.sessions(transport).increment(1);
        let mut census = self.sessions.census.lock();
        census.count += 1;
        if transport == Transport::Http {
            census.fresh.insert((session.opened, session.id));
        }
        Ok(session)
    }

    /// The live HTTP session with this id, which counts as activity.
    pub(crate) fn find_session(&self, id: u128) -> Option<Arc<Session>> {
        let session = self.sessions.by_id.get(&id)?.clone();
        if session.transport != Transport::Http || self.expire_if_idle(&session) {
            return None;
        }
        session.touch();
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
    pub(crate) async fn expire_sessions(&self) {
        /// How many are looked at before calls get a turn.
        const BATCH: usize = 1024;
        for batch in self.sessions.all().chunks(BATCH) {
            for session in batch.iter().filter(|session| session.transport == Transport::Http) {
                self.expire_if_idle(session);
            }
            tokio::task::yield_now().await;
        }
    }

    fn expire_if_idle(&self, session: &Session) -> bool {
        let idle = session.idle_time();
        let has_expired = idle > self.settings.session_idle
            || idle > HANDSHAKE_TIMEOUT && session.standing() == Standing::Opened;
        if has_expired {
            self.end_session(session, Stop::SessionEnded);
        }
        has_expired
    }
}
