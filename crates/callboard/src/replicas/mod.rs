//! Processes that share a store, and the mail by which they act as one server.
//!
//! Whatever lives in one process's memory, such as a running call or an open stream, is reached
//! by a letter.

mod tunnel;

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use serde::Serialize;
use tokio::sync::Notify;
use tokio::time::{sleep, timeout};

use crate::admission::{Admission, Charge};
use crate::observer::Event;
use crate::primitives::random;
use crate::runtime::{Extension, Runtime, Seal};
use crate::session::{News, Peers, Reply};
use crate::storage::{Mail, persistently, to_json};
use crate::supervision::{Phase, Supervisor, run_in_background};
use tunnel::{Holder, Tunnels, forward};
pub(crate) use tunnel::{Resume, Tunnel, TunnelRequest};

/// How late mail can be when its notice was lost. The lease is renewed at the same pace.
const LOOK_EVERY: Duration = Duration::from_millis(500);
/// Past this many unwritten letters notifications are dropped, and past twice this, any.
const MOST_UNSENT: usize = 10_000;
const SENT_AT_ONCE: usize = 500;
/// How long a request waits for the other replicas to take in what it changed.
const SETTLE_WITHIN: Duration = Duration::from_secs(1);

pub(crate) struct Replicas {
    mail: Arc<Mail>,
    admission: Arc<Admission>,
    supervisor: Arc<Supervisor>,
    max_buffered: usize,
    unsent: Mutex<VecDeque<(String, Charge)>>,
    has_unsent: Notify,
    tunnels: Tunnels,
}

impl Replicas {
    pub(crate) fn new(
        mail: Arc<Mail>,
        (supervisor, admission): (&Arc<Supervisor>, &Arc<Admission>),
        max_buffered: usize,
    ) -> Arc<Self> {
        let (supervisor, admission) = (supervisor.clone(), admission.clone());
        let (unsent, has_unsent, tunnels) = Default::default();
        Arc::new(Self { mail, admission, supervisor, max_buffered, unsent, has_unsent, tunnels })
    }

    /// Makes this process one of the replicas. `resume` reads a session's stream from an event on.
    pub(crate) async fn join(
        self: &Arc<Self>,
        runtime: &Arc<Runtime>,
        resume: Resume,
    ) -> Result<(), String> {
        let key = persistently("the start", async || {
            let own = BASE64_STANDARD.encode(random::<32>());
            self.mail.storage.leased().await?.add_record("seal key", own, Duration::MAX).await
        });
        let key = BASE64_STANDARD.decode(key.await).ok().and_then(|key| key.try_into().ok());
        let _ = runtime.calls.seal.set(Seal::new(key.ok_or("the store's seal key is damaged")?));

        let sessions = runtime.sessions.clone();
        self.mail.on(move |news| _ = sessions.receive(news));
        let holder = Arc::new(Holder { replicas: self.clone(), runtime: runtime.clone(), resume });
        self.mail.on(move |letter| tunnel::receive(&holder, letter));
        run_in_background(&self.supervisor, "reading mail", self.clone(), Self::receive);
        run_in_background(&self.supervisor, "sending mail", self.clone(), Self::send);
        Ok(())
    }

    async fn receive(self: Arc<Self>) {
        let storage = &self.mail.storage;
        let store = &storage.store;
        loop {
            match storage.leased().await.and(self.mail.collect().await) {
                Ok(true) => continue,
                Ok(false) => {}
                Err(cause) => storage.complain(&cause),
            }
            let _ = timeout(LOOK_EVERY, store.database().wait_for_mail(storage.member())).await;
        }
    }

    async fn send(self: Arc<Self>) {
        let Self { unsent, has_unsent, mail, .. } = &*self;
        let store = &mail.storage.store;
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

    /// Writes to all the others, without waiting.
    fn broadcast(&self, letter: &impl Serialize, is_notification: bool) {
        let lifecycle = &self.supervisor.lifecycle;
        if !lifecycle.has_reached(Phase::Ready) {
            return;
        }
        // A flood of notifications leaves room for cancels and answers.
        let room = if is_notification { 1 } else { 2 };
        let has_memory = self.admission.holds_at_most(self.max_buffered.saturating_mul(room));
        let (letter, mut unsent) = (to_json(letter), self.unsent.lock());
        if unsent.len() / room >= MOST_UNSENT || !has_memory || lifecycle.has_reached(Phase::Closed)
        {
            return self.supervisor.observers.emit(Event::NotificationDropped);
        }
        let charge = Charge::of(letter.len());
        unsent.push_back((letter, charge));
        self.has_unsent.notify_one();
    }
}

impl Peers for Replicas {
    fn announce(&self, news: News) {
        use News::*;
        self.broadcast(&news, matches!(news, ListChanged(_) | ResourceUpdated(_) | ToClient(..)));
    }

    fn tell(self: Arc<Self>, news: News) -> BoxFuture<'static, ()> {
        Box::pin(async move {
            let store = &self.mail.storage.store;
            let Ok(members) = store.broadcast(vec![to_json(&news)]).await else {
                return self.announce(news);
            };
            let settled = async {
                while matches!(store.have_mail(&members).await, Ok(true)) {
                    sleep(Duration::from_millis(2)).await;
                }
            };
            let _ = timeout(SETTLE_WITHIN, settled).await;
        })
    }

    fn own_name(&self) -> &str {
        self.mail.storage.member()
    }

    fn forward(self: Arc<Self>, to: String, request: String, reply: Box<Reply>) {
        forward(self, to, request, reply);
    }
}

impl Extension for Arc<Replicas> {
    fn is_idle(&self) -> bool {
        self.unsent.lock().is_empty() || !self.mail.storage.is_up()
    }
}
