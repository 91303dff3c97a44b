//! What one call's Execution actor, its handler and its client's messages share.

use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use callboard_protocol::{LongText, Revision};
use opentelemetry::TraceId;
use parking_lot::Mutex;
use tokio::sync::{Notify, OwnedSemaphorePermit, oneshot};

use super::asking::{Aside, Comeback};
use super::budget::Charge;
use super::caller::Caller;
use super::ending::Stop;
use super::entry::Entry;
use super::latch::Latch;
use super::outbox::Stoppable;
use super::relay::Relayed;
use super::reply::Reply;
use super::session::Session;
use super::{Runtime, call_id};
use crate::questions::rounds::Asking;
use crate::tasks::methods::Method;
use crate::tasks::submit::Form;
use crate::telemetry::metrics::ToolMetrics;
use crate::telemetry::requests::Observed;
use crate::telemetry::traces::Trace;
use crate::{CompletionRequest, HandlerError, Progress};

pub(crate) struct Call {
    pub(crate) id: u64,
    pub(crate) runtime: Arc<Runtime>,
    pub(crate) entry: Arc<Entry>,
    pub(crate) session: Option<Arc<Session>>,
    pub(crate) input: Input,
    pub(crate) started: Instant,
    pub(crate) trace: Trace,
    /// Read once, since the log cannot ask the subscriber for it.
    pub(crate) trace_id: Option<TraceId>,
    pub(super) timeout: Duration,
    /// Wakes the Execution actor when a question is asked or answered.
    pub(crate) attention: Notify,
    pub(crate) state: Mutex<CallState>,
    stop: Latch,
    /// Raised when the caller's token has expired or been withdrawn.
    pub(crate) lapsed: Latch,
    pub(super) charge: Charge,
}

/// What the client sent.
pub(crate) struct Input {
    pub(crate) revision: Revision,
    pub(crate) caller: Caller,
    pub(crate) purpose: Purpose,
    /// The request, which is parsed again for what few calls need.
    pub(crate) message: Box<str>,
    pub(crate) arguments: Arguments,
    pub(crate) relayed: Option<Box<Relayed>>,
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
    Complete(Box<CompletionRequest>),
    /// To make a task of a call, which a worker takes only as far as its `#[resolve]` questions.
    Submit(Form),
    Tasks(Box<Method>),
}

#[derive(Default)]
pub(crate) struct CallState {
    /// Absent once answered, and while a question has the call parked.
    pub(crate) reply: Option<Reply>,
    pub(crate) is_concluded: bool,
    /// Whether the counting of this call is left to a task.
    pub(crate) has_made_task: bool,
    pub(crate) asking: Option<Box<Asking>>,
    /// An argument that is already unescaped. It is kept only until the call first waits.
    pub(crate) long_text: Option<Box<LongText>>,
    /// For what its arguments and answers have been read into.
    pub(super) reading: Charge,
    /// The furthest that was reported.
    pub(crate) progress: Option<Progress>,
    pub(crate) permit: Option<OwnedSemaphorePermit>,
    pub(crate) server_permit: Option<OwnedSemaphorePermit>,
    pub(super) callers_permit: Option<OwnedSemaphorePermit>,
    pub(super) open_questions: usize,
    pub(super) comeback: Comeback,
    /// Set while it is in the waiting room.
    pub(super) aside: Option<Aside>,
    /// Whether the handler has read or saved a checkpoint, on which what it asks may now depend.
    pub(crate) has_used_checkpoint: bool,
    pub(super) threads: usize,
    /// Whether the Execution actor is gone, so that any thread still running is stuck.
    is_closed: bool,
}

impl Call {
    pub(crate) fn new(
        runtime: Arc<Runtime>,
        entry: Arc<Entry>,
        session: Option<Arc<Session>>,
        input: Input,
        request: Option<&Observed>,
    ) -> Self {
        let trace = match &input.relayed {
            Some(relayed) => Trace::continuing(&relayed.brief.trace),
            None => request.map(|request| request.trace.clone()).unwrap_or_default(),
        };
        Self {
            trace_id: trace.id(),
            trace,
            id: call_id(),
            runtime,
            timeout: entry.timeout,
            entry,
            session,
            started: request.map_or_else(Instant::now, |request| request.started),
            attention: Notify::new(),
            state: Mutex::default(),
            stop: Latch::default(),
            lapsed: Latch::default(),
            charge: Charge::of(input.message.len()),
            input,
        }
    }

    /// For a call whose time began elsewhere.
    pub(crate) fn with_time_left(mut self, left: Duration) -> Self {
        self.timeout = left;
        self
    }

    /// For a call that holds more than its message: something that it reads from it on demand.
    pub(crate) fn also_holding(mut self, charge: Charge) -> Self {
        self.charge.resize(self.input.message.len() + charge.bytes());
        self
    }

    pub(crate) fn time_left(&self) -> Duration {
        self.timeout.saturating_sub(self.started.elapsed())
    }

    /// When the call times out. `None` if that is too far off to say.
    pub(crate) fn deadline(&self) -> Option<Instant> {
        self.started.checked_add(self.timeout)
    }

    pub(crate) fn is_submission(&self) -> bool {
        matches!(self.input.purpose, Purpose::Submit(_))
    }

    pub(crate) fn is_about_tasks(&self) -> bool {
        matches!(self.input.purpose, Purpose::Tasks(_))
    }

    /// Where this call's time and size are recorded. A task's are those of its run.
    pub(crate) fn metrics(&self) -> Option<&ToolMetrics> {
        self.entry.tool().filter(|_| !self.is_submission()).map(|tool| &tool.metrics)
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

    /// Runs blocking code on the pool. Its panic continues here.
    pub(crate) async fn on_thread<T: Send + 'static>(
        self: &Arc<Self>,
        body: impl FnOnce() -> Result<T, HandlerError> + Send + 'static,
    ) -> Result<T, HandlerError> {
        let (sender, result) = oneshot::channel();
        let call = self.clone();
        let job = self.runtime.pool.submit(Box::new(move || {
            if call.enter_thread() {
                let result = catch_unwind(AssertUnwindSafe(|| call.in_scope(body)));
                call.leave_thread();
                let _ = sender.send(result);
            }
        }));
        let result = result.await;
        job.forget();
        match result {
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
            self.runtime.pool.note_unstuck(1);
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
        (state.callers_permit, state.server_permit) = (None, None);
        state.aside.take().into_iter().for_each(|aside| self.leave_room(aside));
        state.asking = None;
        state.reading = Charge::default();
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

    fn lapse(&self) {
        self.lapsed.raise(1);
    }
}
