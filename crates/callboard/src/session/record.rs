//! A session's record: all that is kept of it while its actor sleeps.

use std::collections::BTreeMap;
use std::hash::BuildHasher;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use callboard_protocol::incoming::Message;
use callboard_protocol::{ClientCapabilities, LogLevel, Raw, RequestId, Revision, excerpt};
use foldhash::quality::FixedState;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::oneshot;

use super::actor::Activity;
use super::{
    Busy, Change, Interest, Listener, MOST_FOR_ONE_LISTENER, News, Outbox, Reply, Sessions,
    Subscription, Topic, messages,
};
use crate::admission::Permit;
use crate::caller::Caller;
use crate::observer::Transport;
use crate::outcome::{Refusal, Stop, Stoppable};
use crate::primitives::{next_id, random};

/// A host opens one. A few more allow for reconnecting before the old one is seen to be dead.
const MOST_STREAMS: usize = 4;
/// Also how long a replica that missed the news could go on serving a session that has ended.
const LONGEST_RENEWAL: Duration = Duration::from_secs(10 * 60);
const RETRY_RENEWAL_AFTER: Duration = Duration::from_secs(1);

/// A stdio connection, a legacy HTTP session, or a 2026-07-28 listen stream.
pub(crate) struct Session {
    pub(crate) id: u128,
    pub(crate) transport: Transport,
    pub(crate) opened: Instant,
    /// Unlike its id, this is no secret.
    pub(crate) number: u64,
    /// The key of an authenticated owner, and the session's permit from its quota.
    owner: Option<Box<(String, Permit)>>,
    pub(crate) sessions: Arc<Sessions>,
    pub(super) activity: Mutex<Activity>,
    state: Mutex<State>,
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
    /// By [`key_of`] its id, and a serial number that tells apart requests that share one.
    requests: BTreeMap<(i128, u64), Weak<dyn Stoppable>>,
    questions: BTreeMap<RequestId, oneshot::Sender<ClientAnswer>>,
    subscriptions: BTreeMap<Topic, Subscription>,
    /// Where messages that belong to no request go, newest last, and whether each has a reader.
    streams: Vec<(Arc<Outbox>, bool)>,
    /// When its record in the store is next to be renewed, if it has one.
    renew_at: Option<Instant>,
    /// Whether that record lacks a change that could not be written.
    is_unsaved: bool,
}

impl Session {
    pub(super) fn new(
        sessions: Arc<Sessions>,
        id: u128,
        transport: Transport,
        owner: Option<(String, Permit)>,
    ) -> Arc<Self> {
        let opened = Instant::now();
        let activity = Mutex::new(Activity::new(opened));
        let (number, owner) = (next_id(), owner.map(Box::new));
        let state = Mutex::default();
        Arc::new(Self { id, transport, opened, number, owner, sessions, activity, state })
    }

    /// The key of the caller that an HTTP session belongs to.
    pub(crate) fn owner(&self) -> &str {
        self.owner.as_ref().map_or(const { &Caller::Anonymous }.key(), |owner| &owner.0)
    }

    /// Makes a change, and answers its request once it is stored. One from another replica has no
    /// request. Storing that again mends any two that crossed.
    pub(crate) fn change(self: &Arc<Self>, change: Change, reply: Option<Box<Reply>>) {
        let changed = match change {
            Change::Subscribe(topic) => self.subscribe(topic.into()),
            Change::SubscribeTo(ref uri) => self.subscribe(Interest::in_resource(uri)),
            Change::LogLevel(level) => {
                self.set_log_level(level);
                Ok(())
            }
            Change::Unsubscribe(topic) => {
                // Dropped after the lock, since it runs the author's code.
                let _subscription = self.state.lock().subscriptions.remove(&topic);
                Ok(())
            }
        };
        match (changed, reply) {
            (Err(refusal), Some(reply)) => reply.error(&self.sessions.admission.refuse(refusal)),
            (_, Some(reply)) if !self.is_stored() => reply.result(|_| {}),
            (_, reply) => Busy::new(self).save(reply.map(|reply| (change, reply))),
        }
    }

    /// Takes a notification or a response. Neither is ever answered, so a bad one is passed over.
    /// Gives false if it is about a request that this process does not know.
    pub(crate) fn hear(&self, message: &Message<'_>) -> bool {
        match message {
            Message::Notification(notice) if notice.method == "notifications/initialized" => {
                self.advance(Standing::Confirmed);
                true
            }
            Message::Notification(notice) if notice.method == "notifications/cancelled" => {
                let cancelled = notice.raw_params().and_then(|params| params.member("requestId"));
                cancelled.and_then(RequestId::parse).is_none_or(|id| self.cancel(id))
            }
            Message::Response(Some(id), answer) => {
                let cause = |error: Raw<'_>| {
                    let message = error.member("message").and_then(Raw::text);
                    excerpt(message.as_deref().unwrap_or("it gave no reason")).into()
                };
                let answer = || answer.map(|json| json.get().into()).map_err(cause);
                self.take_question(id).map(|question| question.send(answer())).is_some()
            }
            _ => true,
        }
    }

    /// The same, for a message whose call may be on another replica.
    pub(crate) fn hear_anywhere(&self, message: &Message<'_>, text: &str) {
        if !self.hear(message) && self.is_stored() {
            self.sessions.announce(|| News::FromClient(self.id, text.into()));
        }
    }

    /// Notes that it is in use, and renews its record in the store if that is due.
    pub(crate) fn touch(self: &Arc<Self>) {
        let now = Instant::now();
        self.activity.lock().last_active = now;
        let mut state = self.state.lock();
        if let Some(due) = state.renew_at.as_mut().filter(|due| **due <= now) {
            *due = now + self.sessions.settings.session_renewal().min(LONGEST_RENEWAL);
            let has_changed = std::mem::take(&mut state.is_unsaved);
            tokio::spawn(self.sessions.store.clone().renew(self.clone(), has_changed));
        }
    }

    pub(super) fn idle_time(&self) -> Duration {
        self.activity.lock().idle_time()
    }

    pub(crate) fn mark_stored(&self) {
        self.state.lock().renew_at = Some(self.opened);
    }

    pub(crate) fn is_stored(&self) -> bool {
        self.state.lock().renew_at.is_some()
    }

    /// Whether its record in the store has all that there is to it.
    pub(super) fn is_saved(&self) -> bool {
        self.is_stored() && !self.state.lock().is_unsaved
    }

    pub(crate) fn renew_again_soon(&self, is_unsaved: bool) {
        let mut state = self.state.lock();
        state.renew_at = Some(Instant::now() + RETRY_RENEWAL_AFTER);
        state.is_unsaved |= is_unsaved;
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

    pub(super) fn register(&self, id: &RequestId, work: Weak<dyn Stoppable>) -> u64 {
        let mut state = self.state.lock();
        state.last_serial += 1;
        let serial = state.last_serial;
        state.requests.insert((key_of(id), serial), work);
        serial
    }

    pub(super) fn unregister(&self, id: &RequestId, serial: u64) {
        self.state.lock().requests.remove(&(key_of(id), serial));
    }

    /// Cancels the request with this id, unless several have it: stopping the wrong one is worse
    /// than letting the right one run. Says whether any had it.
    fn cancel(&self, id: RequestId) -> bool {
        let state = self.state.lock();
        let mut matches = state.requests.range((key_of(&id), 0)..=(key_of(&id), u64::MAX));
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

    pub(crate) fn subscribe(self: &Arc<Self>, interest: Interest) -> Result<(), Refusal> {
        let topic = interest.topic;
        let listener = Arc::new(Listener::Session(Arc::downgrade(self)));
        let subscription = self.sessions.subscriptions.subscribe(interest, listener)?;
        let mut state = self.state.lock();
        let is_full = state.subscriptions.len() >= MOST_FOR_ONE_LISTENER;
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
    pub(crate) fn add_stream(self: &Arc<Self>, stream: Arc<Outbox>) {
        for topic in Topic::LISTS {
            let _ = self.subscribe(topic.into());
        }
        let mut state = self.state.lock();
        if state.standing == Standing::Ended {
            return stream.finish();
        }
        state.streams.retain(|(known, _)| !Arc::ptr_eq(known, &stream));
        for (deserted, _) in state.streams.extract_if(.., |(_, has_reader)| !*has_reader) {
            deserted.finish();
            messages(&deserted.take_unread()).for_each(|one| drop(stream.send(one.into())));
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

    /// Ends a session that this process has no more use for.
    pub(super) fn release(&self) {
        self.is_stored().then(|| self.sessions.store.clone().release(self.id));
        self.end(Stop::SessionEnded);
    }

    /// Stops all that it has open. Any record stays in the store.
    pub(crate) fn end(&self, reason: Stop) {
        let mut state = self.state.lock();
        let was_live = std::mem::replace(&mut state.standing, Standing::Ended) != Standing::Ended;
        let requests: Vec<_> = state.requests.values().filter_map(Weak::upgrade).collect();
        let dropped =
            (std::mem::take(&mut state.questions), std::mem::take(&mut state.subscriptions));
        drop(state);
        requests.iter().for_each(|work| work.stop(reason));
        drop(dropped);
        self.close_streams();
        was_live.then(|| self.sessions.remove(self));
    }
}

/// Cheaper to compare and to copy than an id. A client that made two collide would confuse only its
/// own cancels.
fn key_of(id: &RequestId) -> i128 {
    match id {
        RequestId::Number(number) => *number,
        RequestId::Text(text) => i128::MIN + i128::from(FixedState::default().hash_one(text)),
    }
}
