//! Resuming a legacy session's streams with `Last-Event-ID`, from bounded buffers.

use std::collections::{BTreeMap, VecDeque};
use std::fmt::Write;
use std::ops::Bound;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use bytes::Bytes;
use http::StatusCode;
use parking_lot::Mutex;

use super::events::{EventStream, write_event};
use super::response::Rejection;
use crate::admission::{Charge, budget};
use crate::primitives::{Table, next_id, random};
use crate::recorder::Scrape;
use crate::runtime::{Extension, Runtime};
use crate::session::{Busy, Outbox, Session, Standing, Taken, messages};

/// About what can be in flight, and so lost, when a connection breaks.
const KEPT_FOR_ONE_STREAM: usize = 256 << 10;
/// For streams that were written out whole, which their clients have almost surely read.
const KEPT_FOR_DELIVERED: usize = 16 << 20;
/// How long a client has to come back for a stream that has ended, or for events that were sent.
const KEEP_FOR: Duration = Duration::from_secs(120);
/// What a stream takes besides its events.
const OVERHEAD: usize = 512;
const RECONNECT_AFTER_MS: u32 = 1000;

#[derive(Default)]
pub(crate) struct Replays {
    by_id: Table<u64, Arc<Replay>>,
    deserted: Mutex<Deserted>,
}

/// The streams that have no reader, in the order in which they give way.
#[derive(Default)]
struct Deserted {
    /// Each one's id, and its size if it was delivered.
    in_order: BTreeMap<Rank, (u64, usize)>,
    delivered_bytes: usize,
    /// When they were last found to hold too little to make room.
    too_few_at: Option<Instant>,
}

/// With a number that grows, so that the oldest goes first.
type Rank = (Worth, u64);

/// What forgetting a stream could cost its client, least first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Worth {
    Delivered,
    Notifications,
    Response,
}

impl Deserted {
    fn remove(&mut self, rank: Rank) -> Option<u64> {
        let (id, bytes) = self.in_order.remove(&rank)?;
        self.delivered_bytes -= bytes;
        Some(id)
    }
}

struct Replay {
    id: u64,
    /// Among replicas, this one's name and a dot.
    holder: String,
    session: Arc<Session>,
    outbox: Arc<Outbox>,
    /// Whether it came from a GET, rather than being some request's.
    is_standalone: bool,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// Runs of events as they were written, each with the number of its first.
    sent: VecDeque<(u64, Bytes)>,
    sent_bytes: usize,
    last_event: u64,
    /// Counts readers. Only the latest is served.
    reader: u64,
    /// Since when it has had no reader. A request's stream counts from its response.
    unwanted_since: Option<Instant>,
    /// Set while it has no reader.
    rank: Option<Rank>,
    is_delivered: bool,
    charge: Charge,
}

/// The replica that has the stream of an event.
pub(super) fn holder_of(event_id: &str) -> Option<&str> {
    Some(event_id.trim().get(1..)?.split_once('.')?.0).filter(|holder| holder.len() == 32)
}

impl Replays {
    pub(super) fn open(
        self: &Arc<Self>,
        session: &Arc<Session>,
        outbox: Arc<Outbox>,
        is_standalone: bool,
    ) -> EventStream {
        let (id, peers) = (u64::from_ne_bytes(random()), session.sessions.peers.as_ref());
        let replay = Arc::new(Replay {
            id,
            holder: peers.map(|peers| format!("{}.", peers.own_name())).unwrap_or_default(),
            session: session.clone(),
            outbox,
            is_standalone,
            state: Mutex::default(),
        });
        self.by_id.insert(id, replay.clone());
        let mut opening = String::new();
        if session.revision().is_some_and(|revision| revision.has_stream_polling()) {
            let _ = write!(
                opening,
                "id: {}0\nretry: {RECONNECT_AFTER_MS}\ndata: \n\n",
                replay.id_prefix()
            );
        }
        EventStream::resumable(opening.into(), self.reader(replay))
    }

    /// Gives `None` for a standalone stream that is gone, in whose place a new one can be opened.
    pub(crate) fn resume(
        self: &Arc<Self>,
        session: &Arc<Session>,
        last_event_id: &str,
    ) -> Result<Option<EventStream>, Rejection> {
        let found = || {
            let (id, event) = last_event_id.trim().get(1..)?.rsplit('.').next()?.split_once('-')?;
            let replay = self.by_id.get(&u64::from_str_radix(id, 16).ok()?)?.clone();
            let is_live = !(replay.is_standalone && replay.outbox.is_closed());
            (is_live && Arc::ptr_eq(&replay.session, session))
                .then_some((replay, event.parse().ok()?))
        };
        let gone =
            || Rejection::new(StatusCode::BAD_REQUEST, "Nothing is kept for this Last-Event-ID");
        let Some((replay, last_seen)) = found() else {
            let is_standalone = last_event_id.is_empty() || last_event_id.starts_with('g');
            return if is_standalone { Ok(None) } else { Err(gone()) };
        };
        let reader = self.reader(replay.clone());
        let missed = replay.state.lock().sent_after(last_seen);
        // An empty stream would only make the client reconnect again.
        if missed.is_empty() && replay.outbox.is_closed() && replay.outbox.backlog() == 0 {
            return Err(gone());
        }
        Ok(Some(EventStream::resumable(missed, reader)))
    }

    fn reader(self: &Arc<Self>, replay: Arc<Replay>) -> Reader {
        let mut state = replay.state.lock();
        state.reader += 1;
        state.rank.take().map(|rank| self.deserted.lock().remove(rank));
        (state.unwanted_since, state.charge) = Default::default();
        let turn = state.reader;
        replay.session.set_has_reader(&replay.outbox, true);
        drop(state);
        replay.outbox.rouse();
        Reader { _busy: Busy::new(&replay.session), replays: self.clone(), replay, turn }
    }

    /// Forgets what no one came back for. A GET stream stays, to gather notifications.
    pub(crate) fn expire(&self) {
        let mut expired = Vec::new();
        for replay in self.by_id.iter() {
            let (mut state, is_over) = (replay.state.lock(), replay.outbox.is_closed());
            let Some(rank) = state.rank.filter(|_| is_over || replay.is_standalone) else {
                continue;
            };
            let is_old =
                state.unwanted_since.get_or_insert_with(Instant::now).elapsed() >= KEEP_FOR;
            if is_over
                && (is_old || replay.is_standalone || replay.session.standing() == Standing::Ended)
            {
                expired.push(rank);
            } else if is_old {
                (state.sent, state.sent_bytes, state.charge) = Default::default();
            }
        }
        expired.into_iter().for_each(|rank| self.forget(rank));
    }

    /// Forgets streams that have no reader, if that brings what the process holds within `limit`.
    pub(crate) fn give_way(&self, limit: usize) {
        /// Spares a flood of refusals the search.
        const LOOK_EVERY: Duration = Duration::from_millis(50);
        if self.deserted.lock().too_few_at.is_some_and(|at| at.elapsed() < LOOK_EVERY) {
            return;
        }
        // A little more than is needed, or each request would search again.
        let needed = budget::held().saturating_sub(limit);
        let (mut chosen, mut freed, mut after) = (Vec::new(), 0, Bound::Unbounded);
        while freed < needed + limit / 16
            && let Some((rank, id)) = self.next_deserted(after)
        {
            let held = self.by_id.get(&id).map_or(0, |replay| replay.held());
            chosen.extend((held > 0).then_some(rank));
            (freed, after) = (freed + held, Bound::Excluded(rank));
        }
        match freed >= needed {
            true => chosen.into_iter().for_each(|rank| self.forget(rank)),
            false => self.deserted.lock().too_few_at = Some(Instant::now()),
        }
    }

    fn next_deserted(&self, after: Bound<Rank>) -> Option<(Rank, u64)> {
        let deserted = self.deserted.lock();
        deserted
            .in_order
            .range((after, Bound::Unbounded))
            .next()
            .map(|(rank, (id, _))| (*rank, *id))
    }

    fn forget(&self, rank: Rank) {
        let Some(id) = self.deserted.lock().remove(rank) else { return };
        // Unless its client has just come back.
        let is_deserted = |_: &u64, replay: &Arc<Replay>| replay.state.lock().rank == Some(rank);
        if let Some((_, replay)) = self.by_id.remove_if(&id, is_deserted) {
            replay.outbox.abandon();
            replay.session.remove_stream(&replay.outbox);
        }
    }
}

impl Extension for Arc<Replays> {
    fn sample(&self, _: &Runtime, scrape: &mut Scrape) {
        scrape.tables(&[("resumable_streams", self.by_id.len())]);
    }

    fn close(&self) {
        self.by_id.clear();
    }
}

impl Replay {
    /// What it is charged for.
    fn held(&self) -> usize {
        let state = self.state.lock();
        let sizes = state.sent.iter().map(|(_, run)| run.len()).chain([self.outbox.backlog()]);
        state.charge.bytes() + sizes.map(|size| size - size % budget::PAGE).sum::<usize>()
    }

    fn id_prefix(&self) -> String {
        format!("{}{}{:x}-", if self.is_standalone { 'g' } else { 'p' }, self.holder, self.id)
    }
}

impl State {
    fn record(&mut self, prefix: String, lines: &[u8]) -> Bytes {
        let (first, prefix_length) = (self.last_event + 1, prefix.len());
        let (mut id, mut events) = (prefix, Vec::with_capacity(lines.len() + 64));
        for message in messages(lines) {
            self.last_event += 1;
            id.truncate(prefix_length);
            let _ = write!(id, "{}", self.last_event);
            write_event(&mut events, Some(&id), message);
        }
        let events = budget::charged(events);
        // The newest run is kept whatever its size, since it may hold the response.
        while self.sent_bytes > KEPT_FOR_ONE_STREAM
            && let Some((_, oldest)) = self.sent.pop_front()
        {
            self.sent_bytes -= oldest.len();
        }
        self.sent_bytes += events.len();
        self.sent.push_back((first, events.clone()));
        events
    }

    fn sent_after(&self, last_seen: u64) -> Vec<u8> {
        let mut missed = Vec::new();
        for (first, run) in &self.sent {
            let starts =
                [0].into_iter().chain(memchr::memmem::find_iter(run, b"\n\n").map(|end| end + 2));
            let unseen = (*first..).zip(starts).find(|(event, _)| *event > last_seen);
            missed.extend_from_slice(unseen.map_or(&[][..], |(_, start)| &run[start..]));
        }
        missed
    }
}

/// One connection's turn at reading a resumable stream.
pub(super) struct Reader {
    replays: Arc<Replays>,
    replay: Arc<Replay>,
    turn: u64,
    _busy: Busy,
}

impl Reader {
    /// Before 2025-11-25, a client takes a request's stream that ends early for a failure.
    pub(super) fn can_come_back(&self) -> bool {
        let revision = self.replay.session.revision();
        self.replay.is_standalone || revision.is_some_and(|revision| revision.has_stream_polling())
    }

    pub(super) fn outbox(&self) -> &Outbox {
        &self.replay.outbox
    }

    pub(super) fn poll_events(&self, cx: &Context<'_>) -> Poll<Option<Bytes>> {
        let mut state = self.replay.state.lock();
        if state.reader != self.turn {
            return Poll::Ready(None);
        }
        self.replay.outbox.poll_take(cx).map(|taken| match taken {
            Taken::Lines(lines) => Some(state.record(self.replay.id_prefix(), &lines)),
            Taken::Release => None,
            Taken::End => {
                state.is_delivered = true;
                None
            }
        })
    }
}

impl Drop for Reader {
    fn drop(&mut self) {
        let mut state = self.replay.state.lock();
        if state.reader != self.turn {
            return;
        }
        let Self { replay, replays, .. } = &*self;
        replay.session.set_has_reader(&replay.outbox, false);
        // Longer runs count for themselves.
        let short: usize =
            state.sent.iter().map(|(_, run)| run.len()).filter(|&it| it < budget::PAGE).sum();
        let (worth, charged, delivered) = match (state.is_delivered, replay.is_standalone) {
            (true, _) => (Worth::Delivered, 0, state.sent_bytes + OVERHEAD),
            // A session has one of these, but for a moment.
            (_, true) => (Worth::Notifications, short, 0),
            // However small, it counts, so that they cannot pile up unseen.
            _ => (Worth::Response, short + budget::PAGE, 0),
        };
        state.charge.resize(charged);
        let (rank, mut deserted) =
            (*state.rank.insert((worth, next_id())), replays.deserted.lock());
        deserted.in_order.insert(rank, (replay.id, delivered));
        deserted.delivered_bytes += delivered;
        drop((deserted, state));
        let has_too_many = || replays.deserted.lock().delivered_bytes > KEPT_FOR_DELIVERED;
        while has_too_many()
            && let Some((rank @ (Worth::Delivered, _), _)) = replays.next_deserted(Bound::Unbounded)
        {
            replays.forget(rank);
        }
    }
}
