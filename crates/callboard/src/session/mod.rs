//! Clients as the core sees them: their sessions, what they listen to, and the way back to them.

mod absences;
mod actor;
mod outbox;
mod peers;
mod record;
mod registry;
mod reply;
mod subscriptions;

pub(crate) use actor::Busy;
pub(crate) use outbox::{Opening, Outbox, OutboxKind, Taken, messages};
pub(crate) use peers::{Change, News, Peers, SessionStore};
pub(crate) use record::{Client, Session, Standing};
pub(crate) use registry::{HANDSHAKE_TIMEOUT, Sessions};
pub(crate) use reply::{Batch, Exchange, Reply, Responder};
pub(crate) use subscriptions::{
    Interest, Listener, MOST_FOR_ONE_LISTENER, SUBSCRIPTION_ID, Subscription, Topic,
};
