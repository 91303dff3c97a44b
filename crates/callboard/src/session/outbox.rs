//! Messages on their way to a client. Writing never waits, so a slow reader holds up no one.

use std::collections::HashSet;
use std::sync::{Arc, Weak};
use std::task::{Context, Poll, Waker};

use parking_lot::{Mutex, MutexGuard};

use crate::admission::Charge;
use crate::outcome::{Stop, Stoppable};

/// Past this many unread bytes of progress and logs, newer ones are dropped.
const MOST_UNREAD_NOTICES: usize = 4 << 20;
/// Past this backlog, a change notification that is already waiting is not added again.
const COALESCE_FROM: usize = 64 << 10;

/// The unread messages of one HTTP exchange or one stdio connection, a line each.
pub(crate) struct Outbox {
    pub(crate) kind: OutboxKind,
    state: Mutex<State>,
}

/// What an outbox serves.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum OutboxKind {
    /// A connection, with any number of requests.
    Connection,
    /// One request, which may be preceded by other messages.
    Stream,
    /// One request whose client takes nothing but the response.
    ResponseOnly,
}

#[derive(Default)]
struct State {
    lines: Vec<u8>,
    charge: Charge,
    notice_bytes: usize,
    coalesced: Option<HashSet<Box<[u8]>>>,
    /// Whether anything but a response was written.
    is_stream: bool,
    error: Option<i32>,
    is_finished: bool,
    is_abandoned: bool,
    release_asked: bool,
    reader: Option<Waker>,
    work: Option<Weak<dyn Stoppable>>,
    stops_on_abandon: bool,
}

/// How an HTTP exchange turns out.
pub(crate) enum Opening {
    /// A lone response, with its error code if it is an error.
    Response(Vec<u8>, Option<i32>),
    Stream,
    Nothing,
}

/// What a reader takes.
pub(crate) enum Taken {
    Lines(Vec<u8>),
    /// The handler asks for the connection to be closed, for the client to resume later.
    Release,
    End,
}

impl Outbox {
    pub(crate) fn new(kind: OutboxKind) -> Arc<Self> {
        Arc::new(Self { kind, state: Mutex::default() })
    }

    /// Writes a response, which ends the outbox of a single request.
    pub(crate) fn respond(&self, message: Vec<u8>, error: Option<i32>) {
        let mut state = self.state.lock();
        state.push(message);
        state.error = error;
        state.is_finished |= self.kind != OutboxKind::Connection;
        wake_reader(state);
    }

    /// Writes a message that must arrive, or gives it back if it cannot.
    pub(crate) fn send(&self, message: Vec<u8>) -> Result<(), Vec<u8>> {
        self.send_if(message, |_, _| true)
    }

    /// Writes progress or a log line, unless the reader is far behind.
    pub(crate) fn send_lossy(&self, message: Vec<u8>) -> bool {
        let has_room = |state: &mut State, message: &[u8]| {
            let had_room = state.notice_bytes < MOST_UNREAD_NOTICES;
            state.notice_bytes = state.notice_bytes.saturating_add(message.len());
            had_room
        };
        self.send_if(message, has_room).is_ok()
    }

    /// Writes a change notification, which says no more for being repeated.
    pub(crate) fn send_coalesced(&self, message: Vec<u8>) {
        let _ = self.send_if(message, |state, message| {
            state.lines.len() < COALESCE_FROM
                || state.coalesced.get_or_insert_default().insert(message.into())
        });
    }

    fn send_if(
        &self,
        message: Vec<u8>,
        is_wanted: impl FnOnce(&mut State, &[u8]) -> bool,
    ) -> Result<(), Vec<u8>> {
        let mut state = self.state.lock();
        if self.kind == OutboxKind::ResponseOnly
            || state.is_closed()
            || !is_wanted(&mut state, &message)
        {
            return Err(message);
        }
        state.is_stream = true;
        state.push(message);
        wake_reader(state);
        Ok(())
    }

    /// Ends the outbox. What is already in it is still read.
    pub(crate) fn finish(&self) {
        let mut state = self.state.lock();
        state.is_finished = true;
        wake_reader(state);
    }

    /// Has an HTTP response start now, though there is nothing to say yet.
    pub(crate) fn begin_stream(&self) {
        let mut state = self.state.lock();
        if self.kind == OutboxKind::Stream {
            state.is_stream = true;
            wake_reader(state);
        }
    }

    pub(crate) fn ask_release(&self) {
        self.state.lock().release_asked = self.kind == OutboxKind::Stream;
        self.begin_stream();
    }

    /// Names the work that is to answer, and whether it stops if the reader goes away first.
    pub(crate) fn set_work(&self, work: Weak<dyn Stoppable>, stops_on_abandon: bool) {
        if self.kind != OutboxKind::Connection {
            let mut state = self.state.lock();
            (state.work, state.stops_on_abandon) = (Some(work), stops_on_abandon);
        }
    }

    /// Tells the work that its caller's token is no longer good.
    pub(crate) fn lapse(&self) {
        let work = self.state.lock().work.as_ref().and_then(Weak::upgrade);
        work.inspect(|work| work.lapse());
    }

    /// Says that no one will read any more.
    pub(crate) fn abandon(&self) {
        let mut state = self.state.lock();
        state.is_abandoned = true;
        state.take_lines();
        let work = state.work.take().filter(|_| state.stops_on_abandon && !state.is_finished);
        drop(state);
        if let Some(work) = work.and_then(|work| work.upgrade()) {
            work.stop(Stop::Cancelled);
        }
    }

    pub(crate) fn is_closed(&self) -> bool {
        self.state.lock().is_closed()
    }

    pub(crate) fn backlog(&self) -> usize {
        self.state.lock().lines.len()
    }

    /// Wakes the reader with nothing new, so that it notices when another has replaced it.
    pub(crate) fn rouse(&self) {
        wake_reader(self.state.lock());
    }

    /// Waits for the first message, and takes it only if it is the response.
    pub(crate) fn poll_opening(&self, cx: &Context<'_>) -> Poll<Opening> {
        let mut state = self.state.lock();
        if state.is_stream {
            return Poll::Ready(Opening::Stream);
        }
        if !state.is_finished {
            return state.wait(cx);
        }
        let mut response = state.take_lines();
        Poll::Ready(match response.pop() {
            Some(_line_end) => Opening::Response(response, state.error),
            None => Opening::Nothing,
        })
    }

    pub(crate) fn poll_take(&self, cx: &Context<'_>) -> Poll<Taken> {
        let mut state = self.state.lock();
        if std::mem::take(&mut state.release_asked) {
            Poll::Ready(Taken::Release)
        } else if !state.lines.is_empty() {
            Poll::Ready(Taken::Lines(state.take_lines()))
        } else if state.is_closed() {
            Poll::Ready(Taken::End)
        } else {
            state.wait(cx)
        }
    }

    /// Takes whatever is unread, without waiting.
    pub(crate) fn take_unread(&self) -> Vec<u8> {
        self.state.lock().take_lines()
    }
}

impl State {
    fn is_closed(&self) -> bool {
        self.is_finished || self.is_abandoned
    }

    fn push(&mut self, mut message: Vec<u8>) {
        if self.is_closed() {
            return;
        }
        message.push(b'\n');
        if self.lines.is_empty() {
            self.lines = message;
        } else {
            self.lines.extend_from_slice(&message);
        }
        self.charge.resize(self.lines.len());
    }

    fn take_lines(&mut self) -> Vec<u8> {
        self.charge.resize(0);
        self.notice_bytes = 0;
        self.coalesced = None;
        std::mem::take(&mut self.lines)
    }

    fn wait<T>(&mut self, cx: &Context<'_>) -> Poll<T> {
        self.reader = Some(cx.waker().clone());
        Poll::Pending
    }
}

fn wake_reader(mut state: MutexGuard<'_, State>) {
    let reader = state.reader.take();
    drop(state);
    if let Some(reader) = reader {
        reader.wake();
    }
}

/// The messages in what [`Outbox::poll_take`] gives.
pub(crate) fn messages(lines: &[u8]) -> impl Iterator<Item = &[u8]> {
    let mut start = 0;
    memchr::memchr_iter(b'\n', lines)
        .map(move |end| &lines[std::mem::replace(&mut start, end + 1)..end])
}
