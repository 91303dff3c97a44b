//! An outbox as a stream of server-sent events.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::Bytes;
use futures_util::StreamExt;
use futures_util::stream::{self, BoxStream};
use parking_lot::Mutex;
use tokio::time::{Instant, Sleep};

use super::replay::Reader;
use crate::replicas::tunnel::Tunnel;
use crate::runtime::budget;
use crate::runtime::outbox::{Outbox, Taken, messages};

/// Half of the shortest idle limit that common proxies have.
const KEEP_ALIVE: Duration = Duration::from_secs(15);
const COMMENT: &[u8] = b":\n\n";

pub(crate) struct EventStream {
    /// Sent before anything from the source.
    opening: Vec<u8>,
    source: Source,
    keep_alive: Option<Pin<Box<Sleep>>>,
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
        Self { opening, source: Source::Nothing, keep_alive: None }
    }

    pub(super) fn plain(outbox: Arc<Outbox>) -> Self {
        let opening = if outbox.backlog() == 0 { COMMENT.into() } else { Vec::new() };
        Self { opening, source: Source::Plain(outbox), keep_alive: None }
    }

    pub(super) fn resumable(opening: Vec<u8>, reader: Reader) -> Self {
        let opening = if opening.is_empty() { COMMENT.into() } else { opening };
        Self { opening, source: Source::Resumable(reader), keep_alive: None }
    }

    pub(super) fn remote(opening: String, tunnel: Tunnel) -> Self {
        let next =
            |mut tunnel: Tunnel| async { tunnel.next(|| {}).await.map(|events| (events, tunnel)) };
        let source = Source::Remote(Mutex::new(stream::unfold(tunnel, next).boxed()));
        Self { opening: opening.into(), source, keep_alive: None }
    }

    pub(crate) fn poll_next(&mut self, cx: &mut Context<'_>) -> Poll<Option<Bytes>> {
        if !self.opening.is_empty() {
            return Poll::Ready(Some(budget::charged(std::mem::take(&mut self.opening))));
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
