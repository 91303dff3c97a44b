//! What one call's Execution actor, its handler and its client's messages share.

use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Instant;

use callboard_protocol::incoming::{Message, Meta};
use callboard_protocol::{ClientCapabilities, LogLevel, Raw, Revision, outgoing};
use parking_lot::Mutex;
use tokio::sync::{Notify, OwnedSemaphorePermit, oneshot};

use super::budget::Charge;
use super::ending::Stop;
use super::entry::Entry;
use super::latch::Latch;
use super::outbox::Stoppable;
use super::reply::Reply;
use super::session::Session;
use super::{Runtime, next_id};
use crate::questions::rounds::Asking;
use crate::{Completing, HandlerError, Progress};

pub(crate) struct Call {
    pub(crate) id: u64,
    pub(crate) runtime: Arc<Runtime>,
    pub(crate) entry: Arc<Entry>,
    pub(crate) session: Option<Arc<Session>>,
    pub(crate) input: Input,
    pub(crate) started: Instant,
    /// Wakes the Execution actor when a question is asked or answered.
    pub(crate) attention: Notify,
    pub(crate) state: Mutex<CallState>,
    stop: Latch,
    _charge: Charge,
}

/// What the client sent.
pub(crate) struct Input {
    pub(crate) revision: Revision,
    pub(crate) purpose: Purpose,
    /// The request, which is parsed again for what few calls need.
    pub(crate) message: Box<str>,
    pub(crate) arguments: Arguments,
}

/// A call's arguments: JSON that is not yet checked.
pub(crate) enum Arguments {
    None,
    InMessage(Range<usize>),
    Made(Box<str>),
}

impl Input {
    pub(crate) fn arguments(&self) -> &str {
        match &self.arguments {
            Arguments::None => "{}",
            Arguments::InMessage(place) => &self.message[place.clone()],
            Arguments::Made(json) => json,
        }
    }
}

pub(crate) enum Purpose {
    /// To call a tool or get a prompt.
    Invoke,
    /// To read the resource at this URI.
    Read(String),
    Complete(Box<Completing>),
}

#[derive(Default)]
pub(crate) struct CallState {
    /// Absent once answered, and while a question has the call parked.
    pub(crate) reply: Option<Reply>,
    pub(crate) is_concluded: bool,
    pub(crate) asking: Option<Box<Asking>>,
    pub(crate) progress: Option<(f64, Option<f64>)>,
    pub(crate) permit: Option<OwnedSemaphorePermit>,
    threads: usize,
    /// Whether the Execution actor is gone, so that any thread still running is stuck.
    is_closed: bool,
}

impl Call {
    pub(crate) fn new(
        runtime: Arc<Runtime>,
        entry: Arc<Entry>,
        session: Option<Arc<Session>>,
        input: Input,
    ) -> Arc<Self> {
        let size = input.message.len();
        Arc::new(Self {
            id: next_id(),
            runtime,
            entry,
            session,
            input,
            started: Instant::now(),
            attention: Notify::new(),
            state: Mutex::default(),
            stop: Latch::default(),
            _charge: Charge::of(size),
        })
    }

    /// When the call times out. `None` if that is too far off to say.
    pub(crate) fn deadline(&self) -> Option<Instant> {
        self.started.checked_add(self.entry.timeout)
    }

    pub(crate) fn stop_reason(&self) -> Option<Stop> {
        Stop::from_level(self.stop.level())
    }

    pub(crate) async fn stopped(&self) -> Stop {
        self.stop.reaches(1).await;
        self.stop_reason().unwrap_or(Stop::Cancelled)
    }

    pub(crate) async fn until_stopped<T>(&self, work: impl Future<Output = T>) -> Result<T, Stop> {
        tokio::select! {
            biased;
            stop = self.stopped() => Err(stop),
            output = work => Ok(output),
        }
    }

    pub(crate) fn meta(&self) -> Meta<'_> {
        match Message::parse(&self.input.message) {
            Ok(Message::Request(_, request)) => request.params.meta,
            _ => Meta::default(),
        }
    }

    /// The session that speaks for the client, which a 2026-07-28 request never has.
    pub(crate) fn legacy_session(&self) -> Option<&Arc<Session>> {
        self.session.as_ref().filter(|_| !self.input.revision.is_modern())
    }

    pub(crate) fn capabilities(&self) -> ClientCapabilities {
        match self.legacy_session() {
            Some(session) => session.capabilities(),
            None => {
                let declared = self.meta().client_capabilities.map_or("{}", Raw::get);
                ClientCapabilities::parse(declared, self.input.revision)
            }
        }
    }

    /// Sends progress if the client asked for it. The protocol allows only increases.
    pub(crate) fn report(&self, progress: &Progress) {
        let amounts = (progress.done, progress.total.filter(|total| total.is_finite()));
        let mut state = self.state.lock();
        if !amounts.0.is_finite() || state.progress.is_some_and(|(last, _)| amounts.0 <= last) {
            return;
        }
        state.progress = Some(amounts);
        // Sent under the lock, so that no progress can follow the response.
        if let Some(reply) = &state.reply
            && let Some(token) = &reply.progress_token
        {
            let text = progress.message.as_deref();
            self.send_notice(reply, outgoing::progress(reply.revision, token, amounts, text));
        }
    }

    pub(crate) fn log(&self, level: LogLevel, data: &serde_json::Value) {
        let of_session = self.legacy_session().map(|session| session.log_level());
        if let Some(reply) = &self.state.lock().reply
            && of_session.or(reply.log_level).is_some_and(|wanted| level >= wanted)
        {
            self.send_notice(reply, outgoing::log(level, &self.entry.name, data));
        }
    }

    fn send_notice(&self, reply: &Reply, message: Vec<u8>) {
        if !reply.exchange.outbox.send_lossy(message) {
            self.runtime.metrics.notices_dropped.increment(1);
        }
    }

    /// Runs blocking code on the pool. Its panic continues here.
    pub(crate) async fn on_thread<T: Send + 'static>(
        self: &Arc<Self>,
        body: impl FnOnce() -> Result<T, HandlerError> + Send + 'static,
    ) -> Result<T, HandlerError> {
        let (sender, result) = oneshot::channel();
        let call = self.clone();
        self.runtime.pool.submit(Box::new(move || {
            if call.enter_thread() {
                let result = catch_unwind(AssertUnwindSafe(body));
                call.leave_thread();
                let _ = sender.send(result);
            }
        }));
        match result.await {
            Ok(result) => result.unwrap_or_else(|panic| resume_unwind(panic)),
            Err(_never_ran) => Err(self.stop_reason().unwrap_or(Stop::ShuttingDown).into()),
        }
    }

    fn enter_thread(&self) -> bool {
        let mut state = self.state.lock();
        let is_wanted = !state.is_closed && self.stop_reason().is_none();
        state.threads += usize::from(is_wanted);
        is_wanted
    }

    fn leave_thread(&self) {
        let mut state = self.state.lock();
        state.threads -= 1;
        if state.is_closed {
            self.entry.stuck.fetch_sub(1, Ordering::Relaxed);
            self.runtime.pool.note_unstuck();
            if state.threads == 0 {
                state.permit = None;
            }
        }
    }

    /// Frees what the call held. A thread that runs on keeps its tool's permit, so that only
    /// that tool pays for it.
    pub(crate) fn close(self: &Arc<Self>) {
        // Tells whatever the handler left running with its context.
        if Arc::strong_count(self) > 1 {
            self.stop(Stop::Cancelled);
        }
        let mut state = self.state.lock();
        state.is_closed = true;
        state.asking = None;
        if state.threads == 0 {
            state.permit = None;
            return;
        }
        self.entry.stuck.fetch_add(state.threads, Ordering::Relaxed);
        self.runtime.pool.note_stuck(state.threads);
        let name = self.entry.name.as_str();
        tracing::warn!(
            tool = name,
            call = self.id,
            "a thread is still running after its call ended"
        );
    }
}

impl Stoppable for Call {
    fn stop(&self, reason: Stop) {
        self.stop.set_once(reason as u8);
    }
}
