//! A session's record: all that is kept of it while its actor sleeps.

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};
use std::time::Instant;

use callboard_protocol::{ClientCapabilities, LogLevel, RequestId, Revision};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use tokio::sync::{OwnedSemaphorePermit, oneshot};

use super::admission::Refusal;
use super::caller::Caller;
use super::ending::Stop;
use super::listeners::{Interest, Listener, Subscription, Topic};
use super::outbox::{self, Outbox, Stoppable};
use super::session_actor::Activity;
use super::{Runtime, listeners, next_id, random};
use crate::storage::sessions::Change;

/// A host opens one. A few more allow for reconnecting before the old one is seen to be dead.
const MOST_STREAMS: usize = 4;

/// A stdio connection, a legacy HTTP session, or a 2026-07-28 listen stream.
pub(crate) struct Session {
    pub(crate) id: u128,
    pub(crate) transport: Transport,
    pub(crate) opened: Instant,
    /// Unlike its id, this is no secret.
    pub(crate) number: u64,
    /// The key of an authenticated owner, and the place that the session takes of its quota.
    owner: Option<Box<(String, OwnedSemaphorePermit)>>,
    pub(super) activity: Mutex<Activity>,
    state: Mutex<State>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Transport {
    Stdio,
    Http,
    /// The stream of one `subscriptions/listen` over HTTP.
    Listen,
}

/// What a legacy client said in `initialize`.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Client {
    pub(crate) revision: Revision,
    pub(crate) capabilities: ClientCapabilities,
    /// Its name and version, cut short.
    pub(crate) info: Option<(Box<str>, Box<str>)>,
}

/// How far a session has come. It only moves forward.
#[derive(Clone, Copy, Debug, Default, PartialEq, PartialOrd)]
pub(crate) enum Standing {
    #[default]
    Opened,
    /// The client finished the handshake.
    Confirmed,
    /// The client asked for something.
    Used,
    Ended,
}

/// The JSON of a result, or the client's reason for giving none.
pub(crate) type ClientAnswer = Result<String, String>;

#[derive(Default)]
struct State {
    client: Option<Client>,
    standing: Standing,
    log_level: Option<LogLevel>,
    last_serial: u64,
    /// The serial number tells apart requests that share an id.
    requests: BTreeMap<(RequestId, u64), Weak<dyn Stoppable>>,
    questions: BTreeMap<RequestId, oneshot::Sender<ClientAnswer>>,
    subscriptions: BTreeMap<Topic, Subscription>,
    /// Where messages that belong to no request go, newest last, and whether each has a reader.
    streams: Vec<(Arc<Outbox>, bool)>,
}

impl Session {
    pub(super) fn new(
        id: u128,
        transport: Transport,
        owner: Option<(String, OwnedSemaphorePermit)>,
    ) -> Arc<Self> {
        let opened = Instant::now();
        let activity = Mutex::new(Activity::new(opened));
        let (number, owner) = (next_id(), owner.map(Box::new));
        Arc::new(Self { id, transport, opened, number, owner, activity, state: Mutex::default() })
    }

    /// The key of the caller that an HTTP session belongs to.
    pub(crate) fn owner(&self) -> &str {
        self.owner.as_ref().map_or(const { &Caller::Anonymous }.key(), |owner| &owner.0)
    }

    pub(crate) fn apply(
        self: &Arc<Self>,
        runtime: &Runtime,
        change: &Change,
    ) -> Result<(), Refusal> {
        match *change {
            Change::LogLevel(level) => self.set_log_level(level),
            Change::Subscribe(topic) => self.subscribe(runtime, topic.into())?,
            Change::SubscribeTo(ref uri) => self.subscribe(runtime, Interest::in_resource(uri))?,
            Change::Unsubscribe(topic) => {
                let subscription = self.state.lock().subscriptions.remove(&topic);
                drop(subscription);
            }
        }
        Ok(())
    }

    pub(crate) fn interests(&self) -> Vec<Interest> {
        self.state.lock().subscriptions.values().map(Subscription::interest).collect()
    }

    pub(crate) fn initialize(&self, client: Client) {
        self.state.lock().client = Some(client);
    }

    pub(crate) fn client(&self) -> Option<Client> {
        self.state.lock().client.clone()
    }

    pub(crate) fn revision(&self) -> Option<Revision> {
        self.state.lock().client.as_ref().map(|client| client.revision)
    }

    /// Notes that the session is in real use, and gives its revision if it is initialized.
    pub(crate) fn begin_request(&self) -> Option<Revision> {
        let mut state = self.state.lock();
        if state.standing < Standing::Used {
            state.standing = Standing::Used;
        }
        state.client.as_ref().map(|client| client.revision)
    }

    pub(crate) fn capabilities(&self) -> ClientCapabilities {
        self.state.lock().client.as_ref().map(|client| client.capabilities).unwrap_or_default()
    }

    pub(crate) fn standing(&self) -> Standing {
        self.state.lock().standing
    }

    pub(crate) fn advance(&self, standing: Standing) {
        let mut state = self.state.lock();
        if state.standing < standing {
            state.standing = standing;
        }
    }

    pub(crate) fn log_level(&self) -> LogLevel {
        self.state.lock().log_level.unwrap_or(LogLevel::Info)
    }

    pub(crate) fn set_log_level(&self, level: LogLevel) {
        self.state.lock().log_level = Some(level);
    }

    pub(super) fn register(&self, id: RequestId, work: Weak<dyn Stoppable>) -> u64 {
        let mut state = self.state.lock();
        state.last_serial += 1;
        let serial = state.last_serial;
        state.requests.insert((id, serial), work);
        serial
    }

    pub(super) fn unregister(&self, id: RequestId, serial: u64) {
        self.state.lock().requests.remove(&(id, serial));
    }

    /// Cancels the request with this id, unless several have it: stopping the wrong one is worse
    /// than letting the right one run. Says whether any had it.
    pub(crate) fn cancel(&self, id: RequestId) -> bool {
        let state = self.state.lock();
        let mut matches = state.requests.range((id.clone(), 0)..=(id, u64::MAX));
        let Some((_, first)) = matches.next() else { return false };
        let work = first.upgrade().filter(|_| matches.next().is_none());
        drop(state);
        work.inspect(|work| work.stop(Stop::Cancelled));
        true
    }

    /// An id for a request to the client, and where its answer will arrive.
    pub(crate) fn expect_answer(&self) -> (RequestId, oneshot::Receiver<ClientAnswer>) {
        let (sender, answer) = oneshot::channel();
        let mut state = self.state.lock();
        // Random, since other replicas and earlier runs of the server ask in this session too.
        let id = RequestId::Number((u64::from_ne_bytes(random()) >> 12).into());
        if state.standing != Standing::Ended {
            state.questions.insert(id.clone(), sender);
        }
        (id, answer)
    }

    /// Takes the place where the answer to a request is awaited, if it still is.
    pub(crate) fn take_question(&self, id: &RequestId) -> Option<oneshot::Sender<ClientAnswer>> {
        self.state.lock().questions.remove(id)
    }

    pub(crate) fn subscribe(
        self: &Arc<Self>,
        runtime: &Runtime,
        interest: Interest,
    ) -> Result<(), Refusal> {
        let topic = interest.topic;
        let listener = Arc::new(Listener::Session(Arc::downgrade(self)));
        let subscription = runtime.listeners.subscribe(interest, listener)?;
        let mut state = self.state.lock();
        let is_full = state.subscriptions.len() >= listeners::MOST_FOR_ONE_LISTENER;
        if state.subscriptions.contains_key(&topic) || state.standing == Standing::Ended {
            return Ok(());
        }
        if is_full {
            return Err(Refusal::Subscriptions);
        }
        state.subscriptions.insert(topic, subscription);
        Ok(())
    }

    /// Adds a stream for unsolicited messages. It inherits what deserted streams left unread.
    pub(crate) fn add_stream(self: &Arc<Self>, runtime: &Runtime, stream: Arc<Outbox>) {
        for topic in Topic::LISTS {
            let _ = self.subscribe(runtime, topic.into());
        }
        let mut state = self.state.lock();
        if state.standing == Standing::Ended {
            return stream.finish();
        }
        state.streams.retain(|(known, _)| !Arc::ptr_eq(known, &stream));
        for (deserted, _) in state.streams.extract_if(.., |(_, has_reader)| !*has_reader) {
            deserted.finish();
            outbox::messages(&deserted.take_unread()).for_each(|one| drop(stream.send(one.into())));
        }
        if state.streams.len() == MOST_STREAMS {
            state.streams.remove(0).0.finish();
        }
        state.streams.push((stream, true));
    }

    pub(crate) fn remove_stream(&self, stream: &Arc<Outbox>) {
        self.state.lock().streams.retain(|(known, _)| !Arc::ptr_eq(known, stream));
    }

    pub(crate) fn set_has_reader(&self, stream: &Arc<Outbox>, has_reader: bool) {
        let mut state = self.state.lock();
        if let Some(known) = state.streams.iter_mut().find(|(known, _)| Arc::ptr_eq(known, stream))
        {
            known.1 = has_reader;
        }
    }

    /// The newest stream that is being read, else the one that its client may resume.
    pub(crate) fn stream(&self) -> Option<Arc<Outbox>> {
        let state = self.state.lock();
        let read = state.streams.iter().rfind(|(_, has_reader)| *has_reader);
        read.or(state.streams.last()).map(|(stream, _)| stream.clone())
    }

    /// Ends the session's HTTP streams. A stdio connection's stream is its connection.
    pub(crate) fn close_streams(&self) {
        if self.transport == Transport::Http {
            self.state.lock().streams.drain(..).for_each(|(stream, _)| stream.finish());
        }
    }

    /// Stops all that the session has open. Gives false if it had already ended.
    pub(super) fn end(&self, reason: Stop) -> bool {
        let mut state = self.state.lock();
        let was_live = std::mem::replace(&mut state.standing, Standing::Ended) != Standing::Ended;
        let requests: Vec<_> = state.requests.values().filter_map(Weak::upgrade).collect();
        let dropped =
            (std::mem::take(&mut state.questions), std::mem::take(&mut state.subscriptions));
        drop(state);
        requests.iter().for_each(|work| work.stop(reason));
        drop(dropped);
        self.close_streams();
        was_live
    }
}
