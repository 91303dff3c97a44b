//! HTTP sessions in the store, so that they survive a restart and work on any replica.
//!
//! Memory answers for a session that this process knows. The store is read only for one that it
//! does not, and is written behind the request except when a session begins, changes or ends.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use base64::Engine;
use base64::prelude::BASE64_STANDARD_NO_PAD;
use callboard_protocol::LogLevel;
use callboard_store::StoreError;
use futures_util::future::BoxFuture;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::{Storage, StoreResult};
use crate::caller::Caller;
use crate::observer::Transport;
use crate::outcome::{RpcResult, Stop};
use crate::primitives::Table;
use crate::recorder::Scrape;
use crate::runtime::{Extension, Runtime};
use crate::session::{
    Client, HANDSHAKE_TIMEOUT, Interest, News, Session, SessionStore, Sessions, Standing, Topic,
};
use crate::settings::Settings;

/// Part of the store's format.
#[derive(Serialize, Deserialize)]
struct Record {
    owner: String,
    client: Client,
    log_level: LogLevel,
    /// The hashes of the URIs that it has subscribed to.
    resources: Vec<u64>,
    /// The URIs themselves, where the server has to pass subscriptions on.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    uris: Vec<String>,
}

/// Whoever can read the store does not thereby have the session.
fn name_of(id: u128) -> String {
    format!("session {}", BASE64_STANDARD_NO_PAD.encode(Sha256::digest(id.to_le_bytes())))
}

fn record_of(session: &Session) -> Option<String> {
    let interests = session.interests();
    let hash = |it: &Interest| if let Topic::Resource(hash) = it.topic { Some(hash) } else { None };
    let record = Record {
        owner: session.owner().into(),
        client: session.client()?,
        log_level: session.log_level(),
        resources: interests.iter().filter_map(hash).collect(),
        uris: interests.into_iter().filter_map(|interest| interest.uri).collect(),
    };
    serde_json::to_string(&record).ok()
}

pub(crate) struct StoredSessions {
    storage: Arc<Storage>,
    settings: Arc<Settings>,
    /// Those that have ended but are still in the store.
    being_removed: Table<u128, ()>,
    /// Whether the latest new session is kept in memory only.
    is_failing: AtomicBool,
}

impl StoredSessions {
    pub(crate) fn new(storage: Arc<Storage>, settings: Arc<Settings>) -> Arc<Self> {
        Arc::new(Self {
            storage,
            settings,
            being_removed: Table::default(),
            is_failing: false.into(),
        })
    }

    /// Stores a session before its id is given out. Only replicas cannot do without that.
    pub(crate) async fn add(&self, session: &Session) -> RpcResult<()> {
        let storage = &self.storage;
        if let Some(record) = record_of(session).filter(|_| storage.is_durable) {
            storage.note_used();
            // Its first use renews it, so a flood of handshakes leaves little behind.
            let keep = HANDSHAKE_TIMEOUT.min(self.settings.session_idle);
            let records = vec![(name_of(session.id), record)];
            match storage.store.add_records(records, keep).await {
                Ok(()) => session.mark_stored(),
                Err(cause) if storage.is_shared => return Err(storage.refuse(cause)),
                Err(cause) => storage.complain(&format!(
                    "{cause}; new sessions are kept in memory and will not survive a restart"
                )),
            }
        }
        self.is_failing.store(!session.is_stored(), Relaxed);
        Ok(())
    }

    /// Looks in the store for a session that this process does not know.
    pub(crate) async fn restore(
        &self,
        into: &Arc<Sessions>,
        id: u128,
        caller: &Caller,
    ) -> RpcResult<Option<Arc<Session>>> {
        let storage = &self.storage;
        if !storage.is_durable || self.being_removed.contains_key(&id) {
            return Ok(None);
        }
        let record = match storage.store.record(&name_of(id)).await {
            Ok(record) => record.and_then(|json| serde_json::from_str::<Record>(&json).ok()),
            // A 404 would strand the client for good.
            Err(cause) if storage.is_shared || matches!(cause, StoreError::Busy(_)) => {
                return Err(storage.refuse(cause));
            }
            Err(_) => None,
        };
        let Some(record) = record.filter(|record| record.owner == caller.key()) else {
            return Ok(None);
        };
        storage.note_used();
        let session = into.reopen(id, Transport::Http, caller, |session| {
            session.initialize(record.client);
            session.set_log_level(record.log_level);
            session.advance(Standing::Used);
            session.mark_stored();
            let hashes = record.resources.into_iter().map(|hash| Topic::Resource(hash).into());
            for interest in record.uris.iter().map(|uri| Interest::in_resource(uri)).chain(hashes) {
                let _ = session.subscribe(interest);
            }
        })?;
        // This also ends it again if it was deleted while it was being read.
        session.touch();
        Ok(Some(session))
    }

    /// Ends a session everywhere and for good, or leaves it as it is.
    pub(crate) async fn delete(&self, session: &Session) -> RpcResult<()> {
        if session.is_stored() {
            self.remove(session.id).await.map_err(|cause| self.storage.refuse(cause))?;
        }
        session.end(Stop::SessionEnded);
        session.sessions.tell_peers(News::SessionEnded(session.id)).await;
        Ok(())
    }

    async fn remove(&self, id: u128) -> StoreResult<()> {
        self.storage.store.remove_record(&name_of(id)).await
    }
}

impl SessionStore for StoredSessions {
    fn renew(self: Arc<Self>, session: Arc<Session>, has_changed: bool) -> BoxFuture<'static, ()> {
        Box::pin(async move {
            let keep = self.settings.session_idle.saturating_add(self.settings.session_renewal());
            let (name, record) = (name_of(session.id), has_changed.then(|| record_of(&session)));
            match self.storage.store.update_record(&name, record.flatten(), keep).await {
                Ok(true) => {}
                Ok(false) => session.end(Stop::SessionEnded),
                Err(cause) => {
                    self.storage.complain(&cause);
                    session.renew_again_soon(has_changed);
                }
            }
        })
    }

    fn release(self: Arc<Self>, id: u128) {
        if !self.storage.is_shared {
            self.being_removed.insert(id, ());
            tokio::spawn(async move { (self.remove(id).await, self.being_removed.remove(&id)) });
        }
    }
}

impl Extension for Arc<StoredSessions> {
    fn sample(&self, _: &Runtime, scrape: &mut Scrape) {
        let help = "0 while new HTTP sessions are kept in memory only.";
        let is_durable = !self.is_failing.load(Relaxed);
        scrape.gauge("callboard_sessions_durable", help, &[], u8::from(is_durable));
    }
}
