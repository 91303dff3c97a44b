//! What sessions need from beyond this process.

use std::sync::Arc;

use callboard_protocol::LogLevel;
use futures_util::future::BoxFuture;
use serde::{Deserialize, Serialize};

use super::{Interest, Reply, Session, Topic};

/// Somewhere to keep sessions, so that they survive a restart and work on any replica.
pub(crate) trait SessionStore: Send + Sync {
    /// Keeps a session's record from expiring, and with `has_changed` writes it anew.
    fn renew(self: Arc<Self>, session: Arc<Session>, has_changed: bool) -> BoxFuture<'static, ()>;

    /// This process has no more use for the session. Another still may.
    fn release(self: Arc<Self>, id: u128);
}

/// The other processes that act as this server: its replicas, or a worker's parent.
pub(crate) trait Peers: Send + Sync {
    /// Tells them, without waiting.
    fn announce(&self, news: News);

    /// Tells them, and gives them a moment to act on it.
    fn tell(self: Arc<Self>, news: News) -> BoxFuture<'static, ()> {
        self.announce(news);
        Box::pin(async {})
    }

    /// What they know this process by.
    fn own_name(&self) -> &str {
        ""
    }

    /// Has the process of this name serve a request, since the call that it is for waits there.
    fn forward(self: Arc<Self>, _to: String, _request: String, _reply: Box<Reply>) {}
}

/// Its JSON passes between the releases of a rolling upgrade.
#[derive(Serialize, Deserialize)]
pub(crate) enum News {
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
