//! The registry of sessions: opening, finding, expiring and capping them.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use callboard_protocol::RpcError;
use callboard_protocol::incoming::Message;
use parking_lot::Mutex;

use super::absences::Absences;
use super::subscriptions::Subscriptions;
use super::{News, Peers, Session, SessionStore, Standing};
use crate::admission::Admission;
use crate::caller::Caller;
use crate::observer::{Event, Transport};
use crate::outcome::{Refusal, Stop};
use crate::primitives::{Table, random};
use crate::settings::Settings;
use crate::supervision::Supervisor;

/// A client sends its next message within moments of `initialize`, or it has gone.
pub(crate) const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(300);

/// How many are looked at before calls get a turn.
const BATCH: usize = 1024;

pub(crate) struct Sessions {
    pub(crate) subscriptions: Arc<Subscriptions>,
    pub(crate) absences: Absences,
    pub(crate) peers: Option<Arc<dyn Peers>>,
    pub(super) store: Arc<dyn SessionStore>,
    pub(super) supervisor: Arc<Supervisor>,
    pub(crate) admission: Arc<Admission>,
    pub(super) settings: Arc<Settings>,
    by_id: Table<u128, Arc<Session>>,
    census: Mutex<Census>,
    /// The owners that have run out of sessions since the last look. `None` stands for all.
    crowded: Mutex<HashSet<Option<String>>>,
}

#[derive(Default)]
struct Census {
    count: usize,
    /// HTTP sessions that may never have been used, oldest first: all that a flood can evict.
    fresh: BTreeSet<(Instant, u128)>,
}

impl Sessions {
    pub(crate) fn new(
        settings: &Arc<Settings>,
        (supervisor, admission): (&Arc<Supervisor>, &Arc<Admission>),
        store: Arc<dyn SessionStore>,
        peers: Option<Arc<dyn Peers>>,
    ) -> Arc<Self> {
        Arc::new(Self {
            subscriptions: Arc::default(),
            absences: Absences::default(),
            peers,
            store,
            supervisor: supervisor.clone(),
            admission: admission.clone(),
            settings: settings.clone(),
            by_id: Table::default(),
            census: Mutex::default(),
            crowded: Mutex::default(),
        })
    }

    pub(crate) fn get(&self, id: u128) -> Option<Arc<Session>> {
        self.by_id.get(&id).map(|session| session.clone())
    }

    pub(crate) fn all(&self) -> Vec<Arc<Session>> {
        self.by_id.iter().map(|session| session.clone()).collect()
    }

    pub(crate) fn open(self: &Arc<Self>, on: Transport, by: &Caller) -> Opened {
        self.reopen(u128::from_ne_bytes(random()), on, by, |_| {})
    }

    /// `restore` fills it in before anyone can find it.
    pub(crate) fn reopen(
        self: &Arc<Self>,
        id: u128,
        transport: Transport,
        caller: &Caller,
        restore: impl FnOnce(&Arc<Session>),
    ) -> Opened {
        let permit = self.admission.quotas.with(caller, |quota| quota.sessions.try_take());
        let permit = permit.map(|permit| permit.ok_or_else(|| self.refuse(Some(caller))));
        let owner = permit.transpose()?.map(|permit| (caller.key().into(), permit));
        let is_full = || self.census.lock().count >= self.settings.max_sessions;
        while transport != Transport::Stdio && is_full() {
            let (_, oldest) =
                self.census.lock().fresh.pop_first().ok_or_else(|| self.refuse(None))?;
            self.get(oldest).filter(|it| it.standing() < Standing::Used).inspect(|it| it.release());
        }
        let new = Session::new(self.clone(), id, transport, owner);
        restore(&new);

        // Of two requests that restore one session at once, the first one's stands.
        let session = self.by_id.entry(id).or_insert_with(|| new.clone()).clone();
        if Arc::ptr_eq(&session, &new) {
            self.supervisor.observers.emit(Event::SessionOpened(transport));
            let mut census = self.census.lock();
            census.count += 1;
            if transport == Transport::Http && session.standing() < Standing::Used {
                census.fresh.insert((session.opened, id));
            }
        }
        Ok(session)
    }

    /// Refuses a session for want of room: the `owner`'s own, or the server's.
    pub(crate) fn refuse(&self, owner: Option<&Caller>) -> RpcError {
        self.crowded.lock().insert(owner.map(|owner| owner.key().into()));
        self.admission.refuse(owner.map_or(Refusal::Sessions, |_| Refusal::CallerFull))
    }

    /// The caller's live HTTP session with this id, which counts as activity.
    pub(crate) fn find(&self, id: u128, caller: &Caller) -> Option<Arc<Session>> {
        let is_theirs =
            |it: &Session| it.transport == Transport::Http && it.owner() == caller.key();
        let session = self.get(id).filter(|it| is_theirs(it) && !self.expire_if_idle(it))?;
        session.touch();
        Some(session)
    }

    pub(super) fn remove(&self, session: &Session) {
        self.by_id.remove(&session.id);
        let ended = Event::SessionEnded(session.transport, session.opened.elapsed());
        self.supervisor.observers.emit(ended);
        let mut census = self.census.lock();
        census.count -= 1;
        census.fresh.remove(&(session.opened, session.id));
    }

    /// Ends the sessions that have been idle too long. A lookup does not wait for this.
    pub(crate) async fn expire(&self) {
        self.absences.expire();
        self.for_each(|session| {
            // A long call or an open stream keeps it in use.
            let is_live = session.transport == Transport::Http && !self.expire_if_idle(session);
            (is_live && session.idle_time().is_zero()).then(|| session.touch());
        })
        .await;
    }

    /// After a refusal, makes room by leaving idle sessions to the store, from which their next
    /// request restores them.
    pub(crate) async fn unload(&self) {
        let mut crowded = std::mem::take(&mut *self.crowded.lock());
        if self.subscriptions.has_run_out.swap(false, Relaxed) {
            self.absences.clear();
            crowded.insert(None);
        }
        if crowded.is_empty() {
            return;
        }

        let idle = HANDSHAKE_TIMEOUT.min(self.settings.session_idle / 16);
        let is_crowded =
            |owner: &str| crowded.contains(&None) || crowded.contains(&Some(owner.into()));
        self.for_each(|session| {
            if session.idle_time() > idle && session.is_saved() && is_crowded(session.owner()) {
                session.end(Stop::SessionEnded);
            }
        })
        .await;
    }

    async fn for_each(&self, visit: impl Fn(&Arc<Session>)) {
        for batch in self.all().chunks(BATCH) {
            batch.iter().for_each(&visit);
            tokio::task::yield_now().await;
        }
    }

    fn expire_if_idle(&self, session: &Session) -> bool {
        let idle = session.idle_time();
        let has_expired = idle > self.settings.session_idle
            || idle > HANDSHAKE_TIMEOUT && session.standing() == Standing::Opened;
        has_expired.then(|| session.release()).is_some()
    }

    /// Ends the streams that only wait for changes.
    pub(crate) fn close_streams(&self) {
        let listens: Vec<_> = self.subscriptions.requests.iter().map(|it| it.clone()).collect();
        listens.iter().for_each(|listen| listen.stop(Stop::ShuttingDown));
        self.all().iter().for_each(|session| session.close_streams());
    }

    /// Tells the other processes, if there are any, without waiting.
    pub(crate) fn announce(&self, news: impl FnOnce() -> News) {
        self.peers.as_ref().inspect(|peers| peers.announce(news()));
    }

    /// Also gives them a moment to read it, since the client's next request may go to any of them.
    pub(crate) async fn tell_peers(&self, news: News) {
        if let Some(peers) = self.peers.clone() {
            peers.tell(news).await;
        }
    }

    /// Acts on what another process has announced.
    pub(crate) fn receive(&self, news: News) -> Option<()> {
        match news {
            News::ListChanged(list) => self.subscriptions.list_changed(list),
            News::ResourceUpdated(uri) => self.subscriptions.resource_updated(&uri),
            News::FromClient(id, message) => {
                _ = self.get(id)?.hear(&Message::parse(&message).ok()?)
            }
            News::ToClient(id, message) => _ = self.get(id)?.stream()?.send_lossy(message.into()),
            News::SessionChanged(id, change) => self.get(id)?.change(change, None),
            News::SessionEnded(id) => self.get(id)?.end(Stop::SessionEnded),
            News::Absent(caller, heard) => self.absences.begin(&self.subscriptions, &caller, heard),
        }
        Some(())
    }
}

type Opened = Result<Arc<Session>, RpcError>;
