//! Who wants to hear of which change, in either era.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Weak};

use callboard_protocol::{RequestId, outgoing};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::{Outbox, Session};
use crate::outcome::{Refusal, Stoppable};
use crate::primitives::{Table, next_id};

/// More files than anyone has open in an editor.
pub(crate) const MOST_FOR_ONE_LISTENER: usize = 10_000;
/// About 200 MB of subscriptions.
const MOST: usize = 1_000_000;

pub(crate) const SUBSCRIPTION_ID: &str = "io.modelcontextprotocol/subscriptionId";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(crate) enum Topic {
    Tools,
    Prompts,
    Resources,
    /// A hash of the URI, so that a subscription is small whatever the client sent.
    Resource(u64),
}

impl Topic {
    pub(crate) const LISTS: [Self; 3] = [Self::Tools, Self::Prompts, Self::Resources];

    pub(crate) fn of(uri: &str) -> Self {
        let hash = Sha256::digest(uri);
        Self::Resource(u64::from_le_bytes(std::array::from_fn(|index| hash[index])))
    }

    /// `listen` is the id of the request that it goes to, in 2026-07-28.
    pub(crate) fn notification(self, uri: Option<&str>, listen: Option<&RequestId>) -> Vec<u8> {
        outgoing::notification(self.method(), |params| {
            params.optional("uri", uri.as_ref());
            if let Some(id) = listen {
                params.object("_meta", |meta| meta.value(SUBSCRIPTION_ID, id));
            }
        })
    }

    fn method(self) -> &'static str {
        match self {
            Self::Tools => "notifications/tools/list_changed",
            Self::Prompts => "notifications/prompts/list_changed",
            Self::Resources => "notifications/resources/list_changed",
            Self::Resource(_) => "notifications/resources/updated",
        }
    }
}

/// A topic to subscribe to, with its URI where that is known.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Interest {
    pub(crate) topic: Topic,
    pub(crate) uri: Option<String>,
}

impl Interest {
    pub(crate) fn in_resource(uri: &str) -> Self {
        Self { topic: Topic::of(uri), uri: Some(uri.into()) }
    }
}

impl From<Topic> for Interest {
    fn from(topic: Topic) -> Self {
        Self { topic, uri: None }
    }
}

pub(crate) enum Listener {
    Session(Weak<Session>),
    /// A `subscriptions/listen` request.
    Request(Mutex<Arc<Outbox>>, RequestId),
    /// Only notes that there was a change.
    Absent(Arc<AtomicBool>),
}

/// Gives what must be held for as long as a URI is subscribed to, or `None` to refuse.
type Keeper = Box<dyn Fn(&str) -> Option<Held> + Send + Sync>;
type Held = Box<dyn Send + Sync>;

type Observer = Box<dyn Fn(&str) + Send + Sync>;

#[derive(Default)]
pub(crate) struct Subscriptions {
    /// Oldest first, which is also their order in memory.
    by_topic: Table<Topic, BTreeMap<u64, Arc<Listener>>>,
    count: AtomicUsize,
    /// Set when a subscription was refused because of all the others.
    pub(super) has_run_out: AtomicBool,
    pub(crate) observer: parking_lot::RwLock<Option<Observer>>,
    pub(crate) keeper: parking_lot::RwLock<Option<Keeper>>,
    /// The open `subscriptions/listen` requests.
    pub(crate) requests: Table<u64, Arc<dyn Stoppable>>,
}

impl Subscriptions {
    pub(crate) fn subscribe(
        self: &Arc<Self>,
        Interest { topic, uri }: Interest,
        listener: Arc<Listener>,
    ) -> Result<Subscription, Refusal> {
        let run_out = || {
            self.has_run_out.store(true, Ordering::Relaxed);
            Refusal::Subscriptions
        };
        let held = match (&*self.keeper.read(), uri) {
            (Some(keep), Some(uri)) => Some(Box::new((keep(&uri).ok_or_else(run_out)?, uri))),
            _ => None,
        };
        let has_room = |count| (count < MOST).then_some(count + 1);
        (self.count.fetch_update(Ordering::Relaxed, Ordering::Relaxed, has_room))
            .map_err(|_| run_out())?;
        let id = next_id();
        self.by_topic.entry(topic).or_default().insert(id, listener);
        Ok(Subscription { subscriptions: self.clone(), topic, id, held })
    }

    pub(crate) fn len(&self) -> usize {
        self.count.load(Ordering::Relaxed)
    }

    pub(crate) fn list_changed(&self, list: Topic) {
        self.publish(list, None);
    }

    pub(crate) fn resource_updated(&self, uri: &str) {
        self.publish(Topic::of(uri), Some(uri));
    }

    fn publish(&self, topic: Topic, uri: Option<&str>) {
        // Copied out, so that no lock is held while each is written to.
        let listeners: Vec<_> = match self.by_topic.get(&topic) {
            Some(listeners) => listeners.values().cloned().collect(),
            None => return,
        };
        for listener in listeners {
            match &*listener {
                Listener::Session(session) => {
                    if let Some(stream) = session.upgrade().and_then(|session| session.stream()) {
                        stream.send_coalesced(topic.notification(uri, None));
                    }
                }
                Listener::Request(outbox, id) => {
                    outbox.lock().send_coalesced(topic.notification(uri, Some(id)))
                }
                Listener::Absent(has_changed) => has_changed.store(true, Ordering::Relaxed),
            }
        }
    }
}

/// Lasts until it is dropped.
pub(crate) struct Subscription {
    subscriptions: Arc<Subscriptions>,
    topic: Topic,
    id: u64,
    /// With its URI, which is kept only where a keeper needs it.
    held: Option<Box<(Held, String)>>,
}

impl Subscription {
    pub(crate) fn interest(&self) -> Interest {
        Interest { topic: self.topic, uri: self.held.as_ref().map(|held| held.1.clone()) }
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        self.subscriptions.count.fetch_sub(1, Ordering::Relaxed);
        self.subscriptions.by_topic.remove_if_mut(&self.topic, |_, listeners| {
            listeners.remove(&self.id);
            listeners.is_empty()
        });
    }
}
