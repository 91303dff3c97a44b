//! HTTP sessions in the store, so that they survive a restart and work on any replica.
//!
//! Memory answers for a session that this process knows. The store is read only for one that it
//! does not, and is written behind the request except when a session begins, changes or ends.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_STANDARD_NO_PAD;
use callboard_protocol::{LogLevel, RpcError};
use callboard_store::StoreError;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::replicas::Letter;
use crate::runtime::Runtime;
use crate::runtime::caller::Caller;
use crate::runtime::ending::Stop;
use crate::runtime::listeners::{Interest, Topic};
use crate::runtime::session::{Client, Session, Standing};
use crate::runtime::sessions::HANDSHAKE_TIMEOUT;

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

/// What a client can change in its session.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum Change {
    LogLevel(LogLevel),
    Subscribe(Topic),
    /// Where the server has to pass the subscription on.
    SubscribeTo(String),
    Unsubscribe(Topic),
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

impl Runtime {
    /// A session's record is renewed this often while it is in use, and lasts that much longer.
    fn renewal_period(&self) -> Duration {
        self.settings.session_idle / 16
    }

    fn keep_sessions_for(&self) -> Duration {
        self.settings.session_idle.saturating_add(self.renewal_period())
    }

    /// Stores a session before its id is given out. Only replicas cannot do without that.
    pub(crate) async fn store_session(&self, session: &Session) -> Result<(), RpcError> {
        let (storage, durable) = (&self.storage, &self.metrics.sessions_durable);
        let Some(record) = record_of(session).filter(|_| storage.is_durable) else {
            durable.set(0);
            return Ok(());
        };
        storage.has_sessions.store(true, Relaxed);
        // Its first use renews it, so a flood of handshakes leaves little behind.
        let keep = HANDSHAKE_TIMEOUT.min(self.settings.session_idle);
        let records = vec![(name_of(session.id), record)];
        match async { storage.store()?.add_records(records, keep).await }.await {
            Ok(()) => {
                session.mark_stored();
                durable.set(1);
            }
            Err(cause) if storage.is_shared => return Err(self.store_failed(&cause)),
            Err(cause) => {
                storage.complain(&format!(
                    "{cause}; new sessions are kept in memory and will not survive a restart"
                ));
                durable.set(0);
            }
        }
        Ok(())
    }

    /// Looks in the store for a session that this process does not know.
    pub(crate) async fn restore_session(
        self: &Arc<Self>,
        id: u128,
        caller: &Caller,
    ) -> Result<Option<Arc<Session>>, RpcError> {
        let storage = &self.storage;
        if !storage.is_durable || self.sessions.being_removed.contains_key(&id) {
            return Ok(None);
        }
        let record = match async { storage.store()?.record(&name_of(id)).await }.await {
            Ok(record) => record.and_then(|json| serde_json::from_str::<Record>(&json).ok()),
            // A 404 would strand the client for good.
            Err(cause) if storage.is_shared || matches!(cause, StoreError::Busy(_)) => {
                return Err(self.store_failed(&cause));
            }
            Err(_) => None,
        };
        let Some(record) = record.filter(|record| record.owner == caller.key()) else {
            return Ok(None);
        };
        storage.has_sessions.store(true, Relaxed);
        let restored = self.reopen_session(id, caller, |session| {
            session.initialize(record.client);
            session.set_log_level(record.log_level);
            session.advance(Standing::Used);
            session.mark_stored();
            let hashes = record.resources.into_iter().map(|hash| Topic::Resource(hash).into());
            for interest in record.uris.iter().map(|uri| Interest::in_resource(uri)).chain(hashes) {
                let _ = session.subscribe(self, interest);
            }
        });
        let session = restored.map_err(|refusal| self.refuse(refusal))?;
        // This also ends it again if it was deleted while it was being read.
        self.renew_session(&session);
        Ok(Some(session))
    }

    /// Keeps the record of a session that is in use from expiring.
    pub(crate) fn renew_session(self: &Arc<Self>, session: &Arc<Session>) {
        if let Some(is_unsaved) = session.take_turn_to_renew(self.renewal_period()) {
            let (runtime, session) = (self.clone(), session.clone());
            tokio::spawn(async move { runtime.write_session(&session, is_unsaved).await });
        }
    }

    async fn write_session(self: &Arc<Self>, session: &Session, has_changed: bool) {
        let (name, keep) = (name_of(session.id), self.keep_sessions_for());
        let record = has_changed.then(|| record_of(session)).flatten();
        match async { self.storage.store()?.update_record(&name, record, keep).await }.await {
            Ok(true) => {}
            Ok(false) => self.end_session(session, Stop::SessionEnded),
            Err(cause) => {
                self.storage.complain(&cause);
                session.renew_again_soon(has_changed);
            }
        }
    }

    /// Stores a change that was made here, and tells the other replicas.
    pub(crate) async fn share_change(self: &Arc<Self>, session: &Session, change: Change) {
        self.write_session(session, true).await;
        self.tell_replicas(Letter::SessionChanged(session.id, change)).await;
    }

    /// Takes a change that was made elsewhere. Writing it again mends any two that crossed.
    pub(crate) fn adopt_change(self: &Arc<Self>, session: Arc<Session>, change: Change) {
        let _ = session.apply(self, &change);
        let runtime = self.clone();
        tokio::spawn(async move { runtime.write_session(&session, true).await });
    }

    /// Ends a session everywhere and for good, or leaves it as it is.
    pub(crate) async fn delete_session(
        self: &Arc<Self>,
        session: &Session,
    ) -> Result<(), RpcError> {
        if session.is_stored() {
            let removed = async { self.storage.store()?.remove_record(&name_of(session.id)).await };
            removed.await.map_err(|cause| self.store_failed(&cause))?;
        }
        self.end_session(session, Stop::SessionEnded);
        self.tell_replicas(Letter::SessionEnded(session.id)).await;
        Ok(())
    }

    /// Ends a session that this process has no more use for. Another replica still may.
    pub(crate) fn drop_session(self: &Arc<Self>, session: &Session) {
        if session.is_stored() && !self.storage.is_shared {
            let (runtime, id) = (self.clone(), session.id);
            self.sessions.being_removed.insert(id, ());
            tokio::spawn(async move {
                let _ = async { runtime.storage.store()?.remove_record(&name_of(id)).await }.await;
                runtime.sessions.being_removed.remove(&id);
            });
        }
        self.end_session(session, Stop::SessionEnded);
    }
}
