//! One message a line, over standard input and output or any other pair of streams.

use std::future::poll_fn;
use std::sync::Arc;
use std::time::{Duration, Instant};

use callboard_protocol::Frame;
use callboard_protocol::incoming::{Incoming, Malformed, Message};
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt};
use tokio::sync::Notify;
use tokio::task::JoinHandle;

use super::{LINGER, too_large};
use crate::admission::Charge;
use crate::caller::Caller;
use crate::dispatch;
use crate::observer::Transport;
use crate::outcome::{Refusal, Stop};
use crate::primitives::{Lines, let_others_run};
use crate::runtime::Runtime;
use crate::session::{Exchange, Outbox, OutboxKind, Taken};
use crate::supervision::{Phase, offload};

/// A peer that echoes our errors back, or pours in a log, gets this many in a row and no more.
const MOST_JUNK_ANSWERED: usize = 10;
/// Reading pauses while this much is unread. It is large because a client may well write all of
/// its requests before it reads anything.
const MOST_UNREAD: usize = 64 << 20;
/// Calls get a turn after this many messages, or a long input would fill the queues unserved.
const YIELD_EVERY: usize = 64;
/// Less than this waits for the replies of the calls that are ready to run.
const WORTH_A_WRITE: usize = 16 << 10;

/// A connection that is being served. When its input ends, the server shuts down.
pub(crate) struct Connection {
    exchange: Exchange,
    reader: JoinHandle<()>,
    writer: JoinHandle<()>,
}

impl Connection {
    pub(crate) fn open(
        runtime: &Arc<Runtime>,
        input: impl AsyncRead + Unpin + Send + 'static,
        output: impl AsyncWrite + Unpin + Send + 'static,
        caller: Caller,
    ) -> Self {
        let session = runtime.sessions.open(Transport::Stdio, &caller).ok();
        let exchange = Exchange::new(Outbox::new(OutboxKind::Connection), session, caller);
        let written = Arc::new(Notify::new());
        let reader = Reader {
            runtime: runtime.clone(),
            exchange: exchange.clone(),
            junk: 0,
            draining_since: None,
        };
        Self {
            reader: tokio::spawn(reader.read(input, written.clone())),
            writer: tokio::spawn(write(runtime.clone(), exchange.clone(), output, written)),
            exchange,
        }
    }

    pub(crate) fn is_reading(&self) -> bool {
        !self.reader.is_finished()
    }

    /// Writes what is left, for as long as `patience` lasts.
    pub(crate) async fn close(mut self, patience: Duration) {
        self.reader.abort();
        self.exchange.session.inspect(|session| session.end(Stop::ShuttingDown));
        self.exchange.outbox.finish();
        let _ = tokio::time::timeout(patience, &mut self.writer).await;
        self.writer.abort();
    }
}

struct Reader {
    runtime: Arc<Runtime>,
    exchange: Exchange,
    junk: usize,
    draining_since: Option<Instant>,
}

impl Reader {
    async fn read(mut self, input: impl AsyncRead + Unpin, written: Arc<Notify>) {
        let (mut lines, mut in_a_row) = (Lines::new(input, self.runtime.settings.max_message), 0);
        while let Some(frame) = lines.next().await {
            let size = if let Frame::Line(line) = frame { line.len() } else { 0 };
            offload(size, || self.take(frame));
            in_a_row = if lines.has_line() { in_a_row + 1 } else { 0 };
            if in_a_row == YIELD_EVERY {
                in_a_row = 0;
                tokio::task::yield_now().await;
            }
            while self.exchange.outbox.backlog() > MOST_UNREAD {
                written.notified().await;
            }
        }
        self.runtime.lifecycle.enter(Phase::Leaving);
    }

    fn take(&mut self, frame: Frame<'_>) {
        let parsed = match frame {
            Frame::Line(line) => Incoming::parse(line),
            Frame::TooLong => Err(too_large(self.runtime.settings.max_message).into()),
        };
        self.junk =
            if matches!(parsed, Err(Malformed { id: None, .. })) { self.junk + 1 } else { 0 };
        let is_late = self.runtime.lifecycle.has_reached(Phase::Draining)
            && self.draining_since.get_or_insert_with(Instant::now).elapsed() > LINGER;
        let (runtime, exchange) = (&self.runtime, self.exchange.clone());
        match parsed {
            Ok(Incoming::Single(Message::Request(id, _))) if is_late => {
                exchange.respond_error(Some(&id), &runtime.admission.refuse(Refusal::ShuttingDown));
            }
            Ok(Incoming::Single(message)) => dispatch::message(runtime, exchange, message),
            Ok(Incoming::Batch(members)) => dispatch::batch(runtime, exchange, &members),
            Err(_) if self.junk > MOST_JUNK_ANSWERED => {}
            Err(Malformed { id, error }) => exchange.respond_error(id.as_ref(), &error),
        }
    }
}

/// Writes all that has gathered since the last write at once.
async fn write(
    runtime: Arc<Runtime>,
    exchange: Exchange,
    mut output: impl AsyncWrite + Unpin,
    written: Arc<Notify>,
) {
    while let Taken::Lines(mut lines) = poll_fn(|cx| exchange.outbox.poll_take(cx)).await {
        if lines.len() < WORTH_A_WRITE {
            let_others_run().await;
            lines.extend_from_slice(&exchange.outbox.take_unread());
        }
        let _charge = Charge::of(lines.len());
        if output.write_all(&lines).await.is_err() || output.flush().await.is_err() {
            // No one is left to answer.
            exchange.outbox.abandon();
            exchange.session.as_ref().inspect(|session| session.end(Stop::Cancelled));
            runtime.lifecycle.enter(Phase::Leaving);
        }
        written.notify_one();
    }
}
