//! An outbox as a stream of server-sent events.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::Bytes;
use futures_util::future::BoxFuture;
use futures_util::stream::{self, BoxStream};
use futures_util::{FutureExt, StreamExt};
use parking_lot::Mutex;
use tokio::time::{Instant, Sleep};

use super::replay::Reader;
use crate::admission::budget;
use crate::replicas::Tunnel;
use crate::session::{Outbox, Taken, messages};

/// Half of the shortest idle limit that common proxies have.
const KEEP_ALIVE: Duration = Duration::from_secs(15);
const COMMENT: &[u8] = b":\n\n";

pub(crate) struct EventStream {
    /// Sent before anything from the source.
    opening: Vec<u8>,
    source: Source,
    keep_alive: Option<Pin<Box<Sleep>>>,
    /// Returns when the token that opened it is no longer good.
    lapse: Option<Mutex<BoxFuture<'static, ()>>>,
}

enum Source {
    Nothing,
    /// If the client goes away, the outbox is abandoned.
    Plain(Arc<Outbox>),
    /// If the client goes away, it may come back.
    Resumable(Reader),
    /// Events that another replica has written.
    Remote(Mutex<BoxStream<'static, String>>),
}

impl EventStream {
    pub(super) fn once(message: &[u8]) -> Self {
        let mut opening = Vec::new();
        write_event(&mut opening, None, message);
        Self::new(opening, Source::Nothing)
    }

    pub(super) fn plain(outbox: Arc<Outbox>) -> Self {
        let opening = if outbox.backlog() == 0 { COMMENT.into() } else { Vec::new() };
        Self::new(opening, Source::Plain(outbox))
    }

    pub(super) fn resumable(opening: Vec<u8>, reader: Reader) -> Self {
        let opening = if opening.is_empty() { COMMENT.into() } else { opening };
        Self::new(opening, Source::Resumable(reader))
    }

    pub(super) fn remote(opening: String, tunnel: Tunnel) -> Self {
        let next =
            |mut tunnel: Tunnel| async { tunnel.next(|| {}).await.map(|events| (events, tunnel)) };
        let source = Source::Remote(Mutex::new(stream::unfold(tunnel, next).boxed()));
        Self::new(opening.into(), source)
    }

    fn new(opening: Vec<u8>, source: Source) -> Self {
        Self { opening, source, keep_alive: None, lapse: None }
    }

    pub(super) fn end_at(&mut self, lapse: impl Future<Output = ()> + Send + 'static) {
        self.lapse = Some(Mutex::new(lapse.boxed()));
    }

    /// A stream that can be resumed just ends. On any other, what only watches ends in good order,
    /// and a call is still answered, since its result would otherwise be lost.
    fn close_for_lapse(&mut self) {
        match &self.source {
            Source::Plain(outbox) => outbox.lapse(),
            Source::Resumable(reader) if !reader.can_come_back() => reader.outbox().lapse(),
            _ => self.source = Source::Nothing,
        }
    }

    pub(crate) fn poll_next(&mut self, cx: &mut Context<'_>) -> Poll<Option<Bytes>> {
        if !self.opening.is_empty() {
            return Poll::Ready(Some(budget::charged(std::mem::take(&mut self.opening))));
        }
        if self.lapse.take_if(|lapse| lapse.get_mut().poll_unpin(cx).is_ready()).is_some() {
            self.close_for_lapse();
        }
        let next = match &self.source {
            Source::Nothing => Poll::Ready(None),
            Source::Resumable(reader) => reader.poll_events(cx),
            Source::Remote(events) => events
                .lock()
                .poll_next_unpin(cx)
                .map(|next| next.map(|it| budget::charged(it.into()))),
            Source::Plain(outbox) => outbox.poll_take(cx).map(|taken| {
                let Taken::Lines(lines) = taken else { return None };
                let mut events = Vec::with_capacity(lines.len() + lines.len() / 4 + 32);
                messages(&lines).for_each(|message| write_event(&mut events, None, message));
                Some(budget::charged(events))
            }),
        };
        if next.is_ready() {
            return next;
        }
        let timer = self.keep_alive.get_or_insert_with(|| Box::pin(tokio::time::sleep(KEEP_ALIVE)));
        ready!(timer.as_mut().poll(cx));
        timer.as_mut().reset(Instant::now() + KEEP_ALIVE);
        Poll::Ready(Some(Bytes::from_static(COMMENT)))
    }
}

impl Drop for EventStream {
    fn drop(&mut self) {
        if let Source::Plain(outbox) = &self.source {
            outbox.abandon();
        }
    }
}

pub(super) fn write_event(out: &mut Vec<u8>, id: Option<&str>, message: &[u8]) {
    if let Some(id) = id {
        out.extend_from_slice(b"id: ");
        out.extend_from_slice(id.as_bytes());
        out.push(b'\n');
    }
    out.extend_from_slice(b"event: message\ndata: ");
    out.extend_from_slice(message);
    out.extend_from_slice(b"\n\n");
}
