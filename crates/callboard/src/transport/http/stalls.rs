//! Telling when a connection's client has stalled.
//!
//! Reads and writes only bump counters. A slow timer compares them, so a request costs no timer.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU8, AtomicU64};
use std::task::{Context, Poll};
use std::time::Duration;

use http_body::{Body, Frame, SizeHint};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;

/// A large upload gets extra time at this many bytes a second: less than any real link has.
const SLOWEST_UPLOAD: u64 = 16 << 10;
/// An idle connection lasts this many client timeouts. With the defaults that is longer than the
/// 60 s of common proxies, which must be the ones to close first.
const IDLE_TIMEOUTS: u32 = 4;
const SMALL_REPLY: usize = 1024;
const CHECKS_PER_TIMEOUT: u32 = 8;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Stage {
    /// Nothing has been received yet.
    New,
    Receiving,
    Serving,
    Idle,
}

/// What a connection has done. Only its own task touches it.
#[derive(Default)]
pub(super) struct Watch {
    stage: AtomicU8,
    stage_changes: AtomicU64,
    bytes_read: AtomicU64,
    writes: AtomicU64,
    is_write_blocked: AtomicBool,
    /// Whether the last request's body was left unread.
    pub(super) may_be_sending: AtomicBool,
}

impl Watch {
    pub(super) fn stage(&self) -> Stage {
        [Stage::New, Stage::Receiving, Stage::Serving, Stage::Idle]
            [usize::from(self.stage.load(Relaxed))]
    }

    pub(super) fn enter(&self, stage: Stage) {
        if self.stage() != stage {
            self.stage.store(stage as u8, Relaxed);
            add(&self.stage_changes, 1);
        }
    }
}

fn add(counter: &AtomicU64, amount: usize) {
    counter.store(counter.load(Relaxed) + amount as u64, Relaxed);
}

/// For how long a [`Watch`] has shown no progress.
pub(super) struct Patience {
    timeout: Duration,
    pub(super) interval: Duration,
    stage_changes: u64,
    bytes_before_stage: u64,
    in_stage: Duration,
    writes: u64,
    blocked: Duration,
}

impl Patience {
    pub(super) fn new(timeout: Duration) -> Self {
        let interval =
            (timeout / CHECKS_PER_TIMEOUT).clamp(Duration::from_millis(1), Duration::from_secs(60));
        let none = Duration::ZERO;
        Self {
            timeout,
            interval,
            stage_changes: 0,
            bytes_before_stage: 0,
            in_stage: none,
            writes: 0,
            blocked: none,
        }
    }

    pub(super) fn has_run_out(&mut self, watch: &Watch) -> bool {
        let bytes_read = watch.bytes_read.load(Relaxed);
        self.in_stage += self.interval;
        if std::mem::replace(&mut self.stage_changes, watch.stage_changes.load(Relaxed))
            != self.stage_changes
        {
            (self.in_stage, self.bytes_before_stage) = (Duration::ZERO, bytes_read);
        }
        let has_written =
            std::mem::replace(&mut self.writes, watch.writes.load(Relaxed)) != self.writes;
        let is_blocked = watch.is_write_blocked.load(Relaxed) && !has_written;
        self.blocked = if is_blocked { self.blocked + self.interval } else { Duration::ZERO };

        let earned = Duration::from_secs((bytes_read - self.bytes_before_stage) / SLOWEST_UPLOAD);
        let is_awaited = matches!(watch.stage(), Stage::New | Stage::Receiving) && !is_blocked;
        self.blocked >= self.timeout
            || is_awaited && self.in_stage.saturating_sub(earned) >= self.timeout
    }

    pub(super) fn is_long_idle(&self) -> bool {
        self.in_stage / IDLE_TIMEOUTS >= self.timeout
    }
}

/// A body that moves its connection to the next stage when it is dropped.
pub(crate) struct Staged<B: Body> {
    body: B,
    watch: Arc<Watch>,
    next: Stage,
    has_ended: bool,
}

impl<B: Body> Staged<B> {
    pub(super) fn new(body: B, watch: &Arc<Watch>, next: Stage) -> Self {
        Self { body, watch: watch.clone(), next, has_ended: false }
    }
}

impl<B: Body> Drop for Staged<B> {
    fn drop(&mut self) {
        if self.next == Stage::Serving {
            self.watch.may_be_sending.store(!self.has_ended && !self.body.is_end_stream(), Relaxed);
        }
        self.watch.enter(self.next);
    }
}

impl<B: Body + Unpin> Body for Staged<B> {
    type Data = B::Data;
    type Error = B::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<B::Data>, B::Error>>> {
        let frame = Pin::new(&mut self.body).poll_frame(cx);
        self.has_ended = matches!(frame, Poll::Ready(None));
        frame
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}

pub(super) struct Watched<'a> {
    pub(super) stream: &'a mut TcpStream,
    pub(super) watch: &'a Watch,
}

thread_local! {
    /// Used for each small reply in turn, so it is always in the processor's cache.
    static JOINED: std::cell::RefCell<Vec<u8>> = const { std::cell::RefCell::new(Vec::new()) };
}

impl Watched<'_> {
    fn note_write(&self, result: Poll<io::Result<usize>>) -> Poll<io::Result<usize>> {
        self.watch.is_write_blocked.store(result.is_pending(), Relaxed);
        add(&self.watch.writes, usize::from(result.is_ready()));
        result
    }
}

impl AsyncRead for Watched<'_> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let before = buffer.filled().len();
        let result = Pin::new(&mut *self.stream).poll_read(cx, buffer);
        let count = buffer.filled().len() - before;
        add(&self.watch.bytes_read, count);
        if count > 0 && matches!(self.watch.stage(), Stage::New | Stage::Idle) {
            self.watch.enter(Stage::Receiving);
        }
        result
    }
}

impl AsyncWrite for Watched<'_> {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        let result = Pin::new(&mut *self.stream).poll_write(cx, bytes);
        self.note_write(result)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        // For a small reply, a copy and a plain send cost less than a gathered write.
        if slices.iter().map(|slice| slice.len()).sum::<usize>() <= SMALL_REPLY {
            return JOINED.with_borrow_mut(|joined| {
                joined.clear();
                slices.iter().for_each(|slice| joined.extend_from_slice(slice));
                self.poll_write(cx, joined)
            });
        }
        let result = Pin::new(&mut *self.stream).poll_write_vectored(cx, slices);
        self.note_write(result)
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut *self.stream).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut *self.stream).poll_shutdown(cx)
    }
}
