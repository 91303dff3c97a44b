//! Processes that share a store, and the mail by which they act as one server.
//!
//! Whatever lives in one process's memory, such as a running call or an open stream, is reached
//! by a letter. Letters are rows, so one that is written survives an outage.

pub(crate) mod tunnel;

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use callboard_protocol::incoming::Message;
use callboard_store::{Store, StoreError};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::Notify;
use tokio::time::{sleep, timeout};

use crate::questions::seal::Seal;
use crate::runtime::budget::Charge;
use crate::runtime::ending::Stop;
use crate::runtime::listeners::{Interest, Topic};
use crate::runtime::{Phase, Runtime, random};
use crate::storage::persistently;
use crate::storage::sessions::Change;
use crate::tasks::Answers;
use crate::{ServeError, dispatch};
use tunnel::{Passage, Tunnels};

/// How late mail can be when its notice was lost. The lease is renewed at the same pace.
const LOOK_EVERY: Duration = Duration::from_millis(500);
/// Time for a live member to renew its lease once the store is back.
const RENEWED_WITHIN: Duration = Duration::from_secs(2);
/// Past this many unwritten letters notifications are dropped, and past twice this, any.
const MOST_UNSENT: usize = 10_000;
const SENT_AT_ONCE: usize = 500;
/// How long a request waits for the other replicas to take in what it changed.
const SETTLE_WITHIN: Duration = Duration::from_secs(1);

#[derive(Serialize, Deserialize)]
pub(crate) enum Letter {
    /// To the questions of a task that the recipient runs.
    TaskAnswers {
        task: String,
        answers: Answers,
    },
    ListChanged(Topic),
    ResourceUpdated(String),
    /// A cancel or an answer that was posted to a replica which does not have its call.
    FromClient(u128, String),
    /// For whichever replica has the session's stream.
    ToClient(u128, String),
    SessionChanged(u128, Change),
    SessionEnded(u128),
    /// This caller's listen stream ended with its token, and its next may go to any replica.
    Absent(String, Vec<Interest>),
    Tunnel(String, Passage),
}

#[derive(Default)]
pub(crate) struct Replicas {
    unsent: Mutex<VecDeque<(String, Charge)>>,
    has_unsent: Notify,
    tunnels: Tunnels,
}

impl Letter {
    fn is_notification(&self) -> bool {
        matches!(self, Self::ListChanged(_) | Self::ResourceUpdated(_) | Self::ToClient(..))
    }

    fn to_json(&self) -> String {
        serde_json::to_string(self).expect("letters are plain data")
    }
}

/// Makes this process one of the replicas, and gives the work of staying one.
pub(crate) async fn join(runtime: Arc<Runtime>) -> Result<impl Future<Output = ()>, ServeError> {
    let key = persistently("the start", async || {
        let own = BASE64_STANDARD.encode(random::<32>());
        runtime.storage.leased().await?.add_record("seal key", own, Duration::MAX).await
    });
    let key = BASE64_STANDARD.decode(key.await).ok().and_then(|key| key.try_into().ok());
    let key = key.ok_or_else(|| ServeError::Store("the store's seal key is damaged".into()))?;
    let _ = runtime.seal.set(Seal::new(key));
    Ok(async move {
        let Ok(store) = runtime.storage.store() else { return };
        tokio::join!(receive(&runtime, store), send(&runtime, store));
    })
}

async fn receive(runtime: &Arc<Runtime>, store: &Store) {
    loop {
        let collected = async { runtime.storage.leased().await.and(runtime.collect_mail().await) };
        match collected.await {
            Ok(true) => continue,
            Ok(false) => {}
            Err(cause) => runtime.storage.complain(&cause),
        }
        let _ = timeout(LOOK_EVERY, store.database().wait_for_mail(runtime.storage.member())).await;
    }
}

async fn send(runtime: &Runtime, store: &Store) {
    let Replicas { unsent, has_unsent, .. } = &runtime.replicas;
    loop {
        let batch: Vec<_> =
            unsent.lock().iter().take(SENT_AT_ONCE).map(|(it, _)| it.clone()).collect();
        if batch.is_empty() {
            has_unsent.notified().await;
            continue;
        }
        // A change notification says no more for being repeated.
        let mut letters = batch.clone();
        letters.dedup();
        persistently("mail to the other replicas", || store.broadcast(letters.clone())).await;
        unsent.lock().drain(..batch.len());
    }
}

impl Runtime {
    /// Tells the other replicas, if there are any, without waiting.
    pub(crate) fn announce(&self, letter: impl FnOnce() -> Letter) {
        if !self.storage.is_shared() || !self.has_reached(Phase::Ready) {
            return;
        }
        let letter = letter();
        // A flood of notifications leaves room for cancels and answers.
        let room = if letter.is_notification() { 1 } else { 2 };
        let has_memory = self.holds_at_most(self.settings.max_buffered.saturating_mul(room));
        let (letter, mut unsent) = (letter.to_json(), self.replicas.unsent.lock());
        if unsent.len() / room >= MOST_UNSENT || !has_memory || self.has_reached(Phase::Closed) {
            return self.metrics.notices_dropped.increment(1);
        }
        let charge = Charge::of(letter.len());
        unsent.push_back((letter, charge));
        self.replicas.has_unsent.notify_one();
    }

    /// Tells the other replicas, and gives them a moment to read it, since the client's next
    /// request may go to any of them.
    pub(crate) async fn tell_replicas(&self, letter: Letter) {
        let Some(store) = self.storage.store().ok().filter(|_| self.storage.is_shared()) else {
            return;
        };
        let Ok(members) = store.broadcast(vec![letter.to_json()]).await else {
            return self.announce(|| letter);
        };
        let settled = async {
            while matches!(store.have_mail(&members).await, Ok(true)) {
                sleep(Duration::from_millis(2)).await;
            }
        };
        let _ = timeout(SETTLE_WITHIN, settled).await;
    }

    pub(crate) fn has_unsent_mail(&self) -> bool {
        !self.replicas.unsent.lock().is_empty() && self.storage.is_up()
    }

    /// Gives false if the member is gone.
    pub(crate) async fn mail(&self, member: &str, letter: &Letter) -> Result<bool, StoreError> {
        self.storage.store()?.send(member, letter.to_json()).await
    }

    /// Tries again if the member seems gone, since after an outage every lease has run out.
    pub(crate) async fn mail_patiently(
        &self,
        member: &str,
        letter: &Letter,
    ) -> Result<bool, StoreError> {
        if self.mail(member, letter).await? {
            return Ok(true);
        }
        sleep(RENEWED_WITHIN).await;
        self.mail(member, letter).await
    }

    /// Says whether more may be waiting.
    pub(crate) async fn collect_mail(self: &Arc<Self>) -> Result<bool, StoreError> {
        // One from a later version, during an upgrade, is passed over.
        let read = |json: String| _ = serde_json::from_str(&json).map(|letter| self.read(letter));
        self.storage.store()?.collect(read).await
    }

    fn read(self: &Arc<Self>, letter: Letter) -> Option<()> {
        match letter {
            Letter::TaskAnswers { task, answers } => {
                let attempt = self.tasks.attempt(&task)?;
                tokio::spawn(async move { attempt.answer(answers).await });
            }
            Letter::ListChanged(list) => self.listeners.list_changed(list),
            Letter::ResourceUpdated(uri) => self.listeners.resource_updated(&uri),
            Letter::FromClient(session, message) => {
                dispatch::one_way(&*self.sessions.get(session)?, &Message::parse(&message).ok()?);
            }
            Letter::ToClient(session, message) => {
                self.sessions.get(session)?.stream()?.send_lossy(message.into());
            }
            Letter::SessionChanged(session, change) => {
                self.adopt_change(self.sessions.get(session)?, change)
            }
            Letter::SessionEnded(session) => {
                self.end_session(&*self.sessions.get(session)?, Stop::SessionEnded)
            }
            Letter::Absent(caller, interests) => {
                self.absences.begin(&self.listeners, &caller, interests)
            }
            Letter::Tunnel(id, passage) => tunnel::receive(self, id, passage),
        }
        Some(())
    }
}
