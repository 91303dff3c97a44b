//! Who wants to hear of which change, in either era.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Weak};

use callboard_protocol::{ObjectWriter, RequestId, outgoing};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::admission::Refusal;
use super::next_id;
use super::outbox::{Outbox, Stoppable};
use super::session::Session;
use crate::runtime::Registry;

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

    fn method(self) -> &'static str {
        match self {
            Self::Tools => "notifications/tools/list_changed",
            Self::Prompts => "notifications/prompts/list_changed",
            Self::Resources => "notifications/resources/list_changed",
            Self::Resource(_) => "notifications/resources/updated",
        }
    }
}

pub(crate) enum Listener {
    Session(Weak<Session>),
    /// A `subscriptions/listen` request.
    Request(Mutex<Arc<Outbox>>, RequestId),
}

type Observer = Box<dyn Fn(&str) + Send + Sync>;

#[derive(Default)]
pub(crate) struct Listeners {
    /// Oldest first, which is also their order in memory.
    by_topic: Registry<Topic, BTreeMap<u64, Arc<Listener>>>,
    count: AtomicUsize,
    pub(crate) observer: parking_lot::RwLock<Option<Observer>>,
    /// The open `subscriptions/listen` requests.
    pub(crate) requests: Registry<u64, Arc<dyn Stoppable>>,
}

impl Listeners {
    pub(crate) fn subscribe(
        self: &Arc<Self>,
        topic: Topic,
        listener: Arc<Listener>,
    ) -> Result<Subscription, Refusal> {
        let has_room = |count| (count < MOST).then_some(count + 1);
        (self.count.fetch_update(Ordering::Relaxed, Ordering::Relaxed, has_room))
            .map_err(|_| Refusal::Subscriptions)?;
        let id = next_id();
        self.by_topic.entry(topic).or_default().insert(id, listener);
        Ok(Subscription { listeners: self.clone(), topic, id })
    }

    pub(crate) fn list_changed(&self, list: Topic) {
        self.publish(list, |_| {});
    }

    pub(crate) fn resource_updated(&self, uri: &str) {
        self.publish(Topic::of(uri), |params| params.value("uri", uri));
    }

    fn publish(&self, topic: Topic, params: impl Fn(&mut ObjectWriter<'_>)) {
        // Copied out, so that no lock is held while each is written to.
        let listeners: Vec<_> = match self.by_topic.get(&topic) {
            Some(listeners) => listeners.values().cloned().collect(),
            None => return,
        };
        for listener in listeners {
            match &*listener {
                Listener::Session(session) => {
                    if let Some(stream) = session.upgrade().and_then(|session| session.stream()) {
                        stream.send_coalesced(outgoing::notification(topic.method(), &params));
                    }
                }
                Listener::Request(outbox, id) => {
                    outbox.lock().send_coalesced(outgoing::notification(
                        topic.method(),
                        |members| {
                            params(members);
                            members.object("_meta", |meta| meta.value(SUBSCRIPTION_ID, id));
                        },
                    ));
                }
            }
        }
    }
}

/// Lasts until it is dropped.
pub(crate) struct Subscription {
    listeners: Arc<Listeners>,
    topic: Topic,
    id: u64,
}

impl Drop for Subscription {
    fn drop(&mut self) {
        self.listeners.count.fetch_sub(1, Ordering::Relaxed);
        self.listeners.by_topic.remove_if_mut(&self.topic, |_, listeners| {
            listeners.remove(&self.id);
            listeners.is_empty()
        });
    }
}
