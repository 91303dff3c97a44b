//! One HTTP connection, dropped when its client stalls but never for how long a tool runs.
//!
//! Reads and writes only bump counters. A slow timer compares them, so a request costs no timer.

use std::convert::Infallible;
use std::future::poll_fn;
use std::io::{self, IoSlice};
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU8, AtomicU64};
use std::task::{Context, Poll};
use std::time::Duration;

use futures_util::FutureExt;
use http::header::CONNECTION;
use http::{HeaderValue, Request, Response};
use http_body::{Body, Frame, SizeHint};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt, ReadBuf};
use tokio::net::TcpStream;
use tokio::sync::oneshot;
use tokio::task::coop::unconstrained;
use tokio::time::Instant;

use super::response::HttpBody;
use crate::runtime::{Phase, Runtime};
use crate::transport::LINGER;

/// Room for any token and cookies that a proxy passes on.
const LARGEST_HEAD: usize = 64 << 10;
/// A large upload gets extra time at this many bytes a second: less than any real link has.
const SLOWEST_UPLOAD: u64 = 16 << 10;
/// An idle connection lasts this many client timeouts. With the defaults that is longer than the
/// 60 s of common proxies, which must be the ones to close first.
const IDLE_TIMEOUTS: u32 = 4;
const SMALL_REPLY: usize = 1024;
const CHECKS_PER_TIMEOUT: u32 = 8;
/// How long the rest of a refused upload is read, since closing on it would destroy the reply.
const DISCARD_FOR: Duration = Duration::from_secs(2);

pub(super) async fn serve<F, Serving>(
    runtime: &Runtime,
    mut stream: TcpStream,
    mut drain: oneshot::Receiver<()>,
    serve: F,
) where
    F: Fn(Request<RequestBody>) -> Serving,
    Serving: Future<Output = Response<HttpBody>>,
{
    let _ = stream.set_nodelay(true);
    let watch = Arc::new(Watch::default());
    let service = hyper::service::service_fn(|request: Request<Incoming>| {
        watch.enter(Stage::Receiving);
        serve(request.map(|body| Staged::new(body, &watch, Stage::Serving))).map(|mut response| {
            if runtime.has_reached(Phase::Leaving) {
                response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
            }
            Ok::<_, Infallible>(response.map(|body| Staged::new(body, &watch, Stage::Idle)))
        })
    });
    {
        let io = TokioIo::new(Watched { stream: &mut stream, watch: &watch });
        let mut http = http1::Builder::new();
        let mut connection = pin!(http.max_header_size(LARGEST_HEAD).serve_connection(io, service));
        let mut patience = Patience::new(runtime.settings.client_timeout);
        let mut check = pin!(tokio::time::sleep(patience.interval));
        let mut is_draining = false;
        loop {
            // The other two keep this task's waker, so a request need not pay for polling them.
            let mut is_watching = false;
            let next = poll_fn(|cx| {
                if connection.as_mut().poll(cx).is_ready() {
                    return Poll::Ready(Event::Closed);
                }
                if std::mem::replace(&mut is_watching, true)
                    && !check.is_elapsed()
                    && !runtime.has_reached(Phase::Draining)
                {
                    return Poll::Pending;
                }
                if !is_draining && unconstrained(&mut drain).poll_unpin(cx).is_ready() {
                    return Poll::Ready(Event::Drain);
                }
                unconstrained(check.as_mut()).poll_unpin(cx).map(|()| Event::Check)
            });
            match next.await {
                Event::Closed => break,
                Event::Drain => (is_draining, patience.interval) = (true, LINGER),
                Event::Check => {
                    if patience.has_run_out(&watch) {
                        return runtime.metrics.stalled_clients.increment(1);
                    }
                    match watch.stage() {
                        Stage::New if is_draining => return,
                        Stage::Idle if is_draining || patience.is_long_idle() => {
                            connection.as_mut().graceful_shutdown();
                        }
                        _ => {}
                    }
                }
            }
            check.as_mut().reset(Instant::now() + patience.interval);
        }
    }
    if watch.may_be_sending.load(Relaxed) {
        let discard = async {
            stream.shutdown().await?;
            tokio::io::copy(&mut stream, &mut tokio::io::sink()).await
        };
        let _ = Box::pin(tokio::time::timeout(DISCARD_FOR, discard)).await;
    }
}

enum Event {
    Closed,
    Drain,
    Check,
}

#[derive(Clone, Copy, PartialEq)]
enum Stage {
    /// Nothing has been received yet.
    New,
    Receiving,
    Serving,
    Idle,
}

/// What a connection has done. Only its own task touches it.
#[derive(Default)]
struct Watch {
    stage: AtomicU8,
    stage_changes: AtomicU64,
    bytes_read: AtomicU64,
    writes: AtomicU64,
    is_write_blocked: AtomicBool,
    /// Whether the last request's body was left unread.
    may_be_sending: AtomicBool,
}

impl Watch {
    fn stage(&self) -> Stage {
        [Stage::New, Stage::Receiving, Stage::Serving, Stage::Idle]
            [usize::from(self.stage.load(Relaxed))]
    }

    fn enter(&self, stage: Stage) {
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
struct Patience {
    timeout: Duration,
    interval: Duration,
    stage_changes: u64,
    bytes_before_stage: u64,
    in_stage: Duration,
    writes: u64,
    blocked: Duration,
}

impl Patience {
    fn new(timeout: Duration) -> Self {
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

    fn has_run_out(&mut self, watch: &Watch) -> bool {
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

    fn is_long_idle(&self) -> bool {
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

pub(crate) type RequestBody = Staged<Incoming>;

impl<B: Body> Staged<B> {
    fn new(body: B, watch: &Arc<Watch>, next: Stage) -> Self {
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

struct Watched<'a> {
    stream: &'a mut TcpStream,
    watch: &'a Watch,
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
            let mut joined = Vec::with_capacity(SMALL_REPLY);
            slices.iter().for_each(|slice| joined.extend_from_slice(slice));
            return self.poll_write(cx, &joined);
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
